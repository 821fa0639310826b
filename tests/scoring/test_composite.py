import numpy as np
import pytest
from scipy.fft import irfft, next_fast_len, rfft
from scipy.stats import multivariate_normal

from cat_engine.irt import Parameters, Prior, Scorer
from cat_engine.scoring.composite import Composite, Joint
from tests.support import random_parameters, slow_log_likelihood


@pytest.mark.parametrize(("rho", "mean", "sd"), [(0, 0, 1), (0.8, 0, 1), (0.97, 0, 1), (0.5, 1, 2)])
@pytest.mark.parametrize("length", [1, 4, 20])
def test_the_composite_matches_integration_in_two_dimensions(rho, mean, sd, length):
    rng, shares = np.random.default_rng(length), np.array([0.3, 0.7])
    sections = [random_parameters(length, seed) for seed in (1, 2)]
    right = rng.random((2, 5, length)) < np.array([0, 0.3, 0.6, 0.8, 1])[:, None]
    finest = Composite(correlation=rho).finest(sd)
    scorers = [Scorer(items, Prior(mean, sd), finest=finest) for items in sections]
    joint = Joint([s.grid.nodes for s in scorers], shares, rho, Prior(mean, sd))
    posteriors = [s.posterior(np.where(x, 1, -1)) for s, x in zip(scorers, right, strict=True)]
    found = joint.moments(posteriors)
    theta = mean + sd * np.linspace(-7, 7, 500)
    plane = np.stack(np.meshgrid(theta, theta, indexing="ij"), axis=-1)
    prior = multivariate_normal([mean] * 2, sd**2 * np.array([[1, rho], [rho, 1]])).pdf(plane)
    composite = plane @ shares

    def ramp(x):  # The part of a cell that lies above the cut.
        return np.clip(x / (0.7 * (theta[1] - theta[0])) + 0.5, 0, 1)

    for person in range(5):
        one, two = (
            np.exp(slow_log_likelihood(sections[s], right[s, person], theta)) for s in (0, 1)
        )
        weights = prior * np.outer(one, two)
        centre = np.average(composite, weights=weights)
        spread = np.sqrt(np.average((composite - centre) ** 2, weights=weights))
        assert (found.mean[person], found.sd[person]) == pytest.approx((centre, spread), abs=1e-3)
        cuts = centre + spread * np.array([-2, -1, 0, 1, 2])
        exact = [np.average(ramp(composite - cut), weights=weights) for cut in cuts]
        assert joint.probability_above(posteriors, cuts)[person] == pytest.approx(exact, abs=0.002)
        assert found.probability_above(cuts)[person] == pytest.approx(exact, abs=0.02)


def test_the_chance_of_a_cut_in_one_section():
    items, right, theta = random_parameters(30), np.arange(30) % 3 > 0, np.linspace(-8, 8, 160001)
    scorer, cuts = Scorer(items), np.linspace(-1, 2, 13)
    found = Joint([scorer.grid.nodes], np.ones(1), 0.8, Prior()).probability_above(
        [scorer.posterior(np.where([right], 1, -1))], cuts
    )
    weights = np.exp(slow_log_likelihood(items, right, theta) - theta**2 / 2)
    assert found[0] == pytest.approx(
        [np.average(theta >= c, weights=weights) for c in cuts], abs=1e-3
    )


@pytest.mark.parametrize(
    ("sections", "length", "rho"),
    [(3, 5, 0.95), (3, 1, 0.0), (3, 5, 0.3), (3, 30, 0.8), (4, 3, 0.99), (8, 5, 0.6)],
)
def test_the_probability_of_a_cut_with_many_sections(sections, length, rho):
    """Against sums over a fine grid: given the general factor, the sections' densities convolve."""
    rng = np.random.default_rng(sections + length)
    items = [
        Parameters.of(rng.uniform(2.4, 3, length), rng.normal(0, 1, length), 0.25)
        for _ in range(sections)
    ]
    right = rng.random((sections, 6, length)) < np.linspace(0.1, 0.95, 6)[:, None]
    scorers = [Scorer(own, finest=Composite(correlation=rho).finest(1)) for own in items]
    joint = Joint([s.grid.nodes for s in scorers], np.full(sections, 1 / sections), rho, Prior())
    posteriors = [s.posterior(np.where(x, 1, -1)) for s, x in zip(scorers, right, strict=True)]
    theta, g = np.linspace(-6, 6, 601), np.linspace(-6, 6, 241)[:, None]
    given_g = np.exp(-((theta - np.sqrt(rho) * g) ** 2) / (2 * (1 - rho)))
    mean_theta, cuts = np.linspace(-6, 6, 600 * sections + 1), np.linspace(-3, 3, 25)
    found = joint.probability_above(posteriors, cuts)
    size = next_fast_len(len(mean_theta), real=True)
    for person in range(6):
        spectrum = np.exp(-(g**2) / 2)
        for own, x in zip(items, right[:, person], strict=True):
            spectrum = spectrum * rfft(given_g * np.exp(slow_log_likelihood(own, x, theta)), size)
        density = irfft(spectrum.sum(axis=0), size)[: len(mean_theta)]
        density /= density.sum()
        exact = 1 - np.interp(cuts, mean_theta, density.cumsum() - density / 2)
        assert found[person] == pytest.approx(exact, abs=0.005)
