"""Banks from tables, ours and other programs'."""

import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cat_engine as cat
from cat_engine.api.banks import convert_bank
from tests.blueprint.checker import faults
from tests.blueprint.science import science_content


@pytest.fixture
def load(tmp_path):
    def from_text(text, scaling=1, name="bank.csv", **options):
        (tmp_path / name).write_text(text, "utf-8")
        return cat.load_bank(tmp_path / name, scaling, **options)

    return from_text


def abcd(item):
    return item.a, item.b, item.c, item.d


def test_a_bank_must_state_its_scaling(load):
    with pytest.raises(cat.InputError, match=r"`scaling=1\.7`"):
        load("a,b,c\n1,0,.2\n", None)
    for scaling, chance, information in ((1, 0.7848, 0.1667), (1.7, 0.8764, 0.4817)):
        stated = load(f"a,b,c,scaling\n1,0,.2,{scaling}\n", None)
        assert stated == load("a,b,c\n1,0,.2\n", scaling)
        assert stated.parameters.probability(1) == pytest.approx(chance, abs=1e-4)
        assert stated.parameters.information(0) == pytest.approx(information, abs=1e-4)
    with pytest.raises(cat.InputError, match=r"is on scaling 1\.7, but `scaling=` says 1"):
        load("b,scaling\n0,1.7\n", 1)


def test_d_is_an_intercept_without_b_and_an_asymptote_beside_it(load):
    assert abcd(load("a1,d\n5.742,-2.248\n")["1"]) == pytest.approx((5.742, 0.391, 0, 1), abs=1e-3)
    assert abcd(load("a,b,d\n2,0.5,0.9\n")["1"]) == (2, 0.5, 0, 0.9)


@pytest.mark.parametrize(
    "text",
    [
        "Item,Discrimination,Difficulty,Guessing,Upper asymptote\n1,1.5,-0.5,0.2,0.9\n",
        "u,g,b,a\n0.9,0.2,-0.5,1.5\n",
        '"","Gussng","Dffclt","Dscrmn","u"\n"1",0.2,-0.5,1.5,0.9\n',
        ",a,b,c,d\n0,1.5,-0.5,0.2,0.9\n",
        "A-Param,B-Param,C-Param,D-Param\n1.5,-0.5,0.2,0.9\n",
        "1.5 -0.5 0.2 0.9\n",
        "1.500e+00,-5.000e-01,2.000e-01,9.000e-01,0.000e+00\n",
    ],
)
def test_usual_names_and_bare_matrices(load, text):
    assert load(text).items == (cat.Item("1", a=1.5, b=-0.5, c=0.2, d=0.9),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("b,IRT_a\n0,2\n", "the slope could be in 'IRT_a'"),
        ("a,b,guess_rate\n1,0,.2\n", "could be in 'guess_rate'"),
        ("a,b,D\n1,0,1\n", "'D' could be the scaling constant"),
        ("id,difficulty\nx,0\n\ny,\n", "row 4, column difficulty: the difficulty is missing"),
        ("a,b\n1,0\n,1\n", "row 3, column a: the slope is missing"),
        ("b,g\n0,25\n", "row 2, column g: the lower asymptote"),
        ("b,option_a,option_b,key\n0,x,y,C\n", "row 2, column key: the key 'C' is not among"),
        ("b,option_a,option_b,key\n0,2,1,1\n", "could be A or B"),
        ("b,section\n0,math\n1,Math\n", "row 3, column section: 'Math' is spelled in another"),
        ("id,a\nx,1\n", "no column of difficulties"),
        ("1,1.5,0.2\n2,1.1,0.5\n", "needs a header"),
        ("id,a,b1,b2\nx,1,0,\ny,1,0,1\n", "which model its steps are of"),
        ("id,a1,a2,d\nx,1,0,0\ny,1,.5,0\n", "several traits (a further slope in a2): y"),
        ('{"format": "cat-engine/bank", "version": 99, "items": [{"b": 0}]}', "newer release"),
        ('{"format": "cat-engine/bank", "version": 99, "items": {"b": [0]}}', "newer release"),
    ],
)
def test_what_would_be_misread_is_refused(load, text, message):
    with pytest.raises(cat.InputError, match=re.escape(message)):
        load(text)


