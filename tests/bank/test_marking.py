import random
from collections import Counter
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import pytest

from cat_engine.bank import Item, marking
from cat_engine.errors import InputError

CHOICE = Item("q", b=0.0, stem="?", options=("w", "x", "y", "z"), key="B")
NUMBER = Item("n", b=0.0, stem="?", kind="number", key="2.5")

READINGS = {
    "5/2": ["2.5", "2,5", " +2.50 ", "5/2", "5 / 2", "2 1/2", "2½", "2 ½", "25e-1", "２．５"],
    "-3/2": ["-1.5", "−1,5", "- 1 1/2", "–1½", "-3⁄2"],
    "1/8": [".125", ",125", "0,125", "⅛"],
    "1000": ["1000", "1 000", "1\u202f000", "1'000", "1,000.0", "1.000,0", "1E3", "1000."],
    "1234567": ["1,234,567", "1.234.567", "1 234 567"],
    "1234.567": ["1234,567", "1,234.567", "1.234,567"],
    "3.142": ["3.142", "3,1420"],
}


@pytest.mark.parametrize("value", READINGS)
def test_numbers_as_people_type_them(value):
    assert {marking.read_number(text) for text in READINGS[value]} == {Fraction(value)}


@pytest.mark.parametrize(
    "text",
    [
        *("", "-", ".", "abc", "12 cm", "50%", "10²", "1/0", "1 2", "1,2,3", "1.2.3", "--1"),
        *("1 000/3", "1 3/2", "1-1/2", "1/2/3", "nan", "inf", "1e9999", "1_000", "9" * 51),
        *("1,000,5", "12,34.5"),
    ],
)
def test_what_is_no_number_is_refused(text):
    with pytest.raises(InputError):
        marking.read_choice(NUMBER, text)


@pytest.mark.parametrize("key", ["1", "1000", "7"])
def test_an_ambiguous_number_is_put_back_whatever_the_key(key):
    with pytest.raises(InputError, match=r"type -1000 or -1\.000"):
        marking.read_choice(replace(NUMBER, key=key), "−1,000")


def test_the_tolerance_includes_its_ends_exactly():
    rng = random.Random(0)
    for _ in range(300):
        key, tolerance = (Decimal(rng.randrange(n)).scaleb(-rng.randrange(7)) for n in (9999, 99))
        item = replace(NUMBER, key=str(key), tolerance=float(tolerance))
        for side in (-1, 1):
            end = key + side * tolerance
            assert marking.score_of(item, str(end)) == 1
            assert marking.score_of(item, str(end + side * Decimal("1e-20"))) == 0


def test_several_options_are_all_or_nothing():
    item = replace(CHOICE, kind="several", key="C, A")
    typed = ["A,C", "c a", "ca", "a and c", "A;C;A"]
    assert {marking.read_choice(item, text) for text in typed} == {"A,C"}
    assert [marking.score_of(item, c) for c in ("A,C", "A", "A,B,C", "B,D")] == [1, 0, 0, 0]
    for wrong, text in ((item, ""), (item, "A,E"), (CHOICE, "A,C"), (CHOICE, "AB"), (CHOICE, 1)):
        with pytest.raises(InputError):
            marking.read_choice(wrong, text)


def test_options_carry_their_scores_and_a_key_alone_gives_no_partial_credit():
    graded = replace(CHOICE, b=None, model="grm", steps=(-1.0, 1.0))
    rating = replace(graded, key="", scores=(2, 1, 1, 0))
    assert [marking.score_of(rating, letter) for letter in "ABCD"] == [2, 1, 1, 0]
    with pytest.raises(InputError, match="give its score"):
        marking.read_choice(graded, "B")


def test_every_order_is_as_likely_and_items_are_shuffled_apart():
    item = replace(CHOICE, shuffle=True)
    orders = [marking.option_order(item, seed) for seed in range(2400)]
    counts = Counter(orders).values()
    assert len(counts) == 24 and sum((n - 100) ** 2 / 100 for n in counts) < 49.7  # χ², p = .001
    other = replace(item, id="r")
    assert sum(marking.option_order(other, s) == orders[s] for s in range(2400)) < 140
    assert marking.option_order(CHOICE, 1) == (0, 1, 2, 3)


@pytest.mark.parametrize(
    ("options", "orders"),
    [
        (("w", "x", "y", "All of the above"), 6),
        (("w", "x", "Both of the above.", "NONE OF THESE"), 2),
        (("w", "x", "Neither of the two above", "z"), 2),
        (("w", "x", "y", "I don't know"), 6),
        (("w", "x", "y", "Both A and B"), 1),
        (("w", "x", "y", "(a) or (c) only"), 1),
        (("Vitamin A", "Vitamins A and D", "All mammals", "Above the line"), 24),
    ],
)
def test_options_that_speak_of_the_others_keep_their_meaning(options, orders):
    item = replace(CHOICE, options=options, shuffle=True)
    seen = {marking.option_order(item, seed) for seed in range(200)}
    assert len(seen) == orders and (orders == 24 or {order[3] for order in seen} == {3})


def test_an_explanation_that_names_a_letter_stays_true():
    item = replace(CHOICE, shuffle=True, explanation="Option B is the only even one.")
    assert {marking.option_order(item, seed) for seed in range(20)} == {(0, 1, 2, 3)}


@pytest.mark.parametrize(
    ("item", "column"),
    [
        (replace(CHOICE, kind="several", key="A,E"), "key"),
        (replace(CHOICE, tolerance=0.1), "tolerance"),
        (replace(NUMBER, key="1,000"), "key"),
        (replace(NUMBER, key=""), "key"),
        (replace(NUMBER, tolerance=-1.0), "tolerance"),
        (replace(NUMBER, tolerance=float("nan")), "tolerance"),
        (replace(NUMBER, options=("w", "x")), "option_a"),
    ],
)
def test_a_question_that_cannot_be_marked_is_named_by_column(item, column):
    assert [found for found, _ in marking.question_problems(item)] == [column]
