import datetime
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import cat_engine as cat
from cat_engine.forms import Form, FormScorer
from cat_engine.irt import ESTIMATORS
from cat_engine.scoring import batch as scoring
from cat_engine.scoring.norms import Norms
from tests.adaptive.kit import make_bank
from tests.support import exact_eap

BANK = cat.Bank(replace(item, reference_group="adults") for item in make_bank(20))
TWO = make_bank(60, ("verbal", "math"), tryouts=1)
ANSWERS = np.random.default_rng(3).integers(2, size=(40, 20))


def long_table(people):
    rows = [(who, item, int(right)) for who, own in people.items() for item, right in own.items()]
    return pl.DataFrame(rows, ["id", "item", "response"], orient="row")


def test_eap_is_the_exact_posterior_mean():
    scores = cat.score(ANSWERS, BANK)
    assert scores.columns == ["id", "theta", "se", "percentile", "items", "right"]
    exact = [exact_eap(BANK.parameters, row) for row in ANSWERS[:6]]
    assert np.allclose(scores["theta", "se"][:6], exact, atol=1e-4)
    assert np.allclose(scores["percentile"], 100 * norm.cdf(scores["theta"]), atol=1e-4)
    assert scores["right"].to_list() == ANSWERS.sum(axis=1).tolist()


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_catrs_scores_from_files(data, estimator):
    bank = cat.load_bank(data / "tcals/tcals.csv", 1)
    scores = cat.score(data / "expected/tcals_responses.csv", bank, estimator=estimator)
    expected = pl.read_csv(data / "expected/tcals_catR_scores.csv")
    assert np.allclose(scores["theta"][:12], expected[estimator], atol=0.002)
    if estimator == "ml":
        assert scores["at_bound"].to_list() == [False] * 12 + [True] * 2


def test_a_prior_for_each_person():
    mean, sd = np.array([-1, 0, 2.0]), np.array([0.5, 1, 2])
    frame = pl.DataFrame(ANSWERS[:3], list(BANK.ids)).with_columns(m=mean, s=sd)
    exact = [exact_eap(BANK.parameters, *case) for case in zip(ANSWERS, mean, sd, strict=False)]
    for source, prior in ((ANSWERS[:3], cat.Prior(mean, sd)), (frame, cat.Prior("m", "s"))):
        assert np.allclose(cat.score(source, BANK, prior=prior)["theta", "se"], exact, atol=1e-4)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_session_gets_the_same_scores(estimator):
    design = cat.Design(
        stopping={"max_items": 8},
        scoring={"estimator": estimator, "prior_mean": 0.3, "prior_sd": 1.2},
        composite={"weights": {"verbal": 2, "math": 1}, "correlation": 0.6},
        tryout={"count": 1},
    )
    session, given = cat.AdaptiveTest(TWO, design).start(seed=2), {}
    while item := session.next_item():
        given[item.id] = len(given) % 3 > 0
        session.answer(item.id, correct=given[item.id])
    result = session.result()
    assert "t0" in given
    for table in (long_table({"x": given}), pl.DataFrame(given)):
        row = cat.score(table, TWO, design=design).row(0, named=True)
        for name, score in {**result.sections, "composite": result.composite}.items():
            assert row[f"{name}_theta"] == pytest.approx(score.theta, abs=2e-4)
            assert row[f"{name}_se"] == pytest.approx(score.se, abs=2e-4)
            assert row[f"{name}_percentile"] == pytest.approx(score.percentile, abs=0.01)


@pytest.mark.parametrize("estimator", ["eap", "wle"])
def test_a_score_does_not_depend_on_who_else_is_in_the_file(monkeypatch, estimator):
    bank, rng = make_bank(400, ("verbal", "math")), np.random.default_rng(0)
    people = {
        f"p{n}": {item: rng.random() < 0.6 for item in rng.choice(bank.ids, count, False).tolist()}
        for n, count in enumerate([1, 9, 30, 380, 12])
    }
    monkeypatch.setattr(scoring, "_STRIDE", 2)
    alone = [cat.score(long_table({k: v}), bank, estimator=estimator) for k, v in people.items()]
    assert cat.score(long_table(people), bank, estimator=estimator).equals(pl.concat(alone))
    apart = [cat.score(row[None], BANK, estimator=estimator) for row in ANSWERS[:5]]
    together = cat.score(ANSWERS[:5], BANK, estimator=estimator)
    assert together.drop("id").equals(pl.concat(apart).drop("id"))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("text", ["id,q0\nann,1\nbo,\n", "q0,q1\n1,\n,\n", "q0\n1\nNA\n"])