def test_keys_by_letter_text_or_number_and_options_that_stay_text(load):
    bank = load("id,b,option_a,option_b,option_c,key\n007,0,1/2,NA,,b\n7,0,x,y,z,z\n")
    assert [(i.id, i.options, i.key) for i in bank] == [
        *(("007", ("1/2", "NA"), "B"), ("7", ("x", "y", "z"), "C"))
    ]
    assert load("b,option_a,option_b,key\n0,x,y,2\n")["1"].key == "B"


def test_a_version_may_have_gained_a_decimal_point(load):
    saved = '{"format": "cat-engine/bank", "version": 1.0, "items": [{"b": 0.5}]}'
    assert load(saved, name="bank.json")["1"].b == 0.5


def test_an_accent_typed_in_two_ways_is_one_section(load):
    assert load("b,section\n0,caf\u00e9\n1,cafe\u0301\n").sections == ("café",)


def test_questions_without_parameters_are_tryouts(load):
    assert not load("question,option 1,option 2,answer\nWhy?,x,y,A\n", None)["1"].scored
    assert [item.scored for item in load("b,source\n0,\n,Tryout\n")] == [True, False]


def test_skipped_items_do_not_renumber_the_rest(load):
    with pytest.warns(UserWarning, match="the model NRM: 1"):
        assert load("model,b\nNRM,0\n2PL,1\n", skip_unsupported=True).ids == ("2",)


ALPHABET = st.sampled_from(list("ab01 ,;\"'\n=+-@#./é€θ_x<&")) | st.characters(
    min_codepoint=0x4E00, max_codepoint=0x4EFF
)
TEXT = st.text(ALPHABET, min_size=1, max_size=8).map(str.strip).filter(bool)
TEXT |= st.sampled_from(["007", "NA", "1/2", "1e5", "TRUE", "1.10", "null", "'=x", '="x"'])


PICTURE = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"


@st.composite
def items(draw, name):
    options = draw(st.lists(TEXT, min_size=2, max_size=4) | st.just([]))
    parameters = st.fixed_dictionaries(
        {"a": st.floats(0.01, 50), "b": st.floats(-50, 50), "c": st.floats(0, 0.5)},
        optional={"d": st.floats(0.6, 1)},
    )
    steps = st.lists(st.floats(-50, 50), min_size=2, max_size=2, unique=True).map(sorted)
    graded = {"a": st.floats(0.01, 50), "model": st.sampled_from(["grm", "gpcm"]), "steps": steps}
    fields = draw(parameters | st.just({"source": "tryout"}) | st.fixed_dictionaries(graded))
    answers = [{"options": options, "key": "B" if options else ""}]
    answers += [{"options": options, "key": "A,B", "kind": "several", "shuffle": True}] * bool(
        options
    )
    answers += [{"key": key, "kind": "number", "tolerance": 1 / 3} for key in ("3", "-1/2")]
    if "steps" in fields:
        stated = cat.irt.StepUncertainty.of(np.eye(3) / 7 + 0.01)
        scored = {"options": tuple("xyz"), "scores": (2, 0, 1)}
        answers = [{"uncertainty": stated}, {"scores": (2, 1, 0)}, scored, scored | {"key": "A"}]
    shown = [{}, {"markup": "markdown"}, {"picture": PICTURE, "alt": "A dot"}]
    texts = st.sampled_from(["stem", "passage", "content", "explanation"])
    return cat.Item(
        name,
        draw(st.sampled_from(["main", "007"])),
        **fields | draw(st.sampled_from(answers)) | draw(st.sampled_from(shown)),
        **draw(st.dictionaries(texts, TEXT)),
        seconds=draw(st.none() | st.floats(1, 600)),
        attributes=draw(st.dictionaries(st.sampled_from(["topic", "se_a", "^.*$"]), TEXT)),
    )


