"""The pooled bank as it grows, and the record of each link."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

from cat_engine.bank import Bank, Item
from cat_engine.bank.item import QUESTION_COLUMNS
from cat_engine.bank.reversal import REVERSED
from cat_engine.errors import InputError, listing
from cat_engine.irt import ItemModel
from cat_engine.irt.models.coordinates import error_factors
from cat_engine.linking.constants import Constants
from cat_engine.types import Floats

MARK = "common"
"""The column that marks common items."""
_REPORTING = ("scale_slope", "scale_intercept", "scale_levels")
_QUESTION = ("stem", "passage", "options", "key", "scores", *QUESTION_COLUMNS)


class CommonItem(NamedTuple):
    """An item that a form shares with the base, under its id in each."""

    new: str
    base: str
    a: float
    b: float
    """The new bank's parameters, once linked. With several steps, `b` is their mean."""
    base_a: float
    base_b: float
    gap: float
    """The root mean square difference between its two curves."""
    used: bool
    drifted: bool
    """Its gap stands out, so it is not used unless drifted items are kept."""


class LinkError(NamedTuple):
    """What a link through common items passes on to the items that it moves."""

    constants: Floats
    """(2, 2): the covariance of the applied A and B, given the two banks' samples."""
    scale: Floats
    """(2, 2): the covariance of the base's own unit and origin."""
    samples: int
    """How many of the two banks state the sampling error of their scale."""


@dataclass(frozen=True)
class Link:
    """One section of one form, put on the base's scale."""

    form: str
    section: str
    """In the pooled bank."""
    method: str
    constants: dict[str, Constants]
    """By every method that applies."""
    basis: str
    """What the link rests on, in words."""
    parameters: ItemModel
    """Of the form's scored items in this section, before linking."""
    common: tuple[CommonItem, ...] = ()
    moments: tuple[float, float] | None = None
    """Divgi's method: the mean and SD of the total score that the constants reproduce."""
    standard_errors: dict[str, Constants] = field(default_factory=dict)
    """Of A and B, by each common-item method."""
    error: LinkError | None = None

    @property
    def chosen(self) -> Constants:
        return self.constants[self.method]

    def errors_of(self, method: str) -> Constants:
        """NaN where they are not known."""
        return self.standard_errors.get(method, Constants(float("nan"), float("nan")))


@dataclass(frozen=True)
class PooledBank:
    """Forms on one scale, and how they got there."""

    bank: Bank
    """The base's items unchanged, then the others on its scale."""
    base: str
    links: tuple[Link, ...]
    renamed: dict[str, dict[str, str]]
    """By bank: the pooled id of each item whose own id means another item in another bank."""


class Pool:
    """A base bank to which linked forms are added one by one."""

    def __init__(self, base: Bank) -> None:
        self.base = base
        self.items = dict(zip(base.ids, base, strict=True))
        self.known = dict(self.items)
        """Items on the base's scale, by the id that the latest form gave them."""
        self._pooled_id = dict(zip(base.ids, base.ids, strict=True))
        self.links: list[Link] = []
        self._names = [(base.name, dict(self._pooled_id))]
        """For each bank, the pooled id of each of its items."""

    def add(self, form: Bank, links: Mapping[str, Link], pairs: Mapping[str, str]) -> None:
        """Add a form by the link of each of its sections. A common item keeps the parameters that
        it has, so that the base's scores do not change."""
        groups = {name: self.base.reference_group(link.section) for name, link in links.items()}
        reporting = cache(self._reporting)
        names = {own: self._pooled_id[other] for own, other in pairs.items()}
        differing = []
        for item in form:
            held = self.items[names[item.id]] if item.id in pairs else None
            if held and (item.key or item.scores) and _marked_otherwise(held, item):
                differing.append(item.id)
            if held is None or not held.has_parameters:
                link = links[item.section]
                name = names[item.id] = held.id if held else self._free_id(form, item.id)
                moved = replace(
                    _rescaled(item, link, reporting(link.section)),
                    id=name,
                    section=link.section,
                    reference_group=groups[item.section],
                )
                held = self.items[name] = _completed(held, moved) if held else moved
            else:
                held = self.items[held.id] = _with_question(held, item)
            alike = held.id == item.id and held.attributes == item.attributes
            self.known[item.id] = (
                held if alike else replace(held, id=item.id, attributes=item.attributes)
            )
        if differing:
            warnings.warn(
                f"{form.name} has other keys or scores than the base for {listing(differing)}. "
                "The pooled bank has the base's, and would mark this form's answers by them",
                stacklevel=2,
            )
        self._pooled_id |= names
        self._names.append((form.name, names))
        self.links += links.values()

    def _reporting(self, section: str) -> dict[str, str]:
        """The base's columns that say how a section's θ is reported."""
        stated = (i.attributes for i in self.base if i.attributes and i.section == section)
        return {name: own[name] for own in stated for name in _REPORTING if name in own}

    def _free_id(self, form: Bank, own: str) -> str:
        name = own
        while name in self.items or (name != own and name in form):
            name = f"{form.name}:{name}"
        return name

    def section_for(self, form: Bank, section: str, partners: Iterable[Item] = ()) -> str:
        """The base's section that a form's section joins: that of its common items, if any."""
        found = list(dict.fromkeys(item.section for item in partners))
        if len(found) > 1:
            raise InputError(
                f"the common items in section {section!r} of {form.name} are in {listing(found)} "
                "of the base, and each section is a scale of its own"
            )
        if found or section in self.base.sections:
            return found[0] if found else section
        if len(form.sections) == len(self.base.sections) == 1 and "main" in (
            section,
            *self.base.sections,
        ):
            return self.base.sections[0]
        raise InputError(
            f"{self.base.name} has no section {section!r} to link {form.name}'s to, "
            f"only {listing(self.base.sections)}"
        )

    def result(self) -> PooledBank:
        renamed = self._retire_shared_ids()
        if renamed:
            warnings.warn(
                "some ids mean different items in different banks, so the pooled bank has "
                f"{listing((new for names in renamed.values() for new in names.values()), 3)} "
                "instead. Answer files need these ids too",
                stacklevel=2,
            )
        # The marks of this link would mislead the next one.
        items = (
            replace(item, attributes={k: v for k, v in item.attributes.items() if k != MARK})
            if MARK in item.attributes
            else item
            for item in self.items.values()
        )
        return PooledBank(Bank(items, "pooled"), self.base.name, tuple(self.links), renamed)

    def _retire_shared_ids(self) -> dict[str, dict[str, str]]:
        """No item keeps an id that two banks use differently, or one bank's answer files would be
        scored, without a word, as answers to the other's items."""
        shared = {own for _, names in self._names for own, pooled in names.items() if own != pooled}
        if not (shared := shared & self.items.keys()):
            return {}
        moved: dict[str, str] = {}
        for bank, names in self._names:
            for own in [
                own for own in names if own in shared and names[own] == own and own not in moved
            ]:
                name = f"{bank}:{own}"
                while name in self.items:
                    name = f"{bank}:{name}"
                moved[own] = name
                self.items[own] = replace(self.items[own], id=name)
        renamed: dict[str, dict[str, str]] = {}
        for bank, names in self._names:
            for own in (own for own in names if own in shared or names[own] in moved):
                renamed.setdefault(bank, {})[own] = moved.get(names[own], names[own])
        return renamed


