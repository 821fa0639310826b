"""Who takes a simulated test. An examinee's ability and answers follow from the seed and their
number alone, so they are the same in every design and form. Real people can be replayed instead."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from cat_engine import draws
from cat_engine.bank import Bank, Responses, parameters_of
from cat_engine.errors import InputError, listing
from cat_engine.forms import Form, FormScorer
from cat_engine.irt import ItemModel, Prior
from cat_engine.irt.estimators import as_answers
from cat_engine.scoring.composite import Correlation, correlated_abilities, normal_cdf
from cat_engine.scoring.scale import Scale
from cat_engine.simulation.answering import drawn_scores
from cat_engine.simulation.strands import Strands
from cat_engine.simulation.timing import ResponseTimes
from cat_engine.spec import Spec
from cat_engine.types import Floats, Ints, Keys

MAX_EXAMINEES = 1_000_000_000
MAX_REPLAYED = 20_000_000
MAX_THETA = 50
_CELLS = 2**22  # Answers scored at a time in a replay.
Theta = Annotated[float, Field(ge=-MAX_THETA, le=MAX_THETA)]

_KEYS = {
    "normal": ("mean", "sd", "correlation"),
    "uniform": ("low", "high", "correlation"),
    "grid": ("low", "high", "points"),
    "file": ("file",),
}


class Population(Spec):
    """How true abilities are spread.

    Attributes:
        kind: `normal`, `uniform`, `grid` (one θ for all of an examinee's sections) or `file`.
        name: What tables call it. By default, a description.
        mean: Of a normal population.
        sd: Of a normal population.
        low: The lowest θ of a uniform population or a grid.
        high: The highest.
        points: How many θs a grid has.
        correlation: Between sections. By default, what the (first) design assumes.
        file: A table with a column `theta`, or `SECTION_theta` for each section.
    """

    kind: Literal["normal", "uniform", "grid", "file"] = "normal"
    name: str = ""
    mean: Theta = 0.0
    sd: float = Field(default=1.0, ge=0, le=10)
    low: Theta = -3.0
    high: Theta = 3.0
    points: int = Field(default=13, ge=1, le=1001)
    correlation: Correlation | None = None
    file: str = ""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        given = self.model_dump(exclude_defaults=True).keys() - {"kind", "name"}
        if unused := given - set(_KEYS[self.kind]):
            raise ValueError(f"kind = {self.kind!r} takes no {listing(sorted(unused))}")
        if self.kind == "file" and not self.file:
            raise ValueError("kind = 'file' needs a file")
        if self.low > self.high:
            raise ValueError("low is above high")
        return self

    def __str__(self) -> str:
        span = f"from {self.low:g} to {self.high:g}"
        described = {
            "normal": f"normal, mean {self.mean:g}, SD {self.sd:g}",
            "uniform": f"uniform {span}",
            "grid": f"{self.points} points {span}",
            "file": self.file,
        }
        return self.name or described[self.kind]

    def abilities(self, numbers: Ints, keys: Keys, sections: int) -> Floats:
        """Draw true abilities.

        Args:
            numbers: The examinees' numbers.
            keys: Their random keys.
            sections: How many abilities each has.

        Returns:
            θ, (people, sections).
        """
        if self.kind == "grid":
            grid = np.linspace(self.low, self.high, self.points)
            return np.tile(grid[numbers % self.points, None], sections)
        z = correlated_abilities(keys, sections, self.correlation or 0.0)
        if self.kind == "uniform":
            return self.low + (self.high - self.low) * normal_cdf(z)
        return self.mean + self.sd * z


class ParameterError(Spec):
    """SDs by which true parameters differ from the bank's: of log a, of b and of logit c."""

    a: float = Field(0.0, ge=0, le=2)
    b: float = Field(0.0, ge=0, le=5)
    c: float = Field(0.0, ge=0, le=5)

    def drawn(self, items: ItemModel, seed: int, replication: int) -> ItemModel:
        key = draws.keys(seed, replication)
        a, b, c = draws.normal(
            key, draws.Purpose.PARAMETER_ERROR, np.arange(3 * len(items)).reshape(3, -1)
        )
        return items.perturbed(self.a * a, self.b * b, self.c * c)


def true_parameters(bank: Bank, truth: Bank | ItemModel | None) -> ItemModel:
    """In the bank's order. A true bank is matched by id, and may leave out tryout items."""
    if truth is None:
        return bank.parameters
    if isinstance(truth, ItemModel):
        if len(truth) != len(bank):
            raise InputError(f"there are {len(truth)} true items for a bank of {len(bank)}")
        items = Bank.from_parameters(truth).parameters  # A bank checks them.
    elif missing := [
        i.id for i in bank if i.scored and (i.id not in truth or not truth[i.id].has_parameters)
    ]:
        raise InputError(f"the true bank has no parameters for {listing(map(repr, missing))}")
    else:
        items = parameters_of(truth[i.id] if i.id in truth else i for i in bank)  # noqa: SIM401
    scored = bank.scored()
    if len(unlike := scored[items.max_score[scored] != bank.parameters.max_score[scored]]):
        ids = listing(repr(bank.ids[position]) for position in unlike)
        raise InputError(f"the true bank has another highest score for {ids}")
    return items


@dataclass(frozen=True, eq=False)
class People:
    """Numbered examinees. Arrays, where given, have a row for each."""

    seed: int
    numbers: range
    population: Population
    parameters: ItemModel
    """The items' true parameters, in the bank's order."""
    strands: Strands
    theta: Floats | None = None
    """(people, the bank's sections), in place of draws. The rows repeat if there are too few."""
    prior: Prior | None = None
    responses: Responses | None = None
    """Real answers, in place of the model's. `theta` and `composite` then hold their scores."""
    composite: Floats | None = None
    batch: int | None = None
    """The replication's number, if each has its own parameter errors. Monte Carlo errors then come
    from the spread between replications."""
    times: ResponseTimes | None = None
    """Without it, everyone takes each item's `seconds`, and no limit applies."""
    about_parameters: str = ""
    """In words, how `parameters` stand to those that the tests use."""

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice) -> "People":
        places = np.arange(*rows.indices(len(self)))
        return replace(
            self,
            numbers=self.numbers[rows],
            theta=None if self.theta is None else self.theta[places % len(self.theta)],
            prior=self.prior and self.prior.part(rows),
            responses=None if self.responses is None else self.responses.people(rows),
            composite=None if self.composite is None else self.composite[rows],
        )