def test_someone_who_was_shown_nothing_gets_no_score(tmp_path, text, estimator):
    (path := tmp_path / "answers.csv").write_text(text)
    shown, nothing = cat.score(path, BANK, blank="not-presented", estimator=estimator).rows()
    assert np.isfinite(shown[1:4]).all()
    assert nothing[1:6] == (None, None, None, 0, 0)


def test_one_person_and_one_item(tmp_path):
    (path := tmp_path / "answers.csv").write_text("hard\n0\n")
    assert cat.score(path, cat.Bank([cat.Item("hard", b=2)]))["theta"][0] == pytest.approx(
        -0.137, abs=0.001
    )


def test_a_composite_needs_every_section_and_one_population_for_its_percentile():
    people = {"both": {"q0": 1, "q1": 0}, "verbal only": {"q0": 1}}
    assert cat.score(long_table(people), TWO)["composite_theta"].is_null().to_list() == [0, 1]
    apart = cat.Bank(replace(item, reference_group=item.section) for item in TWO)
    row = cat.score(long_table(people), apart).row(0, named=True)
    assert row["composite_percentile"] is None and row["math_percentile"] > 0


def test_on_a_form_a_blank_is_wrong_and_columns_may_be_its_numbers():
    form = ["q5", "q2", "q9"]
    scores = cat.score({"It1": [1], "It2": [None], "It3": [1]}, BANK, form=form)
    plain = cat.score({"q9": [1], "q2": [0], "q5": [1]}, BANK)
    assert scores[plain.columns].equals(plain)
    paper = FormScorer(BANK, Form("f", tuple(form))).number_right(np.array([[True, True, False]]))
    assert scores["theta_by_right"][0] == pytest.approx(paper.composite[0], abs=1e-6)
    with pytest.raises(cat.InputError, match="no responses to 'q9'"):
        cat.score({"q5": [1], "q2": [1]}, BANK, form=form)


def test_norms_by_age():
    def cohort(born, low):
        scale = {"scores": [-10, 10], "percentiles": [low, low + 20]}
        return {"born_from": born, "scales": {"main": scale}}

    norms = Norms(cohorts=[cohort(datetime.date.min, 10), cohort(datetime.date(2004, 2, 1), 60)])
    frame = pl.DataFrame({"q0": [1, 1, 1], "DOB": ["01/02/2004", "02/01/2004", None]})
    with pytest.raises(cat.InputError, match="date_order="):
        cat.score(frame, BANK, norms=norms)
    with pytest.raises(cat.InputError, match="birth_date"):
        cat.score(frame.drop("DOB"), BANK, norms=norms)
    scores = cat.score(frame, BANK, norms=norms, date_order="dmy")
    ranks = (scores["percentile"] - scores["theta"]).round(3).to_list()
    assert ranks == [70, 20, None]


def test_tryout_items_alone_cannot_be_scored():
    with pytest.raises(cat.InputError, match="none of the answers is to a scored item"):
        cat.score({"t0": [1]}, TWO)


def test_a_design_may_name_its_estimator_in_capitals(tmp_path):
    (tmp_path / "d.toml").write_text('[stopping]\nmax_items = 2\n[scoring]\nestimator = "WLE"\n')
    assert cat.load_design(tmp_path / "d.toml").scoring.estimator == "wle"


def test_a_blank_in_a_multistage_test_is_off_the_route(tmp_path, recwarn):
    bank = cat.Bank(cat.Item(name, b=b) for name, b in (("first", 0), ("easy", -1), ("hard", 1)))
    modules = [{"name": i, "stage": 1 + (i != "first"), "items": [i]} for i in bank.ids]
    design, path = cat.Design(panels=[{"modules": modules}]), tmp_path / "answers.csv"
    path.write_text("id,first,easy,hard\np,1,,1\nq,0,1,\n")
    with pytest.raises(cat.InputError, match="off the route"):
        cat.score(path, bank, design=design, blank="wrong")
    assert cat.score(path, bank, design=design, blank="not-presented")["items"].to_list() == [2, 2]
    assert not [w for w in recwarn if "route" in str(w.message)]
    path.write_text("id,item,score\np,first,1\np,hard,1\nq,first,0\nr,easy,1\nr,hard,0\n")
    with pytest.warns(UserWarning, match="2 of 3 people"):
        cat.score(path, bank, design=design)


def test_a_form_s_item_without_a_row_draws_a_warning(tmp_path):
    bank = cat.Bank([cat.Item("one", b=-1), cat.Item("two", b=1)])
    (form := tmp_path / "form.csv").write_text("id\none\ntwo\n")
    long = {"id": ["a", "a", "b"], "item": ["one", "two", "one"], "response": [1, 0, 1]}
    with pytest.warns(UserWarning, match="1 of 2 people lack an answer"):
        assert cat.score(long, bank, form=form)["items"].to_list() == [2, 1]
