"""Who takes a simulated test. An examinee's ability and answers follow from the seed and their
number alone, so they are the same in every design and form. Real people can be replayed instead."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from cat_engine import draws
from cat_engine.bank import Bank, Responses
from cat_engine.blueprint import bank_proportions, canonical_values
from cat_engine.blueprint.conditions import folded
from cat_engine.blueprint.spec import Proportions
from cat_engine.errors import listing
from cat_engine.irt import ItemModel, Prior
from cat_engine.irt.estimators import as_answers
from cat_engine.scoring.composite import Correlation, correlated_abilities, normal_cdf
from cat_engine.simulation.answering import drawn_scores
from cat_engine.simulation.timing import ResponseTimes
from cat_engine.spec import Spec
from cat_engine.types import Floats, Ints, Keys

MAX_EXAMINEES = 1_000_000_000
MAX_THETA = 50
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


def section_places(bank: Bank) -> Ints:
    """Each item's section, as its place in `bank.sections`."""
    places = {name: place for place, name in enumerate(bank.sections)}
    return np.array([places[item.section] for item in bank], np.intp)


class Strands(NamedTuple):
    """Strands as abilities of their own, so that a test which neglects one pays for it.

    Within a section, any two strands' abilities s correlate ρ, and θ is their mean by weights w.
    θ is drawn first, so it does not depend on ρ. The strands are then drawn given θ, as they would
    be in a normal population: s = t + β (θ - w·t), where t is a draw of all the strands that
    ignores θ, and β = Cov(s, θ) / Var(θ) = (ρ + (1 - ρ) w) / (ρ + (1 - ρ) w·w).
    """

    correlation: float
    mean: float
    sd: float
    """These two are of θ."""
    weights: dict[int, Floats]
    """By the place in the bank of each section that has strands."""
    columns: Ints
    """For each item of the bank, the column of `abilities` that answers it."""

    @classmethod
    def of(
        cls,
        bank: Bank,
        correlation: float,
        mean: float,
        sd: float,
        tables: Sequence[Proportions] = (),
    ) -> "Strands":
        """The strands are weighed by a blueprint's `tables`, or else as in the bank."""
        sections = bank_proportions(bank) if correlation < 1 else {}
        weights, places = {}, dict[tuple[str, str], int]()
        for section, shares in sections.items():
            own = [table for table in tables if table.section in (None, section)]
            weights[bank.sections.index(section)] = _weights(shares, own)
            for strand in shares:
                places[section, strand] = len(bank.sections) + len(places)
        columns = section_places(bank)
        for position, strand in enumerate(canonical_values(bank, "content") if places else ()):
            columns[position] = places.get(
                (bank.items[position].section, strand), columns[position]
            )
        return cls(correlation, mean, sd, weights, columns)

    def abilities(self, keys: Keys, theta: Floats) -> Floats:
        """`theta`, (people, sections), and after it a column for each strand."""
        rho, parts = self.correlation, [theta]
        for section, w in self.weights.items():
            variance = rho + (1 - rho) * (w @ w)  # Of θ, if each strand's is 1.
            slopes = (rho + (1 - rho) * w) / variance
            counters = (section + 1 << 20) + np.arange(len(w) + 1)  # Clear of the sections' own.
            z = draws.normal(keys[:, None], draws.Purpose.ABILITY, counters)
            free = (np.sqrt(rho) * z[:, :1] + np.sqrt(1 - rho) * z[:, 1:]) / np.sqrt(variance)
            free = self.mean + self.sd * free
            parts.append(free + slopes * (theta[:, section] - (free * w).sum(axis=1))[:, None])
        return np.hstack(parts)


def _weights(usual: dict[str, float], tables: Sequence[Proportions]) -> Floats:
    """Strands that the tables do not name divide what is left by their `usual` shares."""
    strands, weights = np.array([*map(folded, usual)]), np.array([*usual.values()])
    named = np.zeros(len(usual), bool)
    for table in tables:
        if table.by == "content" and table.shares != "bank":
            spelt = np.array([*map(folded, table.shares)]) == strands[:, None]
            weights = np.where(spelt.any(axis=1), spelt @ [*table.shares.values()], weights)
            named |= spelt.any(axis=1)
    if not named.all():
        weights[~named] *= max(0, 1 - weights[named].sum()) / weights[~named].sum()
    return np.asarray(weights / weights.sum())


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
