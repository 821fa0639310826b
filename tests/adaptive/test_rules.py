"""Each rule against a slow, obvious version of it."""

import warnings

import numpy as np
import pytest

import cat_engine as cat
from cat_engine import Selector, draws
from cat_engine.adaptive.cohort import Cohort
from cat_engine.adaptive.rules.base import top
from cat_engine.adaptive.rules.selection import PosteriorInformation
from cat_engine.adaptive.scores import final_scores
from cat_engine.adaptive.step import Step
from cat_engine.bank import Bank
from cat_engine.errors import InputError
from cat_engine.irt import Parameters
from tests.adaptive.kit import make_bank, make_test, run, sit
from tests.support import exact_eap, random_parameters, slow_log_likelihood

THETA = np.linspace(-8, 8, 801)


def steps(state, rows):
    """Each choice made: the row, the position, and a mask of the items still free."""
    for row in rows:
        free = np.ones(len(state.pool.ids), bool)
        for position in range(state.count[row]):
            yield row, position, free.copy()
            free[state.given[row, position]] = False


def before(state):
    """The estimate before each answer."""
    return np.column_stack([np.zeros(len(state.path)), state.path])


def slow_merit(rule, items, w, theta):
    p, at = items.probability(THETA[:, None]), items.probability(theta)
    if rule == "posterior_information":
        return w @ items.information(THETA[:, None])
    if rule == "kullback_leibler":
        return w @ (at * np.log(at / p) + (1 - at) * np.log((1 - at) / (1 - p)))
    if rule == "nearest_difficulty":
        return -abs(items.b - theta)
    expected = 0
    for joint in (w[:, None] * p, w[:, None] * (1 - p)):
        mean = THETA @ joint / joint.sum(axis=0)
        expected += ((THETA[:, None] - mean) ** 2 * joint).sum(axis=0)
    return -expected


@pytest.mark.parametrize(
    "rule", ["posterior_information", "kullback_leibler", "min_variance", "nearest_difficulty"]
)
def test_selection_rules(rule):
    state = run(make_test(selection=rule), 6)[0].states[0]
    items = state.pool.items
    for row, n, free in steps(state, range(6)):
        logs = slow_log_likelihood(items[state.given[row, :n]], state.scores[row, :n], THETA)
        w = np.exp(logs - THETA**2 / 2)
        merit = slow_merit(rule, items, w / w.sum(), before(state)[row, n])
        assert state.given[row, n] == np.where(free, merit, -np.inf).argmax()


@pytest.mark.parametrize(("size", "length", "spread"), [(40, 40, 1), (300, 20, 1), (2000, 30, 3)])
def test_the_ranking_is_exact(size, length, spread):
    base, rng = random_parameters(size), np.random.default_rng(size)
    items = Parameters.of(base.a, base.b * spread, base.c, rng.choice([1, 0.9], size))
    test = make_test(Bank.from_parameters(items), stopping={"max_items": length})
    state = run(test, 800, theta=rng.normal(0, 1.5 * spread, (800, 1)))[0].states[0]
    for row, n, free in steps(state, range(0, 800, 5)):
        assert state.given[row, n] == (items.information(before(state)[row, n]) * free).argmax()


def test_information_not_nearness_decides():
    bank = Bank.from_parameters(Parameters.of([0.5, 2], [0, 0.3]))
    assert make_test(bank, stopping={"max_items": 1}).start().next_item().id == "2"


def test_identical_items_come_once_each_in_bank_order():
    bank = Bank.from_parameters(Parameters.of(b=np.zeros(100)))
    assert (run(make_test(bank), 400)[0].states[0].given == np.arange(10)).all()


