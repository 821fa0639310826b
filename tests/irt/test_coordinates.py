import numpy as np
import pytest

from cat_engine.irt import Graded, Parameters, PartialCredit, joined
from cat_engine.irt.models import coordinates
from cat_engine.irt.models.coordinates import Models
from cat_engine.irt.models.item_types import ItemTypes

ITEMS = joined(
    [
        ([0, 3, 6], Parameters.of([1.2, 0.5, 2.5], [0.3, -2, 1], [0.2, 0, 0.1], [1, 1, 0.9])),
        ([1, 4, 8], Graded.of([2, -0.8, 1], [[-1, 0, 0.2, 2], [1, -1], [0.5]])),
        ([2, 5, 7], PartialCredit.of([0.7, -1.5, 1], [[1, -1, 0], [-1, 1], [0, 2]])),
    ]
)
TYPES, ROWS, NODES = ItemTypes.of(ITEMS), coordinates.to_coordinates(ITEMS), np.linspace(-4, 4, 9)


def table(items):
    return np.column_stack([items.columns()[name] for name in TYPES.names])


def test_the_curves_are_the_models():
    assert TYPES.tables(ROWS[None], NODES)[0] == pytest.approx(ITEMS.log_table(NODES))
    assert TYPES.information(ROWS, NODES) == pytest.approx(ITEMS[:, None].information(NODES))
    assert table(TYPES.parameters(ROWS)) == pytest.approx(table(ITEMS), nan_ok=True)


@pytest.mark.parametrize("column", range(6))
def test_derivatives_match_differences(column):
    unit = np.eye(6)[column]
    up, down = (TYPES.tables((ROWS + h * unit)[None], NODES)[0] for h in (1e-6, -1e-6))
    slopes = TYPES.tables(ROWS[None], NODES)[1][:, column]
    assert slopes == pytest.approx((up - down) / 2e-6, abs=1e-6)
    change = (table(TYPES.parameters(ROWS + 1e-6 * unit)) - table(ITEMS)) / 1e-6
    errors = coordinates.standard_errors(TYPES, ROWS, np.tile(np.diag(unit), (9, 1, 1)))
    assert np.nan_to_num(errors) == pytest.approx(abs(np.nan_to_num(change)), abs=1e-4)


def test_scale_moves_are_a_shift_and_a_stretch():
    for move, scale in zip(coordinates.scale_moves(ROWS), [(1, 1e-6), (1 + 1e-6, 0)], strict=True):
        change = coordinates.to_coordinates(ITEMS.rescaled(*scale)) - ROWS
        assert move == pytest.approx(change / 1e-6, abs=1e-4)


@pytest.mark.parametrize(
    ("logistic", "stepped", "name"),
    [
        (Parameters.of([1, 2], 0, 0.2), Graded.of(1, [[0, 1]] * 2), "3pl+grm"),
        (Parameters.of([1, 2]), PartialCredit.of([1, 2], [[0, 1]] * 2), "2pl+gpcm"),
        (Parameters.of([1, 2]), PartialCredit.of(1, [[0, 1]] * 2), "2pl+pcm"),
        (Parameters.of([1, 1]), PartialCredit.of(1, [[0, 1]] * 2), "pcm"),
        (Parameters.of([2, 2]), PartialCredit.of(2, [[0, 1]] * 2), "1pl"),
    ],
)
def test_a_bank_names_its_own_model(logistic, stepped, name):
    items = joined([([0, 1], logistic), ([2, 3], stepped)])
    assert coordinates.simplest_model(items) == name
    assert Models.named(name.upper()).completed() == coordinates.simplest_models(items)
