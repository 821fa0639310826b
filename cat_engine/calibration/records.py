"""Between a bank's items and a fit: what the bank knows before, and what it keeps after."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cat_engine.bank import PROVISIONAL, TRYOUT, Item, parameters_of
from cat_engine.calibration.estimates import Fit, Status
from cat_engine.calibration.priors import Known
from cat_engine.irt import ItemModel, StepUncertainty, Uncertainty
from cat_engine.irt.models.coordinates import (
    ERRORS,
    blank_items,
    covariances_of,
    overlaid,
    to_coordinates,
)
from cat_engine.irt.models.item_types import GUESSING, INTERCEPT, SLOPE, ItemTypes
from cat_engine.irt.models.mixed import Arrays
from cat_engine.types import Floats, Ints

CALIBRATED, PREDICTED = "calibrated", "predicted"
_ABOUT_ESTIMATES = ("n", *ERRORS)
_WITHDRAWN = (Status.NOT_RISING, Status.RUNAWAY)


def known_of(
    items: Sequence[Item], anchors: Collection[str] | None, let_go: Collection[str], has_scale: bool
) -> Known:
    """Only their model is taken as known of the items that were `let_go`."""
    kept = np.array([item.id not in let_go for item in items])
    fixed = kept & [is_anchor(item, anchors) for item in items]
    used = fixed | (kept & [_has_prior(item) for item in items])
    held, stepped = parameters_of(items), np.array([bool(item.steps) for item in items])
    blank = overlaid(blank_items(len(items)), stepped, ItemTypes.of(held)[stepped].blank())
    parameters = overlaid(blank, used, held[used])
    errors = np.array([[_stated(item, name) for name in ERRORS[:3]] for item in items])
    covariances = covariances_of(parameters, errors)
    covariances[~(errors[:, 1] > 0)] = np.nan
    if stated := [row for row, item in enumerate(items) if item.uncertainty and used[row]]:
        covariances[stated] = _stated_covariances(
            [items[row] for row in stated], covariances.shape[1]
        )
    earlier = np.nan_to_num([_stated(item, "n") for item in items])
    earlier *= used & np.isfinite(covariances[:, 0, 0])
    guessed = np.array([is_rated(item) for item in items])
    return Known(parameters, fixed, covariances, has_scale, guessed, earlier)


def is_rated(item: Item) -> bool:
    """Whether its parameters come from a rating, or from nothing, and so are on no real scale."""
    return item.source == PROVISIONAL and not _stated(item, "n") > 0


def changed_items(
    found: Fit, section: Sequence[Item], group: str, standard_errors: bool
) -> dict[str, Item]:
    """By id, the items of the `section` that the fit changes. `group` is its reference group."""
    by_id, changed = {item.id: item for item in section}, {}
    earlier = np.broadcast_to(found.known.answers, found.answers.shape)
    scale, estimates = _stated_scale(section), Arrays.of(found.parameters)
    measured = found.known.measured
    if standard_errors and found.estimated.any():
        own = _by_step(found.parameters, found.own_covariances)
        names = [f"se_{name}" for name in found.types.names]
    for column, (name, status) in enumerate(zip(found.responses.items, found.status, strict=True)):
        item = by_id[name]
        kept = {k: v for k, v in item.attributes.items() if k not in _ABOUT_ESTIMATES}
        if status is Status.ESTIMATED:
            kept["n"] = f"{found.answers[column] + earlier[column]:.0f}"
            uncertainty = None
            if standard_errors:
                errors = zip(names, found.standard_errors[column], strict=True)
                kept |= {key: f"{se:.4g}" for key, se in errors if np.isfinite(se)}
                # An item that was measured on the bank's scale needs no link to it.
                link = found.scale_covariance * ~measured[column]
                uncertainty = own[column], scale + link
            values = _values(estimates, column, uncertainty, kept)
            own_group = item.reference_group or group
            changed[name] = replace(item, **values, source=CALIBRATED, reference_group=own_group)
        elif status in _WITHDRAWN:
            blank: dict[str, Any] = {"a": 1.0, "b": None, "c": 0.0, "d": 1.0, "uncertainty": None}
            changed[name] = replace(item, **blank, steps=(), source=TRYOUT, attributes=kept)
    # A rating without enough answers must move to the scale that the other items are now on.
    rated = [i for i in section if is_rated(i) and i.uncertainty and i.id not in changed]
    if rated and changed:
        guesses = parameters_of(rated)
        stated = _stated_covariances(rated, ItemTypes.of(guesses).width)
        revised, covariances = found.revised(guesses, stated)
        own, estimates = _by_step(revised, covariances), Arrays.of(revised)
        for row, item in enumerate(rated):
            uncertainty = own[row], scale + found.scale_covariance
            values = _values(estimates, row, uncertainty, item.attributes)
            changed[item.id] = replace(item, **values, reference_group=group)
    return changed


def _values(
    items: Arrays,
    row: int,
    covariances: tuple[Floats, Floats] | None,
    attributes: Mapping[str, str],
) -> dict[str, Any]:
    """An item's new fields. `covariances` are its own, by step, and the scale's. Six digits are far
    more than an estimate has."""
    model, steps = str(items.models[row]), items.steps[row][~np.isnan(items.steps[row])]
    a, c, *rounded = (float(f"{value:.6g}") for value in (items.a[row], items.c[row], *steps))
    values: dict[str, Any] = {"b": rounded[0], "uncertainty": None}
    if model:
        # Another program's name for the model would hide the one estimated.
        attributes = {name: value for name, value in attributes.items() if name != "model"}
        values |= {"b": None, "steps": tuple(rounded)}
    if covariances:
        (own, scale), places = covariances, _kept(len(steps) if model else 0)
        kind = StepUncertainty if model else Uncertainty
        values["uncertainty"] = kind.of(own[places[:, None], places], scale)
    return values | {"model": model, "a": a, "c": c, "attributes": attributes}


def _kept(steps: int) -> Ints:
    """The places in a row `by_step` of what a bank keeps the covariance of."""
    return np.array([SLOPE, INTERCEPT, *(range(3, 2 + steps) if steps else [GUESSING])])


def _by_step(items: ItemModel, covariances: Floats) -> Floats:
    """From the covariances of the items' rows to those with an intercept for each step."""
    change = ItemTypes.of(items).by_step(to_coordinates(items))[1]
    return np.asarray(change @ covariances @ change.mT)


