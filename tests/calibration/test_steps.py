"""Calibrating partial credit and rating scales, alone and beside right-or-wrong items."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import cat_engine as cat
from cat_engine.calibration import fit
from cat_engine.calibration import sample as layout
from cat_engine.calibration.improving import improved
from cat_engine.irt import Graded, Parameters, PartialCredit, joined
from cat_engine.irt.models.mixed import Arrays
from simulations.against_mirt import SETTINGS, compare
from tests.calibration.kit import as_responses

_rng = np.random.default_rng(0)
SLOPES, PLACES = _rng.lognormal(0.4, 0.2, 12), _rng.normal(0, 0.6, (12, 1))
GRADED = Graded.of(SLOPES, PLACES + np.array([-1.2, -0.4, 0.4, 1.2]))
CREDIT = PartialCredit.of(SLOPES / 1.5, PLACES + np.array([0.4, -0.8, 0.6]))  # disordered
GUESSED = Parameters.of(SLOPES, PLACES[:, 0] * 1.5, 0.25)
MIXED = joined([(range(12), GUESSED), (range(12, 18), CREDIT[:6]), (range(18, 20), GRADED[:2])])
RATING = {"stem": "I worry", "options": tuple("vwxyz"), "scores": (0, 1, 2, 3, 4)}


def scores(items, people, seed=1, mean=0.0, sd=1.0):
    rng = np.random.default_rng(seed)
    theta = mean + sd * rng.standard_normal((people, 1))
    return items.draw(theta, rng.random((people, len(items))))


def responses(table, **fields):
    return as_responses(np.where(table == 0, -1, table).astype(np.int8), **fields)


def steps(items):
    return Arrays.of(items).steps


def notes(result):
    return " ".join(result.sections["main"].notes)


@pytest.mark.parametrize("name", SETTINGS)
def test_fits_match_mirt(name, data):
    found = compare(name, data)
    assert found["converged"] and np.subtract(*found["parameters"]) == 0
    assert abs(np.subtract(*found["log_likelihood"])) < 0.01
    for part, tolerance in ("values", {"abs": 0.005}), ("errors", {"rel": 0.02}):
        ours, theirs = found[part]
        stated = np.isfinite(theirs)
        assert ours[stated] == pytest.approx(theirs[stated], **tolerance)


@pytest.mark.parametrize(("items", "model"), [(GRADED, "grm"), (CREDIT, "gpcm")])
def test_the_answers_choose_the_model_and_the_bank_scores_people(items, model):
    result = cat.calibrate(responses(scores(items, 1500)))
    assert result.sections["main"].fit.model == model and f"({model.upper()}) fits" in notes(result)
    assert steps(result.bank.parameters) == pytest.approx(steps(items), abs=0.45)
    later = responses(scores(items, 200, seed=2))
    ours, true = (
        cat.score(later, bank)["theta"].to_numpy()
        for bank in (result.bank, cat.Bank.from_parameters(items))
    )
    assert ours == pytest.approx(true, abs=0.2)


def test_only_the_multiple_choice_items_are_guessed():
    named = [str(n) for n in range(1, 9)]
    result = cat.calibrate(responses(scores(MIXED[:18], 1500)), multiple_choice=named)
    assert result.sections["main"].fit.model == "3pl+gpcm"
    assert result.frame()["model"].to_list() == ["3pl"] * 8 + ["2pl"] * 4 + ["gpcm"] * 6


@pytest.mark.parametrize("model", ["pcm", "1pl", "1pl+gpcm", "rasch+gpcm", "2pl+pcm"])
def test_slopes_are_tied_as_the_model_says(model):
    """Every one of these holds, so each is within chance of the freest and has fewer values."""
    items = joined([(range(5), Parameters.of(1, PLACES[:5, 0])), (range(5, 9), CREDIT[:4])])
    items = Arrays.of(items)._replace(a=np.ones(9)).items()
    given = responses(scores(items, 800, sd=1.4))
    free, found = fit(given, "gpcm"), fit(given, model)
    a = found.parameters.discrimination
    distinct = {"pcm": 1, "1pl": 1, "1pl+gpcm": 5, "rasch+gpcm": 5, "2pl+pcm": 6}[model]
    assert found.converged and found.model == model and len(set(a.round(9))) == distinct
    assert found.free_parameters == free.free_parameters - 9 + distinct
    assert 0 < free.log_likelihood - found.log_likelihood < 10
    assert a.mean() * found.populations["all"][1] == pytest.approx(1.4, abs=0.15)


@pytest.mark.parametrize("model", ["grm", "gpcm", "pcm"])
def test_reversed_items_are_named_and_the_rest_keep_their_direction(model):
    table = scores(GRADED[:5], 700)
    table[:, :2] = 4 - table[:, :2]
    result = cat.calibrate(responses(table), model=model)
    assert [item.scored for item in result.bank] == [False, False, True, True, True]
    assert "on 1, 2: left unscored" in notes(result) and "`reverse=`" in notes(result)
    if model == "grm":
        assert result.frame()["a"].to_numpy() == pytest.approx(
            SLOPES[:5] * [-1, -1, 1, 1, 1], abs=0.35
        )


@pytest.mark.parametrize("priors", [True, False])
@pytest.mark.parametrize("model", ["grm", "gpcm"])
def test_scores_that_nobody_got_stay_possible_and_in_order(model, priors):
    table = scores(GRADED, 400)
    table[table[:, 0] == 2, 0] = 1
    table[:, 1] = table[:, 1].clip(1)
    table[:, 2] = np.where(np.arange(400) < 390, table[:, 2].clip(max=2), table[:, 2].clip(max=3))
    table[:, 3] = table[:, 3] > 1  # a yes-or-no question
    result = cat.calibrate(responses(table), model=model, priors=priors)
    assert result.converged and "1 (2), 2 (0), 3 (4). They stay possible" in notes(result)
    assert [item.max_score for item in result.bank] == [4, 4, 4, 1] + [4] * 8
    expected = result.bank.parameters[:3].probabilities(np.linspace(-2, 2, 9)[:, None]).mean(axis=1)
    assert (expected[[2, 0, 4], range(3)] < 0.03).all()
    later = np.tile(table[0], (3, 5, 1))
    later[range(3), :, range(3)] = range(5)
    theta = cat.score(responses(later.reshape(15, -1)), result.bank)["theta"].to_numpy()
    assert (np.diff(theta.reshape(3, 5)) > 0).all()


def test_the_highest_scores_can_be_stated():
    table = pl.DataFrame(scores(GRADED[:4], 150).clip(max=3), ["w", "x", "y", "z"])

    def highest(given=table, **options):
        return [item.max_score for item in cat.calibrate(given, model="grm", **options).bank]

    assert highest() == [3] * 4 and highest(max_score={"x": 5}) == [3, 5, 3, 3]
    assert highest(max_score=4) == highest(table + 1, coded_from=1, coded_to=5) == [4] * 4
    with pytest.raises(cat.InputError, match=r"w has 3 \(at most 2\)"):
        highest(max_score=2)


@pytest.mark.parametrize("items", [GRADED, CREDIT], ids=["grm", "gpcm"])
def test_the_stored_covariance_is_that_of_the_errors(items):
    """Given the scale, which anchors hold here, errors have a Mahalanobis distance of about 1."""
    true = cat.Bank.from_parameters(items)
    bank = cat.Bank([cat.Item(i.id, source="tryout") if int(i.id) % 2 else i for i in true])
    squares = []
    for seed in range(6):
        new = cat.calibrate(responses(scores(items, 500, seed, 0.3)), bank, keep_drifted=True).bank
        for item in new.items[::2]:
            ours, theirs = (
                i.a * np.array([1, *np.negative(i.steps)]) for i in (item, true[item.id])
            )
            squares.append((ours - theirs) @ np.linalg.solve(item.uncertainty.own, ours - theirs))
    assert np.mean(squares) / len(ours) == pytest.approx(1, abs=0.3)


def test_a_second_calibration_is_like_one_of_both_samples():
    table = scores(MIXED, 1200)
    first = cat.calibrate(responses(table[:600]), model="3pl+grm").bank
    second = cat.calibrate(responses(table[600:]), first).bank
    both = cat.calibrate(responses(table), model="3pl+grm").bank
    assert second["20"].model == "grm" and second["20"].answers == 1200
    assert steps(second.parameters)[12:] == pytest.approx(
        steps(both.parameters)[12:], abs=0.12, nan_ok=True
    )
    assert second["20"].uncertainty.own == pytest.approx(both["20"].uncertainty.own, abs=0.004)


def test_an_anchor_whose_steps_have_spread_is_let_go():
    moved = Arrays.of(MIXED)
    moved.steps[18] += [-0.8, -0.3, 0.3, 0.8]  # Its mean has not moved.
    given = responses(scores(moved.items(), 1500, mean=0.5, sd=1.2))
    result = cat.calibrate(given, cat.Bank.from_parameters(MIXED))
    section = result.sections["main"]
    assert section.let_go == ["19"] and result.bank["19"].model == "grm"
    assert result.bank["19"].steps == pytest.approx(moved.steps[18], abs=0.3)
    assert section.fit.populations["all"] == pytest.approx((0.5, 1.2), abs=0.08)


def test_every_layout_and_precision_gives_the_same_fit(monkeypatch):
    table, times = responses(scores(MIXED, 500)).answers, 1 + np.arange(500) % 2
    table[::7, 3], groups = 0, np.array(["a", "b"] * 250)
    repeated = fit(as_responses(np.repeat(table, times, axis=0), groups=groups.repeat(times)))
    counted = as_responses(csr_array(table), groups=groups, frequencies=times * 1.0)
    monkeypatch.setattr(layout, "_SPARSE_BELOW", 1.0)
    monkeypatch.setattr(layout, "_SINGLE_FROM", 0)
    other = fit(counted)
    assert other.converged and other.solution.sample.sparse
    assert other.log_likelihood == pytest.approx(repeated.log_likelihood, abs=0.002)
    for ours, theirs in (
        (steps(other.parameters), steps(repeated.parameters)),
        (other.standard_errors, repeated.standard_errors),
    ):
        assert ours == pytest.approx(theirs, abs=0.002, nan_ok=True)


def test_an_adaptive_battery_calibrates_its_tryout_items():
    items = [
        replace(item, id=f"{section}{item.id}", section=section)
        for section, model in (("g", GRADED), ("m", MIXED))
        for item in cat.Bank.from_parameters(model)
    ]
    design = cat.Design(borrow=True, stopping={"max_items": 7}, exposure={"rule": "randomesque"})
    sat = cat.simulate(cat.Bank(items), design, examinees=1200, keep="answers").responses
    blank = [cat.Item(i.id, i.section, source="tryout") if i.id == "g3" else i for i in items]
    result = cat.calibrate(sat, cat.Bank(blank))
    assert result.converged and not any(section.let_go for section in result.sections.values())
    assert result.bank["g3"].steps == pytest.approx(items[2].steps, abs=0.25)


def test_a_questionnaire_keeps_its_text_and_scores_and_improves(tmp_path):
    bank = cat.Bank(cat.Item(str(n), source="tryout", **RATING) for n in range(1, 7))
    table = scores(GRADED[:6], 300)
    table[:, 5] = 4 - table[:, 5]
    first, suspects = improved(bank, responses(table[:150]))
    assert suspects == ("6",) and not first["6"].scored
    assert all(getattr(first["1"], name) == value for name, value in RATING.items())
    cat.save_bank(first, tmp_path / "bank.csv")
    again = improved(cat.load_bank(tmp_path / "bank.csv"), responses(table))[0]
    assert again == improved(bank, responses(table))[0] and again["1"].answers == 300
    changed = cat.Bank([replace(first["1"], steps=(-2, -1, 0, 1)), *first.items[1:]])
    with pytest.raises(cat.InputError, match="parameters changed"):
        improved(changed, responses(table))


def test_options_that_skip_a_score_are_refused():
    bank = cat.Bank([cat.Item("1", source="tryout", scores=(0, 1, 4))])
    bank = cat.Bank([*bank, *cat.Bank.from_parameters(GRADED).items[1:]])
    with pytest.raises(cat.InputError, match="of 1 skip a score"):
        cat.calibrate(responses(scores(GRADED, 50)), bank)


@pytest.mark.parametrize(
    ("fields", "reverse", "remedy"),
    [
        ({}, None, "with `reverse=` naming"),
        ({}, ["6"], "without them"),
        (RATING, None, "in the bank"),
    ],
)
def test_a_reversed_item_is_told_the_remedy_that_works(fields, reverse, remedy):
    bank = cat.Bank(cat.Item(str(n), source="tryout", **fields) for n in range(1, 7))
    table = scores(GRADED[:6], 300)
    table[:, 5] = table[:, 5] if reverse else 4 - table[:, 5]
    result = cat.calibrate(table, bank, model="grm", answers_are="scores", reverse=reverse)
    [note] = [note for note in result.sections["main"].notes if "Scores fall" in note]
    assert remedy in note and ("`reverse=`" in note) == (not fields)


def test_a_quiz_with_partial_credit_improves_from_its_ratings():
    text = {"stem": "?", "options": tuple("wxyz"), "key": "D", "source": "tryout"}
    quiz = cat.Bank(cat.Item(str(n + 1), scores=(0, 1, 2, 3) * (n > 11), **text) for n in range(19))
    bank, suspects = improved(quiz, responses(scores(MIXED[:18], 200)))
    assert not suspects and bank["18"].source == "calibrated" and bank["19"].provisional
    assert abs(steps(bank.parameters)[12:18] - steps(CREDIT[:6])).mean() < 0.3
    assert len(bank["19"].steps) == 3 and bank["19"].uncertainty.own.diagonal().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "grm+gpcm"}, "no model"),
        ({"model": "gpcm", "anchors": []}, "not those of the GPCM"),
        ({"model": "pcm"}, "not in logits"),
        ({"multiple_choice": ["2"]}, "unlike 2"),
        ({"max_score": {"2": 3}}, "highest score is 4"),
        ({"reference_group": "men"}, "needs `groups=`"),
    ],
)
def test_what_cannot_be_fitted_is_refused(options, message):
    known = cat.Bank.from_parameters(GRADED).items[1:]
    bank = cat.Bank([cat.Item("1", source="tryout"), *known])
    with pytest.raises(cat.InputError, match=message):
        cat.calibrate(responses(scores(GRADED, 50)), bank, **options)


@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize("seed", range(12))
def test_any_small_table_gives_a_bank_or_a_reason(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 8)
    places = [rng.normal(0, 2, rng.integers(1, 7)) for _ in range(count)]
    items = PartialCredit.of(rng.choice([-1, 0.01, 1, 1, 6], count), places)
    given = responses(scores(items, rng.choice([12, 40, 150]), seed))
    given.answers[rng.random(given.answers.shape) < rng.choice([0, 0.3])] = 0
    options = {"model": [None, "pcm", "grm", "3pl+gpcm"][seed % 4], "priors": seed % 3 > 0}
    try:
        result = cat.calibrate(given, min_answers=5, **options)
    except cat.InputError as error:
        assert "no item can be estimated" in str(error)
        return
    for item, row in zip(result.bank, result.to_dict()["items"], strict=True):
        assert item.has_parameters == (row["status"] == "estimated")