def test_stratified_selection_follows_theta_within_rising_strata():
    state = run(make_test(selection={"rule": "a_stratified", "strata": 5}), 10)[0].states[0]
    items = state.pool.items
    for row, n, free in steps(state, range(10)):
        stratum = np.argsort(items.a).reshape(5, -1)[n // 2]
        stratum = stratum[free[stratum]]
        assert (
            state.given[row, n] == stratum[abs(items.b[stratum] - before(state)[row, n]).argmin()]
        )


def test_randomesque_spreads_evenly_over_the_best_and_no_further():
    state = run(make_test(exposure={"rule": "randomesque", "best": 4}), 400)[0].states[0]
    ranks = []
    for row, n, free in steps(state, range(400)):
        information = state.pool.items.information(before(state)[row, n])
        ranks.append((information[free] > information[state.given[row, n]]).sum())
    assert np.bincount(ranks) / len(ranks) == pytest.approx([0.25] * 4, abs=0.03)


def test_random_selection_is_even_to_the_last_item():
    test = make_test(make_bank(8), selection="random", stopping={"max_items": 8})
    given = run(test, 8000)[0].states[0].given
    assert (np.sort(given) == np.arange(8)).all()
    assert all(np.bincount(place) == pytest.approx([1000] * 8, abs=110) for place in given.T)


def test_progressive_goes_from_chance_to_merit():
    state = run(make_test(exposure="progressive"), 2000)[0].states[0]
    assert np.bincount(state.given[:, 0], minlength=120).min() > 3
    for row, n, free in steps(state, range(20)):
        best = (state.pool.items.information(before(state)[row, n]) * free).argmax()
        assert n < 9 or state.given[row, n] == best


def rates(given):
    return np.bincount(given.ravel()) / len(given)


def test_sympson_hetter_holds_its_rate():
    test = make_test(exposure={"rule": "sympson_hetter", "max_rate": 0.2})
    assert 0.19 < rates(run(test, 8000)[0].states[0].given).max() < 0.22


def test_conditional_sympson_hetter_holds_it_in_each_range():
    test = make_test(exposure={"rule": "sympson_hetter", "max_rate": 0.35, "edges": [-0.5, 0.5]})
    cohort, theta = run(test, 12000)
    for group in range(3):
        rows = np.searchsorted([-0.5, 0.5], theta[:, 0]) == group
        assert 0.3 < rates(cohort.states[0].given[rows]).max() < 0.39


def test_a_bank_too_small_for_the_rate_is_refused_or_comes_close():
    rule = {"rule": "sympson_hetter", "max_rate": 0.2}
    with pytest.raises(InputError, match=r"too small for exposure\.max_rate"):
        make_test(make_bank(20), exposure=rule)
    with pytest.warns(UserWarning, match="too small"):
        test = make_test(make_bank(20), exposure={**rule, "best_effort": True})
    state = run(test, 4000)[0].states[0]
    assert (state.count == 10).all()
    assert rates(state.given).max() < 0.56


def test_parameters_are_fitted_again_for_another_bank_only():
    design = make_test(exposure="sympson_hetter").design
    with warnings.catch_warnings(action="error"):
        assert cat.AdaptiveTest(make_bank(), design).design.exposure.fit is design.exposure.fit
        assert cat.AdaptiveTest(make_bank(90), design).design.exposure.fit != design.exposure.fit


def test_a_start_at_a_theta_or_with_named_items():
    items = make_bank().parameters
    first = make_test(start={"theta": -2}).start().next_item()
    assert first.id == f"q{items.information(-2).argmax()}"
    assert sit(make_test(start={"items": ["q9", "q3"]}).start())[:2] == ["q9", "q3"]


def reasons(cohort):
    return np.array(cohort.plan.reasons)[cohort.states[0].reason]


def test_stopping_on_precision_uses_the_exact_sd():
    cohort, _ = run(make_test(make_bank(300), stopping={"max_items": 60, "max_se": 0.3}), 40)
    state = cohort.states[0]
    assert (reasons(cohort) == "max_se").sum() > 30
    for row in np.flatnonzero(reasons(cohort) == "max_se"):
        earlier, after = (
            exact_eap(state.pool.items[state.given[row, :n]], state.scores[row, :n])[1]
            for n in (state.count[row] - 1, state.count[row])
        )
        assert earlier > 0.299 and after <= 0.301


def test_one_answer_is_not_precise():
    bank = Bank.from_parameters(Parameters.of(b=[0, 0], c=0.2))
    session = make_test(bank, stopping={"max_items": 2, "max_se": 0.3}).start()
    assert len(sit(session, lambda item: True)) == 2
    assert session.answers()["1"].se == pytest.approx(0.961, abs=1e-3)


def test_stopping_on_change_waits_for_the_minimum_length():
    cohort, _ = run(make_test(stopping={"max_items": 30, "min_items": 6, "min_change": 0.1}))
    state = cohort.states[0]
    small = abs(np.diff(before(state)))[:, 5:] < 0.1
    assert np.array_equal(state.count, np.where(small.any(axis=1), 6 + small.argmax(axis=1), 30))
    assert "min_change" in reasons(cohort)


def test_stopping_when_little_information_is_left():
    cohort, _ = run(make_test(stopping={"max_items": 60, "min_information": 0.3}), 30)
    state = cohort.states[0]
    assert set(reasons(cohort)) == {"min_information"}
    for row in range(30):
        left = np.delete(
            state.pool.items.information(state.theta[row]), state.given[row, : state.count[row]]
        )
        assert left.max() < 0.3


def test_confident_screening_stops_every_section_and_is_calibrated():
    stopping = {
        "max_items": 20,
        "min_items": 2,
        "rules": [{"rule": "confident", "confidence": 0.9}],
    }
    bank = make_bank(200, ("verbal", "math"))
    test = make_test(bank, stopping=stopping, composite={"cuts": [31]}, interleave=True)
    cohort, theta = run(test, 6000)
    chance, early = final_scores(cohort).cut_probabilities[:, 0], reasons(cohort) == "confident"
    assert early.mean() > 0.7 and (abs(chance[early] - 0.5) >= 0.4).all()
    assert abs(cohort.states[0].count - cohort.states[1].count).max() == 1
    for band in (chance < 0.1, chance > 0.9, abs(chance - 0.5) < 0.4):
        reached = theta[band].mean(axis=1) >= test.plan.scale.cut_scores[0]
        assert reached.mean() == pytest.approx(
            chance[band].mean(), abs=3 * reached.std() / band.sum() ** 0.5
        )


def test_sprt_stops_at_walds_bounds():
    test = make_test(stopping={"max_items": 40, "rules": ["sprt"]}, composite={"cuts": [50]})
    cohort, _ = run(test, 30)
    state = cohort.states[0]
    assert "sprt" in reasons(cohort)
    for row in range(30):
        for n in range(1, state.count[row] + 1):
            items, right = state.pool.items[state.given[row, :n]], state.scores[row, :n]
            low, high = slow_log_likelihood(items, right, np.array([-0.3, 0.3]))
            stopped = n == state.count[row] and reasons(cohort)[row] == "sprt"
            assert (abs(high - low) >= np.log(19)) == stopped


@cat.register("test_steepest")
class Steepest(cat.Selector):
    sign: int = 1

    def merit(self, step):
        return self.sign * step.items.a


class TwoWrong(cat.StopRule):
    def stop(self, step):
        return step.count - step.right.sum(axis=1) >= 2


def test_a_users_own_rules_work_live_saved_and_simulated():
    stopping = {"max_items": 10, "rules": [TwoWrong()]}
    test = make_test(selection={"rule": "test_steepest", "sign": -1}, stopping=stopping)
    session = test.start()
    shown = sit(session, lambda item: False, limit=1)
    session = test.resume(session.to_json())
    shown += sit(session, lambda item: False)
    assert test.bank.positions(shown).tolist() == np.argsort(test.bank.parameters.a)[:2].tolist()
    assert session.result().sections["main"].stop_reason == "TwoWrong"
    assert "TwoWrong" in reasons(run(test)[0])


def test_a_rule_that_gives_nan_is_an_error_not_a_choice():
    class Broken(cat.Selector):
        def merit(self, step):
            return np.where(step.items.a > 1, np.nan, 0)

    with pytest.raises(InputError, match="NaN"):
        make_test(selection=Broken()).start().next_item()


def test_a_merit_of_the_wrong_shape_is_explained():
    class PerPerson(cat.Selector):
        def merit(self, step):
            return step.theta

    with pytest.raises(InputError, match=r"shape \(1, 120\), not \(1,\)"):
        make_test(selection=PerPerson()).start().next_item()


def test_each_rule_has_tables_of_its_own():
    class Near(Selector):
        target: float

        def merit(self, step):
            target = self.target
            return step.table("information", lambda: -abs(step.items.b - target))

    class Both(Selector):
        def merit(self, step):
            PosteriorInformation().merit(step)
            return np.where(step.count[:, None] % 2, *(Near(target=t).merit(step) for t in (2, -2)))

    state = run(make_test(selection=Both()), 3)[0].states[0]
    difficulty = state.pool.items.b[state.given]
    assert (difficulty[:, ::2] < -1).all() and (difficulty[:, 1::2] > 1).all()


def test_examinees_are_alike_only_with_the_same_answers_prior_and_items():
    plan, means = make_test(selection="min_variance").plan, np.zeros(40)
    available = np.ones((40, len(plan.bank)), bool)
    available[1, 7] = False
    sds = np.where(np.arange(40) == 2, 0.5, 1)
    cohort = Cohort(plan, draws.keys(0, range(40)), cat.Prior(means, sds), available)
    distinct, like = Step(cohort, 0, cohort.everyone).distinct()
    assert distinct.rows.tolist() == [0, 1, 2] and like.tolist() == [0, 1, 2, *[0] * 37]
    cohort.observe(Step(cohort, 0, cohort.everyone), np.zeros(40, int), cohort.everyone // 39)
    assert Step(cohort, 0, cohort.everyone).distinct()[0].rows.tolist() == [0, 1, 2, 39]


@pytest.mark.parametrize("rule", ["posterior_information", "kullback_leibler", "min_variance"])
def test_a_shortlist_holds_the_best_items(rule):
    test = make_test(make_bank(400), selection=rule)
    cohort, selector = Cohort(test.plan, draws.keys(0, range(600))), test.design.selection
    for scores in np.random.default_rng(0).integers(2, size=(10, 600)):
        step = Step(cohort, 0, cohort.everyone)
        best = top(selector.merit, step, 2)
        assert (selector.best(step, 2) == best).all()
        cohort.observe(step, best[:, 0], scores)


def test_the_first_progressive_choice_favours_no_item():
    cohort = Cohort(make_test(exposure="progressive").plan, draws.keys(0, range(24_000)))
    wins = np.bincount(cohort.select(Step(cohort, 0, cohort.everyone)))
    assert wins == pytest.approx([200] * 120, abs=55)


def test_progressive_noise_ranges_as_the_eligible_merits_do():
    class Offset(Selector):
        def merit(self, step):
            return np.append([-1e9, -np.inf, 1e9], 100 + np.linspace(0, 2, len(step.items) - 3))

    test = make_test(selection=Offset(), exposure="progressive", stopping={"max_items": 5})
    cohort = Cohort(test.plan, draws.keys(0, range(300)))
    for item in (0, 2):
        cohort.observe(Step(cohort, 0, cohort.everyone), np.full(300, item), np.ones(300, int))
    step, selector = Step(cohort, 0, cohort.everyone), test.design.selection
    merit = test.design.exposure.merit(step, selector)[:, 3:]
    noise = merit - selector.merit(step)[3:] / 2
    assert (noise.min(), noise.max()) == pytest.approx((0, 1), abs=0.01)
    assert (cohort.select(step) == 3 + merit.argmax(axis=1)).all()


@pytest.mark.parametrize("people", [1, 100])
def test_only_an_eligible_item_needs_a_merit(people):
    cohort = Cohort(make_test().plan, draws.keys(0, range(people)))
    step, merit = Step(cohort, 0, cohort.everyone), np.append(np.nan, -np.arange(119.0))
    assert (top(lambda _: merit, step.where(lambda _, items: items > 1), 2) == [2, 3]).all()
    with pytest.raises(cat.InputError, match="NaN"):
        top(lambda _: merit, step, 1)


@pytest.mark.parametrize("centre", [0, 30])
def test_tables_by_theta_serve_any_scale_and_its_far_ends(centre):
    rng = np.random.default_rng(0)
    drawn = rng.lognormal(0, 0.2, 2000), rng.normal(centre, 3, 2000), 0.2
    design = cat.Design(stopping={"max_items": 12}, scoring={"prior_mean": centre, "prior_sd": 4})
    plan = cat.AdaptiveTest(cat.Bank.from_parameters(cat.Parameters.of(*drawn)), design).plan
    cohort, selector = Cohort(plan, draws.keys(0, range(200))), design.selection
    for scores in rng.random((12, 200)) < np.linspace(0, 1, 200):
        step = Step(cohort, 0, cohort.everyone)
        best = top(selector.merit, step, 2)
        assert (selector.best(step, 2) == best).all()
        rough = step.items.information(np.rint(step.theta[:, None] * 64) / 64)
        assert np.array_equal(selector.rough_merit(step), rough.astype(np.float32))
        cohort.observe(step, best[:, 0], scores.astype(int))
    assert np.ptp(step.theta) > 15
