"""Banks of partial-credit and graded items, in each program's form."""

import csv

import numpy as np
import pytest

import cat_engine as cat


@pytest.fixture
def load(tmp_path):
    def from_text(text, name="bank.csv", **reading):
        (tmp_path / name).write_text(text.replace("|", "\n"))
        return cat.load_bank(tmp_path / name, **reading)

    return from_text


def values(item):
    return item.model, pytest.approx([item.a, *(item.steps or [item.b])], abs=1e-6)


GRM, GPCM, PCM = ("grm", [2, -1, 0.5]), ("gpcm", [2, -1, 0.5]), ("gpcm", [1, -1, 0.5])
ONE = {"scaling": 1}


@pytest.mark.parametrize(
    ("text", "reading", "expected"),
    [
        ("id,Model,a,b1,b2,b3,scaling|x,Grm,2,-1,.5,NA,1", {}, GRM),
        ("Item;Slope;CB1;CB2|x;2;-1;0,5", ONE | {"model": "GRM"}, GRM),
        ("id,model,Step 1,Step 2|x,PCM,-1,.5", ONE, PCM),
        ("id,model,location,threshold1,threshold2|x,Rasch,-.25,-1,.5", ONE, PCM),
        ("id,model,a,b,d1,d2|x,gpcm,2,-.25,.75,-.75", ONE, GPCM),
        ("id,model,a,b,d1,d2,d3|x,gpcm,2,-.25,.75,-.75,0|y,2PL,1,0,0,0,0", ONE, GPCM),
        (
            "Item,model,Slope (aj),Location (bj),Step 1 (dj1),Step 2 (dj2)|x,GPC,2,-.25,.75,-.75",
            ONE,
            GPCM,
        ),
        ("id,model,a,intercept1,intercept2|x,GRM,2,2,-1", ONE, GRM),
        ("id,model,a,intercept1,intercept2|x,GPCM,2,2,1", ONE, GPCM),
        ("id,model,a,P3,P4|x,GRM,2,-1,.5", ONE | {"columns": "b1=P3"}, GRM),
        ("id,model,b1,b2|x,PCM,190,205", ONE | {"units": "10,200"}, PCM),
        # mirt
        (",a1,d1,d2|x,2,2,-1", {}, GRM),
        (",a1,ak0,ak1,ak2,d0,d1,d2|x,2,0,1,2,0,2,1", {}, GPCM),
        (",a1,d,g,u,ak0,ak1,ak2,d0,d1,d2|x,2,NA,NA,NA,0,1,2,0,2,1|y,1,0,.2,1,,,,,,", {}, GPCM),
        (",a,b,g,u,b1,b2|x,2,NA,NA,NA,-1,.5|y,1,0,.2,1,NA,NA", {"model": "grm"}, GRM),
        # catR
        ("id,alphaj,betaj1,betaj2|x,2,-1,.5", ONE, GRM),
        ("id,alphaj,deltaj1,deltaj2|x,2,-1,.5", ONE, GPCM),
        ("id,deltaj1,deltaj2|x,-1,.5", ONE, PCM),
        ("id,alphaj,bj,c1,c2|x,2,0,1,-.5", ONE, GRM),
        ("id,lambdaj,delta1,delta2|x,1,-2,-.5", ONE, PCM),
        ("x,2,-1,.5|y,1.5,0,1", ONE | {"model": "grm"}, GRM),
        # irtQ, TestDesign and TAM
        ("id,cats,model,par.1,par.2,par.3|x,3,GPCM,2,-1,.5|y,2,3PLM,1,0,.2", ONE, GPCM),
        ("ID,MODEL,PAR1,PAR2,PAR3|x,GR,2,-1,.5|y,1PL,0,,", {}, GRM),
        ("ID,MODEL,PAR1,PAR2,PAR3|x,4,-1,.5,|y,GPC,2,0,1", {}, PCM),
        ("item,xsi.item,AXsi_.Cat1,AXsi_.Cat2,B.Cat1.Dim1,B.Cat2.Dim1|x,-.5,-2,-1,2,4", {}, GPCM),
    ],
)
def test_every_form_gives_the_same_item(load, text, reading, expected):
    bank = load(text, **reading)
    assert values(bank["x"]) == expected
    assert all(item.has_parameters for item in bank)


