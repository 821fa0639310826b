"""Two screening forms, by the method of Divgi (1990) for the Enlistment Screening Test.

In each section, items are ranked by the sum of their information at the target percentiles, and
each successive pair is dealt at random to forms A and B. Divgi cut his overlength forms down with
new data; here the final forms keep the best pairs by the same criterion.
"""

import math
import warnings
from collections.abc import Iterator
from itertools import islice
from statistics import NormalDist
from typing import Literal

import numpy as np
from pydantic import Field

from cat_engine import draws
from cat_engine.bank import Bank
from cat_engine.blueprint import folded
from cat_engine.errors import InputError, unknown
from cat_engine.forms.form import Form
from cat_engine.forms.strata import (
    Lengths,
    Minutes,
    Theta,
    apportion,
    by_section,
    enemy_groups,
    stratify,
)
from cat_engine.irt.models.base import ItemModel
from cat_engine.scoring.composite import Percentile
from cat_engine.types import Floats, Ints

CUTS = (31.0, 50.0)
"""The percentiles at which forms are aimed and judged, unless others are named."""

MINUTES = 45.0
"""The time limit for which Divgi chose his lengths."""

Pair = tuple[int, int]
"""The positions of an item of form A and of its partner on form B."""


def target_thetas(percentiles: tuple[float, ...]) -> Floats:
    """To two decimals, which for the 31st and 50th percentiles gives Divgi's -0.5 and 0."""
    return np.array([round(NormalDist().inv_cdf(percent / 100), 2) for percent in percentiles])


def usual_lengths(sections: list[str]) -> dict[str, int]:
    return by_section(sections, verbal=35, math=30)