class Block:
    """Examinees who are tested together, with their random keys and true abilities."""

    def __init__(self, people: People, bank: Bank) -> None:
        self.people = people
        numbers = np.arange(people.numbers.start, people.numbers.stop)
        self.keys = draws.keys(people.seed, numbers)
        self.rows = np.arange(len(numbers))[:, None]
        """Everyone, as a column."""
        self._bank = bank
        theta = people.theta
        if theta is None:
            theta = people.population.abilities(numbers, self.keys, len(bank.sections))
        self.theta = theta
        """(people, the bank's sections)."""
        self._abilities = people.strands.abilities(self.keys, theta)

    @cached_property
    def signs(self) -> Ints | None:
        """The real answers, (people, the bank's items), if there are any."""
        if (responses := self.people.responses) is None:
            return None
        signs = np.zeros((len(responses), len(self._bank)), np.int8)
        signs[:, self._bank.positions(responses.items)] = responses.dense()
        return signs

    def scores(self, rows: Ints, positions: Ints) -> Ints:
        """These rows' scores on the items at these positions in the bank. The two broadcast."""
        if self.signs is not None:
            return np.asarray(np.maximum(self.signs[rows, positions], 0))
        theta = self._abilities[rows, self.people.strands.columns[positions]]
        return drawn_scores(self.people.parameters, self.keys[rows], positions, theta)

    def answers(self, positions: Ints) -> NDArray[np.int8]:
        """Everyone's answers to these items, (people or 1, k), coded as in `Responses`."""
        if self.signs is not None:
            return np.asarray(self.signs[self.rows, positions])
        known = self.people.parameters.has_parameters[positions]
        return as_answers(self.scores(self.rows, positions), known)

    def seconds(self, rows: Ints, positions: Ints) -> Floats:
        """What these rows take over these items, as for `scores`. NONE takes no time."""
        seconds: Floats = np.append(self._bank.seconds, 0).take(positions)
        if times := self.people.times:
            seconds = seconds * times.residuals(self.keys[rows], positions)
            seconds *= self._paces[rows]
        return seconds

    def minutes(self, given: list[Ints]) -> Floats:
        """What everyone takes over these items, each (people, k). NaN if one has no `seconds`."""
        if np.isnan(self._bank.seconds).all():
            return np.full(len(self.keys), np.nan)
        seconds = [self.seconds(self.rows, part).sum(axis=1) for part in given]
        return np.asarray(np.sum(seconds, axis=0) / 60)

    @cached_property
    def _paces(self) -> Floats:
        return self.people.times.paces(self.keys) if self.people.times else np.ones(len(self.keys))


def replayed(
    scale: Scale, responses: Responses, seed: int, criterion: Sequence[str] = ()
) -> People:
    """Real people as examinees. Their EAP scores from the `criterion` items, or else from all
    their answers, stand for the truth."""
    bank, sections = scale.bank, scale.sections
    responses = one_row_each(responses)
    items = criterion or responses.items
    items = [i for i in items if bank[i].scored and bank[i].section in sections]
    if missing := set(sections) - {bank[item].section for item in items}:
        raise InputError(f"there are no responses to the items of {listing(sorted(missing))}")
    plain = Scale(bank, sections, scale.composite.but(cuts=()), prior=scale.prior)
    scorer = FormScorer(bank, Form("all answers", tuple(items)), scale=plain)
    theta = np.full((len(responses), len(bank.sections)), np.nan)
    whole = np.empty(len(responses))
    columns = [bank.sections.index(name) for name in scorer.sections]
    scored, size = responses.columns(items), max(1, _CELLS // len(items))
    for start in range(0, len(responses), size):
        rows = slice(start, start + size)
        scores = scorer.eap(scored.dense(rows))
        theta[rows, columns], whole[rows] = scores.theta, scores.composite
    numbers = range(len(responses))
    strands = Strands.of(bank, 1, 0, 1)
    return People(
        seed, numbers, Population(), bank.parameters, strands, theta, None, responses, whole
    )


def one_row_each(responses: Responses) -> Responses:
    """Expand frequencies, since people with the same answers may be given different items."""
    if responses.weights is not None:
        warnings.warn("a replay does not use sampling weights", stacklevel=4)
    if (counts := responses.frequencies) is None:
        return responses
    if (counts % 1).any() or counts.sum() > MAX_REPLAYED:
        raise InputError(f"a replay needs whole frequencies, for up to {MAX_REPLAYED:,} people")
    rows = np.repeat(np.arange(len(responses)), counts.astype(np.intp))
    return replace(responses.people(rows), frequencies=None, ids=None)
