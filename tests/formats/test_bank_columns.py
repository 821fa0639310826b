"""Which column is which, in banks as people and programs save them."""

import logging
import random
import re
from dataclasses import replace

import numpy as np
import pytest

import cat_engine as cat
from cat_engine.irt import Uncertainty


@pytest.fixture
def load(tmp_path):
    def from_text(text, scaling=1, name="bank.csv", **options):
        (tmp_path / name).write_text(text, "utf-8")
        return cat.load_bank(tmp_path / name, scaling, **options)

    return from_text


def values(bank):
    return np.array([(item.a, item.b, item.c, item.d) for item in bank])


def refusal(load, *arguments, **options):
    with pytest.raises(cat.InputError) as caught:
        load(*arguments, **options)
    return str(caught.value)


def suggested(message):
    return re.search('`columns="(.*?)"`', message)[1]


OFFICIAL = """CO_POSICAO;CO_ITEM;NU_PARAM_A;NU_PARAM_B;NU_PARAM_C;TX_COR;SG_AREA
1;501;2.2;0.8;0.21;AZUL;MT
2;502;2.4;-0.9;0.13;AZUL;MT
3;503;1.9;0.1;0.2;AZUL;MT
1;502;2.40;-0.9;0.13;ROSA;MT
"""
NAMED = "id=CO_ITEM,a=NU_PARAM_A,b=NU_PARAM_B,c=NU_PARAM_C"


def test_one_message_has_every_doubt_and_the_option_that_settles_them(load):
    message = refusal(load, OFFICIAL, None)
    assert suggested(message) == NAMED and "`scaling=1`" in message


def test_repeats_that_agree_are_one_item_and_the_line_says_so(load, caplog):
    with caplog.at_level(logging.INFO, "cat_engine.formats"):
        bank = load(OFFICIAL, columns=NAMED)
    assert bank.ids == ("501", "502", "503") and bank["502"].attributes == {"SG_AREA": "MT"}
    assert values(bank).tolist() == [[2.2, 0.8, 0.21, 1], [2.4, -0.9, 0.13, 1], [1.9, 0.1, 0.2, 1]]
    (line,) = caplog.messages
    for part in ("b=NU_PARAM_B", "attributes: SG_AREA", "1 repeated", "d = 1", "scaling 1"):
        assert part in line


def test_repeats_that_disagree_are_refused_or_all_left_out(load):
    text = "id,b\nx,0\ny,1\nx,-0.5\n"
    assert "row 4, column id: the id 'x' is used twice" in refusal(load, text)
    with pytest.warns(UserWarning, match="used twice: x"):
        assert load(text, skip_unsupported=True).ids == ("y",)


def test_a_column_that_is_left_out_of_the_option_is_asked_about_until_declined(load):
    partly = NAMED.removesuffix(",c=NU_PARAM_C")
    assert suggested(refusal(load, OFFICIAL, columns=partly)) == NAMED
    assert not values(load(OFFICIAL, columns=f"{partly},c=none"))[:, 2].any()


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("id,p1,p2,p3\nx,1.2,-0.4,0.2\ny,0.9,0.5,0.25\n", "a=p1,b=p2,c=p3"),
        ("id,a,b,acerto\nx,1.2,-0.4,0.2\ny,1,0.5,0.1\n", "c=acerto"),
        ("id,a,b,c,teto\nx,1.2,-0.4,0.2,0.95\ny,1,0.5,0.1,0.9\n", "d=teto"),
        ("id,a,b,guess rate\nx,1.2,-0.4,25%\n", "c=guess rate"),
        ("id,alpha,beta\nx,1.2,-0.4\n", "a=alpha,b=beta"),
        ("id,d\nx,-0.4\n", "intercept=d"),
        ("id,a,grau,c,d\nx,1.2,-0.4,0.2,1\n", "b=grau"),
        ("id,difficulty,irt_b\nx,-0.3,-0.4\n", "b=irt_b"),
        ("b,codigo\n0,M7\n1,M2\n", "id=codigo"),
        ("id,stem,option_a,option_b,key,logit\nx,Why?,y,n,A,-0.4\n", "b=logit"),
    ],
)
def test_no_default_stands_in_for_a_column_that_could_be_it(load, text, option):
    assert suggested(refusal(load, text)) == option


