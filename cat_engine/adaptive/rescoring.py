"""Scoring a finished session again, by corrected keys or new parameters, or without some items."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from cat_engine.adaptive.events import Closed, Declined, NotReached, Outcome, Rescored, routes
from cat_engine.adaptive.panels import Panel
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.result import Result, quiz_result_of, result_of
from cat_engine.adaptive.transitions import SessionState
from cat_engine.bank import Bank, Item, marking
from cat_engine.errors import InputError
from cat_engine.scoring.settings import ScaleSettings
from cat_engine.spec import explained


def rescored(session: SessionState, bank: Bank, drop: tuple[str, ...], now: datetime) -> Rescored:
    """The event that issues the new result.

    An item that the new bank makes a tryout is left out. One that was a tryout when it was given
    stays unscored, unless the whole test was without parameters.
    """
    before, left_out = session.plan, set(drop)
    given = [e for e in session.events if isinstance(e, Outcome) and e.item not in left_out]
    bank.positions(event.item for event in given)  # Refuses a bank that lacks any.
    scores = {e.item: _score(e, before.bank[e.item], bank[e.item]) for e in given}
    corrections = {
        event.item: score if bank[event.item].max_score > 1 else score > 0
        for event in given
        if (score := scores[event.item]) != event.score
    }
    plan = before if bank is before.bank and before.scored else _scoring_plan(before, bank)
    counted = [bank[i] for i in scores if before.bank[i].scored or not before.scored]
    unscorable = {item.section for item in counted} - {i.section for i in counted if i.scored}
    if before.scored and (unscorable or not plan):
        raise InputError(f"the bank {bank.name!r} has no parameters for a section's answers")
    if plan:
        kept = {item: scores[item.id] for item in counted if item.scored}
        result = _Again(plan, session.candidate).result_for(session, kept, left_out)
    else:
        asked = (position for position in session.quiz if before.bank.ids[position] not in left_out)
        result = quiz_result_of(before, asked, scores)
    return Rescored(now, bank.fingerprint, corrections, result, drop)


class _Again(SessionState):
    """A new session, on the plan to score by, that is told how another one went."""

    def result_for(
        self, first: SessionState, scores: Mapping[Item, int], left_out: Collection[str]
    ) -> Result | None:
        plan, before, events = self.plan, first.plan, first.events
        declined = (event.item for event in events if isinstance(event, Declined))
        if gone := [i for i in (*first.withdrawn, *left_out, *declined) if i in plan.bank]:
            self._withdraw(gone)
        lost = (e for e in events if isinstance(e, Outcome) and e.item in left_out)
        dropped = Counter(event.section for event in lost if before.bank[event.item].scored)
        for index, pool in enumerate(plan.pools):  # A shorter pool has made up for some.
            shorter = before.pools[before.sections.index(pool.name)].length - pool.length
            self._cohort.dropped[index] = max(dropped[pool.name] - shorter, 0)
        for section, module in routes(events).items() if plan.multistage else ():
            self._enter(section, module)
        self._catch_up(scores.items())
        # The first reason for a section stands. One of nothing but tryout items is logged as closed
        # before it begins, so in a test without parameters it is being cut short that counts.
        cut = [e for e in events if isinstance(e, NotReached) and not before.scored]
        closed = [e for e in events if isinstance(e, Closed)]
        for event in cut + closed:
            if event.section in plan.sections:
                self._close(event.section, event.reason)
        return result_of(self._cohort)


def _score(event: Outcome, old: Item, new: Item) -> int:
    """By the new key. An answer given without a choice keeps its own."""
    if (new.section, new.letters, new.kind) != (old.section, old.letters, old.kind):
        raise InputError(f"item {new.id!r} has changed its section or its options")
    if new.options != old.options and any(
        text in old.options and text != was
        for text, was in zip(new.options, old.options, strict=True)
    ):
        raise InputError(f"item {new.id!r} has its options in another order")
    if event.choice and marking.can_mark(new):
        return marking.score_of(new, event.choice)
    if event.score > new.max_score:
        raise InputError(f"item {new.id!r} no longer has the score of {event.score} that was given")
    return event.score


@lru_cache(maxsize=4)
def _scoring_plan(plan: Plan, bank: Bank) -> Plan | None:
    """The session's design on the new bank, or None if that lacks a section's parameters.

    What an unfinished test had left depends on the whole design, so it is kept whole if the new
    bank can meet it. Otherwise it goes without its content rules and its opening items. Items that
    the session could not have had scored are left out: they would move a cut in percent right.
    """
    old, before = plan.design, plan.bank
    _check_same_units(plan, bank)
    ids = old.listed(before)
    given = (before[i] for i in ids or before.ids if i in bank and bank[i].section in plan.sections)
    usable = [bank[item.id] for item in given if item.scored or not plan.scored]
    lengths = {}
    for pool in plan.pools:
        size = sum(item.scored for item in usable if item.section == pool.name)
        if size and (pool.length or not plan.scored):
            lengths[pool.name] = min(pool.length or size, size)
    if not lengths or len(lengths) < len(plan.scored):
        return None
    with suppress(InputError):
        if plan.multistage:
            return Plan(
                bank, old.but(panels=_panels_within(plan, {i.id for i in usable if i.scored}))
            )
    least = {pool.name: min(pool.min_items, lengths.get(pool.name, 0)) or 1 for pool in plan.pools}
    stopping = old.stopping.but(max_items=lengths, total_items=None, min_items=least)
    items = [item.id for item in usable if item.scored]
    design = old.but(sections=list(lengths), items=items, stopping=stopping, panels=(), timing={})
    for attempt in (old, design):
        with suppress(InputError):
            again = Plan(bank, attempt)
            if _lengths(again) == lengths and len(again.positions) == len(items):
                return again
    return Plan(bank, design.but(content={}, tryout=None, start=old.start.but(items=())))


def _panels_within(plan: Plan, ids: set[str]) -> list[Panel]:
    """The plan's panels with just these items, which they name by id."""
    panels: dict[int, tuple[Panel, dict[str, list[str]]]] = {}
    for route in (route for routing in plan.routing for route in routing.routes):
        held = [item for item in map(plan.bank.ids.__getitem__, route.items) if item in ids]
        panels.setdefault(id(route.panel), (route.panel, {}))[1][route.modules[-1].name] = held
    with explained("panels"):
        return [
            panel.but(modules=[module.but(items=held[module.name]) for module in panel.modules])
            for panel, held in panels.values()
        ]


def _check_same_units(plan: Plan, bank: Bank) -> None:
    """A session keeps its scale, which would misread the θ of a bank that states another."""
    for section in set(plan.scale.sections).intersection(bank.sections):
        was, now = (ScaleSettings().on(own, [section]) for own in (plan.bank, bank))
        if was.slope and now.slope and (was.slope, was.intercept) != (now.slope, now.intercept):
            raise InputError(
                f"section {section!r} was on a scale of {was.intercept} + {was.slope} × θ, but the "
                f"bank {bank.name!r} has {now.intercept} + {now.slope} × θ"
            )


def _lengths(plan: Plan) -> dict[str, int]:
    return {pool.name: pool.length for pool in plan.pools if pool.length}
