import numpy as np
import pytest
from scipy import stats

from cat_engine import draws
from cat_engine.draws import Purpose
from cat_engine.errors import InputError


def test_the_mixer_is_splitmix64():
    """The generator's published first output from a state of zero."""
    assert draws._mix(np.array([0x9E3779B97F4A7C15], np.uint64))[0] == 0xE220A8397B1DCDAF


def test_draws_are_uniform_and_independent():
    people = np.arange(50_000)
    columns = [
        draws.uniform(draws.keys(seed, people), purpose, counter)
        for seed in (0, 1)
        for purpose in (Purpose.ANSWER, Purpose.EXPOSURE)
        for counter in (0, 1)
    ]
    assert all(stats.kstest(column, "uniform").pvalue > 0.001 for column in columns)
    assert np.abs(np.corrcoef([*columns, np.roll(columns[0], 1)]) - np.eye(9)).max() < 0.02
    assert stats.kstest(draws.normal(draws.keys(0, people), Purpose.ABILITY), "norm").pvalue > 0.001


def test_a_draw_does_not_depend_on_the_block():
    together = draws.uniform(draws.keys(3, range(9)), Purpose.ANSWER, 5)
    assert draws.uniform(draws.keys(3, 7), Purpose.ANSWER, 5) == together[7]


@pytest.mark.parametrize("seed", [-1, 2**64, 1.5, "7", True])
def test_a_bad_seed_is_refused(seed):
    with pytest.raises(InputError, match="seed"):
        draws.keys(seed, 0)