@pytest.mark.parametrize(
    "text",
    [
        "id,b,se,infit,outfit,p_value,ptbis,n\nx,-0.4,0.12,1.02,0.97,0.61,0.33,250\n",
        "id,b,grade,Exposure rate,SE_b\nx,-0.4,3,0.25,0.2\n",
        "id,model,b,share\nx,Rasch,-0.4,0.3\n",
        "id,section,a,b,c,d,scaling,a3,tau2,units,beta\nx,main,1,-0.4,0,1,1,0.5,0.5,cm,2.5\n",
    ],
)
def test_ordinary_attributes_raise_no_doubt(load, text):
    assert values(load(text)).tolist() == [[1, -0.4, 0, 1]]


@pytest.mark.parametrize("name", ["X", "...1", "Unnamed: 0", "label"])
def test_row_names_are_ids(load, name):
    assert load(f'"{name}","a1","d","g","u"\nX1,1,0,0,1\nX3,2,1,0,1\n', None).ids == ("X1", "X3")


def test_ltms_beta_is_a_slope(load):
    bank = load(",beta.i,beta\nq1,2.0,0.76\nq2,-1.0,0.76\n", None)
    assert values(bank)[:, :2] == pytest.approx(np.array([[0.76, -2.632], [0.76, 1.316]]), abs=1e-3)


def test_irtq_always_has_the_slope_first_and_leaves_the_scaling_open(load):
    text = (
        "id,cats,model,par.1,par.2,par.3\nx,2,3PLM,1.2,.5,.2\ny,2,1PLM,1.1,-1,NA\nz,3,GRM,1,0,1\n"
    )
    assert "`scaling=1.7`" in refusal(load, text, None)
    assert values(load(text).items[:2]).tolist() == [[1.2, 0.5, 0.2, 1], [1.1, -1, 0, 1]]


WINSTEPS = """; ITEM  A trial
;ENTRY MEASURE ST   COUNT    SCORE MODLSE DISCRM LOWER NAME
     1   -1.10  1   200.0    150.0    .17   1.21   .10 Item one
     2     .60  2   200.0     70.0    .15    .80   .00 Item two
;    3    6.20 -1   200.0       .0   1.83   1.00   .00 Item three
"""


def test_winsteps_measures_are_rasch_difficulties(load):
    with pytest.warns(UserWarning, match="no measure.*Item three"):
        bank = load(WINSTEPS, None, "items.txt", skip_unsupported=True)
    assert bank.ids == ("Item one", "Item two")
    assert values(bank).tolist() == [[1, -1.1, 0, 1], [1, 0.6, 0, 1]]
    rating_scale = WINSTEPS.replace("150.0", "450.0")
    assert "rating scale" in refusal(load, rating_scale, None, "items.txt")


def test_winsteps_measures_that_the_user_rescaled_need_their_units(load):
    text = (
        "ENTRY,MEASURE,STATUS,COUNT,SCORE,ERROR,NAME\n1,-5.5,1,200,150,.85,x\n2,3,1,200,70,.75,y\n"
    )
    assert "not logits" in refusal(load, text, None)
    assert values(load(text, None, units=(5, 0)))[:, 1].tolist() == [-1.1, 0.6]


@pytest.mark.parametrize(
    ("text", "what"),
    [
        (",a1,a2,a3,d,g,u\nx,2,0,0,.8,0,1\ny,1,0,1.4,.9,0,1\n", "several traits"),
        ("id,section,model,a,b,c,d,scaling\nx,m,3PL,1,0,0,1,1\ny,m,2PPC,1,0,0,1,1\n", "2PPC"),
    ],
)
def test_other_models_are_named(load, text, what):
    assert re.search(f"{what}.*: y", refusal(load, text))


def test_a_rasch_bank_is_asked_in_its_own_words(load):
    assert "Give `scaling=1` if they are in logits" in refusal(load, "id,b\nx,0\n", None)


