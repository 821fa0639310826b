"""How many things a set of items measures."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Unpack

import polars as pl

from cat_engine.api.banks import BankSource, load_bank
from cat_engine.api.responses import Reading, ResponseSource, load_responses
from cat_engine.bank import Bank
from cat_engine.dimensionality import POOL_AT, Findings, analyse, from_prefixes
from cat_engine.errors import InputError, unknown
from cat_engine.report.dimensions import (
    CUTOFFS,
    dimensions_page,
    dimensions_text,
    loadings,
    verdicts,
)
from cat_engine.report.text import Text
from cat_engine.types import Progress


@dataclass(frozen=True, eq=False)
class Dimensions(Findings):
    """What `dimensions` found.

    Attributes:
        people: The size of the sample.
        explored_on: How many people the exploratory analyses used.
        confirmed_on: How many the confirmatory analyses used.
        items: The ids of the items that could be analysed.
        polychorics: Their correlations in the whole sample, with NaN for a pair without one.
            Between right-or-wrong items these are tetrachorics.
        max_score: The highest score on any item.
        strands: Each strand's items. Without strands there is one, `all items`.
        structures: The `scree`, the `exploratory` solutions and the confirmatory fits
            (`one_factor`, `by_strand`) of `all items`, each pool (`WK + PC`) and each strand.
        pool_at: The latent correlation that pooling needs.
        pairs: For every two strands, their latent `correlation`, its `se` and 95% `interval`, and
            the `verdict`.
        pools: The groups of strands that can be pooled. Every strand is in one, perhaps alone.
        pooled_parameters: For each strand that pools with others, its parameters calibrated
            `separate` and `pooled`, and the `gaps` between each item's two curves.
        factors: Without strands, the same as a pair for the items of two exploratory factors, if
            the second eigenvalue exceeds chance.
        misfits: The items that do not belong to their strand, each with its `reason`, and the
            ratings that run against the rest of it.
        left_out: By id, why an item could not be analysed.
        notes: Anything else that limits the findings.
    """

    @property
    def verdicts(self) -> list[str]:
        """Whether the strands can be pooled, and which items do not belong."""
        return verdicts(self)

    def frame(self) -> pl.DataFrame:
        """A row for each item in each set that was analysed, with its loadings.

        Each column of loadings is followed by its standard errors (`_se`) and by whether they are
        significant (`_significant`).
        """
        strand_of = {item: name for name, items in self.strands.items() for item in items}
        reasons = {misfit.item: misfit.reason for misfit in self.misfits}
        frames = (
            pl.DataFrame(
                {"set": structure.name, "id": structure.items}
                | {"strand": [strand_of.get(item, "") for item in structure.items]}
                | {"misfit": [reasons.get(item, "") for item in structure.items]}
                | {
                    name + suffix: values
                    for name, column in loadings(structure).items()
                    for suffix, values in zip(("", "_se", "_significant"), column, strict=True)
                }
            )
            for structure in self.structures.values()
        )
        return pl.concat(frames, how="diagonal")

    def to_dict(self) -> dict[str, Any]:
        """Every attribute, with the verdicts and the cutoffs of fit."""
        return {"verdicts": self.verdicts, "cutoffs": CUTOFFS, **asdict(self)}

    def text(self) -> Text:
        """The tables and verdicts that `cat-engine dimensions` prints."""
        return dimensions_text(self)

    def report(self) -> str:
        """A self-contained HTML page."""
        return dimensions_page(self)


def dimensions(
    responses: ResponseSource,
    bank: BankSource | None = None,
    *,
    strands: Mapping[str, str] | Sequence[str] | None = None,
    only: Sequence[str] = (),
    split: bool = True,
    pool_at: float = POOL_AT,
    seed: int = 0,
    scaling: float | None = None,
    progress: Progress | None = None,
    **reading: Unpack[Reading],
) -> Dimensions:
    """Find how many things the items measure, and which strands can be pooled.

    Args:
        responses: People's answers, in any form that `load_responses` takes.
        bank: A bank whose `content`, or else `section`, names each item's strand. Without it, the
            letters that start an id do: `WK07` is in WK.
        strands: The strands themselves, by item id or one for each column.
        only: The strands or sections to keep. By default, all.
        split: Whether to explore on a random half of the people and confirm on the rest.
        pool_at: Two strands pool if the 95% interval of their latent correlation is above this.
        seed: For the halves and the parallel analysis.
        scaling: 1 or 1.7, for a bank that does not say.
        progress: Called now and then with how much is done and how much there is.
        **reading: How to read the responses, as for `load_responses`.

    Returns:
        The factor analyses, the pools and the items that do not belong.

    Raises:
        InputError: If the responses cannot be read, or have fewer than 60 people, fewer than 4
            usable items, more than 1,000 items (3,000 over the highest score, if that is fewer) or
            more than 30 strands.
    """
    held = None if bank is None else load_bank(bank, scaling)
    answers = load_responses(responses, held, **reading)
    labels = _strands(answers.items, held, strands)
    if only:
        names = {i: {labels[i], held[i].section if held else ""} - {""} for i in answers.items}
        wanted, known = {only} if isinstance(only, str) else set(only), set().union(*names.values())
        for name in wanted - known:
            raise unknown("strand or section", name, sorted(known))
        answers = answers.columns([item for item in answers.items if names[item] & wanted])
    found = analyse(answers, labels, split=split, pool_at=pool_at, seed=seed, progress=progress)
    return Dimensions(**vars(found))


def _strands(
    items: tuple[str, ...], bank: Bank | None, given: Mapping[str, str] | Sequence[str] | None
) -> dict[str, str]:
    if isinstance(given, Mapping):
        if strangers := sorted(given.keys() - set(items)):
            raise unknown("item", str(strangers[0]), items)
        return {item: str(given.get(item, "")) for item in items}
    if given is not None:
        if len(given) != len(items):
            raise InputError(f"there are {len(given)} strands' names for {len(items)} items")
        return dict(zip(items, map(str, given), strict=True))
    if bank is None or (len(bank.sections) == 1 and not any(item.content for item in bank)):
        return dict(zip(items, from_prefixes(items), strict=True))
    # One label in two sections, such as "applied", names two strands.
    places = {
        item: (bank[item].section, bank[item].content or bank[item].section) for item in items
    }
    names = [name for _, name in set(places.values())]
    return {i: f"{s} {name}" if names.count(name) > 1 else name for i, (s, name) in places.items()}
