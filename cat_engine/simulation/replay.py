"""Real people as examinees, and judging tests on their answers.

A score agrees with any criterion that shares its items, and the more so the longer its test is. So
a comparison holds some items out of every test, and the score on those is the criterion.
"""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cat_engine import draws
from cat_engine.bank import Bank, Responses
from cat_engine.blueprint import canonical_values
from cat_engine.errors import InputError, listing
from cat_engine.forms import Form, FormScorer
from cat_engine.scoring.scale import Scale
from cat_engine.simulation.examinees import People, Population, Strands
from cat_engine.types import Bools, Ints

MAX_REPLAYED = 20_000_000
_CELLS = 2**22  # Answers scored at a time.
HELD = 1 / 3
_COMPLETE = 0.9
"""If this share of people answered all of every form, the rest are left out, so that number right
can be used."""


def replayed(
    scale: Scale, responses: Responses, seed: int, criterion: Sequence[str] = ()
) -> People:
    """Real people as examinees. Their EAP scores from the `criterion` items, or else from all
    their answers, stand for the truth."""
    bank, sections = scale.bank, scale.sections
    responses = one_row_each(responses)
    items = criterion or responses.items
    items = [i for i in items if bank[i].scored and bank[i].section in sections]
    if missing := set(sections) - {bank[item].section for item in items}:
        raise InputError(f"there are no responses to the items of {listing(sorted(missing))}")
    plain = Scale(bank, sections, scale.composite.but(cuts=()), prior=scale.prior)
    scorer = FormScorer(bank, Form("all answers", tuple(items)), scale=plain)
    theta = np.full((len(responses), len(bank.sections)), np.nan)
    whole = np.empty(len(responses))
    columns = [bank.sections.index(name) for name in scorer.sections]
    scored, size = responses.columns(items), max(1, _CELLS // len(items))
    for start in range(0, len(responses), size):
        rows = slice(start, start + size)
        scores = scorer.eap(scored.dense(rows))
        theta[rows, columns], whole[rows] = scores.theta, scores.composite
    numbers = range(len(responses))
    strands = Strands.of(bank, 1, 0, 1)
    return People(
        seed, numbers, Population(), bank.parameters, strands, theta, None, responses, whole
    )


def one_row_each(responses: Responses) -> Responses:
    """Expand frequencies, since people with the same answers may be given different items."""
    if responses.weights is not None:
        warnings.warn("a replay does not use sampling weights", stacklevel=4)
    if (counts := responses.frequencies) is None:
        return responses
    if (counts % 1).any() or counts.sum() > MAX_REPLAYED:
        raise InputError(f"a replay needs whole frequencies, for up to {MAX_REPLAYED:,} people")
    rows = np.repeat(np.arange(len(responses)), counts.astype(np.intp))
    return replace(responses.people(rows), frequencies=None, ids=None)


class Split(NamedTuple):
    """The scored items that anyone answered, as ids."""

    usable: tuple[str, ...]
    held: tuple[str, ...]
    """Empty if the tests leave none to spare in some section."""

    @property
    def criterion(self) -> tuple[str, ...]:
        return self.held or self.usable

    def __str__(self) -> str:
        if self.held:
            return (
                f"each person's EAP from {len(self.held):,} items that no test could use; "
                f"the tests drew on the other {len(self.usable):,}"
            )
        return (
            "each person's EAP from all their answers, as the tests leave no items to hold out; "
            "it shares items with every test, which flatters the longer ones"
        )


def split_items(
    bank: Bank,
    responses: Responses,
    sections: Sequence[str],
    needed: Collection[str],
    lengths: Mapping[str, int],
    seed: int,
) -> Split:
    """Hold out a third of each of these sections, at even steps through its strands and their
    difficulties. Some tests must have the `needed` items, and `lengths` items to choose from."""
    counts = _given(responses, 0)
    answered = {item for item, count in zip(responses.items, counts, strict=True) if count}
    ids = tuple(item.id for item in bank if item.scored and item.id in answered)
    strands, difficulty = canonical_values(bank, "content"), bank.parameters.difficulty
    held = set[str]()
    for number, section in enumerate(sections):
        own = [p for p in bank.scored(section).tolist() if bank.ids[p] in answered]
        free = [p for p in own if bank.ids[p] not in needed]
        count = min(int(len(own) * HELD), len(own) - lengths.get(section, 0), len(free))
        if count < 1:
            return Split(ids, ())
        free.sort(key=lambda p: (strands[p], difficulty[p]))
        luck = draws.uniform(draws.keys(seed, number), draws.Purpose.FORM, np.arange(count))
        edges = np.arange(count + 1) * len(free) // count
        held |= {bank.ids[free[k]] for k in edges[:-1] + (luck * np.diff(edges)).astype(int)}
    return Split(tuple(i for i in ids if i not in held), tuple(i for i in ids if i in held))


def _given(responses: Responses, axis: int) -> Ints:
    """How many answers each item (axis 0) or each person (axis 1) has."""
    answered: Any = responses.answers != 0
    return np.asarray(answered.sum(axis=axis)).ravel()


def judged_alike(
    bank: Bank, responses: Responses, parts: Sequence[Sequence[str]], forms: Sequence[Form]
) -> tuple[Bools, bool]:
    """Who has an answer in each section of each of these lists of items and of each form, so that
    every test has the same people; and whether they all answered every form whole."""

    def answered(items: Sequence[str]) -> Ints:
        known = [item for item in items if item in present]
        return _given(responses.columns(known), 1)

    present = set(responses.items)
    kept, whole = np.ones((2, len(responses)), bool)
    for items in (*parts, *(form.items for form in forms)):
        for section in {bank[item].section for item in items}:
            kept &= answered([item for item in items if bank[item].section == section]) > 0
    for form in forms:
        whole &= answered(form.items) == len(form)
    complete = bool((kept & whole).sum() >= _COMPLETE * kept.sum())
    return kept & whole if complete else kept, complete
