"""Columns by role: what the user names, what is in doubt, and the line that says what was done."""

import logging
import re

import numpy as np
import polars as pl
import pytest

import cat_engine as cat
from cat_engine.api.responses import load_sheet
from cat_engine.formats.forms import read_forms
from cat_engine.formats.tables import parse_columns, pick, write_table

pytestmark = pytest.mark.filterwarnings("ignore:.*ignoring the column")

BANK = cat.Bank(
    cat.Item(f"q{n}", a=n / 2, b=n - 2, options=("red", "green", "2"), key=key)
    for n, key in enumerate("ABCA", 1)
)
TRUE_FALSE = cat.Bank(
    cat.Item(f"q{n}", b=0, options=("True", "False"), key=key) for n, key in enumerate("BA", 1)
)
SCANNER = "Name,Total Marks,Q 1 Key,Q 1 Marks,Q 2 Key,Q 2 Marks\nAnn,1,A,1,B,0\nBo,2,A,1,B,1\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="answers.csv", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    return save


@pytest.fixture
def load(saved):
    return lambda text, bank=None, **reading: cat.load_responses(saved(text), bank, **reading)


def test_pairs_are_split_only_before_a_role():
    assert parse_columns("ID = Name, first, item=Q") == {"id": "Name, first", "item": "Q"}
    for given in ("Name", "id=a,id=b", ["id"]):
        with pytest.raises(cat.InputError, match="`columns=`"):
            parse_columns(given)


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ("q1:q3", ["q3", "q1", "q2"]),
        ("Q1, age", ["q1", "age"]),
        ("q1?", ["q10"]),
        ("age:a, b", None),
        (["a, b", "q1*"], ["q1", "q10", "a, b"]),
        ("q10:age", ["q10", "age"]),
    ],
)
def test_names_ranges_and_patterns(given, names):
    columns = ["q3", "q1", "q2", "q10", "age", "a, b"]
    if names is None:
        with pytest.raises(cat.InputError, match="no column 'a'"):
            pick(given, columns, "t")
    else:
        assert sorted(pick(given, columns, "t")) == sorted(names)


def test_a_range_around_another_column_is_refused():
    with pytest.raises(cat.InputError, match="may or may not take in 'q1b'"):
        pick("q1:q2", ["q1", "q1b", "q2"], "t")


@pytest.mark.parametrize(
    ("text", "bank", "options", "settled", "signs"),
    [
        ("i1,i2,group\n1,0,0\n1,1,1\n", None, ['items="i1:i2"'], {"groups": "group"}, None),
        ("i1,i2,male\n1,0,0\n1,1,1\n", None, ['ignore="male"'], {"ignore": "male"}, None),
        (SCANNER, None, ['items="Q * Marks"', "Total Marks"], {"items": "Q* Marks"}, None),
        (
            "i1,i2,weight\n1,0,61.5\n1,1,80\n",
            None,
            ['columns="weight=weight"'],
            {"columns": "weight=weight"},
            None,
        ),
        (
            "id,item,response,score,session\n1,a,0,1,7\n2,b,1,0,7\n3,a,0,1,8\n4,b,0,1,8\n",
            None,
            ["id=session", "response=score"],
            {"columns": "id=session,response=score"},
            None,
        ),
        (
            "id,who,item,score\n1,x,a,1\n2,x,b,0\n3,y,a,1\n4,y,b,1\n",
            None,
            ["id=who"],
            {"columns": {"id": "who"}},
            None,
        ),
        (
            "who,task,score\nx,a,1\nx,b,0\ny,a,1\ny,b,1\n",
            None,
            ["If each row is one answer"],
            {"columns": "id=who,item=task"},
            None,
        ),
        (
            "q1,q2\nFalse,True\nTrue,True\n",
            TRUE_FALSE,
            ['answers_are="options"'],
            {"answers_are": "options"},
            [[1, 1], [-1, 1]],
        ),
        (
            "id,item,response\nx,q1,FALSE\nx,q2,TRUE\n",
            TRUE_FALSE,
            ['answers_are="scores"'],
            {"answers_are": "scores"},
            [[-1, 1]],
        ),
    ],
)
def test_a_doubt_is_refused_with_what_settles_it(load, text, bank, options, settled, signs):
    with pytest.raises(cat.InputError) as refusal:
        load(text, bank)
    assert all(option in str(refusal.value) for option in options)
    assert load(text, bank, **settled).dense().tolist() == (signs or [[1, -1], [1, 1]])


