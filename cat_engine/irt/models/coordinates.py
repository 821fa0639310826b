"""All that calibration needs to know of items as rows, which `item_types.py` defines: which
coordinates a model estimates, what is assumed of them, and what they come to as parameters.

An item's *traits* are (a, b, guessing), where b is the mean of its steps if it has several.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cat_engine.errors import unknown
from cat_engine.irt.models.base import ItemModel
from cat_engine.irt.models.item_types import (
    GAPS,
    GUESSING,
    INTERCEPT,
    NO_GUESSING,
    SLOPE,
    TRAITS,
    ItemTypes,
    logistic,
)
from cat_engine.irt.models.logistic import MAX_DIFFICULTY, MAX_SLOPE, Parameters
from cat_engine.irt.models.mixed import Arrays
from cat_engine.irt.models.ordinal import STEP_COLUMNS
from cat_engine.types import Bools, Floats, Ints

Model = str
"""One of `MODELS`, or one of each kind joined by a plus, as in "3pl+gpcm"."""
_LOGISTIC, _ORDINAL = ("rasch", "1pl", "2pl", "3pl"), ("pcm", "gpcm", "grm")
MODELS = (*_LOGISTIC, *_ORDINAL)

ERRORS = tuple(f"se_{name}" for name in ("a", "b", "c", *STEP_COLUMNS))
"""The attributes in which a bank keeps standard errors."""

_AT_BOUND_BELOW = -7.0  # c has gone to its bound of 0
_GUESSING_MEAN = -1.3  # with an SD of 0.5, close to the customary Beta(5, 17) on c
# The assumed error of a predicted parameter. Predictions of b have missed by about 0.5.
_SLOPE_SHARE, _DIFFICULTY_SD, _GUESSING_SD = 0.4, 0.6, 0.4
# A typical item, and how items vary: a as a share of itself, b in logits, and logit c.
_TYPICAL_SLOPE, _TYPICAL_SPREADS = 1.2, (0.33, 1.4, 0.5)
# The mean and SD of a gap between partial-credit steps, and of the log of a graded item's.
_GAP, _LOG_GAP = (0.5, 2.5), (0.3, 1.0)
_GUESSED_GAP_SHARE = 0.5  # of those SDs, by which a predicted gap misses
_RUNAWAY = 10.0  # no real slope or difficulty lies beyond this, in units of the people's SD


class Models(NamedTuple):
    """A section's model for each kind of item, or "" where it is still to be chosen.

    The 2PL, 3PL, GPCM and GRM estimate a slope for each item. In the Rasch model and the PCM it is
    1. The 1PL estimates one for all its items, and a PCM beside it shares that.
    """

    logistic: str = ""
    ordinal: str = ""

    @classmethod
    def named(cls, model: Model | None) -> "Models":
        """Only what the name says."""
        names = [] if model is None else re.split(r"\s*[+,]\s*", str(model).strip().lower())
        found = [[name for name in names if name in kind] for kind in (_LOGISTIC, _ORDINAL)]
        if sum(map(bool, found)) != len(names):
            raise unknown("model", str(model), (*MODELS, "a pair such as 3pl+gpcm"))
        return cls(*map("".join, found))

    def otherwise(self, others: "Models") -> "Models":
        return Models(self.logistic or others.logistic, self.ordinal or others.ordinal)

    def tied(self) -> "Models":
        """With one slope for both kinds, if the only model named has one slope."""
        ordinal = "pcm" if self.logistic in ("rasch", "1pl") else ""
        return self.otherwise(Models("rasch" if self.ordinal == "pcm" else "", ordinal))

    def completed(self) -> "Models":
        """With all that one model implies: a right-or-wrong item is one with a single step."""
        return self.tied().otherwise(Models("2pl" if self.ordinal else ""))

    @property
    def in_bank(self) -> str:
        """The ordinal model's name in a bank, where a PCM item is a GPCM item with a slope of 1."""
        return "grm" if self.ordinal == "grm" else "gpcm"

    def own_slopes(self, types: ItemTypes) -> Bools:
        return np.where(types.ordinal, self.ordinal != "pcm", self.logistic not in ("rasch", "1pl"))

    def shared_slopes(self, types: ItemTypes) -> Bools:
        return ~self.own_slopes(types) & (self.logistic == "1pl")

    def unit_slopes(self, types: ItemTypes) -> Bools:
        return ~self.own_slopes(types) & (self.logistic != "1pl")

    def name(self, types: ItemTypes) -> Model:
        """Of the models that these items use."""
        names = [] if types.ordinal.all() else [self.logistic]
        ordinal = sorted(set(types.models[types.ordinal].tolist()))
        if not (ordinal and self.ordinal == "pcm"):
            return "+".join(names + ordinal)
        return {"rasch": "pcm", "1pl": "1pl"}.get(self.logistic, "+".join([*names, "pcm"]))


