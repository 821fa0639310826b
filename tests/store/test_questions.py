"""Banks are told apart by their questions, never by their names."""

from dataclasses import replace

import pytest

import cat_engine as cat
from cat_engine.api.sessions import responses_on
from cat_engine.store.questions import Likeness, compare_items, marked_alike
from tests.support import random_parameters

SAME, UNSURE, OTHER = Likeness.SAME, Likeness.UNSURE, Likeness.OTHER


def question(stem, key="A", item_id="q1", options=("yes", "no")):
    return cat.Item(item_id, stem=stem, options=options, key=key, source="tryout")


@pytest.mark.parametrize(
    ("old", "new", "likeness"),
    [
        ("Waht is 7 × 8", "What is 7×8?", SAME),
        ("Wat is teh capitol of france?", "What is the capital of France?", SAME),
        ("Who will recieve the  letter ?", "Who will receive the letter?", SAME),
        ("Is -3 the child’s well known answer?", "Is −3 the child's well-known answer?", SAME),
        ("Где столеца России?", "Где столица России?", SAME),
        ("What is 7 × 8?", "What is 6 × 9?", OTHER),
        ("What is 7 × 8?", "What is 8 × 7?", OTHER),
        ("What is 7 × 8?", "What is 7 + 8?", OTHER),
        ("Is the answer 3?", "Is the answer -3?", OTHER),
        ("Is the answer 5?", "Is the answer .5?", OTHER),
        ("Is the answer 1,500?", "Is the answer 1.500?", OTHER),
        ("Is the answer 5?", "Is the answer 5!?", OTHER),
        ("Is the answer 102?", "Is the answer 10²?", OTHER),
        ("Is the area x² or more?", "Is the area x³ or more?", OTHER),
        ("Is it true that x < y?", "Is it true that x > y?", OTHER),
        ("Is the answer eight metres?", "Is the answer eighty metres?", OTHER),
        ("Which of these is a prime?", "Which of these is not a prime?", OTHER),
        ("Which of these is a prime?", "Which of these isn’t a prime?", OTHER),
        ("Which of these is typical?", "Which of these is atypical?", OTHER),
        ("Which river is longest?", "Name a painter of the Baroque.", OTHER),
        ("Which number is the largest?", "Which number is the smallest?", UNSURE),
        ("Welche Zahl ist hier eine Primzahl?", "Welche Zahl ist hier keine Primzahl?", UNSURE),
        ("Is the power 5 mW?", "Is the power 5 MW?", UNSURE),
        ("Was Louis XVII the king?", "Was Louis XVIII the king?", UNSURE),
        ("下列哪一个是质数", "下列哪一个不是质数", UNSURE),
    ],
)
def test_a_typo_leaves_a_question_what_it_was_and_a_number_does_not(old, new, likeness):
    old, new = question(old), question(new)
    assert compare_items(old, new) == compare_items(new, old) == likeness


def test_options_count_and_a_typo_never_changes_a_mark():
    item = question("What is the capital of Iran?", options=("Tehran", "Baghdad", "54"))
    assert compare_items(item, replace(item, key="B", b=1.0)) == SAME
    assert compare_items(item, replace(item, options=("Tehran", "Baghdad", "56"))) == OTHER
    iraq = replace(item, stem="What is the capital of Iraq?", key="B")
    assert compare_items(item, iraq) == UNSURE


def quiz(first, key="A", name="quiz"):
    return cat.Bank([question(first, key), question("Is 29 a prime?", item_id="q2")], name)


def sit(store, bank, choices="AA"):
    session_id = store.add(cat.AdaptiveTest(bank, "whole-bank").start(), "Ann")
    with store.change(session_id) as session:
        for choice in choices:
            session.answer(session.next_item().id, choice=choice)
    return session_id


@pytest.fixture
def store(tmp_path):
    with cat.open_store(tmp_path / "sessions.db") as opened:
        yield opened