def test_flexmirts_contrasts(load):
    """The intercepts 2 and 1 are 0.5 × (1, 2) + 1.5 × (sin π/2, sin π)."""
    rows = [
        "1 graded 1 1 2 3 2 -1 2",
        "1 trend 1 1 3 3 0 1 0 2 0 0.5 1.5",
        "1 identity 1 1 3 3 1 1 1 2 1 2 1",
        "1 nominal 1 1 3 3 0 1 0.4 2 0 0.5 1.5",
    ]
    with pytest.warns(UserWarning, match="the nominal model: nominal"):
        bank = load("|".join(rows).replace(" ", "\t"), "x-prm.txt", skip_unsupported=True)
    assert list(map(values, bank)) == [GRM, GPCM, GPCM]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a,b1,b2|x,2,-1,.5", '`model="grm"`.*`model="gpcm"`'),
        ("id,model,a,d1,d2|x,GRM,2,2,-1", "intercept1=d1.*b1=d1"),
        ("id,model,b,step1,step2|x,PCM,1,-.5,.5", "b1=step1.*d1=step1.*tau1=step1"),
        ("id,model,a,b,d1,d2|x,GPCM,1,0,2,1", "d1=d1.*intercept1=d1"),
        ("id,a,b,step2|x,1,0,.3", "'step2' looks like a step"),
        ("id,model,a,b1,b2|x,GRM,2,1,.5", "row 2, column b2: .* must rise"),
        ("id,model,a,b1,b2,b3|x,GRM,2,1,,2", "row 2, column b2: the step is blank"),
        ("id,model,a,b1,b2|x,3PL,2,0,1", "column model: a '3PL' item has one difficulty"),
        ("id,model,a,b1,b2,c|x,GPCM,2,0,1,.2", "column c"),
        ("id,model,a,b|x,GRM,2,0", "has a slope and steps"),
        ("id,model,a,b1,b2|x,GRM,-2,1,0", "reverse the item"),
        ("id,model,weight_a,b1,b2|x,GRM,2.5,0,1", "the slope could be in 'weight_a'"),
        (",a1,ak0,ak1,ak2,d0,d1,d2|x,2,0,1.3,2,0,2,1", "the nominal model"),
    ],
)
def test_what_could_be_misread_is_refused(load, text, message):
    with pytest.raises(cat.InputError, match=f"(?s){message}"):
        load(text, scaling=1)


def test_naeps_bank_with_or_without_its_models(data):
    with (data / "naep/grade8_science_bank.csv").open() as file:
        rows = list(csv.DictReader(file))
    bare = [{name: cell for name, cell in row.items() if name != "model"} for row in rows]
    for bank in map(cat.load_bank, (rows, bare)):
        for row, item in zip(rows, bank, strict=True):
            steps = [float(row["b"]) - float(row[f"d{k}"]) for k in "1234" if row[f"d{k}"]]
            expected = [1.7 * float(row["a"]), *(steps or [float(row["b"])])]
            assert values(item) == ("gpcm" if steps else "", expected)


@pytest.mark.parametrize("fit", ["timss_aus_twn_mirt_3pl_gpcm", "anxiety_mirt_grm"])
def test_mirts_intercepts_give_its_own_steps(data, fit):
    with (data / f"expected/{fit}.csv").open() as file:
        rows = list(csv.DictReader(file))
    intercepts = [{k: v for k, v in row.items() if not k.startswith("b")} for row in rows]
    first, second = (cat.load_bank(table, 1).parameters for table in (rows, intercepts))
    theta = np.linspace(-3, 3, 7)[:, None]
    assert first.probabilities(theta) == pytest.approx(second.probabilities(theta), abs=1e-4)


def test_the_case_of_the_model_s_column_changes_nothing(load):
    rows = ",a,b,b1,b2,scaling|x,gpcm,1,,0,1,1|y,2pl,1,0,,,1"
    assert load("id,MODEL" + rows).items == load("id,model" + rows).items


def test_options_added_to_an_item_that_was_calibrated_reversed_must_fall(load):
    head = "id,model,a,b1,b2,scaling,calibrated_reversed,stem,option_a,option_b,option_c,reversed"
    row = "|x,grm,2,0,1,1,yes,Calm?,Never,Often,Always,"
    assert load(head + row + "yes")["x"].scores == (2, 1, 0)
    with pytest.raises(cat.InputError, match=r"row 2, column calibrated_reversed.*scores rise"):
        load(head + row)
