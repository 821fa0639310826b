"""Answers with scores above 1, and answers to the other kinds of question."""

import re

import numpy as np
import pandas as pd
import pytest

import cat_engine as cat
from cat_engine.bank.reversal import noting_reversal
from cat_engine.formats.tables import delimited

OFTEN = ("Never", "Sometimes", "Always")
GRADED = cat.Bank(cat.Item(name, model="grm", steps=(-1, 1)) for name in "pqr")
RATINGS = cat.Bank(
    cat.Item(name, options=OFTEN, scores=scores, source="tryout")
    for name, scores in {"p": (0, 1, 2), "q": (2, 1, 0), "r": (0, 1, 2)}.items()
)
QUIZ = cat.Bank(
    [
        cat.Item("one", b=0, options=tuple("xyz"), key="B"),
        cat.Item("many", b=0, options=("red", "green", "blue"), key="A,C", kind="several"),
        cat.Item("typed", b=0, key="2.5", kind="number", tolerance=0.1),
        cat.Item("part", model="gpcm", steps=(0, 1), options=OFTEN, scores=(1, 2, 0), key="B"),
        cat.Item("essay", model="gpcm", steps=(0, 1, 2)),
    ]
)


def scores(responses):
    cells = responses.dense()
    return [[None if cell == 0 else max(cell, 0) for cell in row] for row in cells.tolist()]


@pytest.fixture(params=["wide", "long"])
def load(request, tmp_path):
    """Rows with bars between them, as a table of either shape."""

    def from_rows(rows, bank=None, **reading):
        rows = [row.split(";") for row in rows.split("|")]
        items = bank.ids if bank else [f"q{n}" for n in range(1, len(rows[0]) + 1)]
        lines = [["id", *items], *([f"x{n}", *row] for n, row in enumerate(rows))]
        if request.param == "long":
            cells = ([r[0], *pair] for r in lines[1:] for pair in zip(items, r[1:], strict=True))
            lines = [["id", "item", "response"], *cells]
        (tmp_path / "answers.tsv").write_text("\n".join(map("\t".join, lines)))
        return scores(cat.load_responses(tmp_path / "answers.tsv", bank, **reading))

    return from_rows


@pytest.mark.parametrize(
    ("rows", "bank", "reading"),
    [
        ("0;2;1|2;;2", None, {"blank": "not-presented"}),
        ("1;3;2|3;9;3", None, {"coded_from": 1, "missing": 9}),
        ("-1;1;0|1;9;1", None, {"coded_from": -1, "missing": 9}),
        ("0;0;1|2;9;2", None, {"reverse": "q2", "coded_to": 2, "missing": 9}),
        ("0;2.0;1|2;99;2", GRADED, {"missing": 99}),
        ("1;3;2|3;0;3", GRADED, {"missing": 0}),
        ("1;1;2|3;9;3", GRADED, {"missing": 9, "reverse": "q"}),
        ("never;Never;Sometimes|Always;;ALWAYS", RATINGS, {}),
        ("1 = Never;1 = Never;2 = Sometimes|3 = Always;;3=always", RATINGS, {}),
        ("0 = Never;2 = Never;1 = Sometimes|2 = Always;;2 = Always", RATINGS, {}),
        ("A;A;B|C;;c", RATINGS, {"blank": "wrong"}),
        ("1;1;2|3;;3", RATINGS, {"answers_are": "options"}),
        ("0;0;1|2;;2", RATINGS, {"answers_are": "options"}),
        ("0;0;1|2;;2", RATINGS, {"reverse": "q"}),
        ("0;2;1|2;;2", RATINGS, {"answers_are": "scores"}),
    ],
)
def test_every_coding_gives_the_same_scores(load, rows, bank, reading):
    assert load(rows, bank, **reading) == [[0, 2, 1], [2, None, 2]]


