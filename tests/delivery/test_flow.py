import random
import re
from contextlib import suppress
from dataclasses import replace

import pytest

import cat_engine as cat
from cat_engine.api.questions import require_questions
from cat_engine.delivery import DRAFT, Unreadable
from cat_engine.tui.plain import lines
from tests.adaptive.kit import make_bank, make_test
from tests.delivery.kit import Visitor, multistage, quiz, ratings, whole

JUDGING = re.compile(r"\b(right|wrong|correct|guess\w*|miss|harder|better|ahead|earn)\b", re.I)


def text(page):
    return "\n".join([*lines(page), *(a.label for a in (*page.buttons, *page.commands.values()))])


@pytest.mark.parametrize("seed", range(4))
def test_each_kind_is_answered_and_reviewed_in_the_order_that_it_was_shown(seed):
    ann = Visitor(whole(quiz(shuffle=True)), seed).begin()
    asked = [ann.page, ann.press(0, ann.letters("four"))]
    asked.append(ann.press(0, ann.letters("two", "four")))
    asked.append(ann.press(0, "1,51"))
    assert "3 of 5 points" in text(ann.press(0, ann.letters("seven")))
    assert ann.choices == ["B", "A,B", "1,51", "C"]
    one, several, number, partial = reviews = [ann.press() for _ in asked]
    assert [page.options for page in reviews] == [page.options for page in asked]
    titles = ["Right", "Wrong", "Right", "Partly right: 1 of 2 points"]
    assert [page.title for page in reviews] == titles
    assert one.explanation == "2 × 2 is 4." and not any(page.explanation for page in asked)
    assert dict(number.points) == {
        "Your answer": "1,51",
        "The right answer": "1.5, give or take 0.01",
    }
    notes = [{p.options[k]: note.text for k, note in p.notes.items()} for p in (several, partial)]
    assert notes == [
        {"two": "your answer, right", "four": "your answer", "seven": "a right answer"},
        {"seven": "your answer, 1 of 2 points", "nine": "the right answer"},
    ]


def test_a_question_page_is_the_same_whatever_the_key_and_the_id():
    def pages(bank):
        ann = Visitor(whole(bank)).begin()
        return [vars(ann.page), *(vars(ann.press(0, reply)) for reply in ("A", "A,B", "7"))]

    keys = [{"key": "D", "explanation": "No."}, {"key": "B"}, {"key": "9", "tolerance": 1.0}]
    keys.append({"key": "A", "scores": (3, 2, 1, 0)})
    other = cat.Bank(replace(i, id=i.id * 2, **key) for i, key in zip(quiz(), keys, strict=True))
    assert pages(quiz()) == pages(other)


def test_an_ambiguous_number_is_put_back_and_no_part_of_it_counts_when_time_ends():
    ann = Visitor(whole(quiz(), timing={"item_seconds": 10})).begin()
    ann.press(0, "A"), ann.press(0, "A")
    assert ann.send(DRAFT, "1,50").chosen == "1,50"
    assert ann.send(DRAFT, "1,500").chosen == ""
    with pytest.raises(Unreadable, match=r"type 1500 or 1\.500"):
        ann.press(0, "1,500")
    ann.wait(10)
    assert "not answered in time" in text(ann.get())
    assert ann.choices == ["A", "A", None]


def test_a_marked_option_is_named_by_the_letter_that_was_shown():
    ann = Visitor(whole(quiz(shuffle=True), timing={"item_seconds": 10}), seed=3).begin()
    ann.send(DRAFT, letter := ann.letters("four"))
    ann.wait(11)
    assert f"You had marked {letter}" in text(ann.press(0, "A")) == text(ann.get())
    assert ann.choices == ["B"] != [letter]


def test_a_form_from_an_earlier_page_changes_nothing():
    two_parts = make_test(make_bank(20, ("v", "m")), stopping={"max_items": 2})
    ann = Visitor(two_parts).begin()
    ready, first = ann.seen[-2:]
    second = ann.press(0, "A")
    assert ann.press(0, "B", on=first) == second
    between, saved = ann.press(0, "C"), ann.saved
    assert ann.press(0, on=ready) == ann.press(0, "D", on=second) == between
    assert (ann.saved, ann.choices) == (saved, ["A", "C"])


@pytest.mark.parametrize(("result", "review"), [(False, False), (True, False), (False, True)])
def test_no_step_reaches_what_the_candidate_may_not_see(result, review):
    ann = Visitor(make_test(stopping={"max_items": 2}), result=result, review=review).begin()
    ann.press(0, "A")
    assert ann.get("review-1") == ann.get("results") == ann.get("question-1") == ann.get()
    assert bool(ann.press(0, "A").cards) == result
    assert bool(ann.get("review-1").notes) == review


def test_a_withdrawn_question_takes_no_answer_and_is_not_reviewed():
    ann = Visitor(make_test(stopping={"max_items": 2})).begin()
    ann.change(lambda session: session.withdraw([session.pending.id], ann.now))
    assert "withdrawn" in ann.press(0, "A").title and not ann.choices
    assert ann.press().place.number == 1
    ann.press(0, "B"), ann.press(0, "C")
    assert ann.press().place.most == 2
    ann.flow = replace(ann.flow, withdrawn={next(iter(ann.session.answers()))})
    assert ann.get("review-1").place.most == 1 and "C" in ann.page.notes


