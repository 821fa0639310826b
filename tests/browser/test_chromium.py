"""The pages in Chromium, from a real service: whole tests, interruptions, and hostile text.

`open_tab` also fails a test on a script's error, a breach of the content security policy, a request
to another host, or a referrer.
"""

import csv
import io

import pytest

from tests.browser import kit

both_screens = pytest.mark.parametrize("screen", ["desktop", "phone"])


@both_screens
def test_a_quiz_with_every_kind_of_question_and_its_review(server, open_tab, screen):
    name, link = server.invite(kit.quiz())
    tab = open_tab(link, screen).shows(f"Welcome, {name}").check()
    tab.press("Continue", "A DOZEN is").check().choose("twelve").press("Confirm", "That's right")
    tab.press("Begin", "nearest to the Sun").press("Confirm", "Choose an answer first").check()
    tab.choose("Mercury").press("Confirm", "area of a triangle")

    page = tab.page
    page.wait_for_function("() => document.querySelector('img').naturalWidth === 280")
    assert page.get_by_role("img", name="A right triangle").count() == 1
    assert page.locator("math mfrac").count() == 1
    page.get_by_label("Your answer").fill("thirty")
    tab.press("Confirm").page.locator(".problem").wait_for()
    assert tab.check().page.get_by_label("Your answer").input_value() == "thirty"
    page.get_by_label("Your answer").fill("60/2")
    tab.press("Confirm", "Which of these").choose("2", "9").check()
    tab.press("Pause", "The clock is stopped").check()
    assert "prime" not in page.content()
    assert tab.press("Carry on", "Which of these").chosen() == ["2", "9"]

    tab.press("Confirm", "2 of 3 right").check()
    assert server.choices(name) == ["A", "60/2", "A,B"]
    tab.press("Review", "only 88 days").press("Next", "60/2").press("Next", "Wrong").check()
    assert page.locator("li.wrong .text").all_inner_texts() == ["9"]
    assert link.rpartition("/")[2] not in server.log.read_text()


@both_screens
def test_no_interruption_costs_an_answer(server, open_tab, screen):
    name, link = server.invite(kit.plain("long", questions=6, timing={"test_minutes": 30}))
    tab = open_tab(server.address, screen)
    page, context = tab.page, tab.page.context
    page.goto(link)
    tab.begin()

    # A reload keeps even a choice that was not confirmed.
    with page.expect_response(lambda reply: reply.status == 204):
        tab.choose("no")
    page.reload()
    assert tab.chosen() == ["no"]
    tab.press("Confirm", "Question 2 of")

    # Back leaves the test, with no earlier question on the way.
    page.go_back()
    tab.shows("Tests are by invitation").page.go_forward()
    tab.shows("Question 2 of")

    # A second tab's late answer is given to no question.
    other = open_tab(link, screen).shows("Question 2 of")
    tab.choose("yes").press("Confirm", "Question 3 of")
    other.choose("no").shows("already answered").shows("Question 3 of")
    assert other.chosen() == []

    # The answer is sent when the connection is back.
    context.set_offline(True)
    tab.choose("no").press("Confirm", "cannot be reached").check()
    context.set_offline(False)
    tab.shows("Question 4 of")

    # The answer arrives but its reply is lost, so it is sent twice.
    def lose_the_reply(route):
        route.fetch()
        route.abort()

    with page.expect_response(lambda reply: reply.status == 204):
        tab.choose("yes")
    page.route("**/t/**", lose_the_reply, times=1)
    tab.press("Confirm", "Question 5 of")

    # The page is reloaded while its answer is still unsent.
    page.route("**/t/**", lambda route: route.abort())
    tab.choose("no").press("Confirm", "cannot be reached").page.goto("about:blank")
    page.unroute("**/t/**")
    page.goto(link)
    tab.shows("Question 6 of")
    assert server.choices(name) == ["B", "A", "B", "A", "B"]


def test_an_answer_outlives_a_service_that_is_killed(server, open_tab):
    people = [server.invite(kit.plain("clock", timing={"test_minutes": 30})) for _ in range(2)]
    tabs = [
        open_tab(link, on).begin()
        for (_, link), on in zip(people, ("desktop", "phone"), strict=True)
    ]
    for tab in tabs:
        tab.choose("yes").press("Confirm", "Question 2 of")
    server.kill()
    for tab in tabs:
        tab.choose("no").press("Confirm", "cannot be reached")
    server.start()
    for tab, (name, _) in zip(tabs, people, strict=True):
        tab.shows("Question 3 of")
        assert server.choices(name) == ["A", "B"]
        assert tab.page.locator("#connection").inner_text() == ""


def test_the_service_keeps_the_time_and_a_marked_choice_counts(server, open_tab):
    name, link = server.invite(kit.plain("timed", timing={"test_minutes": 10}))
    tab = open_tab(link, "for a false clock")
    tab.page.clock.install()
    tab.page.reload()
    tab.begin()
    with tab.page.expect_response(lambda reply: reply.status == 204):
        tab.choose("no")
    tab.page.clock.fast_forward("09:10")
    tab.shows("1 minute left for the test")
    # The browser's clock runs out, and the service's sets it right again.
    tab.page.clock.fast_forward("01:00")
    tab.page.get_by_role("timer").filter(has_text="Test 9:").wait_for()
    assert tab.chosen() == ["no"] and not server.session(name).over

    [summary] = server.store.sessions(candidate=name)
    server.store.apply(summary.id, lambda s: s.status(s.events[0].deadline))
    tab.page.clock.fast_forward("10:00")
    tab.shows("Time is up").shows("that counts as your answer").check()
    assert server.choices(name) == ["B"]


