"""Questions as teachers and researchers type them, with their pictures."""

import json

import pytest

import cat_engine as cat
from cat_engine.formats.banks import pictures
from tests.formats.qti_samples import GIF, GIF_URI


@pytest.fixture
def load(tmp_path):
    """Cells have tabs between them, typed here as ¦."""

    def from_rows(*rows, **reading):
        (path := tmp_path / "quiz" / "bank.tsv").parent.mkdir(exist_ok=True)
        path.write_text("\n".join(rows).replace("¦", "\t"), "utf-8")
        return cat.load_bank(path, **reading)

    return from_rows


QUIZ = "Question¦A¦B¦C¦Answer¦Tolerance¦Type", "First?¦x¦y¦z¦b¦¦"


@pytest.mark.parametrize(
    ("row", "kind", "key", "tolerance"),
    [
        *((f"red¦green¦blue¦{key}¦¦", "several", "A,C", 0) for key in ("c, a", "A and C", "AC")),
        *((f"red¦green¦blue¦{key}¦¦", "several", "A,C", 0) for key in ("1;3", "Red; blue")),
        ("red¦green¦blue¦1,3¦¦Multiple answers", "several", "A,C", 0),
        ("red¦green¦blue¦a¦¦Checkboxes", "several", "A", 0),
        ("salt¦pepper¦salt and pepper¦salt and pepper¦¦", "", "C", 0),
        ("1,3¦2,5¦4¦2,5¦¦", "", "B", 0),
        ("¦¦¦3¦¦", "number", "3", 0),
        ("¦¦¦2,5¦±0,1¦Numeric", "number", "2,5", 0.1),
        ("¦¦¦9.8 +/- 0.2¦¦", "number", "9.8", 0.2),
        ("¦¦¦-1/2¦10%¦", "number", "-1/2", 0.05),
    ],
)
def test_keys(load, row, kind, key, tolerance):
    first, item = load(*QUIZ, f"Second?¦{row}")
    assert (first.key, item.kind, item.key, item.tolerance) == ("B", kind, key, tolerance)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("¦¦¦12 cm¦¦", "row 3, column Answer: .*'12 cm' is not a number to type"),
        ("¦¦¦12¦a bit¦", "row 3, column Tolerance: 'a bit' is not a tolerance"),
        ("x¦y¦z¦A,E¦¦", "row 3, column Answer: .*not among the options"),
        ("x¦y¦A and B¦A and B¦¦", "could be A,B or C"),
    ],
)
def test_keys_that_cannot_be_used(load, row, message):
    with pytest.raises(cat.InputError, match=message):
        load(*QUIZ, f"Second?¦{row}")


def test_a_quiz_of_numbers_alone(load):
    bank = load("Question¦Answer¦Feedback", "2 + 2?¦4¦Count.", "9 - 2?¦7¦")
    assert [(i.kind, i.key, i.explanation) for i in bank] == [
        ("number", "4", "Count."),
        ("number", "7", ""),
    ]


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("A¦B¦C¦Reversed", "No¦Some¦All¦", "No¦Some¦All¦yes"),
        ("A¦B¦C¦scores", "No¦Some¦All¦0,1,2", "No¦Some¦All¦2 1 0"),
        ("A¦B¦C¦scores¦reverse", "No¦Some¦All¦1;2;3¦0", "No¦Some¦All¦1;2;3¦1"),
        ("A¦B¦C¦scores¦reverse", "No¦Some¦All¦1;2;3¦no", "No¦Some¦All¦3;2;1¦R"),
        (
            "Option 1¦Score 1¦Option 2¦Score 2¦Option 3¦Score 3",
            "No¦0¦Some¦1¦All¦2",
            "No¦2¦Some¦1¦All¦0",
        ),
        ("Options¦Reverse scored", "No | Some | All¦", "No; Some; All¦x"),
        ("Choices", "1, No | 2, Some | 3, All", "2=No; 1=Some; 0=All"),
        ("options¦reversed¦model¦a¦b1¦b2¦scaling", *(f"No|Some|All¦{r}¦GRM¦2¦0¦1¦1" for r in "ny")),
    ],
)
def test_a_questionnaire(load, header, first, second):
    bank = load(f"question¦{header}", f"Tired?¦{first}", f"Rested?¦{second}")
    assert [item.scores for item in bank] == [(0, 1, 2), (2, 1, 0)]
    assert all(item.is_rating and item.options == ("No", "Some", "All") for item in bank)
    assert not any(item.attributes for item in bank)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (("stem¦A¦B", "Tired?¦No¦Yes"), "no `key`.*questionnaire"),
        (("stem¦A¦B¦reversed", "Tired?¦No¦Yes¦maybe"), "'maybe' is neither yes nor no"),
        (("stem¦A¦B¦scores¦reversed", "Tired?¦No¦Yes¦1 0¦yes"), "may be reversed already"),
        (("stem¦A¦B¦C¦scores", "Tired?¦No¦Some¦All¦0 1"), "column scores: .*2 scores for 3"),
        (("stem¦A¦B¦C¦key¦scores", "P?¦x¦y¦z¦A¦", "Q?¦x¦y¦z¦¦0 2 1"), "row 3.*key is missing"),
    ],
)
def test_what_a_questionnaire_leaves_open(load, rows, message):
    with pytest.raises(cat.InputError, match=message):
        load(*rows)


