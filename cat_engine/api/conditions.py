"""The conditions that studies and forms share: the scale, the bank and the people."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

from cat_engine.adaptive.design import Design
from cat_engine.adaptive.plan import Plan
from cat_engine.api.designs import AdaptiveTest
from cat_engine.bank import Bank
from cat_engine.errors import InputError, listing
from cat_engine.formats.tables import Columns, Roles, parse_columns, read_table
from cat_engine.forms.est import CUTS
from cat_engine.forms.standards import population_of
from cat_engine.scoring.checks import check_for_new_scores
from cat_engine.scoring.composite import Composite
from cat_engine.scoring.scale import Scale
from cat_engine.simulation.examinees import (
    MAX_EXAMINEES,
    MAX_THETA,
    People,
    Population,
    Strands,
)
from cat_engine.simulation.placement import Placed, Placement
from cat_engine.simulation.timing import ResponseTimes
from cat_engine.simulation.truth import MAX_CALIBRATION_ANSWERS, Truth, estimated
from cat_engine.types import Floats, Progress

EXAMINEES = 10_000


def scale_for_forms(
    bank: Bank, design: Design | None, placement: Placement, assume: bool = True
) -> Placed:
    """A design's scale, or else the bank's, from which forms take theirs."""
    if design is None:
        scale = Scale(bank, tuple(name for name in bank.sections if len(bank.scored(name))))
    else:
        scale = Plan(bank, design).scale
    if not scale.sections:
        raise InputError(f"the bank {bank.name!r} has no scored items to make a form from")
    check_for_new_scores(scale, scale.prior)
    return placement.on(design, scale, assume) if design else Placed(scale)


def with_some_cuts(scale: Scale) -> Scale:
    """The scale, with the usual cuts if it has none. Nobody passes or fails a questionnaire."""
    return scale if scale.cuts or scale.rated else scale.with_cuts(CUTS)


def usual_population(placed: Placed) -> Population:
    """The one that a design assumes, for examinees of this group or age."""
    mean, sd = population_of(placed.start or placed.scale.prior)
    return Population(mean=round(mean, 2), sd=round(sd, 2))


def described(population: str, placed: Placed) -> str:
    return f"{placed.words}; {population}" if placed.words else population


def with_exposure(bank: Bank, design: Design, progress: Progress | None) -> Design:
    """The design with its exposure parameters fitted."""
    return AdaptiveTest(bank, design, progress).design


def bank_as_calibrated(bank: Bank, truth: Truth, usual: Population, seed: int) -> Bank:
    """The bank that the tests use: as estimated from `truth.calibration` answers an item by the
    `usual` population, or else as it is."""
    if not truth.calibration:
        return bank
    if truth.calibration * len(bank.scored()) > MAX_CALIBRATION_ANSWERS:
        raise InputError(
            f"a simulated calibration can have {MAX_CALIBRATION_ANSWERS:,} answers in all, not "
            f"{truth.calibration:,} to each of {len(bank.scored()):,} items"
        )
    return estimated(bank, people_of(bank, usual, 1, seed, truth=truth), truth.calibration)


def with_correlation(population: Population, composite: Composite) -> Population:
    """The population, with the correlation that the composite assumes unless it has its own."""
    if population.correlation is None and population.kind in ("normal", "uniform"):
        return population.but(correlation=composite.correlation)
    return population


def people_of(
    bank: Bank,
    population: Population,
    examinees: int | None,
    seed: int,
    theta: Any = None,
    columns: Columns = None,
    *,
    truth: Truth | None = None,
    usual: Population | None = None,
    proportions: Mapping[str, float] | None = None,
) -> People:
    """Given abilities are used in turn, and over again if more examinees are asked for.

    Unless the population is normal, strands vary about θ as they do in the `usual` one.
    `proportions` weigh them in θ, in place of the bank's own.
    """
    source = population.file or theta
    abilities = None if source is None else _abilities(source, bank, columns)
    if source is None and (unused := parse_columns(columns).keys() - getattr(columns, "taken", ())):
        raise InputError(f"`columns=` names a column for {listing(unused)}, which no table takes")
    if examinees is None:
        examinees = EXAMINEES if abilities is None else len(abilities)
    whole = isinstance(examinees, int | np.integer) and not isinstance(examinees, bool)
    if not whole or not 1 <= examinees <= MAX_EXAMINEES:
        raise InputError(
            f"examinees must be a whole number from 1 to {MAX_EXAMINEES:,}, not {examinees!r}"
        )
    if abilities is not None and examinees < len(abilities):
        raise InputError(f"there are {len(abilities):,} abilities for only {examinees:,} examinees")
    truth = truth or Truth()
    normal = population if population.kind == "normal" else usual or Population()
    timed = not np.isnan(bank.seconds).all()
    return People(
        seed,
        range(examinees),
        population,
        bank.parameters,
        Strands.of(bank, truth.strand_correlation, normal.mean, normal.sd, proportions),
        abilities,
        times=ResponseTimes(truth.speed_sd, truth.time_sd) if timed else None,
        about_parameters=truth.about_parameters(),
    )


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