def test_one_message_names_columns_codes_and_blanks(load):
    with pytest.raises(cat.InputError, match=r"(?s)3 doubts.*'age', 'year'.*is blank.*'9'"):
        load("q1,q2,q3,age,year\n1,9,,30,1\n0,1,1,41,0\n")


@pytest.mark.parametrize("score", ["3", "0.5", "10"])
def test_credit_is_never_advised_to_count_as_wrong(load, score):
    with pytest.raises(cat.InputError, match=r"double the item|`coded_to=") as refusal:
        load(f"q1,q2\n1,{score}\n0,0\n")
    assert "omitted" not in str(refusal.value)


def test_options_may_be_given_by_their_text(load):
    assert load("q1,q2,q3\nRed,red,2\n", BANK).dense().tolist() == [[1, -1, 1]]
    with pytest.raises(cat.InputError, match='answers_are="options"'):  # The text, or the place?
        load("q2,q3\nB,2\n", BANK)


def test_items_are_picked_from_long_tables_and_strings(load):
    long = "id,item,score\nx,q10,3\nx,q2,0\nx,q1,1\ny,q10,\n"
    picked = load(long, items="q1:q2")
    assert (picked.items, picked.dense().tolist()) == (("q2", "q1"), [[-1, 1], [0, 0]])
    with pytest.raises(cat.InputError, match=r"(?s)row 5.*blank.*row 2, column score: '3'"):
        load(long)
    strings = load("NU,TX\n7,9101\n8,9011\n", columns="id=NU,answers=TX", items="2:4")
    assert (strings.ids.tolist(), strings.dense()[0].tolist()) == (["7", "8"], [1, -1, 1])
    assert load(SCANNER, BANK, items="Q* Marks").items == ("q1", "q2")


def test_position_never_overrides_labels(load, saved):
    with pytest.raises(cat.InputError, match="not in the items' own order"):
        load("q2,q1\nB,A\n", key="AB")
    key = saved("Frage,key\nq2,B\nq1,A\n", "key.csv")
    with pytest.raises(cat.InputError, match='columns="item=Frage"'):
        load("q1,q2\nA,B\n", key=key)
    assert load("q1,q2\nA,B\n", key=key, columns="item=Frage").dense().tolist() == [[1, 1]]
    with pytest.raises(cat.InputError, match="no column 'Fraeg'"):
        load("q1,q2\nA,B\n", key="AB", columns="id=Fraeg")


def test_an_accent_stored_apart_is_the_same_person(load):
    assert load("id,item,score\nZo\u00eb,a,1\nZoe\u0308,b,0\n").ids.tolist() == ["Zo\u00eb"]


def test_a_first_row_may_be_the_key(load):
    read = load("ID,q1,q2\nKEY,B,T\nann,B,F\n")
    assert (read.ids.tolist(), read.dense().tolist()) == (["ann"], [[1, -1]])


def test_a_forms_columns_can_be_named(saved):
    path = saved("Heft,Nr,Aufgabe\nA,2,q1\nA,1,q3\n")
    with pytest.raises(cat.InputError, match="item=COLUMN"):
        read_forms(path, BANK)
    [form] = read_forms(path, BANK, columns="id=Aufgabe,form=Heft,position=Nr")
    assert (form.name, form.items) == ("A", ("q3", "q1"))


def test_columns_about_people_are_never_items(saved):
    path = saved("id,q1,grade,Tested on,dob\nx,1,1,2024-05-01,2010-01-02\n")
    sheet = load_sheet(path, None, {"groups": "grade"})
    assert sheet.responses.items == ("q1",)
    assert set(sheet.roles) == {"id", "groups", "test_dates", "birth_dates"}


