import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cat_engine as cat
from cat_engine.formats.tables import delimited

BANK = cat.Bank(
    cat.Item(name, b=0, options=tuple("wxyz"), key=key) for name, key in ("pA", "qB", "rD")
)
SIGNS = [[1, -1, 1], [-1, 0, 1]]


@pytest.fixture
def load(tmp_path):
    def from_text(text, bank=None, **reading):
        (tmp_path / "answers.txt").write_text(text)
        return cat.load_responses(tmp_path / "answers.txt", bank, **reading)

    return from_text


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("id,p,q,r\n007,1,0,1\nNA,0,,1\n", ["007", "NA"]),
        ("R;Student ID;P;Q\n1;007;1,0;0\n1;NA;0;NA\n", ["007", "NA"]),
        ('"","p","q","r"\n"a",TRUE,FALSE,TRUE\n"b",FALSE,NA,TRUE\n', ["a", "b"]),
        ("p,q,r\nA,c,D\nB,,d\n", None),
        ("1 0 1\n0 . 1\n", None),
        ("ann 1 0 1\nbo  0 . 1\n", ["ann", "bo"]),
        ("101\n0.1\n", None),
        ("ACD\nB.D\n", None),
        ("007 ACD\n008 B.D\n", ["007", "008"]),
        ("id,answers\n007,101\n008,0.1\n", ["007", "008"]),
        ("id,item,response\n1,p,1\n1,q,0\n2,p,0\n1,r,1\n2,r,1\n", ["1", "2"]),
        ("person,item,answer,seconds\n1,p,A,3\n1,q,A,3\n2,p,B,3\n1,r,D,3\n2,r,D,3\n", ["1", "2"]),
    ],
)
def test_every_layout_gives_the_same_answers(load, text, ids):
    responses = load(text, BANK, blank="not-presented")
    assert responses.columns(BANK.ids).dense().tolist() == SIGNS
    assert ids == (None if responses.ids is None else responses.ids.tolist())


def test_a_scanners_lines_with_names_and_spaces_for_blanks(load):
    text = "LI WEI    AB DAC\nOKAFOR N   BCDAC\nROSSI     ABCD\n"
    responses = load(text, key="ABCDAC", blank="not-presented")
    assert responses.ids.tolist() == ["LI WEI", "OKAFOR N", "ROSSI"]
    assert responses.dense().tolist() == [[1, 1, 0, 1, 1, 1], [0, *[1] * 5], [1, 1, 1, 1, 0, 0]]


def test_frames_and_arrays():
    array = np.array([[1, 0, 1], [0, np.nan, 1]])
    pandas = pd.DataFrame(array, columns=list("pqr"))
    masked = np.ma.masked_array([[1, 0, 1], [0, 1, 1]], np.isnan(array))
    frames = pandas, pandas.astype("Int64"), pd.DataFrame(array), pl.DataFrame(array, list("pqr"))
    for source in (array, array.tolist(), masked, *frames, ["101", "0.1"]):
        assert cat.load_responses(source, BANK, blank="not-presented").dense().tolist() == SIGNS
    assert cat.load_responses(pd.DataFrame([[1, 0, 1]], ["ann"]), BANK).ids.tolist() == ["ann"]
    key = pd.Series({"r": "D", "p": "A", "q": "B"})
    assert cat.load_responses(key, key=key).dense().tolist() == [[1, 1, 1]]
    for kind in (bool, np.uint8, float):
        given = np.array([[1, 0, 1]], kind)
        assert cat.load_responses(given, BANK).dense().tolist() == SIGNS[:1]
        assert given.tolist() == [[1, 0, 1]]
    with pytest.raises(cat.InputError, match=r"row 1, column 2: '0\.5' is not a whole score"):
        cat.load_responses(np.array([[1, 0.5, 1]]))