def test_two_weeks_quizzes_of_one_name_are_never_taken_together(store):
    last_week, this_week = quiz("Is 7 × 8 = 56?"), quiz("Is 6 × 9 = 56?", "B")
    first = sit(store, last_week)
    for taken_on in (None, "quiz"):
        with pytest.raises(cat.InputError, match="'q1' is another question"):
            cat.rescore_sessions(store, this_week, taken_on=taken_on)
    second = sit(store, quiz("Is 6 × 9 = 56?", "A"))
    with pytest.warns(UserWarning, match="not rescored: the sessions on quiz:1"):
        assert cat.rescore_sessions(store, this_week)["id"].to_list() == [second]
    assert cat.list_sessions(store).select("bank", "right").rows() == [("quiz:1", 2), ("quiz:2", 1)]
    for table in (cat.list_sessions, cat.export_scores, cat.export_responses):
        with pytest.raises(cat.InputError, match=r"2 banks .* named 'quiz'.*quiz:1.*quiz:2"):
            table(store, bank="quiz")
        for choice in ("quiz:1", last_week.fingerprint):
            assert set(table(store, bank=choice)["id"]) == {first}
        with pytest.warns(UserWarning, match="left out: the sessions on quiz:2"):
            assert set(table(store, bank=last_week)["id"]) == {first}
    with pytest.raises(cat.InputError, match="'q1' is not the same"):
        cat.export_responses(store, bank=["quiz:1", "quiz:2"])


def test_corrections_leave_one_bank_whatever_its_file_is_called(store):
    ids = [sit(store, quiz("Is Sydney teh capital?")), sit(store, quiz("Is Sydney the capital?"))]
    assert cat.list_sessions(store, bank="quiz")["bank"].to_list() == ["quiz", "quiz"]
    assert len(cat.export_responses(store)) == 4
    corrected = quiz("Is Sydney the capital?", "B", "corrected")
    assert [summary.id for summary in store.sessions(bank=corrected)] == ids
    assert responses_on(store, corrected)["response"].to_list() == [0, 1, 0, 1]
    assert cat.rescore_sessions(store, corrected)["right_after"].to_list() == [1, 1]


def test_a_reworded_question_needs_the_user_s_word(store):
    sit(store, quiz("Is Sydney the capital of Australia?"))
    reworded = quiz("Is Sydney now the capital of Australia?", "B")
    with pytest.raises(cat.InputError, match=r"'q1' is worded differently.*`taken_on=`"):
        cat.rescore_sessions(store, reworded)
    assert cat.rescore_sessions(store, reworded, taken_on="quiz")["right_after"].to_list() == [1]


def test_banks_without_text_go_by_name_only_while_it_can_mean_one(store):
    def bank(shift):
        items = cat.Bank.from_parameters(random_parameters(2))
        return cat.Bank((replace(item, b=item.b + shift, key="A") for item in items), "items")

    first = sit(store, bank(0))
    assert cat.rescore_sessions(store, bank(0.1), save=False)["id"].to_list() == [first]
    sit(store, bank(1))
    with pytest.raises(cat.InputError, match=r"items:1.*items:2.*no text to compare"):
        cat.rescore_sessions(store, bank(0.1))
    with pytest.raises(cat.InputError, match="choose both banks"):
        cat.export_responses(store)
    assert len(cat.export_responses(store, bank=["items:1", "items:2"])) == 4
    assert cat.rescore_sessions(store, bank(0.1), taken_on="items:1")["id"].to_list() == [first]


@pytest.mark.parametrize(
    ("change", "likeness", "marked_the_same"),
    [
        ({"picture": "data:image/png;base64,BBBB"}, Likeness.UNSURE, True),
        ({"picture": "data:image/png;base64,BBBB", "alt": "A circle"}, Likeness.OTHER, True),
        ({"picture": ""}, Likeness.OTHER, True),
        ({"kind": ""}, Likeness.OTHER, True),
        ({"tolerance": 0.5}, Likeness.SAME, False),
        ({"scores": (0, 2)}, Likeness.SAME, False),
        ({"tolerance": 0.5, "stem": "What is its aera?"}, Likeness.UNSURE, False),
        ({"explanation": "Square the side.", "shuffle": True}, Likeness.SAME, True),
    ],
)
def test_a_changed_picture_or_marking_is_seen(change, likeness, marked_the_same):
    shown = {"picture": "data:image/png;base64,AAAA", "alt": "A square"}
    item = cat.Item("q", stem="What is its area?", kind="number", key="4", **shown)
    other = replace(item, **change)
    assert (compare_items(item, other), marked_alike(item, other)) == (likeness, marked_the_same)