def test_a_line_says_how_the_file_was_read(saved, caplog):
    path = saved("Name,q1,q2,weight,note\nJosé Muñoz,1,0,1.5,late\n", encoding="cp1252")
    with caplog.at_level(logging.INFO, "cat_engine.formats"):
        cat.load_responses(path)
    assert caplog.messages == [
        f"Read {path}: id=Name, weight=weight; items: q1, q2; answers are scores; unused: note; "
        "encoding: cp1252."
    ]


@pytest.mark.parametrize("name", ["quiz.csv", "quiz.xlsx", "quiz.json"])
def test_only_a_bank_replaces_a_bank(tmp_path, name):
    cat.save_bank(BANK, path := tmp_path / name)
    for other in ({"id": ["x"], "theta": [0.5]}, {"form": ["A"], "position": [1], "b": [0.5]}):
        with pytest.raises(cat.InputError, match="is a bank"):
            write_table(pl.DataFrame(other), path)
        for _ in range(2):
            write_table(pl.DataFrame(other), tmp_path / f"other{path.suffix}")
    assert cat.load_bank(path).ids == BANK.ids
    cat.save_bank(TRUE_FALSE, path)
    assert cat.load_bank(path).ids == TRUE_FALSE.ids


NAMES = ["group", "Total", "score", "response", "item", "weight", "year", "X", "name", "q9", "Q1"]


def changed(columns, rng):
    """Rename, add and shuffle columns. No name is one that a valid column has."""
    columns, rows = dict(columns), len(next(iter(columns.values())))
    spare = [str(name) for name in rng.permutation(NAMES) if name not in columns]
    for name in list(columns):
        if rng.random() < 0.15:
            columns[rng.choice([name.upper(), f" {name}", f"{name}_x", "V7"])] = columns.pop(name)
    for name in spare[: rng.integers(3)]:
        kinds = (rng.integers(2, size=rows), rng.integers(90, size=rows), np.arange(rows))
        columns[name] = (*kinds, rng.choice(list("AB"), rows), np.full(rows, "ok"))[rng.integers(5)]
    order = rng.permutation(len(columns)) if rng.random() < 0.7 else range(len(columns))
    return pl.DataFrame(columns).select(pl.nth(list(map(int, order))))


@pytest.mark.parametrize("layout", ["scores", "letters", "key in order", "no bank", "long"])
def test_changed_columns_give_the_same_scores_or_a_refusal(tmp_path, layout):
    rng, path = np.random.default_rng(13), tmp_path / "answers.csv"
    letters = rng.choice(list("ABC"), (8, 4))
    scores = (letters == np.array(list("ABCA"))).astype(int)
    ids = np.array([f"p{n}" for n in range(8)])
    cells = letters if layout in ("letters", "key in order") else scores
    columns = {"id": ids} | dict(zip(BANK.ids, cells.T, strict=True))
    if layout == "long":
        columns = {"id": ids.repeat(4), "item": np.tile(BANK.ids, 8), "response": scores.ravel()}
    expected, same = cat.score(scores, BANK)["theta"].to_list(), 0
    for _ in range(40):
        frame = changed(columns, rng)
        frame.write_csv(path)
        try:
            if layout == "no bank":  # Then any numbered column is an item, by its own name.
                read = cat.load_responses(path)
                assert all(re.search(r"\d", item) for item in read.items)
                assert {tuple(c) for c in 2 * scores.T - 1} <= {tuple(c) for c in read.dense().T}
            else:
                key = "ABCA" if layout == "key in order" else None
                assert cat.score(path, BANK, key=key)["theta"].to_list() == expected, frame
            same += 1
        except cat.InputError:
            pass
    assert same >= 5


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("id,q1,q2,q3,q4\nann,1.00,.00,#NULL!,1.00\n", {"blank": "wrong"}),  # SPSS
        ("id;q1;q2;q3;q4\nann;WAHR;FALSCH;,00;1,00\n", {}),
        ('id,q1,q2,q3,q4\nann,A,"(A,B)",B|C,A\n', {}),
        ("id,q1,q2,q3,q4\nann,1,3,1,1\n", {"answers_are": "options"}),
        ("id,q1,q2,q3,q4\nKEY,A,B,C,A\nann,A,A,A,A\n", {}),
        ("Student,ID,q1,q2,q3,q4\n  Points Possible,,1,1,1,1\nLee,ann,1,0,0,1\n", {}),  # Canvas
        (
            "id,Q. 1 /1.00,Q. 2 /1.00,Q. 3 /1.00,Q. 4 /1.00\nann,1.00,0.00,-,1.00\n",  # Moodle
            {"items": "Q. *", "omitted": "-"},
        ),
        ("id,Points1,Points2,Points3,Points4\nann,1,0,0,1\n", {"items": "Points*"}),
        ("id,item,score\nann,q1,1\nANN,Q2,0\nann ,q3,0\nAnn.,q4,1\n", {"respelled": "same"}),
    ],
)
def test_other_programs_answers_give_the_same_marks(load, text, reading):
    read = load(text, BANK, **reading)
    assert (read.items, read.ids.tolist()) == (BANK.ids, ["ann"])
    assert read.dense().tolist() == [[1, -1, -1, 1]]