@given(
    st.lists(TEXT, min_size=1, max_size=4, unique=True).flatmap(
        lambda ids: st.tuples(*map(items, ids))
    )
)
def test_writing_and_reading_a_bank_changes_nothing(tmp_path_factory, drawn):
    for kind in ("csv", "tsv", "xlsx", "parquet", "json"):
        cat.save_bank(cat.Bank(drawn), path := tmp_path_factory.getbasetemp() / f"drawn.{kind}")
        assert cat.load_bank(path).items == drawn, kind


@pytest.mark.parametrize("model", ["2PLM", "3PLM"])
def test_flexmirt_parameters_are_those_that_it_prints(data, model):
    bank = cat.load_bank(data / f"tool-formats/{model}_example-prm.txt")
    lines = (data / f"tool-formats/{model}_example-irt.txt").read_text().split(f"{model[:3]} Items")
    printed = [line.split() for line in lines[1].splitlines()[2:14]]
    assert [row[1] for row in printed] == list(bank.ids)
    for row, item in zip(printed, bank, strict=True):
        a, b, g = float(row[3]), float(row[8]), float(row[13]) if model == "3PLM" else 0
        assert abcd(item) == pytest.approx((a, b, g, 1), abs=0.00501)


def test_flexmirts_graded_items(data):
    bank = cat.load_bank(data / "tool-formats/flexmirt_sample-prm.txt")
    assert (len(bank), sum(item.model == "grm" for item in bank)) == (55, 5)
    intercepts = -bank["AFR3"].a * np.array(bank["AFR3"].steps)
    assert intercepts == pytest.approx([0.6617308, 0.0051952, -0.5826981, -1.0930277])


def test_mirts_two_forms_give_the_same_bank(data):
    forms = ("IRTpars", "slope_intercept")
    first, second = (cat.load_bank(data / f"tool-formats/mirt_coef_{f}.csv") for f in forms)
    assert first.ids == second.ids == tuple(f"It{n}" for n in range(1, 13))
    assert np.allclose(list(map(abcd, first)), list(map(abcd, second)), rtol=0, atol=1e-13)
    assert abcd(first["It1"]) == pytest.approx((1.35966, -0.42858, 0.60381, 1), abs=1e-5)


def test_catr_matrices(data):
    bank = cat.load_bank(data / "tcals/tcals.txt", 1)
    assert bank == cat.load_bank(data / "tcals/tcals.csv", 1)
    assert (abcd(bank["1"]), bank["1"].attributes) == (
        (2.225, -1.885, 0.21, 1),
        {"Group": "Audio1"},
    )


def test_the_science_pool_with_its_attributes_and_constraints(data, tmp_path):
    pool, attributes, constraints = (
        data / f"science-pool/{name}_science_1000.csv"
        for name in ("itempool", "itemattrib", "constraints")
    )
    files = pool, tmp_path / "bank.csv", constraints, tmp_path / "design.toml"
    bank = convert_bank(*files, attributes=attributes)
    assert [(i.id, *list(i.parameter_values.values())[: 3 + bool(i.steps)]) for i in bank] == [
        tuple(cell for cell in row if cell is not None)
        for row in pl.read_csv(pool, infer_schema_length=None).drop("MODEL").rows()
    ]
    session = cat.AdaptiveTest(files[1], files[3]).start(seed=1)
    given = []
    while item := session.next_item():
        session.answer(item.id, score=len(given) % 2 * item.max_score)
        given.append(item)
    assert "".join(item.attributes["LEVEL"] for item in given) == "3" * 10 + "4" * 10 + "5" * 10
    assert not list(faults(bank, science_content(data), given))


def test_aiken_questions_in_a_central_european_code_page(tmp_path):
    stem = "Který z následujících zlomků je největší?"
    (tmp_path / "q.txt").write_text(f"{stem}\nA. 1/2\nB. 1/3\nANSWER: A\n", "cp1250")
    assert cat.load_bank(tmp_path / "q.txt")["1"].stem == stem
