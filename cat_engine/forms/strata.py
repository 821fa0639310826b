"""A bank's items in strata, by section and strand, and how many a form takes from each."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Annotated, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from cat_engine.bank import Bank
from cat_engine.blueprint import canonical_values, folded
from cat_engine.blueprint.proportions import AFQT
from cat_engine.errors import InputError, unknown
from cat_engine.spec import Spec
from cat_engine.types import Ints

Count = Annotated[int, Field(ge=1, le=10_000, strict=True)]
Theta = Annotated[float, Field(ge=-100, le=100)]
Minutes = Annotated[float, Field(gt=0, le=100_000)]
K = TypeVar("K")


class Stratum(NamedTuple):
    section: str
    strand: str


def stratify(bank: Bank, sections: tuple[str, ...] = ()) -> dict[Stratum, Ints]:
    """The positions of the scored items, section by section: in these sections, or in all."""
    for name in sections:
        if name not in bank.sections:
            raise unknown("section", name, bank.sections)
    found: dict[str, dict[str, list[int]]] = {}
    strands = canonical_values(bank, "content")
    for position, (item, strand) in enumerate(zip(bank, strands, strict=True)):
        if item.scored and (item.section in sections or not sections):
            found.setdefault(item.section, {}).setdefault(strand, []).append(position)
    if not found:
        raise InputError(f"the bank {bank.name!r} has no scored items to make a form from")
    return {
        Stratum(section, strand): np.array(positions)
        for section, own in found.items()
        for strand, positions in own.items()
    }


def enemy_groups(bank: Bank) -> Ints:
    """(items,): each item's enemy group as a number. An item without enemies has its own."""
    first: dict[str, int] = {}
    groups = enumerate(canonical_values(bank, "enemy_group"))
    return np.array([first.setdefault(group, n) if group else n for n, group in groups])


def capacities(strata: Mapping[Stratum, Ints], enemies: Ints, forms: int = 1) -> dict[Stratum, int]:
    """The most that each stratum can give to each of some forms that share no item."""
    groups = {stratum: np.unique_counts(enemies[items]).counts for stratum, items in strata.items()}
    return {
        stratum: int(np.minimum(sizes, forms).sum()) // forms for stratum, sizes in groups.items()
    }


def printing_order(
    bank: Bank, positions: Iterable[int], sets: Iterable[Ints] = ()
) -> tuple[str, ...]:
    """Ids by section and strand, easiest first. Items of one passage or set stay together."""
    of_set = {int(position): number for number, members in enumerate(sets) for position in members}
    strands: dict[Stratum, int] = {}
    keys, difficulty = [], bank.parameters.difficulty
    for position in sorted(positions):
        item = bank.items[position]
        strand = strands.setdefault(Stratum(item.section, folded(item.content)), len(strands))
        keys.append((bank.sections.index(item.section), strand, difficulty[position], position))
    together: dict[object, list[str]] = {}
    for section, *_, position in sorted(keys):
        item = bank.items[position]
        group = of_set.get(position, item.passage or (position,))
        together.setdefault((section, group), []).append(item.id)
    return tuple(item_id for group in together.values() for item_id in group)


def by_section(sections: Iterable[str], verbal: int, math: int) -> dict[str, int]:
    """The paper test's lengths, or their total shared evenly among sections of other names."""
    names = {section: section.casefold() for section in sections}
    if set(names.values()) <= {"math", "verbal"}:
        return {section: verbal if names[section] == "verbal" else math for section in names}
    total = max(verbal + math, len(names))
    return apportion(total, dict.fromkeys(names, total))


def apportion(total: int, sizes: Mapping[K, int]) -> dict[K, int]:
    """Whole shares in proportion to the sizes, by largest remainders. None exceeds its size."""
    whole = sum(sizes.values())
    parts = {key: divmod(min(total, whole) * size, whole or 1) for key, size in sizes.items()}
    left = min(total, whole) - sum(share for share, _ in parts.values())
    raised = set(sorted(parts, key=lambda key: -parts[key][1])[:left])
    return {key: share + (key in raised) for key, (share, _) in parts.items()}