@pytest.mark.parametrize(
    "key",
    [
        "item,key\nr,4\np,1\nq,2\n",
        "p,1\nq,2\nr,4\n",
        "q,p,r\n2,1,4\n",
        "key\n1\n2\n4\n",
        "1\n2\n4\n",
        "124\n",
        "1 2 4\n",
        '{"p": 1, "q": 2, "r": 4}',
        '"","x"\n"1",1\n"2",2\n"3",4\n',
    ],
)
def test_keys_in_every_layout(load, tmp_path, key):
    (tmp_path / "key.csv").write_text(key)
    for source in (tmp_path / "key.csv", "124", [1, 2, 4], {"r": 4, "q": 2, "p": 1}):
        responses = load("p,q,r\n1,3,4\n8,9,4\n", key=source, omitted=8, missing=[9])
        assert responses.dense().tolist() == SIGNS
        assert responses.choices.tolist() == [[1, 3, 4], [0, 0, 4]]
        assert responses.options == tuple("12345")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "p,q,r\n1,0,1\n\n1,6,0\n",
            "row 4, column q: '6' is out of range: q runs from 0 to 1",
        ),
        ("p,q,r\n1,-4,0\n", "`missing=`"),
        ("p,q,r\n1,,0\n", 'row 2, column q: the answer is blank. Give `blank="wrong"`'),
        ("p,q,r\nA,B,E\n", "'E' is not one of the options A, B, C, D."),
        ("p,q,s\n1,0,1\n", "no item has the id 's'"),
        ("p,P\n1,0\n", "two columns for the item p"),
        ("1,0\n1,1\n", "each of the 3 items in order, not 2"),
        ("ABD\nAB\nABD\n", "row 2, column 1: 'AB' does not have 3 answers"),
        ("id,p\n,1\n", "row 2, column id: the cell is blank"),
        ("id,item,response\n1,p,1\n1,p,0\n", "'1' answers the item p twice"),
        ("id,item,response\n1,s,1\n", "no item has the id 's'"),
        ("id,item,response,weight\n1,p,1,2\n1,q,1,3\n", "row 3, column weight: '3' differs"),
        ("p,weight\n1,2\n0,-1\n", "row 3, column weight: '-1' is below 0"),
    ],
)
def test_what_is_not_explained_is_refused(load, text, message):
    with pytest.raises(cat.InputError, match=re.escape(message)):
        load(text, BANK)


def test_options_that_contradict_the_data_are_refused(load):
    for reading, message in (
        ({"omitted": 1}, "is a right answer"),
        ({"omitted": 9, "missing": "8,9"}, "cannot be both"),
        ({"key": "AB"}, "2 answers for 3 items"),
        ({"blanks": "wrong"}, "did you mean 'blank'"),
        ({"groups": "sex"}, "no column 'sex'"),
        ({"weights": [1, 2]}, "a value for each of the 1 people"),
    ):
        with pytest.raises(cat.InputError, match=message):
            load("p,q,r\n1,0,1\n", **reading)


def test_columns_about_people(load):
    text = "name,sex,w,Freq,p,note\nAnn,f,1.5,2,1,late\nBo,m,0.5,3,0,\n"
    with pytest.warns(UserWarning, match="ignoring the column note"):
        responses = load(text, weights="w", groups="SEX")
    assert (responses.items, responses.ids.tolist()) == (("p",), ["Ann", "Bo"])
    assert (responses.groups.tolist(), responses.weights.tolist()) == (["f", "m"], [1.5, 0.5])
    assert responses.sample_size == 5
    assert load("height,weight\n1,0\n0,1\n").items == ("height", "weight")


def test_numbered_columns_match_only_a_numbered_bank(load):
    numbered = cat.Bank.from_parameters(cat.Parameters.of(b=[0, 1, 2]))
    for header in ("It3,It1,It2", "X3,X1,X2", "3,1,2"):
        assert load(f"{header}\n1,0,0\n", numbered).items == ("3", "1", "2")
    with pytest.raises(cat.InputError, match="no item has the id 'Q1'"):
        load("Q1,Q2,Q3\n1,0,0\n", BANK)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,p\na,1\na,0\n", "row 3, column id: the id 'a' is in an earlier row too"),
        ("id,p\na,1\nSource: the office,\n", "answered nothing"),
        ("p,q\n1,0\n,\n1,1\n", "empty rows"),
    ],
)
def test_likely_slips_get_a_warning(load, text, message):
    with pytest.warns(UserWarning, match=message):
        load(text, blank="wrong")


