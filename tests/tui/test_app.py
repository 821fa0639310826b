"""The app under Textual's pilot."""

import asyncio
import time
from dataclasses import replace

from textual._context import active_app
from textual.events import Key

import cat_engine as cat
from cat_engine.bank import LETTERS
from cat_engine.report.results import PRACTICE
from cat_engine.tui.app import Navigator, Option, TakeApp
from cat_engine.tui.proctor import WORKING
from tests.delivery.kit import multistage, quiz, whole


def drive(proctor, script, size=(80, 24)):
    async def run():
        async with app.run_test(size=size) as pilot:
            await script(pilot)

    app = TakeApp(proctor)
    asyncio.run(run())
    return app


async def screen(pilot):
    await pilot.pause()
    return "\n".join(strip.text for strip in pilot.app.screen._compositor.render_strips())


def bank_of(**text):
    item = cat.Item("q", b=0.0, stem="?", options=("w", "x"), key="A")
    return cat.Bank(replace(item, id=f"q{n}", **text) for n in range(3))


def test_letters_arrows_and_the_mouse_choose_and_enter_confirms(room):
    async def script(pilot):
        await pilot.press("enter", "x", "enter", "b", "enter", "up", "up", "enter")
        await pilot.click(pilot.app.query(Option)[3])
        assert "● D" in await screen(pilot)
        assert room.choices(proctor) == ["B", "C"]
        await pilot.click("#confirm")
        assert "Part 2 of 2: Math" in await screen(pilot)

    assert drive(proctor := room.begin(), script).crash is None
    assert room.choices(proctor) == ["B", "C", "D"]


def test_text_shows_as_written(room):
    stem = "a[i] + b[j] [/ [bold]x[/bold] :smile: $1 é 漢字 \x1b[2J\x07\u202eabc"

    async def script(pilot):
        shown = await screen(pilot)
        assert "a[i] + b[j] [/ [bold]x[/bold] :smile: $1 é 漢字 [2Jabc" in shown
        assert all(text in shown for text in ("[@click=app.quit]no[/]", "[red]p", "[/s]: Question"))
        assert (shown.count("Z"), shown.count("語")) == (150, 60)

    options = ("[@click=app.quit]no[/]", "Z" * 150, "語" * 60)
    drive(room.begin(bank_of(stem=stem, options=options, passage="[red]p", section="[/s]")), script)


def test_a_long_passage_scrolls_and_any_of_26_letters_answers(room):
    async def script(pilot):
        assert "More ▼" in await screen(pilot) and "The end." not in await screen(pilot)
        await pilot.press("space")
        assert "The end." in await screen(pilot)
        await pilot.press("z")
        assert "● Z  option Z" in await screen(pilot)
        await pilot.press("enter")
        assert "The start." in await screen(pilot)
        await pilot.press("q", "enter")

    options = tuple(f"option {letter}" for letter in LETTERS)
    bank = bank_of(passage=f"The start. {'More words. ' * 150} The end.", options=options)
    drive(proctor := room.begin(bank), script)
    assert room.choices(proctor) == ["Z", "Q"]


def test_the_clock_counts_down_and_time_ends_without_a_key(room):
    async def script(pilot):
        assert "1:00 left" in await screen(pilot)
        await pilot.press("b")
        room.wait(60)
        await pilot.pause(0.3)
        assert "You had marked B" in await screen(pilot)

    drive(room.begin(timing={"section_minutes": 1}), script)


def test_keys_pressed_during_a_stall_do_not_answer_the_next_question(room, monkeypatch):
    def slow_confirm():
        time.sleep(0.3)
        for key in (Key("b", "b"), Key("enter", None)):
            proctor.app.post_message(key)
        confirm()

    async def script(pilot):
        proctor.app = pilot.app
        await pilot.press("b", "enter")
        assert "Question 2 of 3" in await screen(pilot)

    proctor = room.begin()
    confirm, proctor.confirm = proctor.confirm, slow_confirm
    monkeypatch.setattr("cat_engine.tui.app._STALL_SECONDS", 0.25)
    drive(proctor, script)
    assert room.choices(proctor) == ["B"]


