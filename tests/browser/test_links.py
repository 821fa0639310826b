"""What a link allows, and the organiser's guards, with forms alone: no browser, no JavaScript."""

import io
import logging
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from hatchling.builders.wheel import WheelBuilder

import cat_engine as cat
from cat_engine.server import web
from cat_engine.server.web import candidate
from cat_engine.store import Store, Unavailable
from cat_engine.store.invitations import Invitations
from tests.browser import kit
from tests.browser.kit import words


@pytest.fixture
def later(monkeypatch):
    """Moves the pages' clock on."""

    def move(**by):
        class Later(datetime):
            @classmethod
            def now(cls, zone):
                return datetime.now(zone) + timedelta(**by)

        for module in (candidate, web.organiser):
            monkeypatch.setattr(module, "datetime", Later)

    return move


def test_opening_a_link_spends_nothing_and_starts_no_clock(serve, db):
    client = serve(kit.plain(timing={"test_minutes": 5}), db=db)
    link = client.invite()
    for query in ("", "?step=begin&attempt=1&at=0", "?step=question-1", "?step=review-1"):
        assert "Is it" not in client.http.get(link + query).raise_for_status().text
    assert client.http.head(link).status_code == 200
    ready = client.press(client.press(client.http.get(link), "Continue"), "Confirm")
    assert not list(client.store.sessions())
    with ThreadPoolExecutor(4) as tabs:
        pages = list(tabs.map(lambda _: words(client.press(ready, "Begin")), range(4)))
    assert all("Question 1 of 3" in page for page in pages)
    assert len(list(client.store.sessions())) == 1


def test_a_page_holds_no_key_id_link_or_other_item(serve):
    client = serve(test := kit.quiz())
    page = client.begin(link := client.invite())
    [summary] = client.store.sessions()
    secrets = ["secret-", summary.id, link[-32:], "88 days", "triangle", "prime", "data:"]
    for step in ("", "question-2", "question-3", "review-1", "results", "overview"):
        shown = client.http.get(link, params={"step": step}).text
        assert "nearest to the Sun" in shown and not [s for s in secrets if s in shown]
    assert page.headers["referrer-policy"] == "no-referrer"
    assert page.headers["cache-control"] == "no-store"

    def pictures():
        asked = ({"attempt": 1, "step": f"question-{n}", "picture": n} for n in (1, 2, 3))
        return [client.http.get(link, params=query).status_code for query in asked]

    assert pictures() == [404, 404, 404]
    page = client.press(page, "Confirm", "A")
    assert pictures() == [404, 200, 404]
    page = client.press(page, "Confirm", "30")
    assert pictures() == [404, 404, 404]

    page = client.press(page, "Confirm", "A", "C")
    cat.withdraw_items(client.store, ["secret-planet"], bank=test.bank)
    assert "Question 1 of 2" in words(review := client.press(page, "Review"))
    assert "planet" not in review.text


def test_results_and_keys_show_only_where_the_design_says(serve):
    client = serve()
    assert "You have finished" in words(client.finish(link := client.invite()))
    for step in ("results", "review-1"):
        assert "right" not in words(client.http.get(link, params={"step": step})).lower()


def test_a_link_is_in_neither_the_log_nor_the_database(serve, caplog, tmp_path):
    client = serve()
    with caplog.at_level(logging.INFO, "cat_engine.server"):
        client.finish(link := client.invite())
        assert "Check that you have all of it" in words(client.http.get(link[:-1]))
        client.http.put(link)
    secret = link.rpartition("/")[2][:-1]
    logged = [str(vars(r)) for r in caplog.records if r.name == "cat_engine.server"]
    assert len(logged) > 10 and not [line for line in logged if secret in line]
    assert not [
        file for file in tmp_path.glob("sessions.db*") if secret.encode() in file.read_bytes()
    ]


def test_attempts_are_counted_and_an_old_form_cannot_touch_a_new_one(serve):
    client = serve()
    first = client.begin(link := client.invite(attempts=2))
    assert "Question 1 of 3" in words(client.http.get(link + "?attempt=2"))
    done = client.press(
        client.press(client.press(first, "Confirm", "A"), "Confirm", "A"), "Confirm", "A"
    )
    assert "Take the test again" in words(done)
    second = client.begin(link + "?attempt=2")
    assert "Question 1 of 3" in words(client.press(first, "Confirm", "B"))
    for _ in range(3):
        second = client.press(second, "Confirm", "A")
    assert "again" not in words(second)
    form = {"attempt": 3, "at": 0, "step": "begin"}
    assert "You have finished" in words(client.http.post(link, data=form))
    assert cat.list_sessions(client.store)["right"].to_list() == [3, 3]