def test_real_files(data):
    assert cat.load_responses(data / "lsat/lsat6_patterns.csv").sample_size == 1000
    bare = data / "tool-formats/g341-19.dat"
    assert (cat.load_responses(bare).dense() == 2 * np.loadtxt(bare) - 1).all()
    timss = cat.load_responses(data / "timss/scored.csv", ignore="IDBOOK", blank="not-presented")
    expected = 2 * pd.read_csv(data / "timss/scored.csv").drop(columns="IDBOOK") - 1
    assert (timss.dense() == expected.fillna(0).to_numpy()).all()
    raw, key = data / "sat12/raw.csv", data / "sat12/key.csv"
    with pytest.raises(cat.InputError, match="'8' is not one of the options"):
        cat.load_responses(raw, key=key)
    right = pd.read_csv(raw).to_numpy() == pd.read_csv(key)["key"].to_numpy()
    assert (cat.load_responses(raw, key=key, omitted=8).dense() == 2 * right - 1).all()


@given(st.integers(0, 2**32), st.integers(200, 900))
def test_wide_and_long_agree_in_batches_of_any_size(tmp_path_factory, seed, size):
    rng = np.random.default_rng(seed)
    signs = rng.integers(-1, 2, (120, 3))
    signs[:, 0] |= 1
    spelled = np.array(["NA", "1", "0"], object)[signs]
    spelled[signs == 0] = np.where(rng.random((signs == 0).sum()) < 0.05, "NA", "")
    wide = ["id,p,q,r", *(f"{n:03},{','.join(row)}" for n, row in enumerate(spelled))]
    cells = rng.permutation(np.argwhere(signs))
    long = ["id,item,response", *(f"{n:03},{'pqr'[k]},{spelled[n, k]}" for n, k in cells)]
    path = tmp_path_factory.getbasetemp() / "batched.csv"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_HEAD_CHARACTERS", size)
        patch.setattr(delimited, "BATCH_CHARACTERS", size)
        for lines in (wide, long):
            path.write_text("\n".join(lines))
            read = cat.load_responses(path, blank="not-presented").columns(BANK.ids)
            assert sorted(read.ids) == [f"{n:03}" for n in range(120)]
            assert (read.dense()[read.ids.argsort()] == signs).all()


def test_a_gradebook_keeps_its_ids_and_loses_its_totals(load):
    with pytest.warns(UserWarning, match="ignoring the column Total$"):
        responses = load("Student Number,p,q,r,Total\n10023,1,0,0,1\n10045,0,0,0,0\n", BANK)
    assert (responses.items, responses.ids.tolist()) == (BANK.ids, ["10023", "10045"])
    with pytest.warns(UserWarning, match="Surname; if it names the people"):
        load("Surname,p,q,r\nLee,1,0,0\n", BANK)
    with pytest.raises(cat.InputError, match=r"row 4, column id: 'Total' seems to sum up"):
        load("id,p,q,r\nann,1,0,0\nbo,0,0,1\nTotal,1,0,1\n", BANK)


def test_too_many_people_are_refused_before_their_answers_are_read(load, monkeypatch):
    monkeypatch.setattr("cat_engine.formats.responses.sheet.MAX_PEOPLE", 1000)
    assert len(load("p,q\n" + "1,0\n" * 1000)) == 1000
    with pytest.raises(cat.InputError, match="limit of 1,000 people"):
        load("p,q\n1,0\n1,?\n" + "1,0\n" * 2000)


def test_the_lowest_byte_is_no_blank():
    frame = pl.DataFrame({"p": [1, None, -128]}, {"p": pl.Int8})
    with pytest.raises(cat.InputError, match="'-128' is not a whole score"):
        cat.load_responses(frame, blank="wrong")