def simplest_models(items: ItemModel) -> Models:
    """What these items follow, with "" for a kind of which there are none."""
    models, a = items.models, items.columns()["a"]

    def alike(slopes: Floats) -> bool:
        return len(slopes) > 1 and bool((slopes == slopes[0]).all())

    own, stepped, logistic, ordinal = a[models == ""], a[models != ""], "", ""
    if len(own):
        logistic = "2pl" if not alike(own) else "rasch" if own[0] == 1 else "1pl"
        logistic = "3pl" if (items.columns()["c"] > 0).any() else logistic
    if len(stepped):
        ordinal = "grm" if 2 * (models == "grm").sum() > len(stepped) else "gpcm"
    if ordinal == "gpcm" and alike(a) and logistic != "3pl":
        return Models("rasch" if a[0] == 1 else "1pl", "pcm")
    if ordinal == "gpcm" and alike(stepped) and stepped[0] == 1 and logistic != "1pl":
        ordinal = "pcm"
    return Models(logistic, ordinal)


def simplest_model(items: ItemModel) -> Model:
    """The name of `simplest_models`, or the 3PL if there are no items."""
    if not len(items):
        return "3pl"
    models = simplest_models(items).completed()
    return models.name(ItemTypes.of(items)).replace("gpcm+grm", models.ordinal)


@dataclass(frozen=True)
class Priors:
    """Fixed priors for a 3PL calibration. Each is a normal's (mean, SD), or None for a flat one.

    Attributes:
        slope: On a. It allows a negative slope, so that it cannot hide a faulty item.
        intercept: On -ab.
        guessing: On the logit of c.
    """

    slope: tuple[float, float] | None = (1.3, 1.0)
    intercept: tuple[float, float] | None = (0.0, 4.0)
    guessing: tuple[float, float] | None = (_GUESSING_MEAN, 0.5)


NO_PRIORS = Priors(None, None, None)


def common_prior(
    models: Models, types: ItemTypes, priors: Priors, on_gaps: Bools
) -> tuple[Floats, Floats]:
    """The means, (items, width), and precisions, (items, width, width), of new items: `priors` for
    those of the 3PL, and a weak prior on the gaps of those that are `on_gaps`."""
    mean, sd = np.zeros(types.used.shape), np.full(types.used.shape, np.inf)
    if models.logistic == "3pl":
        chosen = priors.slope, priors.intercept, priors.guessing
        pairs = np.array([(0.0, np.inf) if prior is None else prior for prior in chosen], float)
        mean[~types.ordinal, TRAITS], sd[~types.ordinal, TRAITS] = pairs.T
    mean[on_gaps, GAPS], sd[on_gaps, GAPS] = _typical_gaps(types)[:, on_gaps]
    return mean, (types.used / sd**2)[:, :, None] * np.eye(types.width)


def covariances_of(items: ItemModel, errors: Floats) -> Floats:
    """Of the items' rows, (items, width, width), from independent standard errors of a, b and c.

    `errors` is (items, 3), and NaN stands for the error of a prediction, as gaps always have.
    """
    types, traits, ones = ItemTypes.of(items), _traits(items), np.ones(len(items))
    assumed = np.column_stack([traits[:, 0], ones, ones])
    assumed *= _SLOPE_SHARE, _DIFFICULTY_SD, _GUESSING_SD
    per_trait = np.column_stack([ones, ones, _guessing_rate(types, traits).clip(1e-9)])
    spread = np.where(errors > 0, errors / per_trait, assumed)
    root = np.eye(types.width) * (_GUESSED_GAP_SHARE * _typical_gaps(types)[1])[:, None]
    root[:, TRAITS, TRAITS] = rows_of_traits(traits)[1] * spread[:, None]
    return np.asarray(root @ root.mT)


def rows_of_traits(traits: Floats) -> tuple[Floats, Floats]:
    """The first three coordinates of items with these traits, and how they change with them."""
    a, b, guessing = traits.T
    change = np.tile(np.eye(3), (len(traits), 1, 1))
    change[:, INTERCEPT, 0], change[:, INTERCEPT, 1] = -b, -a
    return np.column_stack([a, -a * b, guessing]), change