def test_a_banks_own_columns_keep_their_meaning(load, tmp_path):
    own = {"kind": "number", "model": "Ford", "scores": "12,30", "markup": "20%", "picture": "no"}
    rows = "¦".join(["stem¦A¦B¦key¦b¦scaling", *own]), "¦".join(["Q?¦x¦y¦A¦0¦1", *own.values()])
    [item] = load(*rows)
    assert (item.attributes, item.extended) == (own, False)
    first, second = load(*rows, "Typed?¦¦¦2.5¦0¦1¦algebra")
    assert (first.kind, first.attributes["own_kind"], second.kind) == ("", "number", "number")
    stored = cat.Bank([cat.Item("x", b=0, attributes={"explanation": "Old", "shuffle": "true"})])
    cat.save_bank(stored, tmp_path / "old.json")
    assert json.loads((tmp_path / "old.json").read_text())["version"] == 1
    assert cat.load_bank(tmp_path / "old.json").items == stored.items


@pytest.mark.filterwarnings("ignore:.*none of its pictures")
@pytest.mark.parametrize(
    "own",
    [
        {"type": "Multiple response", "shuffle": "3", "scores": "12,30", "reversed": "yes"},
        {"picture": "gone.png", "alt": "A dot", "explanation": "Old", "shuffle": "no"},
        {"model": "3PL", "b1": "0.5", "d1": "2", "tolerance": "high", "image": "a.png"},
    ],
)
def test_a_table_saved_before_these_names_had_a_meaning_is_the_same_bank(tmp_path, own):
    item = cat.Item("x", b=0, c=0.2, stem="Q?", options=("y", "z"), key="A", attributes=own)
    cat.save_bank(bank := cat.Bank([item]), tmp_path / "old.csv")
    assert cat.load_bank(tmp_path / "old.csv") == bank


def pictured(name, alt="A dot"):
    return "Question¦Answer¦Image¦Alt text", f"How many?¦12¦{name}¦{alt}"


def test_a_picture_beside_the_bank_is_stored_with_it(load, tmp_path):
    (tmp_path / "quiz/art").mkdir(parents=True)
    (tmp_path / "quiz/art/dot.png").write_bytes(GIF)
    for name in ("art/dot.png", "art\\dot.png", "./art/dot.png", GIF_URI):
        [item] = load(*pictured(name))
        assert (item.picture, item.alt) == (GIF_URI, "A dot")
    with pytest.raises(cat.InputError, match="row 2, column Alt text: the picture has no alt text"):
        load(*pictured("art/dot.png", ""))


def test_no_path_reaches_outside_the_folder(load, tmp_path):
    (folder := tmp_path / "quiz").mkdir()
    (outside := tmp_path / "dot.gif").write_bytes(GIF)
    (folder / "link.gif").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    names = "../dot.gif", "..\\dot.gif", outside, outside.as_uri(), "link.gif", "up/dot.gif"
    for name in (*names, "C:\\dot.gif", "https://example.org/dot.gif", "//host/dot.gif"):
        with pytest.raises(cat.InputError, match=r"column Image: .* outside the bank's folder"):
            load(*pictured(name))
    with pytest.raises(cat.InputError, match="has no folder"):
        cat.load_bank([{"stem": "Q?", "key": "12", "picture": "dot.gif", "alt": "A dot"}])


def test_what_is_no_picture_is_refused_with_the_cure(load, tmp_path):
    (folder := tmp_path / "quiz").mkdir()
    (folder / "text.png").write_text("<html><svg ></svg>")
    (folder / "large.gif").write_bytes(GIF + bytes(pictures.MAX_BYTES))
    for name, message in {
        "gone.png": "no file 'gone.png' beside the bank; copy",
        "text.png": "not PNG, JPEG",
        "data:text/html,<p>": "not PNG, JPEG",
        "large.gif": "more than 2 MB",
    }.items():
        with pytest.raises(cat.InputError, match=message):
            load(*pictured(name))


def test_moodles_text_formats(tmp_path):
    path = tmp_path / "quiz.txt"
    text = "One, or two?\nA. One\nB. Two\nANSWER: B\n\nRead.\nWhy?\nA) So\nB) No\nANSWER: A\n"
    path.write_text(text)
    assert [(i.stem, i.options, i.key) for i in cat.load_bank(path)] == [
        ("One, or two?", ("One", "Two"), "B"),
        ("Read.\nWhy?", ("So", "No"), "A"),
    ]
    for other, message in [
        (text.replace("B) No", "C) No"), "line 9: the next option"),
        (text.removesuffix("ANSWER: A\n"), "line 6: the question has no line"),
        ("::Q1:: Which is a colour? {=red ~dog}\n", "GIFT"),
    ]:
        path.write_text(other)
        with pytest.raises(cat.InputError, match=message):
            cat.load_bank(path)