def _stated_covariances(items: Sequence[Item], width: int) -> Floats:
    """Of the rows of items that all state their uncertainty, (items, width, width)."""
    stated, parameters = np.zeros((len(items), width, width)), parameters_of(items)
    for own, item in zip(stated, items, strict=True):
        assert item.uncertainty is not None
        places = _kept(len(item.steps))
        own[places[:, None], places] = item.uncertainty.own
    rows = to_coordinates(parameters)
    rows = np.pad(rows, ((0, 0), (0, width - rows.shape[1])))
    back = np.linalg.inv(ItemTypes.of(parameters).by_step(rows)[1])
    return np.asarray(back @ stated @ back.mT)


def _stated_scale(section: Sequence[Item]) -> Floats:
    """The error of the bank's own scale, (2, 2): the mean of what its measured items state."""
    stated = [i.uncertainty.scale for i in section if i.uncertainty and not is_rated(i)]
    return np.asarray(np.mean(stated, axis=0)) if stated else np.zeros((2, 2))


def _has_prior(item: Item) -> bool:
    """Whether the item's parameters serve as its prior. Estimates that were held back, because
    the key looked wrong, do not."""
    return item.has_parameters and (item.scored or "n" not in item.attributes)


def is_anchor(item: Item, anchors: Collection[str] | None) -> bool:
    if not item.has_parameters:
        return False
    if anchors is None:
        return item.source not in (PREDICTED, PROVISIONAL, TRYOUT) and not item.uncertainty
    return anchors == "all" or item.id in anchors


def _stated(item: Item, name: str) -> float:
    """A number that an earlier calibration left with the item, or NaN."""
    try:
        value = float(item.attributes.get(name, "nan"))
    except ValueError:
        return np.nan
    return value if item.source in (CALIBRATED, PROVISIONAL) and 1e-6 < value < 1e12 else np.nan