def typical_traits(slope: float, difficulty: float) -> tuple[Floats, Floats]:
    """The mean and SD of the traits among items with about this slope and difficulty."""
    mean = np.array([slope, difficulty, _GUESSING_MEAN])
    return mean, np.array([slope, 1 / slope, 1]) * _TYPICAL_SPREADS


def guessed_traits(items: ItemModel, covariances: Floats) -> tuple[Floats, Floats]:
    """The items' traits and their SDs, each (items, 3), from their rows' covariances."""
    traits = _traits(items)
    traits[traits[:, GUESSING] <= NO_GUESSING, GUESSING] = _GUESSING_MEAN
    back = np.linalg.inv(rows_of_traits(traits)[1])
    variances = (back @ covariances[:, TRAITS, TRAITS] @ back.mT).diagonal(0, 1, 2)
    return traits, np.sqrt(variances.clip(1e-8))


def within_model(
    models: Models, types: ItemTypes, rows: Floats, slope: float, guessed: Bools | bool
) -> Floats:
    """The rows with the same steps, but only what the models allow: `slope` where items have none
    of their own, and guessing only in the 3PL, on the items that can be `guessed`."""
    tied = np.where(models.unit_slopes(types), 1.0, slope) / rows[:, SLOPE]
    guessing = np.where(guessed & (models.logistic == "3pl"), rows[:, GUESSING], NO_GUESSING)
    rows = rows * np.where(models.own_slopes(types), 1.0, tied)[:, None]
    rows[:, SLOPE] = np.where(models.unit_slopes(types), 1.0, rows[:, SLOPE])
    rows[:, GUESSING] = np.where(types.ordinal, NO_GUESSING, guessing)
    return rows


def starting_rows(
    models: Models, counts: Floats, known: ItemModel, fixed: Bools, guessed: Bools | bool
) -> Floats:
    """Where a search begins: at the `known` parameters where an item has any, and otherwise at
    curves that give about its `counts`, (scores, items), in a standard normal population."""
    types, has = ItemTypes.of(known), known.has_parameters
    shared = has & models.shared_slopes(types)
    slopes = known.columns()["a"][shared if shared.any() else has]
    usual = float(np.median(slopes)) if has.any() else _TYPICAL_SLOPE
    slope = np.where(models.unit_slopes(types), 1.0, usual)[:, None]
    guessing = np.where(guessed & ~types.ordinal, _GUESSING_MEAN, NO_GUESSING)
    c = logistic(guessing)[:, None] * (models.logistic == "3pl")
    counts = counts.T + np.where(np.arange(len(counts)) <= types.max_score[:, None], 0.5, 1e-9)
    reached = counts[:, :0:-1].cumsum(axis=1)[:, ::-1] / counts.sum(axis=1, keepdims=True)
    reached = np.where(types.ordinal[:, None], reached, ((reached - c) / (1 - c)).clip(0.05, 0.995))
    logits = np.log(reached / (1 - reached))
    # Those who take a high step of partial credit are able, so it is harder than their odds say.
    stepped = np.diff(np.log(counts)) + slope * logits / 3
    cumulative = logits * np.hypot(1, slope / 1.7)
    intercepts = np.where((types.models == "gpcm")[:, None], stepped, cumulative)
    rows = types.rows(slope[:, 0], intercepts, guessing)
    rows[has] = to_coordinates(known)[has]
    return np.where(fixed[:, None], rows, within_model(models, types, rows, usual, guessed))


def free_coordinates(models: Models, types: ItemTypes, start: Floats) -> Bools:
    """Those that are estimated for each item by itself, (items, width). A c of 0 stays 0."""
    free = types.used
    free[:, SLOPE], free[:, GUESSING] = models.own_slopes(types), start[:, GUESSING] > NO_GUESSING
    return free


def fewest_items(free: Bools) -> int:
    """With fewer answered together, there are more parameters than the answers can determine."""
    return 2 + int(free[:, SLOPE].any()) + int(free[:, GUESSING].any())


def at_bound(rows: Floats) -> Bools:
    """The estimates that ran to a bound, where they have no standard error, (items, width)."""
    return np.asarray((rows <= _AT_BOUND_BELOW) & (np.arange(rows.shape[1]) == GUESSING))


