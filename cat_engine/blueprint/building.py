"""From a blueprint and a bank to the constraints on its items."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from cat_engine.bank import Bank
from cat_engine.blueprint.conditions import Columns, describe
from cat_engine.blueprint.model import Constraint, Model
from cat_engine.blueprint.proportions import usual_shares, within_supply
from cat_engine.blueprint.spec import Blueprint, Count, Items, Proportions, Sets, Span
from cat_engine.blueprint.strands import strands_of
from cat_engine.errors import InputError, listing, unknown
from cat_engine.types import Bools, Ints

BANK_ENEMIES = "at most one item of each of the bank's enemy groups"
FIRST = "start.items"
"""How the names of the constraints that require a design's first items begin."""
MAX_SET = 200
_ROUNDING = 0.0101
"""Shares that add up to within this of 1, such as three of 0.33, are meant to add up to 1."""


def constraint_model(
    blueprint: Blueprint,
    bank: Bank,
    pools: Mapping[str, Ints],
    lengths: Mapping[str, int],
    *,
    first: Sequence[str] = (),
    shorten: bool = False,
) -> Model:
    """The constraints on a test that takes `lengths` items from each section's bank positions.

    `first` names items that the test starts with. With `shorten`, a section is no longer than its
    enemies and exclusions allow. Whether any test meets the model is for the solver to say.
    """
    builder = _Builder(Columns(bank, blueprint.match_case), pools)
    try:
        limiting = [*builder.enemies(blueprint), *builder.excluded(blueprint.excluded)]
        sizes = {name: lengths[name] for name in pools}
        if shorten:
            sizes = {name: min(n, builder.longest(name, limiting)) for name, n in sizes.items()}
        constraints = (
            *(builder.length(name, size) for name, size in sizes.items()),
            *limiting,
            *builder.required(blueprint.required, "required"),
            *builder.required(tuple(first), FIRST),
            *(found for count in blueprint.counts for found in builder.count(count)),
            *builder.shares(blueprint.proportions, sizes),
            *(builder.together(items) for items in blueprint.all_or_none),
            *(builder.sets(blueprint.sets) if blueprint.sets else ()),
            *builder.time(blueprint),
        )
        model = Model(builder.positions, builder.sections, tuple(sizes.values()), constraints)
        if blueprint.order is not None:
            if first or blueprint.sets:
                raise InputError(
                    "`order` cannot go with `sets` or `start.items`, which set one too"
                )
            model = replace(model, ranks=builder.columns.ranks(blueprint.order)[model.positions])
        for number, table in enumerate(blueprint.proportions):
            if table.shares == "bank":
                for sections in model.linked():
                    wanted = builder.usual_shares(table, number, model, sections)
                    model = _with_usual_shares(model, wanted, sections, blueprint.binding)
    except InputError as error:
        raise InputError(f"content: {error}") from None
    return model


def _with_usual_shares(
    model: Model, wanted: list[list[Constraint]], sections: list[int], may_solve: bool
) -> Model:
    """The model with as much of the bank's own shares as some linked sections are sure to hold.

    `wanted` has each section's shares, not yet with limits. They never cause a refusal, and call
    for the solver only beside other rules (`may_solve`).
    """

    def adding(shares: Iterable[Constraint]) -> Model:
        return replace(model, constraints=(*model.constraints, *shares))

    if not any(wanted):
        return model
    counted = strands_of(adding(share for own in wanted for share in own), sections)
    required, fitted = model.mask("required"), list[Constraint]()
    for place, own in enumerate(wanted):
        length, supply = model.lengths[sections[place]], [len(share.items) for share in own]
        if counted and own:  # These strands were added last.
            sure = counted[place].supply[-len(own) :]
            supply = [n + required[share.items].sum() for n, share in zip(sure, own, strict=True)]
        shares = within_supply((share.share for share in own), supply, max(length, 1))
        fitted += [_share(*pair, length) for pair in zip(own, shares.tolist(), strict=True)]
    balanced = adding(fitted)
    if strands_of(balanced, sections):
        return balanced
    if may_solve:
        from cat_engine.blueprint.solver import is_feasible

        if is_feasible(balanced):
            return balanced
        if is_feasible(model):
            warnings.warn(
                "content: the bank's proportions are not kept, as the other rules leave no way to",
                stacklevel=2,
            )
    return model


def _strand(label: str, section: str, items: Ints, share: float, table: int) -> Constraint:
    name = f"{label} in section {section!r}"
    return Constraint(name, "share", items, 0, math.inf, None, share, table)


def _share(strand: Constraint, share: float, length: int) -> Constraint:
    """A strand's count is its share of the length, rounded either way."""
    exact = round(share * length, 9)
    low, high = math.floor(exact), math.ceil(exact)
    name = (
        f"a share of {share:.3g} for {strand.name} "
        f"({_span(low, high)} of its {len(strand.items):,} items)"
    )
    return strand._replace(name=name, low=low, high=high, share=share)


