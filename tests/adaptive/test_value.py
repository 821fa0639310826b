"""Selection by the value of an answer, its stop, and exposure prices."""

from dataclasses import replace

import numpy as np
import pytest

import cat_engine as cat
from cat_engine import draws
from cat_engine.adaptive.cohort import Cohort
from cat_engine.adaptive.rules.conditioning import given_theta
from cat_engine.adaptive.step import Step
from tests.adaptive.kit import make_bank, make_test, mixed_bank, run

TWO = make_bank(80, ("verbal", "math"))
THETA = np.linspace(-5, 5, 201)


def by_value(bank=TWO, stopping=None, **selection):
    return make_test(
        bank,
        interleave=True,
        selection={"rule": "answer_value", **selection},
        stopping=stopping or {"max_items": 12},
        composite={"cuts": [31, 65], "correlation": 0.7},
    )


def after_some_answers(test, count=4):
    cohort = Cohort(test.plan, draws.keys(0, range(3)))
    for section in test.plan.scored:
        for place in range(count):
            step = Step(cohort, section, cohort.everyone)
            cohort.observe(step, np.full(3, place), np.array([0, place % 2, 1]))
    return cohort


def slow_values(cohort, person, quantities):
    """The expected fall in each quantity's variance, for the first section's items, on a plane."""
    x, y = np.meshgrid(THETA, THETA, indexing="ij")
    logs = -(x * x - 1.4 * x * y + y * y) / (2 * 0.51)
    for state, theta in zip(cohort.states, (x, y), strict=True):
        for item, score in zip(state.given[person, :4], state.scores[person], strict=False):
            logs = logs + state.pool.items[item].log_likelihoods(theta)[score]
    posterior = np.exp(logs) / np.exp(logs).sum()
    curves = cohort.states[0].pool.items.probabilities(THETA[:, None])
    value = 0
    for g in quantities(x, y, cohort.scale.cut_scores):
        p, means = posterior.sum(axis=1) @ curves, (posterior * g).sum(axis=1) @ curves
        value += (means**2 / (p + 1e-300)).sum(axis=0) - (posterior * g).sum() ** 2
    return value


@pytest.mark.parametrize("graded", [False, True])
@pytest.mark.parametrize(
    ("weights", "quantities", "margin"),
    [
        ({"cuts": 0}, lambda x, y, cuts: [(x + y) / 2], 0.03),
        ({"cuts": 0, "composite": 0, "sections": 4}, lambda x, y, cuts: [2 * x, 2 * y], 0.03),
        ({"cuts": 1, "composite": 0}, lambda x, y, cuts: [(x + y) / 2 > c for c in cuts], 0.12),
    ],
)
def test_the_value_is_the_expected_fall_in_variance(weights, quantities, margin, graded):
    test = by_value(mixed_bank(80, TWO.sections) if graded else TWO, **weights)
    cohort = after_some_answers(test)
    found = test.design.selection.merit(Step(cohort, 0, cohort.everyone))
    assert not found[:, :4].any()
    for person in range(3):
        exact = slow_values(cohort, person, quantities)[4:]
        assert found[person, 4:] == pytest.approx(exact, abs=margin * max(exact.max(), 0.02))
        assert exact[found[person, 4:].argmax()] > 0.97 * exact.max()


@pytest.mark.parametrize("wanted", [range(5), [3]])
def test_one_theta_implies_of_the_others_what_the_whole_joint_posterior_does(wanted):
    rng = np.random.default_rng(0)
    weights, parts = rng.random((5, 1, 4)), rng.normal(size=(5, 4))
    given_factor, prior = rng.random((5, 4, 3)), rng.random((3, 1))
    kernels = given_factor[:, None] * (parts[:, None] ** np.arange(3)[:, None])[..., None]
    own_parts = np.meshgrid(*parts, indexing="ij")
    joint = np.einsum("ag,bg,cg,dg,eg,g->abcde", *given_factor * weights.mT, prior[:, 0])
    found = dict(given_theta(weights, kernels, prior, wanted, each=True))
    assert list(found) == list(wanted)
    for own, given in found.items():
        others = tuple(k for k in range(5) if k != own)
        means = [np.average(own_parts[k], others, joint) for k in others]
        square = np.average(sum(own_parts[k] for k in others) ** 2, others, joint)
        exact = joint.sum(others) / joint.sum(), sum(means), square - sum(means) ** 2, *means
        assert np.vstack([*given[:3], *given.means]) == pytest.approx(np.array(exact), abs=1e-5)


def test_it_stops_at_the_first_point_where_no_answer_is_worth_the_limit():
    test = by_value(stopping={"max_items": 30, "min_value": 0.01})
    for seed in range(4):
        session, best = test.start(), []
        while item := session.next_item():
            session.answer(item.id, correct=item.b < seed - 1.5)
            steps = (Step(session._cohort, section, np.arange(1)) for section in (0, 1))
            best.append(max(test.design.selection.merit(step).max() for step in steps))
        assert min(best[:-1]) >= 0.01 > best[-1]
        assert {s.stop_reason for s in session.result().sections.values()} == {"min_value"}


def test_it_spends_its_items_on_the_section_that_counts():
    design = by_value(stopping={"max_items": 30, "min_items": 2, "min_value": 0.005}).design
    test = cat.AdaptiveTest(TWO, design.but(composite={"weights": {"verbal": 9, "math": 1}}))
    verbal, math = (state.count for state in run(test, 200)[0].states)
    assert math.min() == 2 and verbal.mean() > 3 * math.mean()


def test_per_minute_prefers_quick_items_and_needs_their_times():
    timed = cat.Bank(replace(i, seconds=10 if n % 4 < 2 else 90) for n, i in enumerate(TWO))
    per_item, per_minute = (
        cat.simulate(timed, by_value(timed, per=per).design, examinees=200).metrics["minutes"]
        for per in ("item", "minute")
    )
    assert per_minute < per_item / 2
    with pytest.raises(cat.InputError, match="needs the bank's seconds"):
        by_value(per="minute")


def test_for_decisions_it_beats_maximum_information_with_fewer_items():
    bank = make_bank(300, ("verbal", "math"))
    valued = by_value(bank, {"max_items": 25, "min_value": 0.003}, composite=0, cuts=1).design
    ours = cat.simulate(bank, valued, examinees=4000).performance
    length = {"total_items": int(ours.metrics["items"]) + 1}
    plain = valued.but(selection="max_information", borrow=True, stopping=length)
    gap, error = ours.difference(cat.simulate(bank, plain, examinees=4000).performance, "wrong_31")
    assert gap < -2 * error and ours.scale.decisions_only


def test_prices_hold_both_caps():
    caps = {"rule": "prices", "max_rate": 0.25, "shifted_rate": 0.33}
    design = make_test(exposure=caps, stopping={"max_items": 8}).design
    rates = [
        cat.simulate(make_bank(), design, population={"mean": mean}).metrics["max_exposure"]
        for mean in (0, -1, 1)
    ]
    assert 0.22 < rates[0] < 0.275 and max(rates[1:]) < 0.37


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"stopping": {"max_items": 5, "min_value": 0.1}}, "needs selection"),
        ({"selection": "answer_value", "start": {"theta": 1}}, "start.theta"),
        ({"selection": {"rule": "answer_value", "composite": 0}}, "needs scale.levels"),
        ({"selection": "nearest_difficulty", "exposure": "prices"}, "merits above 0"),
    ],
)
def test_what_cannot_work_is_refused(design, message):
    with pytest.raises(cat.InputError, match=message):
        make_test(**design)