@pytest.mark.parametrize("row", ["y,-0.48,0.3", "y,,", "y,0.02,61", "Mean,1.35,0.1", "y,1,x"])
def test_an_unusable_row_is_left_out_by_name_on_request(load, row):
    text = f"id,a,b\nx,1.2,-0.5\nz,1.5,0.7\n{row}\n"
    assert re.search("row 4.*\n(.*\n)?`skip_unsupported=True`", refusal(load, text))
    with pytest.warns(UserWarning, match=f": {row.split(',')[0]}$"):
        assert load(text, skip_unsupported=True).ids == ("x", "z")


def test_an_item_may_be_called_mean(load):
    assert "mean" in load("id,b\nbig,-1\nkind,0\nmean,0.2\nterse,2\n")
    assert "sum up" in refusal(load, "id,b\nbig,-1\nkind,0\nMean,-0.5\nterse,2\n")


@pytest.mark.parametrize("options", ["Stop,Go,Yield,Park", "23,24,22,33", "0.5,1.5,2.5,3.5"])
def test_columns_a_to_d_beside_a_question_are_its_options(load, options):
    item = load(f"Question,A,B,C,D,Answer\nWhich?,{options},B\n", None)["1"]
    assert (item.options, item.key, item.scored) == (tuple(options.split(",")), "B", False)


def test_numbers_under_a_to_c_may_be_options_or_parameters(load):
    text = "Question,A,B,C,Answer\nWhich?,1.2,-0.4,0.2,B\n"
    assert load(text, columns=suggested(refusal(load, text)))["1"].options == ("1.2", "-0.4", "0.2")
    assert values(load(text, columns="a=A,b=B,c=C")).tolist() == [[1.2, -0.4, 0.2, 1]]


def test_a_workbooks_questions_are_read_as_shown(tmp_path):
    from xlsxwriter import Workbook

    with Workbook(tmp_path / "quiz.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Question", "Option A", "Option B", "Answer"])
        sheet.write_row(1, 0, ["A quarter?", 0.25, 0.4, "A"], book.add_format({"num_format": "0%"}))
    assert cat.load_bank(tmp_path / "quiz.xlsx")["1"].options == ("25%", "40%")


def test_a_named_column_wins_over_one_with_the_roles_name(load):
    bank = load("id,b,c,new\nx,0,.2,-1\n", columns={"b": "new", "c": "none"})
    assert bank.items == (cat.Item("x", b=-1),)


def test_a_key_matches_its_option_in_any_case(load):
    assert load("b,option_a,option_b,key\n0,True,False,FALSE\n")["1"].key == "B"


QUIZ = "Question,Option A,Option B,Answer,Difficulty\nWhy?,x,y,A,{}\nHow?,x,y,B,{}\n"


@pytest.mark.parametrize("ratings", [("Easy", "Hard"), ("1", "5")])
def test_ratings_are_never_difficulties(load, ratings):
    bank = load(QUIZ.format(*ratings))
    assert [(i.b, i.attributes["Difficulty"]) for i in bank] == [(None, r) for r in ratings]


def test_proportions_are_questioned(load):
    text = QUIZ.format(0.85, 0.4)
    option = suggested(refusal(load, text))
    assert load(text, columns=option)["1"].attributes == {"proportion_correct": "0.85"}
    assert load(text, columns="b=Difficulty")["1"].b == 0.85
    assert "may not be b" in refusal(load, text.replace("Difficulty", "Difficulty index"))
    assert "may not be b" in refusal(load, "id,discrimination,difficulty\nx,.3,1\ny,.4,5\n")


RIT = "id,b,scale_slope,scale_intercept,units\nx,180,10,200,scaled\ny,215,10,200,scaled\n"


def test_a_bank_in_its_scales_own_units(load, tmp_path):
    bank = load(RIT)
    assert values(bank)[:, :2].tolist() == [[1, -2], [1, 1.5]]
    assert bank["x"].attributes == {"scale_slope": "10", "scale_intercept": "200"}
    assert bank == load("id,b\nx,180\ny,215\n", units="10,200")
    assert bank == load("id,a,difficulty\nx,.1,180\ny,.1,215\n", units=(10, 200))
    cat.save_bank(bank, tmp_path / "saved.csv")
    assert cat.load_bank(tmp_path / "saved.csv") == bank


