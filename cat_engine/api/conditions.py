"""What simulations, studies and forms share: the scale, the bank and the people."""

from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from cat_engine.adaptive.design import Design
from cat_engine.adaptive.plan import Plan
from cat_engine.bank import Bank
from cat_engine.errors import InputError, listing
from cat_engine.formats.tables import Columns, Roles, parse_columns, read_table
from cat_engine.forms.est import CUTS
from cat_engine.forms.standards import population_of
from cat_engine.irt import ItemModel
from cat_engine.scoring.checks import check_for_new_scores
from cat_engine.scoring.scale import Scale
from cat_engine.simulation.examinees import MAX_EXAMINEES, MAX_THETA, People, Population, Strands
from cat_engine.simulation.placement import Placed, Placement
from cat_engine.simulation.timing import ResponseTimes
from cat_engine.simulation.truth import Truth, estimated, true_parameters
from cat_engine.types import Floats

EXAMINEES = 10_000


def scale_for_forms(
    bank: Bank, design: Design | None, placement: Placement, assume: bool = True
) -> Placed:
    """A design's scale, or else the bank's, from which forms take theirs."""
    scale = _scale(bank, design)
    check_for_new_scores(scale, scale.prior)
    return placement.on(design, scale, assume) if design else Placed(scale)


def _scale(bank: Bank, design: Design | None) -> Scale:
    if design is None:
        scale = Scale(bank, tuple(name for name in bank.sections if len(bank.scored(name))))
    else:
        scale = Plan(bank, design).scale
    if not scale.sections:
        what = f"the design {design.name!r} gives" if design else f"the bank {bank.name!r} has"
        raise InputError(f"{what} no scored items to simulate, or to make a form from")
    return scale


def with_some_cuts(scale: Scale) -> Scale:
    """The scale, with the usual cuts if it has none. Nobody passes or fails a questionnaire."""
    return scale if scale.cuts or scale.rated else scale.with_cuts(CUTS)


@dataclass(frozen=True, eq=False)
class Sampler:
    """The simulated people for whom a design is meant, and the bank as its tests know it."""

    bank: Bank
    design: Design | None = None
    placement: Placement = field(default_factory=Placement)
    truth: Truth = field(default_factory=Truth)
    seed: int = 0
    true_bank: Bank | ItemModel | None = None

    @cached_property
    def placed(self) -> Placed:
        scale = _scale(self.bank, self.design)
        return self.placement.on(self.design, scale) if self.design else Placed(scale)

    @cached_property
    def usual(self) -> Population:
        """The population that the design assumes, for examinees of this group or age."""
        mean, sd = population_of(self.placed.start or self.placed.scale.prior)
        return Population(mean=round(mean, 2), sd=round(sd, 2))

    @cached_property
    def tested(self) -> Bank:
        """With any `truth.calibration`, as the usual population would calibrate it."""
        if not (answers := self.truth.calibration):
            return self.bank
        return estimated(self.bank, self.people(self.usual.but(correlation=0)), answers)

    def people(
        self,
        population: Population | None = None,
        examinees: int | None = None,
        theta: Any = None,
        columns: Columns = None,
    ) -> People:
        """Given abilities are used in turn, and over again if more examinees are asked for.

        Unless the population is normal, strands vary about θ as they do in the usual one.
        """
        bank, truth, population = self.bank, self.truth, population or self.usual
        if population.correlation is None and population.kind in ("normal", "uniform"):
            population = population.but(correlation=self.placed.scale.composite.correlation)
        source = population.file or theta
        abilities = None if source is None else _abilities(source, bank, columns)
        unused = parse_columns(columns).keys() - getattr(columns, "taken", ())
        if source is None and unused:
            raise InputError(
                f"`columns=` names a column for {listing(unused)}, which no table takes"
            )
        normal = population if population.kind == "normal" else self.usual
        tables = self.design.content.proportions if self.design else ()
        timed = not np.isnan(bank.seconds).all()
        return People(
            self.seed,
            range(_how_many(examinees, abilities)),
            population,
            true_parameters(bank, self.true_bank),
            Strands.of(bank, truth.strand_correlation, normal.mean, normal.sd, tables),
            abilities,
            times=ResponseTimes(truth.speed_sd, truth.time_sd) if timed else None,
            about_parameters=truth.about_parameters(),
        )

    def described(self, who: object) -> str:
        """With any group or age, and whether that was assumed."""
        return "; ".join(filter(None, (self.placed.words, str(who))))


def _how_many(examinees: int | None, abilities: Floats | None) -> int:
    if examinees is None:
        return EXAMINEES if abilities is None else len(abilities)
    whole = isinstance(examinees, int | np.integer) and not isinstance(examinees, bool)
    if not whole or not 1 <= examinees <= MAX_EXAMINEES:
        raise InputError(
            f"examinees must be a whole number from 1 to {MAX_EXAMINEES:,}, not {examinees!r}"
        )
    if abilities is not None and examinees < len(abilities):
        raise InputError(f"there are {len(abilities):,} abilities for only {examinees:,} examinees")
    return examinees


def _abilities(source: Any, bank: Bank, columns: Columns) -> Floats:
    """(people, the bank's sections), from one column for all of them or a column for each."""
    sections = bank.sections
    if isinstance(source, str | PathLike) or getattr(source, "columns", None) is not None:
        table = read_table(source)
        roles = [f"{section.lower()}_theta" for section in sections]
        named = Roles(table, columns, ["theta", *roles], last=True).found
        own = [
            named.get(role) or table.find(f"{s}_true_theta", f"{s}_theta", s)
            for role, s in zip(roles, sections, strict=True)
        ]
        if "theta" in named:
            names = [named["theta"]]
        elif len(table.columns) == 1 and not table.has_header:
            names = list(table.columns)
        elif any(own):
            names = [
                name or table.require(f"{s}_theta") for name, s in zip(own, sections, strict=True)
            ]
        else:
            names = [table.find("true_theta") or table.require("theta")]
        source = np.column_stack([table.numbers(name) for name in names])
    try:
        theta = np.array(source, float, ndmin=1)
    except (TypeError, ValueError):
        raise InputError("theta must be numbers") from None
    theta = theta[:, None] if theta.ndim == 1 else theta
    if theta.ndim != 2 or not len(theta) or theta.shape[1] not in (1, len(sections)):
        raise InputError(
            f"theta needs a row for each examinee, with 1 or {len(sections)} columns, "
            f"not the shape {theta.shape}"
        )
    if len(outside := np.flatnonzero(~(abs(theta) <= MAX_THETA).all(axis=1))):
        raise InputError(
            f"a true θ must be within ±{MAX_THETA}, but examinee {outside[0] + 1} has "
            f"{', '.join(f'{value:g}' for value in theta[outside[0]])}"
        )
    return np.broadcast_to(theta, (len(theta), len(sections)))
