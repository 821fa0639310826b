import numpy as np
import pytest
from scipy.sparse import csr_array

from cat_engine.errors import InputError
from cat_engine.irt import ESTIMATORS, Parameters, Prior, Scorer
from tests.support import exact_eap, random_parameters, slow_log_likelihood


def estimate(items, right, estimator="eap", prior=None):
    signs = np.where(np.atleast_2d(right), 1, -1).astype(np.int8)
    return Scorer(items, prior or Prior()).estimate(signs, estimator)


@pytest.mark.parametrize(
    ("items", "right", "theta", "sd"),
    [
        (Parameters.of(b=2), [0], -0.137, None),
        (Parameters.of(b=[2, 2.31]), [0, 0], -0.224, None),
        (Parameters.of(b=[-1, 0, 1], c=0.2), [0, 0, 0], -0.959, 0.812),
        (Parameters.of(b=[-1, 0, 1], c=0.2), [1, 1, 1], 0.695, 0.899),
        (Parameters.of(b=np.zeros(1308)), [0, 1] * 654, 0.0, 0.0552),
        (Parameters.of(b=-2), [0], -0.745, None),
        (Parameters.of(c=0.2), [1], None, 0.961),
    ],
)
def test_known_posteriors(items, right, theta, sd):
    found = estimate(items, right)
    assert theta is None or found.theta == pytest.approx(theta, abs=1e-3)
    assert sd is None or found.se == pytest.approx(sd, abs=1e-3)


@pytest.mark.parametrize("seed", range(60))
def test_eap_matches_exact_integration(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([1, 2, 3, 5, 20, 60, 400])
    items = Parameters.of(
        rng.lognormal(rng.uniform(-1, 2), 0.4, n).clip(max=30),
        rng.normal(rng.uniform(-4, 4), rng.uniform(0, 2), n),
        rng.uniform(0, 0.4, n) * rng.integers(2),
        1 - rng.uniform(0, 0.2, n) * rng.integers(2),
    )
    mean, sd = rng.uniform(-3, 3), rng.choice([0.1, 0.5, 1, 2, 6])
    patterns = [np.ones(n), np.zeros(n), rng.random(n) < items.probability(rng.normal(mean, sd))]
    found = estimate(items, patterns, prior=Prior(mean, sd))
    exact = np.array([exact_eap(items, right, mean, sd) for right in patterns])
    assert np.column_stack([found.theta, found.se]) == pytest.approx(exact, abs=1e-3)


def test_the_grid_follows_each_persons_prior():
    items, means, sds = random_parameters(20), [2, -7, 0], [2, 1, 0.05]
    found = estimate(items, np.ones((3, 20)), prior=Prior(means, sds))
    exact = [exact_eap(items, np.ones(20), m, s)[0] for m, s in zip(means, sds, strict=True)]
    assert found.theta == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize("prior", [Prior(0, 0), Prior(np.nan, 1), Prior([0, 1], 1), Prior("x", 1)])
def test_a_bad_prior_is_refused(prior):
    with pytest.raises(InputError, match="prior"):
        estimate(random_parameters(2), np.ones((3, 2)), prior=prior)


def test_ml_without_an_interior_maximum_is_finite_and_flagged():
    found = estimate(Parameters.of(b=[-1, 0, 1], c=0.2), [[0, 0, 0], [1, 1, 1], [1, 1, 0]], "ml")
    assert found.theta[:2].tolist() == [-6, 6]
    assert found.at_bound.tolist() == [True, True, False]
    assert np.isfinite(found.se).all()


@pytest.mark.parametrize("estimator", ["ml", "map"])
def test_the_highest_peak_is_found(estimator):
    rng = np.random.default_rng(1)
    items = Parameters.of([0.5, 5] * 4, rng.uniform(0, 2, 8), 0.15)
    patterns, theta = rng.random((200, 8)) < 0.6, np.linspace(-6, 6, 12001)
    penalty = (estimator == "map") * theta**2 / 2
    several = 0
    for right, found in zip(patterns, estimate(items, patterns, estimator).theta, strict=True):
        objective = slow_log_likelihood(items, right, theta) - penalty
        several += (np.diff(np.sign(np.diff(objective))) < 0).sum() > 1
        assert np.interp(found, theta, objective) == pytest.approx(objective.max(), abs=1e-4)
    assert several > 10


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_unseen_items_count_for_nothing(estimator):
    items = random_parameters(6)
    signs = np.array([[1, 0, -1, 0, 1, -1], [0] * 6], np.int8)
    alone = estimate(items[[0, 2, 4, 5]], [1, 0, 1, 0], estimator)
    for layout in (signs, csr_array(signs)):
        found = Scorer(items).estimate(layout, estimator)
        assert found.theta[0] == pytest.approx(alone.theta[0], abs=1e-4)
        assert np.isnan(found.theta[1])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_catr_scores(data, estimator):
    bank = np.loadtxt(data / "tcals/tcals.csv", delimiter=",", skiprows=1, usecols=range(4))
    right = np.genfromtxt(data / "expected/tcals_responses.csv", delimiter=",")[1:13, 1:]
    catr = np.genfromtxt(data / "expected/tcals_catR_scores.csv", delimiter=",", names=True)
    found = estimate(Parameters.of(*bank.T), right, estimator)
    assert found.theta == pytest.approx(catr[estimator], abs=0.002)


@pytest.mark.parametrize("right", [[0, 0, 0, 0, 0], [1, 0, 1, 0, 0], [1, 1, 1, 1, 1]])
def test_a_wles_interval_is_jeffreys_under_the_2pl(right):
    items = Parameters.of(a=[0.8, 1.2, 1.5, 2, 1], b=[-1, -0.3, 0, 0.6, 1.4])
    nodes = np.linspace(-6, 6, 12_001)
    p = items.probability(nodes[:, None])
    density = np.where(right, p, 1 - p).prod(axis=1) * np.sqrt(items.test_information(nodes))
    ends = np.interp([0.05, 0.95], density.cumsum() / density.sum(), nodes)
    signs = np.array([np.where(right, 1, -1), np.zeros(5)], np.int8)
    found, unseen = Scorer(items).wle_and_interval(signs).T
    assert found[:2] == pytest.approx(np.ravel(estimate(items, right, "wle")[:2]))
    assert found[2:] == pytest.approx(ends, abs=0.01) and np.isnan(unseen).all()


@pytest.mark.parametrize("theta", [-3, -1.5, 0, 1.5])
def test_a_wles_interval_covers_after_five_items_that_can_be_guessed(theta):
    rng, covered = np.random.default_rng(0), []
    for _ in range(20):
        items = Parameters.of(rng.lognormal(0.2, 0.3, 5), rng.normal(0, 0.6, 5), 0.25)
        true = theta + rng.uniform(-0.5, 0.5, 200)
        signs = np.where(rng.random((200, 5)) < items.probability(true[:, None]), 1, -1)
        *_, low, high = Scorer(items).wle_and_interval(signs.astype(np.int8))
        covered.append((low < true) & (true < high))
    assert 0.87 < np.mean(covered) < 0.98
