"""Ing, Lunney and Olsen's analysis: of each strand, each pool of strands, and all the items."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from cat_engine import draws
from cat_engine.bank import Responses
from cat_engine.dimensionality import exploratory, strands
from cat_engine.dimensionality.confirmatory import Fit, confirm
from cat_engine.dimensionality.exploratory import REPLICATIONS, Scree, Solution
from cat_engine.dimensionality.polychoric import Polychorics, polychorics
from cat_engine.dimensionality.significance import with_standard_errors
from cat_engine.dimensionality.strands import (
    FEWEST_ITEMS,
    POOL_AT,
    Misfit,
    PooledParameters,
    StrandPair,
    misfits,
)
from cat_engine.errors import InputError, listing
from cat_engine.irt.estimators import answered
from cat_engine.threads import one_blas_thread
from cat_engine.types import Bools, Floats, Ints, Progress

MAX_ITEMS, MAX_STRANDS = 1000, 30
MAX_THRESHOLDS = 3000
"""Items × the highest score."""
FEWEST_PEOPLE, ENOUGH_PEOPLE = 60, 200
ALL = "all items"


@dataclass(frozen=True, eq=False)
class Structure:
    """The factor analyses of one set of items."""

    name: str
    items: tuple[str, ...]
    scree: Scree
    exploratory: tuple[Solution, ...]
    """With one, two and three factors, as far as the items allow. For all the items, also with as
    many as exceed chance, if that is more."""
    one_factor: Fit | None
    """Confirmatory. None if the model has no degrees of freedom."""
    by_strand: Fit | None
    """Confirmatory, with a factor for each strand, if there are several."""

    def sides(self, factors: int = 2) -> list[list[str]]:
        """The items that load most on each exploratory factor, in the solution that has the most
        factors up to this many."""
        found = [own.loadings for own in self.exploratory if own.loadings.shape[1] <= factors][-1]
        factor_of = abs(found).argmax(axis=1)
        return [np.array(self.items)[factor_of == k].tolist() for k in range(found.shape[1])]


@dataclass(frozen=True, eq=False)
class Findings:
    """The public subclass, `api.dimensions.Dimensions`, describes each field."""

    people: float
    explored_on: float
    confirmed_on: float
    items: tuple[str, ...]
    polychorics: Floats
    max_score: int
    strands: dict[str, tuple[str, ...]]
    structures: dict[str, Structure]
    pool_at: float
    pairs: tuple[StrandPair, ...]
    pools: tuple[tuple[str, ...], ...]
    pooled_parameters: tuple[PooledParameters, ...]
    factors: StrandPair | None
    misfits: tuple[Misfit, ...]
    left_out: dict[str, str]
    notes: tuple[str, ...]


def analyse(
    responses: Responses,
    strand_of: Mapping[str, str],
    *,
    split: bool = True,
    pool_at: float = POOL_AT,
    seed: int = 0,
    progress: Progress | None = None,
) -> Findings:
    """`strand_of` is by item. With `split`, a random half explores and the other confirms."""
    max_score = max(int(responses.answers.max()), 1) if responses.answers.size else 1
    _check(responses, max_score, pool_at)
    tell = progress or (lambda done, total: None)
    rng = np.random.default_rng(draws.keys(seed, 0))
    responses = _counted_people(responses)
    samples = [responses, *(_halves(responses, rng) if split else ())]
    with one_blas_thread():
        tables = [polychorics(sample, max_score) for sample in samples]
        kept, left_out = _usable_items(responses, tables)
        items = tuple(responses.items[column] for column in kept)
        samples, tables = [s.columns(items) for s in samples], [t.among(kept) for t in tables]
        whole, explored, confirmed = (0, 1, 2) if split else (0, 0, 0)
        members = _strand_members([strand_of.get(item, "") for item in items], tables)
        tell(1, 10)
        loadings = strands.own_loadings(tables[whole], members)
        aligned = strands.aligned(samples[whole], loadings.sum(axis=1), tables[whole].max_score)
        fits = [
            strands.calibrate(name, aligned.columns([items[c] for c in columns]))
            for name, columns in members.items()
        ]
        tell(2, 10)
        pairs = [strands.correlate(*two, samples[whole], pool_at) for two in combinations(fits, 2)]
        pools = strands.pools(members, pairs)
        together = ([f for f in fits if f.name in pool] for pool in pools if len(pool) > 1)
        pooled = [own for pool in together for own in strands.compare_pooled(pool, aligned)]
        by_chance = []
        for done in range(REPLICATIONS):
            by_chance.append(exploratory.unrelated(samples[explored], tables[explored], rng))
            tell(3 + 3 * done / REPLICATIONS, 10)
        both = _Samples(
            samples[explored],
            tables[explored],
            np.array(by_chance),
            samples[confirmed],
            tables[confirmed],
        )
        structures, sets = {}, _sets(members, pools, len(items))
        for name, factors in sets.items():
            structures[name] = both.structure(name, factors)
            tell(8 + 2 * len(structures) / len(sets), 10)
        calibrated, scales = {f.name: f.parameters for f in fits}, members
        factor_pair = None if pairs else both.factor_pair(structures[ALL], pool_at)
        if factor_pair and factor_pair.verdict != "pool" and max_score > 1:
            # Against one factor for them all, whole traits would seem weak or reversed.
            sides = structures[ALL].sides(structures[ALL].scree.factors)
            labels = {item: f"factor {n}" for n, side in enumerate(sides, 1) for item in side}
            scales = _strand_members([labels[item] for item in items], tables)
            loadings = strands.own_loadings(tables[whole], scales)
            calibrated = {name: calibrated[ALL][columns] for name, columns in scales.items()}
        flagged = tuple(misfits(items, tables[whole], scales, loadings, calibrated))
    if _selective(tables[whole]):
        warnings.warn(
            "who saw which items depends on ability, as in an adaptive test, which distorts the "
            "items' correlations: trust only the latent correlations of strands",
            stacklevel=3,
        )
    notes = _notes(items, tables[whole], members, fits, structures)
    return Findings(
        people=samples[whole].sample_size,
        explored_on=samples[explored].sample_size,
        confirmed_on=samples[confirmed].sample_size,
        items=items,
        polychorics=tables[whole].correlations,
        max_score=int(tables[whole].max_score.max()),
        strands={name: tuple(items[c] for c in columns) for name, columns in members.items()},
        structures=structures,
        pool_at=pool_at,
        pairs=tuple(pairs),
        pools=tuple(pools),
        pooled_parameters=tuple(pooled),
        factors=factor_pair,
        misfits=flagged,
        left_out=left_out,
        notes=notes,
    )


@dataclass(frozen=True, eq=False)
class _Samples:
    """The exploratory and the confirmatory sample, from which any set of items is analysed."""

    exploring: Responses
    explored: Polychorics
    by_chance: Floats
    confirming: Responses
    confirmed: Polychorics

    def structure(self, name: str, factors: Sequence[Ints]) -> Structure:
        columns = np.sort(np.concatenate(factors))
        items = tuple(self.confirming.items[column] for column in columns)
        table = self.explored.among(columns)
        found = exploratory.solutions(table)
        scree = exploratory.scree(table, found[0], self.by_chance[:, columns[:, None], columns])
        if name == ALL:
            found += exploratory.beyond_three(table, scree.factors)
        solutions = with_standard_errors(found, self.exploring.columns(items), table)
        models = [np.zeros(len(columns), np.intp)]
        if len(factors) > 1:
            models.append(np.array([np.isin(columns, own) for own in factors]).argmax(axis=0))
        fits = confirm(self.confirming.columns(items), self.confirmed.among(columns), models)
        return Structure(name, items, scree, solutions, fits[0], fits[1] if fits[1:] else None)

    def factor_pair(self, structure: Structure, pool_at: float) -> StrandPair | None:
        """The latent correlation of two exploratory factors' items, if the second beats chance.

        It is near 1 if the factors only separate easy items from hard ones, or the reversed items
        of a rating scale from the rest.
        """
        if structure.scree.factors < 2 or len(structure.exploratory) < 2:
            return None
        sides = structure.sides()
        if min(map(len, sides)) < FEWEST_ITEMS:
            return None
        two = structure.exploratory[1]
        loadings = two.loadings * np.copysign(1, two.correlations[0])
        own = np.take_along_axis(loadings, abs(loadings).argmax(axis=1)[:, None], 1)[:, 0]
        people = strands.aligned(self.confirming, own, self.confirmed.max_score)
        one, other = (
            strands.calibrate(f"factor {n}", people.columns(side))
            for n, side in enumerate(sides, 1)
        )
        return strands.correlate(one, other, people, pool_at)


def _check(responses: Responses, max_score: int, pool_at: float) -> None:
    if len(responses.items) > (most := min(MAX_ITEMS, MAX_THRESHOLDS // max_score)):
        scores = f" with scores up to {max_score}" if most < MAX_ITEMS else ""
        raise InputError(
            f"{len(responses.items):,} items are more than the limit of {most:,}{scores}; "
            "analyse one section at a time"
        )
    if not 0 < pool_at < 1:
        raise InputError(f"`pool_at=` is a correlation between 0 and 1, not {pool_at}")


def _counted_people(responses: Responses) -> Responses:
    """Those who answered something and have some weight."""
    counted = answered(responses.answers) > 0
    for factor in (responses.frequencies, responses.weights):
        if factor is not None:
            counted &= factor > 0
    responses = responses.people(counted)
    if (size := responses.sample_size) < FEWEST_PEOPLE:
        raise InputError(f"factor analysis needs at least {FEWEST_PEOPLE} people, not {size:g}")
    if size < ENOUGH_PEOPLE:
        warnings.warn(f"with only {size:g} people the results are rough", stacklevel=4)
    return responses


def _halves(responses: Responses, rng: np.random.Generator) -> list[Responses]:
    """Two random halves. A row that stands for several people is shared between them."""
    if (counts := responses.frequencies) is None:
        first = rng.permutation(len(responses)) < len(responses) // 2
        return [responses.people(first), responses.people(~first)]
    share = rng.binomial(np.ceil(counts).astype(np.int64), 0.5) / np.ceil(counts)
    parts = counts * share, counts * (1 - share)
    return [replace(responses, frequencies=part).people(part > 0) for part in parts]


def _usable_items(responses: Responses, tables: list[Polychorics]) -> tuple[Ints, dict[str, str]]:
    """The items that have two correlations in every part of the sample, and why the rest do not."""
    kept = _connected(np.arange(len(responses.items)), tables)
    left_out = {}
    for column in np.setdiff1d(np.arange(len(responses.items)), kept):
        variance = tables[0].variances[column]
        reason = "too few answers, or nearly all alike"
        if not variance > 1e-9:
            reason = "never presented" if np.isnan(variance) else "everybody answered it alike"
        left_out[responses.items[column]] = reason
    if len(kept) < FEWEST_ITEMS:
        raise InputError(
            f"factor analysis needs {FEWEST_ITEMS} items that vary and were answered together, "
            f"and there are {len(kept)}"
        )
    return kept, left_out


def _connected(columns: Ints, tables: list[Polychorics]) -> Ints:
    """The largest set of these columns in which each has a correlation with two others."""
    known = np.all([table.known for table in tables], axis=0)
    while not (enough := known[np.ix_(columns, columns)].sum(axis=1) >= 2).all():
        columns = columns[enough]
    return columns


def _selective(table: Polychorics) -> bool:
    """Whether who saw which items depends on ability, as in an adaptive test: an item is then
    easier among those who saw some items than among those who saw others."""
    overall = table.means.diagonal()[:, None]
    squares = (table.means - overall) ** 2 * table.people / table.variances[:, None]
    return bool(np.mean(squares[table.known] > 3**2) > 0.05)


def _strand_members(labels: list[str], tables: list[Polychorics]) -> dict[str, Ints]:
    """The columns of each strand that has enough items."""
    found = {
        name: _connected(np.flatnonzero(np.array(labels) == name), tables)
        for name in dict.fromkeys(filter(None, labels))
    }
    members = {name: columns for name, columns in found.items() if len(columns) >= FEWEST_ITEMS}
    if len(members) > MAX_STRANDS:
        raise InputError(
            f"{len(members)} strands ({listing(members)}) are more than the limit of "
            f"{MAX_STRANDS}; give broader ones in a bank's `content`, with `bank=`"
        )
    return members if len(members) > 1 else {ALL: np.arange(len(labels))}


def _sets(
    members: dict[str, Ints], pools: list[tuple[str, ...]], items: int
) -> dict[str, list[Ints]]:
    """Each set of items to analyse, as the columns of its strands."""
    everything = list(members.values())
    if sum(map(len, everything)) < items:
        everything = [np.arange(items)]
    sets = {ALL: everything}
    for pool in pools:
        if 1 < len(pool) < len(members) or len(pool) > len(everything):
            sets[" + ".join(pool)] = [members[name] for name in pool]
    return sets | {name: [columns] for name, columns in members.items()}


def _notes(
    items: tuple[str, ...],
    table: Polychorics,
    members: dict[str, Ints],
    fits: list[strands.Calibrated],
    structures: dict[str, Structure],
) -> tuple[str, ...]:
    def pairs(chosen: Bools) -> list[str]:
        return [f"{items[a]}–{items[b]}" for a, b in zip(*np.nonzero(np.triu(chosen)), strict=True)]

    models = [(s.name, f) for s in structures.values() for f in (s.one_factor, s.by_strand) if f]
    loose = np.setdiff1d(np.arange(len(items)), np.concatenate(list(members.values())))
    found = {
        "Pairs too seldom answered together to have a correlation, which the fits leave out": pairs(
            np.isnan(table.correlations)
        ),
        "Pairs that would correlate ±1, in whose tables half a person was moved": pairs(
            table.corrected
        ),
        f"Items in no strand of {FEWEST_ITEMS} or more": [items[column] for column in loose],
        "The calibration did not converge for": [f.name for f in fits if not f.converged],
        "A confirmatory fit did not converge for": [n for n, f in models if not f.converged],
        "A confirmatory loading exceeds 1 in": [n for n, f in models if abs(f.loadings).max() > 1],
    }
    return tuple(
        f"{text}: {listing(dict.fromkeys(names), 4)}." for text, names in found.items() if names
    )