@pytest.mark.parametrize("ending", ["finish", "time", "all"])
def test_a_questionnaire_never_speaks_of_right_and_wrong(ending):
    timing = {"allow_skip": True, "item_seconds": 10, "test_minutes": 1}
    ann = Visitor(make_test(ratings(), stopping={"max_items": 4}, timing=timing))
    ann.press(), ann.press(0, "A"), ann.press()
    ann.press(0, "B"), ann.press("menu"), ann.press("skip")
    ann.wait(10)
    assert "left out" in text(ann.press(0, "A"))
    ann.get("back"), ann.press()
    if ending == "finish":
        ann.press("finish"), ann.press(1)
    elif ending == "time":
        ann.wait(60)
        ann.get(), ann.press()
    while ann.page.kind == "question":
        ann.press(0, "C")
    assert f"T score {50 + 10 * ann.session.result().composite.theta:.0f}" in text(ann.page)
    assert [ann.press().title for _ in range(3)] == ["Answered", "Not answered", "Not answered"]
    assert not JUDGING.findall("\n".join(map(text, ann.seen)))


def test_a_module_lets_the_candidate_go_back_until_it_is_submitted():
    ann = Visitor(multistage()).begin()
    assert str(ann.page.place) == "Module 1 of 2: Question 1 of 3"
    ann.press(0, "B"), ann.press("flag", "A"), ann.press("next", "A")
    overview = ann.press(0, "")
    assert "Not answered: 3." in text(overview) and "Flagged: 2." in text(overview)
    first = ann.send(overview.slots[0].step)
    assert (first.chosen, ann.choices) == ("B", [])
    ann.press("next", "A"), ann.press("next", "A"), ann.press("flag", "D")
    states = [slot.state for slot in ann.press("clear", "D").slots]
    assert states == ["answered", "answered, flagged", "not answered, flagged"]
    ann.press("overview")
    assert "Module 1 is closed" in text(ann.press("submit"))
    ann.press()
    assert ann.press(0, "D", on=first) == ann.press("submit", on=overview) == ann.get("question-1")
    assert (ann.choices, ann.session.routes()) == (["A", "A", None], {"main": "router > hard"})
    assert not ann.session.stage.drafts
    assert not re.search("router|easy|hard'", str([vars(page) for page in ann.seen[3:]]))


def test_drafts_count_when_a_modules_time_ends_and_the_next_clock_waits():
    ann = Visitor(multistage(timing={"module_minutes": [1, 2]}))
    assert "6 questions, in 2 modules of 1 minute, then 2 minutes" in text(ann.page)
    assert ann.begin().page.clocks == {"module": 60}
    ann.press(0, "A"), ann.send(DRAFT, "C")
    ann.wait(500)
    assert "You had answered 2 of 3 questions" in text(ann.press(0, "A"))
    assert ann.choices == ["A", "C", None] and not ann.press().clocks
    assert ann.press().clocks == {"module": 120}


def test_a_withdrawal_from_a_module_moves_no_answer_to_another_question():
    ann = Visitor(multistage()).begin()
    second = ann.press(0, "B")
    ann.change(lambda session: session.withdraw(["q0"], ann.now))
    assert str(ann.press(0, "C", on=second).place).endswith("Question 2 of 2")
    assert ann.session.stage.drafts == {"q1": "C"}


def test_a_pause_in_a_module_comes_back_to_the_same_question():
    ann = Visitor(multistage(timing={"module_minutes": 1, "allow_pause": True})).begin()
    second = ann.press(0, "")
    assert ann.press("pause", "D").title == ann.get("question-1").title == "Paused"
    ann.wait(500)
    ann.get(second.commands["pause"].step)
    assert (ann.press(), ann.page.chosen, ann.page.clocks) == (second, "D", {"module": 60})


@pytest.mark.parametrize("seed", range(9))
def test_any_old_form_at_any_time_keeps_the_log_sound_and_a_page_starts_nothing(seed):
    rng, timing = random.Random(seed), {"allow_skip": True, "allow_pause": bool(seed % 2)}
    ann = Visitor(
        [
            multistage(timing=timing | {"module_minutes": 1, "test_minutes": 2}),
            whole(quiz(shuffle=True), timing=timing | {"item_seconds": 40}),
            multistage(ratings(), timing=timing | {"section_minutes": 2}),
        ][seed % 3]
    ).begin()
    steps = ["", "é-²", "skip", "submit", "answer", "flag", "clear", "begin", "review-1", "late"]
    for _ in range(40):
        ann.wait(rng.choice([0, 0, 1, 10]))
        page, before = rng.choice([ann.page] * 3 + ann.seen[-5:]), ann.session
        own = [action.step for action in (*page.buttons, *page.commands.values(), *page.slots)]
        with suppress(Unreadable):
            ann.send(rng.choice(own * 2 + steps), rng.choice([None, "", "A", "B", "2"]), page)
        session = ann.session
        assert before.answers().items() <= session.answers().items()
        ann.get(rng.choice([ann.step, *own, *steps]))
        assert ann.session.events == session.events
        assert session.over or not (ann.page.notes or ann.page.cards or ann.page.explanation)
        assert ann.page.buttons or session.over


def test_only_a_terminal_refuses_pictures():
    test = whole(quiz(picture="data:image/png;base64,", alt="A graph"))
    require_questions(test.bank, test.design)
    with pytest.raises(cat.InputError, match=r"in a terminal.*picture.*cat-engine serve"):
        require_questions(test.bank, test.design, pictures=False)