@pytest.mark.parametrize(
    ("text", "reading", "message"),
    [
        ("id,q1,q2\nKEY,B,B\nann,A,A\n", {}, "row 2, column id: 'KEY' seems to be no person"),
        ("id,q1,q2\nann,1,0\nOverall average,1,0\n", {}, "seems to sum up"),
        ("id,q1,q2,q3\nWho,Sum?,Odd?,Why?\nann,1,0,1\n", {}, "second header"),
        ("item,ann,bo,cy\nq1,1,0,1\nq2,0,0,1\n", {}, "transpose"),
        ("id,item,score\n1.23457E+11,q1,1\n1.23457E+11,q2,0\n", {}, "has rounded the id"),
        ("id,m1,m2,m3,m4\nann,1,0,0,1\n", {"items": "m*"}, "no item has the id 'm1'"),
    ],
)
def test_what_would_give_wrong_scores_is_refused(load, text, reading, message):
    with pytest.raises(cat.InputError, match=message):
        load(text, BANK, **reading)


def test_someone_may_be_called_key(load):
    assert load("id,q1,q2\nKey,1,0\nLee,1,1\n", BANK).ids.tolist() == ["Key", "Lee"]


def test_columns_of_each_question_may_differ_at_their_start(load):
    with pytest.raises(cat.InputError, match=r'`items="Stu\*"` or `items="Points\*"`'):
        load("id,Stu1,Points1,Stu2,Points2\nann,A,1,B,0\n")


@pytest.mark.parametrize(("first", "second"), [("ann", "ANN"), ("007", "7"), ("Al Bo", "Al  Bo")])
def test_a_name_in_two_spellings_is_one_or_two_as_the_user_says(load, first, second):
    for text, count in (
        (f"id,item,score\n{first},q1,1\n{second},q2,0\n", len),
        (f"id,item,score\nx,{first},1\ny,{second},0\n", lambda read: len(read.items)),
        (f"group,q1,q2\n{first},1,0\n{second},0,1\n", lambda read: len(set(read.groups))),
    ):
        columns = "group=group" if text.startswith("group") else None
        with pytest.raises(cat.InputError, match=f"row 3, .* may or may not be the '{first}'"):
            load(text, columns=columns)
        assert count(load(text, columns=columns, respelled="same")) == 1
        assert count(load(text, columns=columns, respelled="different")) == 2


def test_a_space_that_does_not_break_is_a_space(load):
    assert len(load("id,item,score\nAl\xa0Bo,q1,1\nAl Bo,q2,0\n")) == 1


@pytest.mark.parametrize(("role", "name"), [("weight", "weight"), ("freq", "frequency")])
def test_a_rating_with_the_name_of_a_weight_is_asked_about(role, name):
    table = {"mood": [0, 1, 2, 3] * 2, name: [1, 1, 3, 0, 2, 2, 0, 3], "sleep": [3, 2, 1, 0] * 2}
    with pytest.raises(cat.InputError, match=f"scores like the items'.*{role}=none"):
        cat.load_responses(table)
    assert cat.load_responses(table, columns=f"{role}=none").items == ("mood", name, "sleep")
    assert cat.load_responses(table, columns=f"{role}={name}").items == ("mood", "sleep")