def test_practice_results_fit_the_screen_and_lead_to_the_review(room):
    proctor = room.begin("practice", review=True)
    while not proctor.results:
        proctor.confirm("A")

    async def script(pilot):
        shown = await screen(pilot)
        assert PRACTICE in " ".join(shown.split()) and "no overall percentile" in shown
        assert shown.count("score as you went") == 2 and "More ▼" not in shown
        await pilot.press("enter", "right", "right", "left")
        shown = await screen(pilot)
        assert "Review: Question 2 of 6" in shown and "your answer" in shown
        assert f"✓ {second.key}" in shown
        await pilot.press("escape")
        await pilot.resize_terminal(20, 8)
        assert "Your results" in await screen(pilot)

    session = room.stored(proctor)
    second = session.plan.bank[list(session.answers())[1]]
    assert drive(proctor, script).crash is None


def test_a_second_practice_result_fits_with_its_strands_and_the_change(room):
    proctor = room.welcome(test=cat.AdaptiveTest("practice", "practice"))
    for sitting in range(2):
        if sitting:
            proctor.command("again")
        while proctor.page.kind != "results":
            item = proctor.page.kind == "question" and room.stored(proctor).pending
            proctor.confirm((item.key if item.b < 0 else "A") if item else None)

    async def script(pilot):
        shown = " ".join((await screen(pilot)).split())
        assert shown.count("Last time") == 2 and "Mathematics Knowledge" in shown
        assert "no overall percentile" in shown and "More ▼" not in shown

    drive(proctor, script)


def test_ctrl_c_leaves_a_chosen_option_unanswered(room):
    proctor = room.begin()
    drive(proctor, lambda pilot: pilot.press("b", "ctrl+c"))
    assert "unfinished" in proctor.close()
    assert room.choices(proctor) == []


def test_finishing_early_shows_a_sign_of_working_before_it_scores(room, monkeypatch):
    async def script(pilot):
        await pilot.press("a", "enter", "escape", "up", "enter", "2", "enter")
        assert "Your results (unfinished test)" in await screen(pilot)

    def finish(session, now):
        rows = active_app.get().screen._compositor.render_strips()
        drawn.append("".join(strip.text for strip in rows))
        finished(session, now)

    drawn, finished = [], cat.Session.finish
    monkeypatch.setattr(cat.Session, "finish", finish)
    assert drive(room.begin(), script).crash is None
    assert len(drawn) == 1 and WORKING in drawn[0]


def test_letters_tick_several_options_and_a_number_is_typed_and_mended(room):
    async def script(pilot):
        await pilot.press("b", "enter", "a", "b", "c", "b")
        assert (await screen(pilot)).count("[x]") == 2
        await pilot.press("enter", *"1,500", "enter")
        assert "type 1500 or 1.500" in await screen(pilot)
        await pilot.press(*["backspace"] * 4, "space", *"1/2")
        shown = await screen(pilot)
        assert "Your answer: 1 1/2" in shown and "two ways" not in shown
        await pilot.press("enter", "d", "enter", "enter")
        assert "2 × 2 is 4." in await screen(pilot)

    test = whole(quiz(markup="markdown"), timing={"test_minutes": 1})
    assert drive(proctor := room.begin(test=test, review=True), script).crash is None
    assert room.choices(proctor) == ["B", "A,C", "1 1/2", "D"]


def test_a_module_by_keys_and_the_mouse(room):
    async def script(pilot):
        await pilot.press("b", "right", "!", "right", "c", "delete")
        assert "●1  ○2! ○3" in await screen(pilot)
        await pilot.click(Navigator, offset=(1, 0))
        assert "● B" in await screen(pilot)
        await pilot.press("a", "?", "enter")  # Enter alone never submits.
        assert "Question 1 of 3" in await screen(pilot)
        await pilot.press("?", "4", "enter")
        assert "Module 1 is closed" in await screen(pilot)

    assert drive(proctor := room.begin(test=multistage()), script).crash is None
    assert room.choices(proctor) == ["A", None, None]