def too_steep(rows: Floats, sd: float) -> Bools:
    """The items whose slopes have run away, for people with this SD."""
    return np.asarray(np.abs(rows[:, SLOPE]) > min(_RUNAWAY / sd, MAX_SLOPE))


def too_far(items: ItemModel, mean: float, sd: float) -> Bools:
    """The items whose difficulties have run away, for people with this mean and SD."""
    near = np.abs(items.difficulty - mean) <= _RUNAWAY * max(sd, 1)
    return np.asarray(~near | (np.abs(Arrays.of(items).steps) > MAX_DIFFICULTY).any(axis=1))


def standard_errors(types: ItemTypes, rows: Floats, covariances: Floats) -> Floats:
    """Of the parameters `types.names`, (items, names), from the rows' covariances by the delta
    method. NaN for those that an item lacks, or that do not vary."""
    (values, change), a = types.by_step(rows), rows[:, SLOPE, None, None]
    change = change * np.pad(types.used, ((0, 0), (0, rows.shape[1] - types.width)))[..., None]
    by_slope = change[:, [SLOPE]] * change.any(axis=2, keepdims=True)
    steps = np.delete((values[..., None] / a * by_slope - change) / a, [SLOPE, GUESSING], axis=1)
    c = change[:, [GUESSING]] * _guessing_rate(types, rows)[:, None, None]
    ordinal = types.ordinal[:, None, None]
    change = np.hstack([change[:, [SLOPE]], steps[:, :1] * ~ordinal, c, steps * ordinal])
    variances = ((change @ covariances) * change).sum(axis=2)[:, : len(types.names)]
    return np.sqrt(np.where(variances > 0, variances, np.nan))


def on_standard_scale(mean: float, sd: float, width: int) -> Floats:
    """The matrix that takes a row from θ's scale to that of (θ - mean) / sd."""
    change = np.eye(width)
    change[:GUESSING, SLOPE] = sd, mean
    return change


def scale_moves(rows: Floats) -> Floats:
    """How the rows change when θ's scale is shifted and when it is stretched, (2, items, width)."""
    moves = np.zeros((2, *rows.shape))
    moves[0, :, INTERCEPT] = moves[1, :, SLOPE] = -rows[:, SLOPE]
    return moves


def error_factors(stretch: float) -> dict[str, float]:
    """What multiplies each standard error that changes when θ is multiplied by `stretch`."""
    return {"se_a": 1 / stretch} | {name: stretch for name in ERRORS if name.startswith("se_b")}


def blank_items(count: int) -> Parameters:
    """Items whose every parameter is NaN."""
    return Parameters.of(*np.full((4, count), np.nan))


def overlaid(items: ItemModel, places: Bools | Ints, others: ItemModel) -> ItemModel:
    """The items, with `others` in these places."""
    under, over = Arrays.of(items), Arrays.of(others)
    models, max_score = under.models.astype("U4"), items.max_score.copy()
    steps = np.full((len(items), max(under.steps.shape[1], over.steps.shape[1])), np.nan)
    steps[:, : under.steps.shape[1]] = under.steps
    models[places], max_score[places] = over.models, others.max_score
    steps[places, : over.steps.shape[1]] = over.steps
    under.a[places], under.c[places], under.d[places] = over.a, over.c, over.d
    return under._replace(models=models, steps=steps, max_score=max_score).items()


def to_coordinates(items: ItemModel) -> Floats:
    """(items, width). `ItemTypes.parameters` is the inverse."""
    a, _, guessing = _traits(items).T
    return ItemTypes.of(items).rows(a, -a[:, None] * Arrays.of(items).steps, guessing)


def _traits(items: ItemModel) -> Floats:
    _, a, _, c, d, _ = Arrays.of(items)
    with np.errstate(divide="ignore", invalid="ignore"):
        guessing = np.fmax(np.log(c / (d - c)), NO_GUESSING)
    return np.column_stack([a, items.difficulty, guessing])


def _guessing_rate(types: ItemTypes, rows: Floats) -> Floats:
    """How fast c changes with its coordinate."""
    guessing = rows[:, GUESSING]
    return types.d * logistic(guessing) * logistic(-guessing) * (guessing > NO_GUESSING)


def _typical_gaps(types: ItemTypes) -> Floats:
    """Their mean and SD, (2, items, 1)."""
    return np.where((types.models == "grm")[:, None], _LOG_GAP, _GAP).T[..., None]