Sizes = Mapping[Stratum, int]


class Lengths(Spec):
    """How long a form is. Each recipe says what it takes by default."""

    sections: tuple[str, ...] = ()
    """Those to draw on. By default, all."""
    counts: dict[str, Count] = Field(default_factory=dict)
    """By section."""
    length: Count | None = None
    """In place of `counts`: the whole form's."""

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if self.counts and self.length:
            raise ValueError("give either counts or a length")
        return self


class Layout(Lengths):
    """Without `counts` or `length`: the paper AFQT, or the nearest that the bank allows.

    `counts` may name strands too, and a section's count includes its strands'. A `length` is shared
    among the strands in proportion to their sizes.
    """

    def quotas(self, capacity: Sizes) -> dict[Stratum, int]:
        """What to take from each stratum, given the most that it can give."""
        if self.length:
            return apportion(self.length, capacity)
        return _quotas(self.counts or _default_counts(capacity), capacity)

    def check(self, capacity: Sizes, taken: Sizes, what: str) -> None:
        """Refuse to fall short of what was asked for, and warn on falling short of the default."""
        total = sum(taken.values())
        held = {name: (count, _total(name, taken)) for name, count in self.counts.items()}
        for name, (asked, given) in (held or {"scored": (self.length or 1, total)}).items():
            if given < asked:
                raise InputError(
                    f"the bank is too small for {what} with {asked} {name} items: "
                    f"it can give {given} a form (enemies count as one)"
                )
        usual = sum(_default_counts(capacity).values())
        if not (self.counts or self.length) and total < usual:
            warnings.warn(
                f"the bank is too small for {what} of {usual} items; using {total}", stacklevel=3
            )


def _default_counts(capacity: Sizes) -> dict[str, int]:
    sections = dict.fromkeys(stratum.section for stratum in capacity)
    names = {stratum: {stratum.section, folded(stratum.strand).upper()} for stratum in capacity}
    afqt = {name: n for name, n in AFQT.items() if any(name in own for own in names.values())}
    covered = {stratum.section for stratum, own in names.items() if afqt.keys() & own}
    if covered == sections.keys() and list(afqt) in (list(AFQT), ["WK", "PC"], ["AR", "MK"]):
        return afqt
    return by_section(sections, verbal=AFQT["WK"] + AFQT["PC"], math=AFQT["AR"] + AFQT["MK"])


def _total(name: str, counts: Sizes) -> int:
    """The sum over the section of this name, or else over the strand."""
    whole = [count for stratum, count in counts.items() if stratum.section == name]
    return sum(
        whole or (n for stratum, n in counts.items() if folded(stratum.strand) == folded(name))
    )


def _quotas(asked: Mapping[str, int], capacity: Sizes) -> dict[Stratum, int]:
    """Strands get their counts, and a section's other strands share what is left of its own."""
    sections = {stratum.section for stratum in capacity}
    quotas = dict.fromkeys(capacity, 0)
    strands = [name for name in asked if name not in sections]
    for name in strands:
        if not (
            sizes := {
                stratum: n
                for stratum, n in capacity.items()
                if name and folded(stratum.strand) == folded(name)
            }
        ):
            known = dict.fromkeys(part for stratum in capacity for part in stratum if part)
            raise unknown("strand or section", name, known)
        quotas |= apportion(asked[name], sizes)
    for name in [name for name in asked if name in sections]:
        named = set(map(folded, strands))
        rest = {
            s: n for s, n in capacity.items() if s.section == name and folded(s.strand) not in named
        }
        left = asked[name] - _total(name, quotas)
        if left < 0 or (left and not rest):
            raise InputError(
                f"the strands of {name} add up to {asked[name] - left} items, not {asked[name]}"
            )
        quotas |= apportion(left, rest)
    return quotas