def named_items(items: Items, columns: Columns) -> Bools:
    """A mask, (bank items,), of the items that a list of ids and conditions names."""
    mask = np.zeros(len(columns.bank), bool)
    mask[columns.bank.positions(entry for entry in items if isinstance(entry, str))] = True
    for entry in items:
        if not isinstance(entry, str):
            mask |= columns.matching(entry)
    return mask


def enemy_groups(blueprint: Blueprint, columns: Columns, positions: Ints) -> list[tuple[str, Ints]]:
    """Each enemy group of the bank or the blueprint: its name, and its places in `positions`."""
    texts, codes = columns.distinct("enemy_group")
    members: dict[int, list[int]] = {}
    for place, code in enumerate(codes[positions].tolist()):
        if texts[code]:
            members.setdefault(code, []).append(place)
    groups = [(BANK_ENEMIES, np.array(places)) for places in members.values()]
    groups += [
        (f"enemies {_words(items)}", np.flatnonzero(named_items(items, columns)[positions]))
        for items in blueprint.enemies
    ]
    return [(name, places) for name, places in groups if len(places) > 1]


class _Builder:
    """A method for each key of a blueprint, which gives the constraints that it stands for."""

    def __init__(self, columns: Columns, pools: Mapping[str, Ints]) -> None:
        self.bank, self.columns, self.names = columns.bank, columns, list(pools)
        self.positions = np.concatenate(list(pools.values()))
        self.sections = np.repeat(np.arange(len(pools)), [len(pool) for pool in pools.values()])

    def length(self, section: str, size: int) -> Constraint:
        items = np.flatnonzero(self._in(section))
        name = f"a length of {size} from the {len(items):,} items of section {section!r}"
        return Constraint(name, "length", items, size, size)

    def longest(self, section: str, limiting: list[Constraint]) -> int:
        """An upper bound on a section's length, exact unless enemy groups overlap."""
        left, groups = self._in(section), 0
        for constraint in sorted(limiting, key=lambda constraint: constraint.high):
            groups += bool(constraint.high and left[constraint.items].any())
            left[constraint.items] = False
        return max(1, groups + int(left.sum()))

    def enemies(self, blueprint: Blueprint) -> Iterator[Constraint]:
        for name, columns in enemy_groups(blueprint, self.columns, self.positions):
            yield Constraint(name, "enemies", columns, 0, 1)

    def excluded(self, items: Items) -> Iterator[Constraint]:
        if items:
            yield Constraint(f"excluded {_words(items)}", "excluded", self._named(items), 0, 0)

    def required(self, items: Items, key: str) -> Iterator[Constraint]:
        for entry in items:
            columns = self._named((entry,))
            name = f"{key} {_words((entry,))}"
            if not len(columns):
                raise InputError(f"{name} is not among the scored items that this test can give")
            for section in np.unique(self.sections[columns]):
                part = columns[self.sections[columns] == section]
                yield Constraint(name, "required", part, len(part), len(part))

    def count(self, count: Count) -> Iterator[Constraint]:
        inside = self._in(count.section)
        items = np.flatnonzero(self.columns.matching(count.where)[self.positions] & inside)
        if count.section is None or count.section in self.names:
            name = f"{_span(*count.limits)} of the {len(items):,} items"
            name += f" with {describe(count.where)}" if count.where else ""
            name += f" in section {count.section!r}" if count.section else ""
            name = f"{count.name} ({name})" if count.name else name
            yield Constraint(name, "count", items, *count.limits)

    def shares(self, tables: Sequence[Proportions], sizes: dict[str, int]) -> Iterator[Constraint]:
        for number, table in enumerate(tables):
            for section in self.names:
                for label, (items, share) in self._shares(table, section).items():
                    yield _share(
                        _strand(label, section, items, share, number), share, sizes[section]
                    )

    def usual_shares(
        self, table: Proportions, number: int, model: Model, sections: list[int]
    ) -> list[list[Constraint]]:
        """For each section, the bank's own shares among the items that are not excluded."""
        read = self.columns.distinct if table.by == "content" else self.columns.coded
        texts, codes = read(table.by)
        codes, found = codes[self.positions], []
        for section in (self.names[place] for place in sections):
            inside = self._in(section) & self._in(table.section) & ~model.mask("excluded")
            shares = usual_shares(texts[code] for code in codes[inside].tolist())
            found.append(
                [
                    _strand(f"{table.by} = {text or 'blank'}", section, items, share, number)
                    for text, share in shares.items()
                    for items in [np.flatnonzero(inside & (codes == texts.index(text)))]
                ]
            )
        return found

    def together(self, items: Items) -> Constraint:
        """All of these items or none. If one is not in the test's pools, that leaves none."""
        named = named_items(items, self.columns)
        size = sum(self.bank.items[position].scored for position in np.flatnonzero(named))
        columns = np.flatnonzero(named[self.positions])
        return Constraint(f"all or none of {_words(items)}", "together", columns, size, size)

    def sets(self, sets: Sets) -> Iterator[Constraint]:
        texts, codes = self.columns.coded(sets.by)
        members: dict[tuple[int, int], list[int]] = {}
        for column, code in enumerate(codes[self.positions].tolist()):
            if texts[code]:
                members.setdefault((self.sections[column], code), []).append(column)
        low, high = _limits(sets.items or MAX_SET)
        each = f"{_span(low, high)} items of each" if sets.items else "whole"
        name = f"sets by {sets.by}, {each}"
        givable: dict[int, list[list[int]]] = {section: [] for section, _ in members}
        for (section, _), columns in members.items():
            if len(columns) > MAX_SET:
                raise InputError(f"a set can have {MAX_SET} items, not {len(columns):,}")
            most = min(high, len(columns))
            least = max(low, 1) if isinstance(sets.items, Span) else most
            if least > most:
                yield Constraint(name, "excluded", np.array(columns), 0, 0)
            elif len(columns) > 1 or sets.per_section:
                givable[section].append(columns)
                yield Constraint(name, "set", np.array(columns), least, most)
        if sets.per_section:
            low, high = _limits(sets.per_section)
            for section, found in givable.items():
                name = f"{_span(low, high)} of the {len(found):,} sets"
                name += f" of section {self.names[section]!r}"
                if found:
                    yield Constraint(name, "set count", np.concatenate(found), low, high)
                elif low:
                    raise InputError(f"no test can hold {name}")

    def time(self, blueprint: Blueprint) -> Iterator[Constraint]:
        """Time budgets, in whole hundredths of a second: items round up, and budgets down."""
        limits = blueprint.section_seconds or {}
        by_section = limits if isinstance(limits, dict) else dict.fromkeys(self.names, limits)
        for section, limit in (*by_section.items(), (None, blueprint.test_seconds)):
            items = np.flatnonzero(self._in(section))
            if limit and len(items):
                seconds = self.bank.seconds[self.positions[items]]
                if len(blank := self.positions[items[np.isnan(seconds)]]):
                    ids = listing(self.bank.ids[position] for position in blank)
                    raise InputError(f"a time budget needs `seconds`, which is blank for {ids}")
                name = f"at most {limit:g} seconds for " + (
                    repr(section) if section else "the test"
                )
                weights = np.ceil((seconds * 100).round(6))
                yield Constraint(name, "time", items, 0, math.floor(round(limit * 100, 6)), weights)

    def _shares(self, table: Proportions, section: str) -> dict[str, tuple[Ints, float]]:
        """The columns and the share of each value in a section, and of all the other values."""
        if table.shares == "bank":
            return {}
        rest = self._in(section) & self._in(table.section)
        parts, shares, first = {}, dict[str, float](), dict[str, str]()
        for value, share in table.shares.items():  # Two spellings of a value pool their shares.
            spelling = first.setdefault(self.columns.key(table.by, value), value)
            shares[spelling] = shares.get(spelling, 0) + share
        for value, share in shares.items():
            mask = self.columns.among(table.by, [value])[self.positions] & rest
            if mask.any() or table.section == section:
                parts[f"{table.by} = {value}"] = np.flatnonzero(mask), share
            rest &= ~mask
        total = sum(share for _, share in parts.values())
        if not parts:
            return {}
        if total < 1 - 1e-9 and rest.any():
            return parts | {f"any other {table.by}": (np.flatnonzero(rest), 1 - total)}
        if abs(total - 1) > _ROUNDING:
            raise InputError(
                f"proportions are shares of a section, and those of {section!r} "
                f"({listing(parts)}) add up to {total:.3g}, not 1"
            )
        parts = {label: (items, share / total) for label, (items, share) in parts.items()}
        return parts | ({f"any other {table.by}": (np.flatnonzero(rest), 0)} if rest.any() else {})

    def _in(self, section: str | None) -> Bools:
        """A mask of a section's columns, or of every column if no section is named."""
        if section is None:
            return np.ones(len(self.positions), bool)
        if section not in self.bank.sections:
            raise unknown("section", section, self.bank.sections)
        place = self.names.index(section) if section in self.names else -1
        return np.asarray(self.sections == place)

    def _named(self, items: Items) -> Ints:
        return np.flatnonzero(named_items(items, self.columns)[self.positions])


def _words(items: Items) -> str:
    return listing((repr(e) if isinstance(e, str) else f"({describe(e)})" for e in items), 4)


def _limits(given: int | Span) -> tuple[int, float]:
    return given.limits if isinstance(given, Span) else (given, given)


def _span(low: int, high: float) -> str:
    if high == math.inf:
        return f"at least {low}"
    return f"exactly {low}" if low == high else f"{low} to {high}" if low else f"at most {high}"