@both_screens
def test_a_module_is_moved_through_freely_and_then_closed(server, open_tab, screen):
    name, link = server.invite(kit.modules())
    tab = open_tab(link, screen).begin()
    tab.choose("3").press("Next", "2 + 2").press("Flag", "Remove the flag").check()
    tab.press("Question 3: not answered", "3 + 3").choose("6").press(
        "Question 1: answered", "1 + 1"
    )
    assert tab.chosen() == ["3"]
    tab.choose("2").press("Clear", "1 of 3 answered").choose("2").shows("2 of 3 answered")
    tab.page.reload()
    assert server.session(name).stage.drafts == {"m1": "A", "m3": "A"} and tab.chosen() == ["2"]

    late = open_tab(link + "?step=question-1", screen).shows("1 + 1")
    tab.press("Check and submit").page.get_by_role("button", name="Submit").first.wait_for()
    tab.shows("2 of 3 answered").check()
    assert tab.page.get_by_role("button", name="Question 2: not answered, flagged").count() == 1
    tab.press("Submit", "is closed").press("Begin", "6 + 6")
    late.choose("3").shows("6 + 6")
    assert server.choices(name) == ["A", None, "A"]
    tab.press("Check and submit", "0 of 2 answered").press("Submit", "Your results").check()


def test_a_questionnaire_by_keyboard_alone_when_zoomed(server, open_tab):
    name, link = server.invite(kit.mood())
    tab = open_tab(link, "zoomed").check()

    def type_keys(keys, then):
        for key in keys.split():
            tab.page.keyboard.press(key)
        tab.shows(then)
        # A screen reader starts at the top of each new page.
        assert tab.page.evaluate("document.activeElement.tagName") == "H1"

    type_keys("Tab Enter", "I drink tea")
    type_keys("Tab Space Enter", "Nothing starts")
    type_keys("Tab Enter", "Question 1 of")
    assert tab.check().page.get_by_role("group", name="I tire by").get_by_role("radio").count() == 3
    type_keys("Tab ArrowDown Enter", "Question 2 of")
    type_keys("Tab ArrowDown ArrowDown Tab Enter", "Your results")
    assert server.choices(name) == ["B", "C"]
    assert "right" not in tab.check().page.inner_text("main")


def test_scripts_in_names_questions_and_pictures_do_nothing(server, open_tab):
    name, link = server.invite(kit.hostile(), kit.SCRIPT)
    tab = open_tab(link)

    def is_only_text():
        assert tab.page.evaluate("window.ran") is None
        markup = "body script, body [onerror], [href^=javascript], body img:not(.picture)"
        assert tab.page.locator(markup).count() == 0
        assert kit.SCRIPT in tab.page.inner_text("main")

    is_only_text()
    tab.begin()
    for then in ("Question 2 of", "Your results"):
        is_only_text()
        picture = tab.page.get_by_alt_text(kit.SCRIPT)
        alone = open_tab(picture.evaluate("image => image.src")).page
        assert alone.evaluate("[document.querySelectorAll('script').length, window.ran]") == [
            1,
            None,
        ]
        tab.page.get_by_role("radio").first.check()
        tab.press("Confirm", then)
    tab.press("Review", "Explanation")
    is_only_text()

    tab.page.goto(f"{server.address}/organiser")
    tab.page.get_by_label("Credential").fill(kit.CREDENTIAL)
    tab.press("Sign in", name)
    is_only_text()


@both_screens
def test_the_organiser_sees_results_renews_a_link_and_gets_the_gradebook(server, open_tab, screen):
    test = kit.plain(f"class-{screen}")
    (ann, link), (_, other) = (server.invite(test, f"{n} {screen}") for n in ("=Ann", "Bo"))
    server.invite(test, "Cy")
    pupil = open_tab(link, screen).begin()
    for choice, then in (
        ("yes", "Question 2 of"),
        ("yes", "Question 3 of"),
        ("no", "have finished"),
    ):
        pupil.choose(choice).press("Confirm", then)
    assert "right" not in pupil.page.inner_text("main")
    pupil.page.goto(other)
    pupil.begin()

    tab = open_tab(f"{server.address}/organiser", screen).check()
    tab.page.get_by_label("Credential").fill(kit.CREDENTIAL)
    table = tab.press("Sign in", "1 finished, 1 testing, 1 invited").page.get_by_role(
        "region", name=test.bank.name
    )
    assert "67" in table.get_by_role("row", name=ann).inner_text()
    with tab.page.expect_download() as download:
        tab.page.get_by_role("link", name=f"as CSV , {test.bank.name}").click()
    rows = list(csv.DictReader(io.StringIO(download.value.path().read_text())))
    assert [(row["Name"], row["Right (%)"]) for row in rows] == [
        (f"'{ann}", "67"),
        (f"Bo {screen}", ""),
        ("Cy", ""),
    ]

    table.get_by_role("row", name="Bo").get_by_text("Manage").click()
    tab.check().press("Make a new link", "Copy it now")
    fresh = tab.page.get_by_label("The new link").input_value()
    tab.page.reload()
    pupil.page.reload()
    pupil.shows("This link does not work").check()
    pupil.page.goto(fresh)
    pupil.shows("Question 1 of")