@pytest.mark.parametrize(
    ("rows", "bank", "message", "settled", "expected"),
    [
        ("1;2|3;2", None, "`coded_from=1`.*`key=`", {"coded_from": 1}, [[0, 1], [2, 1]]),
        ("1;2;2", GRADED, "`coded_from=0`", {"coded_from": 0}, [[1, 2, 2]]),
        ("1;2;3", GRADED, "`coded_from=1`", {"coded_from": 1}, [[0, 1, 2]]),
        ("0;1|2;9", None, "'9' may be no score.*`missing=`", {"missing": 9}, [[0, 1], [2, None]]),
        ("0;1|5;0", None, "`coded_to=5`", {"coded_to": 5}, [[0, 1], [5, 0]]),
        ("0;1;3|1;0;2", None, "nobody has 0 in q3", {"items": "q1:q2"}, [[0, 1], [1, 0]]),
        ("0;0;1", RATINGS, "reverses.* q\\. ", {"answers_are": "options"}, [[0, 2, 1]]),
        ("B;A;1;A;0", QUIZ, "typed are 0 and 1", {"answers_are": "options"}, [[1, 0, 0, 1, 0]]),
    ],
)
def test_what_is_open_is_asked_with_the_option_that_settles_it(
    load, rows, bank, message, settled, expected
):
    with pytest.raises(cat.InputError, match=message):
        load(rows, bank)
    assert load(rows, bank, **settled) == expected


def test_a_lone_slip_is_no_new_category(load):
    with pytest.raises(cat.InputError, match="'2' may be no score"):
        load("0;1|1;0|" * 60 + "2;1")


@pytest.mark.parametrize(("bank", "reading"), [(GRADED, {}), (None, {"coded_to": 2})])
def test_a_score_out_of_range_is_refused_in_its_place(load, monkeypatch, bank, reading):
    monkeypatch.setattr(delimited, "_HEAD_CHARACTERS", 200)
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 200)
    place = r"answers.tsv, row (42, column q2?|123, column response): '3' is out of range"
    with pytest.raises(cat.InputError, match=place + ".* runs from 0 to 2"):
        load("0;1;2|" * 40 + "0;3;1|0;3;1", bank, **reading)


def test_scored_responses_are_checked_against_another_bank():
    with pytest.raises(cat.InputError, match="score of 3 on q, which runs to 2"):
        cat.load_responses(cat.Responses(("p", "q"), np.array([[1, 3]], np.int8)), GRADED)


def test_every_kind_of_question_in_one_file(load):
    rows = "B;c, a;2,55;B;3|A;(A,B);5/2;A;0|b;red, blue;2.7;C;2|;;;;"
    expected = [[1, 1, 1, 2, 3], [0, 0, 1, 1, 0], [1, 1, 0, 0, 2], [None] * 5]
    assert load(rows, QUIZ, blank="not-presented") == expected
    for row, message in [
        ("B;A;2 cm;B;3", "'2 cm' is not a number"),
        ("B;A,Q;2;B;3", "'A,Q' is not some of A, B, C"),
        ("B;A;2;B;4", "essay runs from 0 to 3"),
    ]:
        with pytest.raises(cat.InputError, match=re.escape(message)):
            load(row, QUIZ)


def test_a_label_with_another_options_number_is_refused(load):
    with pytest.raises(cat.InputError, match="3 = Never"):
        load("3 = Never;1 = Never;2 = Sometimes|3 = Always;1 = Never;3 = Always", RATINGS)


def test_an_option_is_never_reversed_twice(load):
    with pytest.raises(cat.InputError, match="leave it out of `reverse=`"):
        load("A;A;B", RATINGS, reverse="q")


def test_a_new_rating_is_reversed_in_its_bank(load):
    with pytest.raises(cat.InputError, match="of p, so reverse it there"):
        load("0;1;2", RATINGS, reverse="p", answers_are="scores")


def test_a_column_called_score_may_hold_options():
    answers = {"id": ["x", "x"], "item": ["p", "q"], "score": [1, 3]}
    with pytest.raises(cat.InputError, match="reverses or rescores the options of q"):
        cat.load_responses(answers, RATINGS, coded_from=1)


def test_a_bank_remembers_what_was_reversed_to_calibrate_it(load):
    answers = cat.load_responses([[0, 1, 2]], GRADED, reverse="q")
    bank = noting_reversal(GRADED, answers)
    with pytest.raises(cat.InputError, match='`reverse="q"` again'):
        load("0;0;1", bank)
    assert load("0;0;1", bank, reverse="q") == load("0;2;1", bank, answers_are="scores")


