"""The jackknife's shortcut, against linking afresh without each item."""

import numpy as np
import pytest

import cat_engine as cat
from cat_engine.linking.constants import Quadrature, by_common_items


@pytest.mark.parametrize(("count", "rasch"), [(6, False), (20, False), (8, True)])
def test_one_step_gives_the_standard_errors_of_linking_afresh(count, rasch):
    rng, nodes = np.random.default_rng(count), Quadrature.normal()
    a, b = rng.lognormal(0.2, 0.3, (2, count)) * (not rasch) + rasch, rng.normal(size=count)
    base = cat.Parameters.of(a[0], b)
    new = cat.Parameters.of(a[0] * a[1] ** 0.4, b - 0.4 + rng.normal(0, 0.15, count))
    afresh = [by_common_items(new[k], base[k], nodes)[0] for k in ~np.eye(count, dtype=bool)]
    quick = by_common_items(new, base, nodes)[1]
    for method, covariance in quick.items():
        expected = np.std([own[method] for own in afresh], axis=0) * np.sqrt(count - 1)
        assert np.sqrt(covariance.diagonal()) == pytest.approx(expected, rel=0.1), method