@pytest.mark.parametrize(
    ("text", "units", "message"),
    [
        ("id,b\nx,180\ny,215\n", None, '`units="SLOPE,INTERCEPT"`'),
        ("id,b\nx,42\ny,47\nz,61\n", None, '`units="SLOPE,INTERCEPT"`'),
        ("id,a,b\nx,1.1,180\ny,.9,215\n", "10,200", "a slope is for one point"),
        ("id,b\nx,-2\ny,1.5\n", "10,200", "on θ already"),
        (RIT, "20,200", "has scale_slope 10"),
        ("id,b,units\nx,180,scaled\n", None, "needs a scale_slope"),
        ("id,b\nx,180\n", "200", "a slope above 0 and an intercept"),
    ],
)
def test_wrong_units_cannot_be_skipped_past(load, text, units, message):
    assert message in refusal(load, text, units=units, skip_unsupported=True)


def test_a_covariance_follows_the_scaling_and_the_units(load):
    """The variance of the logit at any score is the same in the file's terms and in ours."""
    text = "id,a,b,var_slope,var_intercept,cov_slope_intercept\nx,.12,210,1e-4,4.5,-0.021\n"
    own = load(text, 1.7, units="10,200")["x"].uncertainty.own[:2, :2]
    stated = np.array([[1e-4, -0.021], [-0.021, 4.5]])
    for theta in (-1, 0, 2):
        ours, theirs = np.array([theta, 1]), 1.7 * np.array([200 + 10 * theta, 1])
        assert ours @ own @ ours == pytest.approx(theirs @ stated @ theirs)


@pytest.mark.parametrize("kind", ["csv", "tsv", "xlsx", "parquet", "json"])
def test_a_covariance_survives_every_format(tmp_path, kind):
    stated = Uncertainty(0.04, 0.09, 0.2, -0.01, 0.002, -0.03, 0.01, 0.02, 1e-5)
    bank = cat.Bank([cat.Item("x", b=0.5, c=0.2, uncertainty=stated), cat.Item("y", b=0)])
    cat.save_bank(bank, tmp_path / f"bank.{kind}")
    assert cat.load_bank(tmp_path / f"bank.{kind}").items == bank.items


def test_a_second_table_is_read_as_r_wrote_it_and_answers_for_its_own_cells(load, tmp_path):
    pool, attributes = "ID,MODEL,PAR1\nx,1PL,0\ny,1PL,1\n", tmp_path / "attributes.csv"
    attributes.write_text("ID,LEVEL,KEY\ny,NA,HT\nx,2,A\n")
    bank = load(pool, None, attributes=attributes)
    assert [item.attributes for item in bank] == [{"LEVEL": "2", "KEY": "A"}, {"KEY": "HT"}]
    cat.save_bank(bank, tmp_path / "saved.csv")
    assert cat.load_bank(tmp_path / "saved.csv") == bank
    attributes.write_text("ID,seconds\ny,-1\nx,2\n")
    assert "attributes.csv, row 2, column seconds" in refusal(load, pool, attributes=attributes)


RENAMINGS = {
    "id": ["Item", "item_id", "X", "CO_ITEM", "label", "codigo", "V9"],
    "a": ["A", "slope", "Discrimination", "NU_PARAM_A", "alpha", "p1", "pendiente"],
    "b": ["B", "difficulty", "Location", "NU_PARAM_B", "beta", "p2", "grau"],
    "c": ["C", "g", "Guessing", "NU_PARAM_C", "p3", "azar"],
    "d": ["u", "upper", "NU_PARAM_D", "p4", "teto"],
}
ADDED = {
    "se_b": lambda rng: round(rng.uniform(0.05, 0.3), 3),
    "p_value": lambda rng: round(rng.uniform(0.1, 0.9), 3),
    "infit": lambda rng: round(rng.uniform(0.8, 1.2), 2),
    "grade": lambda rng: rng.randint(3, 8),
    "topic": lambda rng: rng.choice(["sums", "shapes"]),
    "Difficulty": lambda rng: rng.choice(["Easy", "Hard"]),
    "diff": lambda rng: round(rng.uniform(0.1, 0.9), 2),
    "misc": lambda rng: round(rng.uniform(-2, 2), 2),
    "serial": lambda rng: rng.randint(10**6, 10**7),
}