@pytest.fixture(scope="module")
def survey():
    """Ratings from 0 to 4. Item 3 is worded the other way."""
    rng = np.random.default_rng(0)
    items = cat.Graded.of(a=[2.0] * 6, steps=np.tile([-1, 0, 0.7, 1.4], (6, 1)))
    ratings = items.draw(rng.standard_normal((400, 1)), rng.random((400, 6))).astype(int)
    ratings[:, 2] = 4 - ratings[:, 2]
    return ratings


@pytest.mark.parametrize(("lowest", "highest"), [(1, 4), (0, 3)])
def test_later_answers_are_reversed_as_those_that_were_calibrated(survey, lowest, highest):
    ratings = survey.copy()
    ratings[:, 2] = ratings[:, 2].clip(lowest, highest)
    answers = cat.load_responses(ratings, reverse="3")
    bank = cat.calibrate(answers, model="grm", standard_errors=False).bank
    assert scores(cat.load_responses(ratings, bank, reverse="3")) == scores(answers)
    with pytest.raises(cat.InputError, match='`reverse="3"` again'):
        cat.load_responses(ratings, bank)
    with pytest.raises(cat.InputError, match=f"reversed from a highest score of {highest}, not 5"):
        cat.calibrate(answers, max_score=5)


def test_an_item_is_not_reversed_from_a_top_that_is_in_doubt(load):
    rows = "0;0;0|1;1;1|2;2;2|3;2;3|3;1;3"
    with pytest.raises(cat.InputError, match=r"q2 may or may not.*`coded_to=3`"):
        load(rows, reverse="q2")
    assert load(rows, reverse="q2", coded_to=3)[0] == [0, 3, 0]


def test_a_blank_beside_ratings_is_left_out(load):
    assert load("0;1|;2", cat.Bank([GRADED["p"], RATINGS["r"]])) == [[0, 1], [None, 2]]


@pytest.mark.parametrize("name", ["Participant ID", "patient_id", "record_id"])
def test_a_study_s_ids_are_found(name):
    answers = cat.load_responses({name: [1001, 1002], "q1": [0, 1], "q2": [1, 0]})
    assert answers.ids.tolist() == ["1001", "1002"]


def test_an_essay_is_no_error_in_a_bank(tmp_path):
    asked = cat.Item("q", b=0, stem="Which?", options=("x", "y"), key="A")
    cat.save_bank(cat.Bank([asked, QUIZ["essay"]]), tmp_path / "exam.csv")
    assert [f.level for f in cat.check_bank(tmp_path / "exam.csv") if f.item] == ["warning"]


def test_two_options_by_number_are_not_taken_for_scores_from_one(load):
    bank = cat.Bank(cat.Item(name, b=0, options=("True", "False"), key="A") for name in "pq")
    with pytest.raises(cat.InputError, match='answers_are="options"'):
        load("1;2|2;1", bank)
    assert load("1;2|2;1", bank, answers_are="options") == [[1, 0], [0, 1]]


@pytest.mark.parametrize("bank", [None, GRADED])
def test_an_array_is_read_as_the_same_table_is(bank):
    def outcome(source):
        try:
            return scores(cat.load_responses(source, bank))
        except cat.InputError:
            return "refused"

    rng = np.random.default_rng(1)
    arrays = [rng.choice(values, (8, 3)) for values in ([1], [0, 1], [0, 1, 2], [0, 1, 9], [1, 2])]
    arrays += [rng.integers(low, high, (30, 3)) for low, high in ((0, 4), (-1, 2), (0, 10))]
    outcomes = list(map(outcome, arrays))
    assert outcomes == [outcome(array.tolist()) for array in arrays]
    assert 2 < outcomes.count("refused") < len(arrays) - 1


def test_real_questionnaires(data):
    path, keys = data / "bfi/responses.csv", pd.read_csv(data / "bfi/keys.csv")
    reverse = keys["item"][keys["reversed"] == 1].tolist()
    expected = pd.read_csv(path).iloc[:, 2:]
    from_one = expected + 1
    expected[reverse] = 5 - expected[reverse]
    expected = expected.replace(0, -1).fillna(0).to_numpy()
    reading = {"blank": "not-presented", "reverse": reverse}
    assert (cat.load_responses(path, groups="group", **reading).dense() == expected).all()
    assert (cat.load_responses(from_one, coded_from=1, **reading).dense() == expected).all()
    timss = cat.load_responses(data / "timss-aus-twn/scored.csv", groups="group")
    assert (timss.dense().max(axis=0) == 2).sum() == 4