class EstRecipe(Lengths):
    """How to build the two screening forms.

    The final lengths are by default 35 verbal and 30 math, or 65 shared evenly. A `length` is
    shared among the sections in the same way.
    """

    kind: Literal["est"] = "est"
    name: str = ""
    form: Literal["A", "B"] = "A"
    """The one that `build` returns."""
    minutes: Minutes | None = None
    """A time limit, which the items' expected times add up to no more than. Without `counts` or
    `length` it is 45, and the forms are as much shorter as it needs."""
    strands: tuple[str, ...] = ()
    """Those that may be used. By default all, but for PC in a section that has WK."""
    percentiles: tuple[Percentile, ...] = Field(default=CUTS, min_length=1, max_length=20)
    thetas: tuple[Theta, ...] = Field(default=(), max_length=40)
    """Where the forms are most precise, in place of `percentiles` of a standard normal."""
    overlength: bool = False
    """About half as long again as the final forms, which they contain."""
    seed: int = Field(default=0, ge=0, lt=2**64)

    def build(self, bank: Bank) -> Form:
        return self.both(bank)["AB".index(self.form)]

    def both(self, bank: Bank) -> tuple[Form, Form]:
        """Forms A and B, which share no item."""
        pools, thetas = self._pools(bank), self._targets()
        final, asked = self._lengths(list(pools)), bool(self.counts or self.length)
        dealer, wanted, dealt, finals = _Dealer(enemy_groups(bank)), 0, [], []
        for number, (section, pool) in enumerate(pools.items()):
            merit = bank.parameters[pool].information(thetas[:, None]).sum(axis=0)
            ranked = pool[np.argsort(-merit, kind="stable")]
            most = _overlength(final[section])
            coins = draws.uniform(draws.keys(self.seed, number), draws.Purpose.FORM, range(most))
            length = most if self.overlength else final[section]
            pairs = list(islice(dealer.deal(ranked, coins), most))[:length]
            if len(pairs) < (length if asked else 1):
                raise InputError(
                    f"two EST forms need {2 * (length if asked else 1)} items of {section} "
                    f"between them, but the bank {bank.name!r} can give only {2 * len(pairs)}"
                )
            wanted += length
            dealt.append(np.array(pairs))
            finals.append(dealt[-1][: final[section]])
        if (kept := self._in_time(bank, finals, asked)) != list(map(len, finals)):
            kept = list(map(_overlength, kept)) if self.overlength else kept
            dealt = [pairs[:count] for pairs, count in zip(dealt, kept, strict=True)]
            wanted = 0
        a, b = (self._form(bank, side, [pairs[:, side] for pairs in dealt]) for side in (0, 1))
        if len(a) < wanted:
            warnings.warn(
                f"the bank is too small for two EST forms of {wanted} items, so each has {len(a)}",
                stacklevel=2,
            )
        return a, b

    def _in_time(self, bank: Bank, finals: list[Ints], asked: bool) -> list[int]:
        """How many of each section's pairs fit the time limit, the sections keeping their ratio."""
        whole, limit = dict(enumerate(map(len, finals))), self.minutes or MINUTES
        times = [np.vstack([[0, 0], bank.seconds[pairs].cumsum(axis=0)]) / 60 for pairs in finals]
        unknown_times = any(np.isnan(part).any() for part in times)
        if self.minutes and unknown_times:
            raise InputError("`minutes=` needs the items' `seconds`, which are blank in the bank")
        if unknown_times or (asked and not self.minutes):
            return list(whole.values())
        for total in range(sum(whole.values()), 0, -1):
            kept = [max(1, count) for count in apportion(total, whole).values()]
            minutes = np.sum([part[n] for part, n in zip(times, kept, strict=True)], axis=0).max()
            if minutes <= limit + 1e-9:
                if total < sum(whole.values()) and not self.minutes:
                    warnings.warn(
                        f"each EST form has {sum(kept)} items, to keep within {limit:g} minutes",
                        stacklevel=3,
                    )
                return kept
            if asked:
                break
        raise InputError(
            f"EST forms of {sum(kept)} items take {minutes:.1f} minutes, not {limit:g}"
        )

    def _targets(self) -> Floats:
        return np.array(self.thetas) if self.thetas else target_thetas(self.percentiles)

    def _lengths(self, sections: list[str]) -> dict[str, int]:
        usual = usual_lengths(sections)
        if not self.length:
            return self.counts or usual
        lengths = apportion(self.length, {name: n * self.length for name, n in usual.items()})
        if not all(lengths.values()):
            raise InputError(f"a length of {self.length} leaves a section without items")
        return lengths

    def _pools(self, bank: Bank) -> dict[str, Ints]:
        """The items that each section of the forms may use, in the bank's order."""
        strata = stratify(bank, self.sections)
        strands = dict.fromkeys(stratum.strand for stratum in strata if stratum.strand)
        for name in self.strands:
            if folded(name) not in map(folded, strands):
                raise unknown("strand", name, strands)
        parts: dict[str, list[Ints]] = {}
        spelt = {(section, folded(strand)) for section, strand in strata}
        for (section, strand), items in strata.items():
            # Paragraph Comprehension measures nearly what Word Knowledge does, in thrice the time.
            usual = folded(strand) != "pc" or (section, "wk") not in spelt
            if folded(strand) in map(folded, self.strands) if self.strands else usual:
                parts.setdefault(section, []).append(items)
        for name in self.counts:
            if name not in parts:
                raise unknown("section with usable items called", name, parts)
        kept = [name for name in parts if name in self.counts or not self.counts]
        return {name: np.sort(np.concatenate(parts[name])) for name in kept}

    def _form(self, bank: Bank, side: int, sections: list[Ints]) -> Form:
        thetas = self._targets()
        order = [
            p for part in sections for p in part[_easiest_first(bank.parameters[part], thetas)]
        ]
        letter = "AB"[side]
        usual = f"EST {letter}" + (" overlength" if self.overlength else "")
        name = self.name if self.name and letter == self.form else usual
        return Form(name, tuple(bank.ids[position] for position in order))


class _Dealer:
    """Deals pairs to two forms, and never puts enemies on the same one."""

    def __init__(self, enemies: Ints) -> None:
        self.enemies: list[int] = enemies.tolist()
        self.held: tuple[set[int], set[int]] = set(), set()

    def deal(self, ranked: Ints, coins: Floats) -> Iterator[Pair]:
        """An item that cannot go opposite the one before it waits for a later partner."""
        waiting: dict[int, int] = {}  # The best unpaired item of each enemy group.
        tosses = iter(coins < 0.5)
        for item in ranked.tolist():
            for other in waiting.values():
                if ways := [pair for pair in ((other, item), (item, other)) if self._fits(pair)]:
                    pair = ways[0] if next(tosses) else ways[-1]
                    for held, position in zip(self.held, pair, strict=True):
                        held.add(self.enemies[position])
                    del waiting[self.enemies[other]]
                    yield pair
                    break
            else:
                waiting.setdefault(self.enemies[item], item)

    def _fits(self, pair: Pair) -> bool:
        return all(self.enemies[p] not in held for p, held in zip(pair, self.held, strict=True))


def _overlength(final: int) -> int:
    """A tryout length from which a third can be dropped. For 35 items, Divgi tried out 55."""
    return 55 if final == 35 else math.ceil(1.5 * final)


def _easiest_first(items: ItemModel, thetas: Floats) -> Ints:
    """By 5-point groups of percent correct at the first θ, then at the next; then exactly."""
    percent = 100 * items.expected_score(thetas[:, None]) / items.max_score
    return np.lexsort(-np.vstack([percent // 5, percent[0]])[::-1])