def test_renamed_reordered_and_added_columns_give_the_same_scores_or_a_refusal(load):
    read = 0
    for seed in range(75):
        rng = random.Random(seed)
        ids = [f"Q{n}" for n in rng.sample(range(1, 13), 12)]
        ranges = {"a": (0.5, 2.5), "b": (-2.5, 2.5), "c": (0.05, 0.3), "d": (0.85, 1)}
        drawn = rng.choice(["b", "ab", "abc", "abcd"])
        table = {k: [round(rng.uniform(*ranges[k]), 3) for _ in ids] for k in drawn}
        items = [cat.Item(i, **{k: table[k][n] for k in drawn}) for n, i in enumerate(ids)]
        table["id"] = ids
        names = {k: rng.choice(RENAMINGS[k]) if rng.random() < 0.4 else k for k in table}
        cells = {names[role]: column for role, column in table.items()}
        for name in rng.sample(list(ADDED), rng.randint(0, 3)):
            cells[name] = [ADDED[name](rng) for _ in ids]
        order = rng.sample(list(cells), len(cells))
        rows = [order, *zip(*map(cells.get, order), strict=True)]
        text = "".join(",".join(map(str, row)) + "\n" for row in rows)
        stated = dict.fromkeys("acd", "none") | names
        assert [replace(i, attributes={}) for i in load(text, columns=stated)] == items, text
        try:
            bank = load(text)
        except cat.InputError:
            continue
        read += 1
        assert [replace(item, attributes={}) for item in bank] == items, text
        answers = {"id": ["p"], **{f"Q{n}": [n % 2] for n in range(1, 13)}}
        assert cat.score(answers, bank).equals(cat.score(answers, cat.Bank(items))), text
    assert read > 20


def test_an_intercept_called_c_is_not_guessing(load):
    text = "Item,a,s.e.,c,s.e.,b,s.e.\ni1,1.2,.1,.6,.1,-.5,.1\ni2,1,.1,.3,.1,-.3,.1\n"  # IRTPRO
    bank = load(text, columns=suggested(refusal(load, text, skip_unsupported=True)))
    assert values(bank).tolist() == [[1.2, -0.5, 0, 1], [1, -0.3, 0, 1]]
    assert bank["i1"].attributes["se_b"] == ".1"


def test_a_column_of_something_else_is_not_cured_by_skipping(load):
    text = "id,a,b\n" + "".join(f"i{n},{n - 3.5},1.{n}\n" for n in range(8))
    assert "a may be in another column" in refusal(load, text, skip_unsupported=True)


def test_tams_xsi_is_divided_by_the_slope(load):
    text = "item,N,M,xsi.item,AXsi_.Cat1,B.Cat1.Dim1\ni1,99,.7,-3,-3,1.5\ni2,99,.3,.5,.5,.5\n"
    assert values(load(text, None))[:, :2].tolist() == [[1.5, -2], [0.5, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("11,-1\n15,.5\n17,1\n", "needs a header"),
        ("name,i1,i2,i3,i4\na,1.2,1,.8,1\nb,-.5,.7,0,1\n", "transpose"),
        ("item,a1,d\ni1,1.2,.8\ni2,1,.9\n", '`columns="intercept=d"`'),
    ],
)
def test_a_layout_that_is_not_ours_is_named(load, text, message):
    assert message in refusal(load, text)


def test_the_other_keys_say_whether_a_letter_is_a_text(load):
    text = "Question,Answer 1,Answer 2,Answer 3,Correct answer\n"
    text += "Vitamin?,C,D,A,{}\nCity?,Rome,Oslo,Bern,{}\n"
    for keys, letters in (("C", "Oslo"), "AB"), ("CB", "CB"), (("Option C", "b)"), "CB"):
        assert "".join(item.key for item in load(text.format(*keys))) == letters
    mixed = text.format("C", "Oslo") + "River?,Po,Nile,Don,B\n"
    assert "the key 'C' could be A or C" in refusal(load, mixed)


def test_a_check_names_a_picture_that_will_not_show(tmp_path):
    (path := tmp_path / "quiz.csv").write_text("stem,sign,A,B,key\nThis sign?,a.png,Go,Stop,A\n")
    assert [(f.level, f.column) for f in cat.check_bank(path)] == [("warning", "sign")]