def test_a_link_works_between_its_dates_but_interrupts_nobody(serve, later):
    client, tomorrow = serve(), datetime.now(UTC) + timedelta(days=1)
    dates = {"opens": tomorrow, "closes": tomorrow + timedelta(days=1)}
    link, unused = (client.invite(name, **dates) for name in ("Ann", "Bo"))
    begin = {"attempt": 1, "at": 0, "step": "begin"}
    assert "not open yet" in words(client.http.post(link, data=begin))
    later(days=1, hours=23, minutes=50)
    page = client.begin(link)
    later(days=2, minutes=10)
    assert "Question 2 of 3" in words(page := client.press(page, "Confirm", "A"))
    assert "Ask whoever invited you" in words(expired := client.http.post(unused, data=begin))
    assert expired.status_code == 410 and len(list(client.store.sessions())) == 1
    later(days=2, hours=2)
    assert "This link has expired" in words(client.press(page, "Confirm", "A"))

    [summary] = client.store.sessions()
    by_an_operator = tomorrow + timedelta(days=1, hours=1, minutes=50)
    client.store.apply(summary.id, lambda session: session.withdraw(["q3"], by_an_operator))
    assert "This link has expired" in words(client.http.get(link))

    listing = client.sign_in()
    assert "1 testing, 1 expired" in words(listing)
    client.press(listing, "Reopen")
    assert "Question 2 of" in words(client.http.get(link))


def test_a_second_tab_that_only_moves_on_undoes_no_draft(serve):
    client = serve(kit.modules())
    blank = client.begin(link := client.invite())
    client.press(blank, "Next", "B")
    assert "1 of 3 answered" in words(client.press(blank, "Next"))
    assert "0 of 3 answered" in words(
        client.press(client.http.get(link + "?step=question-1"), "Clear", "B")
    )


def test_extra_time_and_group_reach_the_session(serve):
    client = serve(kit.plain(timing={"test_minutes": 10}))
    roster = {"name": ["Ann"], "extra time": ["25%"], "class": ["7B"]}
    assert "Test 12:30 left" in words(client.begin(cat.invite(client.store, roster).links["Ann"]))
    assert [summary.group for summary in client.store.sessions()] == ["7B"]


def test_a_form_that_could_not_be_saved_is_offered_again(serve, monkeypatch):
    client = serve()
    page = client.begin(client.invite())

    def locked(*_):
        raise Unavailable("cannot use the database /private/path: locked")

    with monkeypatch.context() as patch:
        patch.setattr(Store, "apply", locked)
        page = client.press(page, "Confirm", "A")
    assert page.status_code == 503 and "not saved" in page.text and "private" not in page.text
    assert "Question 2 of 3" in words(client.press(page, "Try again", "A"))


@pytest.mark.parametrize("step", ["answer", "skip", "submit", "flag", "clear", "menu-٣", "\0", ""])
def test_odd_forms_get_a_page_and_answer_nothing(serve, step):
    client = serve()
    client.begin(link := client.invite())
    for at, reply in (("1", "Z"), ("1", "A,B"), ("²", "A"), ("9" * 5000, "A"), ("1", "x" * 20_000)):
        form = {"attempt": 1, "at": at, "step": step, "entry": 1, "reply": reply}
        page = client.http.post(link, data=form)
        assert page.status_code in (200, 413, 422) and "<h1" in page.text
    assert [summary.answered for summary in client.store.sessions()] == [0]


def test_an_erased_or_retired_test_says_so(serve, db):
    client = serve(db=db)
    client.finish(ann := client.invite("Ann"))
    bo = client.invite("Bo")
    cat.erase_sessions(client.store, candidate="Ann")
    assert client.http.get(ann).status_code == 404 and "Ann" not in client.sign_in().text
    cat.retire_test(client.store, "plain")
    assert "not on just now" in words(client.http.get(bo))


def test_the_organisers_page_needs_the_credential_and_its_own_forms(serve):
    client = serve()
    client.finish(link := client.invite())
    [invitation] = Invitations(client.store.database).all()
    forged = {"invitation": invitation.id, "change": "link", "token": ""}
    for secret in ("", link[-32:]):
        assert (
            client.http.post("/organiser/sign-in", data={"credential": secret}).status_code == 403
        )
    for path in ("/organiser", "/organiser/gradebook.csv"):
        assert "Sign in" in words(page := client.http.get(path)) and "Ann" not in page.text
    assert client.http.post("/organiser/change", data=forged).status_code == 403

    page = client.sign_in()
    header, cookie = page.history[0].headers["set-cookie"], client.http.cookies["organiser"]
    assert "Ann" in page.text and "HttpOnly" in header and "SameSite=strict" in header
    assert client.http.post("/organiser/change", data=forged).status_code == 403
    assert client.http.get(link).status_code == 200
    bearer = {"Authorization": f"Bearer {cookie}"}
    assert client.http.get("/v1/tests", headers=bearer).status_code == 403

    client.press(page, "Sign out")
    client.http.cookies.set("organiser", cookie)
    assert client.press(page, "Make a new link").status_code == 403
    client.http.cookies.clear()
    client.sign_in()
    client.store.tokens.set_credential("another")
    assert "Sign in" in words(client.http.get("/organiser/"))


