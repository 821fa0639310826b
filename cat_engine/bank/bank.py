"""A bank: items in a fixed order, which also breaks every tie."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cat_engine.bank.item import Item, by_model, items_of, parameters_of
from cat_engine.bank.problems import BankError, find_problems
from cat_engine.errors import InputError, listing, unknown
from cat_engine.irt import ItemModel, Parameters, Uncertainty, joined
from cat_engine.irt.models.averaged import Averaged
from cat_engine.irt.models.averaged_steps import AveragedSteps
from cat_engine.irt.models.mixed import Arrays
from cat_engine.irt.models.ordinal import Ordinal
from cat_engine.types import Floats, Ints

MAX_ITEMS = 500_000
_HALF_KNOWN = 25  # answers that tell as much as a rating and the usual slopes do
FORMAT, VERSION = "cat-engine/bank", 1
VERSIONS = (VERSION, 2, 3)
"""Version 2 adds uncertainty, and 3 the fields of `Item` from `model` on. A bank is saved as the
lowest version that holds it."""


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Bank:
    """Validated, immutable items. Banks with the same values are equal, whatever their names.

    `bank[id]` is an item, `id in bank` says whether there is one, and a loop gives them in order.

    Args:
        items: From 1 to 500,000. Their order breaks every tie.
        name: What sessions and studies call the bank.

    Raises:
        InputError: An item cannot be used. The message lists the problems.
    """

    items: tuple[Item, ...]
    name: str

    def __init__(self, items: Iterable[Item], name: str = "bank") -> None:
        object.__setattr__(self, "items", tuple(items))
        object.__setattr__(self, "name", name)
        if not 0 < len(self.items) <= MAX_ITEMS:
            raise InputError(f"a bank needs 1 to {MAX_ITEMS:,} items, not {len(self.items):,}")
        if problems := find_problems(self.items):
            raise BankError(problems)

    @classmethod
    def from_parameters(cls, parameters: ItemModel, name: str = "bank") -> "Bank":
        """A bank of one section, with items numbered from 1.

        Args:
            parameters: The items'.
            name: The bank's.

        Returns:
            Items without text.

        Raises:
            InputError: A parameter is out of its range.
        """
        models, a, steps, c, d, most = map(np.asarray, Arrays.of(parameters))
        columns = {"model": models, "a": a, "b": steps[:, 0], "c": c, "d": d}
        fields = {name: values.tolist() for name, values in columns.items()}
        fields |= {"id": list(map(str, range(1, len(a) + 1))), "steps": [()] * len(a)}
        for n in np.flatnonzero(models != ""):
            fields["b"][n], fields["steps"][n] = None, steps[n, : most[n]]
        return cls(items_of(fields), name)

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)

    def __contains__(self, item_id: object) -> bool:
        return item_id in self._positions

    def __getitem__(self, item_id: str) -> Item:
        if (position := self._positions.get(item_id)) is None:
            raise unknown("item", str(item_id), self.ids)
        return self.items[position]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bank) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return f"<Bank {self.name!r}: {len(self)} items in {listing(self.sections)}>"

    @cached_property
    def ids(self) -> tuple[str, ...]:
        """The items' ids, in order."""
        return tuple(item.id for item in self)

    @cached_property
    def sections(self) -> tuple[str, ...]:
        """The sections' names, in order of first appearance."""
        return tuple(dict.fromkeys(item.section for item in self))

    @cached_property
    def parameters(self) -> ItemModel:
        """Every item's parameters, (items,). A bank of right-or-wrong items gives `Parameters`.

        Where the bank states its uncertainty, the parameters are its estimates, while
        probabilities and information are those of the curves averaged over their posterior.
        """
        if not self.uncertain:
            return parameters_of(self)
        scale = np.array([(item.uncertainty or Uncertainty())[-3:] for item in self], float)
        # A section has one scale, so that a score's error does not hang on which items gave it.
        for scored in self._scored.values():
            scale[scored] = scale[scored].mean(axis=0)
        parts: list[tuple[list[int], ItemModel]] = []
        for _, places in by_model(self.items):
            items = [self.items[place] for place in places]
            if isinstance(part := parameters_of(items), Ordinal):
                own = [item.uncertainty.own if item.uncertainty else None for item in items]
                parts.append((places, AveragedSteps.over(part, own, scale[places])))
            elif items and isinstance(part, Parameters):
                fields = np.array([item.uncertainty or Uncertainty() for item in items], float)
                fields[:, 6:] = scale[places]
                parts.append((places, Averaged.over(part, fields)))
        return joined(parts)

    @cached_property
    def uncertain(self) -> bool:
        """Whether any item states how well its parameters are known."""
        return any(item.uncertainty for item in self)

    @cached_property
    def provisional(self) -> bool:
        """Whether any item's parameters rest on a rating or a guess, and on few answers or none."""
        return any(item.provisional for item in self)

    @cached_property
    def questionnaires(self) -> frozenset[str]:
        """The sections that have no right answers: those whose every scored item (or every item,
        if none is scored) has rating options, or is a graded item without a key."""
        scored = {item.section for item in self if item.scored}
        exams = {
            item.section
            for item in self
            if (item.key or not (item.model == "grm" or (item.scores and item.options)))
            and (item.scored or item.section not in scored)
        }
        return frozenset(self.sections) - exams

    @cached_property
    def answers_wanted(self) -> Floats:
        """How much each item needs answers, (items,): 1 for a provisional item that has none,
        falling as it gets them, and 0 for any other."""
        wanted = [
            bool(i.provisional and i.uncertainty) / (1 + i.answers / _HALF_KNOWN) for i in self
        ]
        return np.array(wanted, float)

    @cached_property
    def seconds(self) -> Floats:
        """Expected seconds, (items,): NaN where unknown."""
        seconds = np.array([item.seconds for item in self], float)
        seconds.flags.writeable = False
        return seconds

    def positions(self, ids: Iterable[str]) -> Ints:
        """Where some items stand in the bank.

        Args:
            ids: The items'.

        Returns:
            Their positions, from 0.

        Raises:
            InputError: The bank lacks one.
        """
        ids = list(ids)
        if missing := [item_id for item_id in ids if item_id not in self._positions]:
            raise InputError(f"the bank {self.name!r} has no item {listing(map(repr, missing))}")
        return np.array([self._positions[item_id] for item_id in ids], np.intp)

    def scored(self, section: str | None = None) -> Ints:
        """Where the scored items stand in the bank.

        Args:
            section: Just this section's. By default, all.

        Returns:
            Their positions, from 0.

        Raises:
            InputError: There is no such section.
        """
        if section is None:
            return np.sort(np.concatenate([np.zeros(0, np.intp), *self._scored.values()]))
        if section not in self._scored and section not in self.sections:
            raise unknown("section", section, self.sections)
        return np.array(self._scored.get(section, ()), np.intp)

    def reference_group(self, section: str) -> str:
        """Whom a section's scale describes.

        Args:
            section: Its name.

        Returns:
            The group in words, or "" if the bank does not say.
        """
        named = (self.items[n].reference_group for n in self._scored.get(section, ()))
        return "; ".join(dict.fromkeys(filter(None, named)))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the values in order. Numbers count to 12 digits, which every format keeps."""
        # Which levels are reported is kept in a session's design, so a bank can gain them without
        # closing the sessions that are open on it.
        records = [
            {
                name: value if isinstance(value, str) else f"{value + 0.0:.12g}"
                for name, value in item.record().items()
                if name != "scale_levels"
            }
            for item in self
        ]
        return hashlib.sha256(json.dumps(records, sort_keys=True).encode()).hexdigest()[:32]

    def to_json(self) -> str:
        """The bank in its stored format."""
        version = 3 if any(item.extended for item in self) else 2 if self.uncertain else 1
        header = {"format": FORMAT, "version": version, "name": self.name, "scaling": 1}
        return json.dumps({**header, "items": [item.record() for item in self]}, indent=1)

    @classmethod
    def from_json(cls, text: str) -> "Bank":
        """Read back a stored bank. Files that people edit go through `load_bank`.

        Args:
            text: What `to_json` wrote.

        Returns:
            An equal bank.

        Raises:
            InputError: A newer release wrote it.
        """
        saved = json.loads(text)
        if saved.get("format") != FORMAT or saved.get("version") not in VERSIONS:
            raise InputError("this bank was saved by a newer release of cat-engine")
        items = (Item.from_record(record, saved["version"] >= 3) for record in saved["items"])
        return cls(items, saved["name"])

    @cached_property
    def _scored(self) -> dict[str, Ints]:
        """The positions of the scored items, for each section that has some."""
        found = defaultdict[str, list[int]](list)
        for position, item in enumerate(self.items):
            if item.scored:
                found[item.section].append(position)
        return {section: np.array(positions, np.intp) for section, positions in found.items()}

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {item_id: position for position, item_id in enumerate(self.ids)}