def _rescaled(item: Item, link: Link, reporting: Mapping[str, str]) -> Item:
    """The item with its parameters, their covariance and their standard errors on the new scale.

    Its own error goes with it. The error of its old scale does not, for the common items had that
    too and the link has taken it out: the base's takes its place, with the link's own added.
    Its form's scaled scores were of the old θ, so the base's `reporting` replaces them.
    """
    attributes = {k: v for k, v in item.attributes.items() if k not in _REPORTING} | dict(reporting)
    if not item.has_parameters:
        return replace(item, attributes=attributes)
    if item.uncertainty and link.error:
        unscaled = replace(item, uncertainty=item.uncertainty.with_scale())
        moved = unscaled.rescaled(*link.chosen, link.error.constants)
        assert moved.uncertainty is not None
        scale = moved.uncertainty.scale + link.error.scale
        moved = replace(moved, uncertainty=moved.uncertainty.with_scale(scale))
    else:
        moved = item.rescaled(*link.chosen)
    for name, factor in error_factors(link.chosen.A).items():
        try:
            attributes[name] = f"{float(attributes[name]) * factor:.6g}"
        except (KeyError, ValueError):
            continue
    return replace(moved, attributes=attributes)


def _completed(tryout: Item, linked: Item) -> Item:
    """A base item without parameters keeps its text, and takes those of its linked twin."""
    if tryout.scores and tryout.max_score != linked.max_score:
        raise InputError(
            f"{tryout.id} is scored 0 to {tryout.max_score} in the base, but its linked twin "
            f"0 to {linked.max_score}"
        )
    fields = (*"abcd", "model", "steps", "uncertainty", "source", "reference_group")
    taken = {name: getattr(linked, name) for name in fields}
    completed = replace(tryout, **taken, attributes={**tryout.attributes, **linked.attributes})
    return _with_question(completed, linked)


def _with_question(held: Item, twin: Item) -> Item:
    """A published bank often has parameters alone. Its item takes the form's question and marking,
    without which it could not be given, and a reversed item's answers would count backwards."""
    if held.options or held.key or held.scores:
        return held
    if REVERSED in twin.attributes and REVERSED not in held.attributes:
        held = replace(held, attributes={**held.attributes, REVERSED: twin.attributes[REVERSED]})
    if not (twin.options or twin.key) or twin.max_score != held.max_score:
        return held
    taken: dict[str, Any] = {name: getattr(held, name) or getattr(twin, name) for name in _QUESTION}
    return replace(held, **taken)


def _marked_otherwise(held: Item, twin: Item) -> bool:
    return bool(held.key or held.scores) and (held.key, held.scores) != (twin.key, twin.scores)