def test_the_organiser_ends_a_test_allows_another_and_downloads_text_as_text(serve):
    client = serve()
    client.press(client.begin(link := client.invite("=1+1")), "Confirm", "A")
    testing = client.sign_in()
    assert "1 answer," in words(testing)
    finished = client.press(testing, "End the test now")
    assert "1 finished" in words(finished) and "33" in words(finished)
    for _ in range(2):
        client.press(finished, "Allow another attempt")
    client.begin(link + "?attempt=2")
    page = words(client.press(testing, "End the test now"))
    assert "1 testing" in page and "2 attempts" in page and "attempt 1" in page

    book = zipfile.ZipFile(io.BytesIO(client.http.get("/organiser/gradebook.xlsx").content))
    sheet = book.read("xl/worksheets/sheet1.xml").decode()
    assert "<t>=1+1</t>" in sheet and "<f>" not in sheet


def test_a_long_list_is_counted_whole_and_shown_a_page_at_a_time(serve, monkeypatch):
    def listed(page):
        return kit.html.fromstring(page.text).xpath("//th/bdi/text()")

    def following(page, which):
        links = kit.html.fromstring(page.text).xpath("//a[contains(., ' more')]/@href")
        return client.http.get(page.url.join(links[which]))

    monkeypatch.setattr(web.register, "ROWS", 2)
    client = serve(kit.plain("old"), kit.plain("new"))
    client.invite("Zed", bank="old")
    roster = {"name": ["Ed", "Di", "Cy", "Bo", "Al"], "class": ["7A", "7B", "7B", "7A", "7B"]}
    client.finish(cat.invite(client.store, roster, bank="new").links["Ed"])
    page = client.sign_in()
    assert listed(page) == ["Al", "Bo"] and "1 finished, 4 invited" in words(page)
    assert listed(following(page, 1)) == ["Zed"]
    last = following(following(page, 0), 0)
    assert listed(last) == ["Ed"] and "100" in words(last) and " more" not in words(last)
    assert listed(client.press(last, "Allow another attempt")) == ["Ed"]
    found = client.http.get("/organiser/", params={"find": " 7b", "skip": "x"})
    assert listed(found) + listed(following(found, 0)) == ["Al", "Cy", "Di"]


def test_the_pages_work_under_any_path(serve, web_app):
    client, host = serve(), FastAPI()
    host.mount("/school/tests", web_app)
    client.http = TestClient(host, base_url="https://testserver/school/tests")
    page = client.finish(client.invite(url="https://testserver/school/tests"))
    [style] = kit.html.fromstring(page.text).xpath("//link[@rel='stylesheet']/@href")
    assert "finished" in words(page) and client.http.get(page.url.join(style)).is_success
    page = client.sign_in()
    assert "1 finished" in words(page) and "Secure" in page.history[0].headers["set-cookie"]


def test_the_first_page_is_light(serve):
    client = serve()
    page = client.http.get(client.invite())
    files = kit.html.fromstring(page.text).xpath("//link/@href | //script/@src")
    replies = [page, *(client.http.get(page.url.join(file)) for file in files)]
    assert [reply.status_code for reply in replies] == [200] * 4
    assert sum(len(reply.content) for reply in replies) < 100_000


def test_the_wheel_has_the_templates_and_static_files():
    root = Path(cat.__file__).parents[1]
    shipped = {Path(file.path) for file in WheelBuilder(str(root)).recurse_included_files()}
    needed = {
        *Path(web.__file__).parent.glob("templates/*"),
        *Path(web.__file__).parent.glob("static/*"),
    }
    assert len(needed) > 5 and needed <= shipped


def test_a_second_attempt_at_the_practice_test_is_scored_with_the_first(serve):
    def finish(link):
        page = client.begin(link)
        while "Your results" not in words(page):
            # Always right: seeds are secret, and by luck two sittings could clearly differ.
            item = client.store.load([*client.store.sessions()][-1].id).pending
            page = client.press(page, *(("Confirm", item.key) if item else ("Begin",)))
        return words(page)

    design = cat.load_design("practice").but(stopping={"max_items": 4})
    client = serve(cat.AdaptiveTest("practice", design))
    first = finish(link := client.invite(attempts=2))
    assert "For a sharper score" in first and "not AFQT" in first and "Word Knowledge" in first
    second = finish(link + "?attempt=2")
    assert second.count("All 8 questions of 2 sittings") == 2 and "sharper" not in second
    assert "Last time" not in finish(client.invite("Someone else"))
