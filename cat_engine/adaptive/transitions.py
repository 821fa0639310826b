"""A session's state, and how each event changes it: a cohort of one, with a log and a clock.

The state is the log: each change is an event, and resuming applies the same events again without
selecting or stopping anew. `SessionState._apply` lists what each kind of event does.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from cat_engine import draws
from cat_engine.adaptive.clock import Clock
from cat_engine.adaptive.cohort import Cohort
from cat_engine.adaptive.design import Design
from cat_engine.adaptive.events import (
    Answered,
    Candidate,
    Closed,
    Declined,
    Event,
    Finished,
    Flagged,
    Marked,
    NotReached,
    Omitted,
    Outcome,
    Paused,
    Rescored,
    Shown,
    TimedOut,
    TimeRestored,
    Unpaused,
    Withdrawn,
    answers,
)
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.pool import NONE
from cat_engine.adaptive.result import Result, quiz_result_of, result_of
from cat_engine.adaptive.state import DONE, OPEN, QUIT, TIME
from cat_engine.adaptive.step import Step
from cat_engine.bank import Bank, Item, marking
from cat_engine.errors import InputError
from cat_engine.irt import Prior
from cat_engine.types import Ints

NUMBERS = (int, float, np.bool_, np.number)


class Stage(NamedTuple):
    """The items shown together, and the drafts of their answers.

    A draft can change freely, because nothing reaches the posterior until the stage is submitted.
    An adaptive test has stages of one item, so an answer submits its stage.

    Attributes:
        items: In the order shown. Empty between stages.
        drafts: By item id, the choice that is selected but not confirmed, or else its score.
        flagged: The ids of those that the candidate means to come back to.
    """

    items: tuple[Item, ...]
    drafts: Mapping[str, str | int]
    flagged: frozenset[str] = frozenset()

    @property
    def unanswered(self) -> tuple[Item, ...]:
        """The items that have no draft."""
        return tuple(item for item in self.items if item.id not in self.drafts)

    def without(self, ids: Collection[str]) -> "Stage":
        """The stage with these items gone."""
        if not (items := [item for item in self.items if item.id not in ids]):
            return _BETWEEN_STAGES
        drafts = {key: draft for key, draft in self.drafts.items() if key not in ids}
        return Stage(tuple(items), drafts, self.flagged.difference(ids))


_BETWEEN_STAGES = Stage((), {})


class SessionState:
    """The base of `Session`, which checks each call before it comes here."""

    def __init__(self, plan: Plan, candidate: Candidate) -> None:
        self.plan, self.candidate = plan, candidate
        self.events: list[Event] = []
        self.stage = _BETWEEN_STAGES
        self.over = False
        self._cohort = _cohort_of(plan, candidate)
        self.scale, self._tryouts = self._cohort.scale, self._cohort.tryouts
        self._index = {name: index for index, name in enumerate(plan.sections)}
        self.lengths = {
            pool.name: pool.length + self._tryouts.count_in(index)
            for index, pool in enumerate(plan.pools)
        }
        self.withdrawn: frozenset[str] = frozenset()
        drawn = self._tryouts.positions
        self.quiz = drawn[drawn != NONE]
        """What a test without parameters is out of, as positions in the bank."""
        self._clock = Clock(plan.design.timing, candidate.extended_time)
        self._closed: set[str] = set()
        self._unchecked: str | None = None  # A section whose last answer no stopping rule has seen.
        self._issued: Result | None = None

    @property
    def pending(self) -> Item | None:
        """The item that has been shown and not yet answered: in a module, the first without a
        draft, or else the last."""
        stage = self.stage
        items = (stage.unanswered or stage.items[-1:]) if stage.drafts else stage.items
        return items[0] if items else None

    @property
    def marked(self) -> str | None:
        """The pending item's draft: the choice that is selected but not confirmed."""
        draft = self.stage.drafts.get(item.id) if (item := self.pending) else None
        return draft if isinstance(draft, str) else None

    def _replay(self, events: Iterable[Event]) -> None:
        """`_apply` each event. The answers reach the posteriors together, which is far quicker."""
        waiting: list[tuple[Item, int]] = []
        for event in events:
            if isinstance(event, Outcome) and (item := self._on_show(event.item)).scored:
                check_score(item, event.score)
                waiting.append((item, event.score))
                self._take_off_show((item.id,))
                self._unchecked = item.section
                self._log(event)
                continue
            if isinstance(event, (Declined, Withdrawn)):  # These look at what has been given.
                self._catch_up(waiting)
                waiting = []
            self._apply(event)
        self._catch_up(waiting)

    def _catch_up(self, answered: Iterable[tuple[Item, int]]) -> None:
        """Take in the scores of some scored items, a section at a time."""
        by_section = defaultdict(list)
        for item, score in answered:
            index = self._index[item.section]
            by_section[index].append((self.plan.pools[index].places[item.id], score))
        for index, given in by_section.items():
            self._cohort.catch_up(index, *np.array(given).T)

    def _apply(self, event: Event) -> None:
        """Change the state by one event, and log it.

        A new `Shown` or `Outcome` records what its own change gives (a deadline, an estimate), so
        `Session.next_item` and `_submit` call `_show` and `_observe` first, and then log it.
        """
        match event:
            case Shown():
                self._show(self.plan.bank[event.item], event.at, event.module)
            case Outcome():
                check_score(item := self._on_show(event.item), event.score)
                self._observe(item, event.score)
            case Declined():
                self._decline(self._on_show(event.item))
            case Marked():
                drafts = {key: d for key, d in self.stage.drafts.items() if key != event.item}
                if (draft := event.choice or event.score) is not None:
                    drafts[event.item] = draft
                self.stage = self.stage._replace(drafts=drafts)
            case Flagged():
                others = self.stage.flagged - {event.item}
                self.stage = self.stage._replace(
                    flagged=others | {event.item} if event.on else others
                )
            case Withdrawn():
                shown = self.stage.items
                self._withdraw(event.items)
                if shown and not self.stage.items:
                    self._clock.give_back(event.at)
            case NotReached():
                if self.pending and self.pending.section == event.section:
                    self.stage = _BETWEEN_STAGES
                self._close(event.section, event.reason)
                self._clock.end_stage()
            case Closed():
                self._close(event.section, event.reason)
                self._closed.add(event.section)
            case Paused():
                self._clock.paused_at = event.at
            case Unpaused():
                self._clock.unpause(event.at)
            case TimeRestored():
                self._clock.extend(timedelta(seconds=event.seconds))
            case Finished() | Rescored():
                self.over, self._issued, self._unchecked = True, event.result, None
                self._clock.stop()
        self._log(event)

    def _show(self, item: Item, at: datetime, module: str | None = None) -> datetime | None:
        """Put an item on show, beside any others of its module, and return their deadline."""
        self.stage = Stage((*self.stage.items, item) if module else (item,), {})
        if item.scored:
            self._cohort.current[0], self._unchecked = self._index[item.section], None
            if self._tryouts.enemies:
                self._tryouts.note_shown(self.plan.bank.positions([item.id])[None])
        if not module:
            return self._clock.start(item.section, at)
        self._enter(item.section, module)
        return self._clock.start(item.section, at, self._stage_in(item.section))

    def _enter(self, section: str, module: str) -> None:
        index = self._index[section]
        self._cohort.routes_taken()[index][0] = self.plan.routing[index].by_label[module]

    def _on_show(self, item_id: str) -> Item:
        for item in self.stage.items:
            if item.id == item_id:
                return item
        raise InputError(f"the session's log answers {item_id!r} without showing it")

    def _take_off_show(self, ids: Collection[str]) -> None:
        items = self.stage.items
        alone = len(items) == 1 and items[0].id in ids  # The usual case, and so kept quick.
        self.stage = _BETWEEN_STAGES if alone else self.stage.without(ids)
        if not self.stage.items:
            self._clock.end_stage()

    def _observe(self, item: Item, score: int) -> tuple[float, float] | tuple[None, None]:
        """Take in an item's score, and return its section's estimate and standard error."""
        self._take_off_show((item.id,))
        if not item.scored:
            self._tryouts.note_given(self.plan.bank.positions([item.id]).item())
            return None, None
        self._unchecked, step = item.section, self._step(self._index[item.section])
        self._cohort.observe(step, _array_of(step.pool.places[item.id]), _array_of(score))
        return step.state.theta.item(), step.state.se.item()

    def _decline(self, item: Item) -> None:
        """Another item takes its place, if the section has one to spare."""
        self._take_off_show((item.id,))
        spare = self._spare(item.section)
        self._cohort.withdraw(self.plan.bank.positions([item.id]))
        self.quiz = np.setdiff1d(self.quiz, self.plan.bank.positions([item.id]))
        if item.scored:
            self._unchecked = item.section
            self.lengths[item.section] += spare > 0

    def _withdraw(self, ids: Iterable[str]) -> None:
        cohort, bank = self._cohort, self.plan.bank
        self.withdrawn |= (ids := frozenset(ids))
        self._take_off_show(ids)
        positions = bank.positions(ids)
        self.quiz = np.setdiff1d(self.quiz, np.intersect1d(positions, self._tryouts.positions))
        before = [self._still_to_come(name) for name in self._index]
        cohort.withdraw(positions)
        for name, count in zip(self._index, before, strict=True):
            self.lengths[name] -= count - self._still_to_come(name)

    def _spare(self, section: str) -> int:
        """How many more scored items a section has than it may still give. Below 0 if fewer."""
        state = self._cohort.states[self._index[section]]
        gone = self._cohort.withdrawn[state.pool.columns].copy()
        gone[state.given[0, : state.count[0]]] = False
        return 0 if self.plan.multistage else len(gone) - int(gone.sum()) - state.pool.length

    def _still_to_come(self, section: str) -> int:
        """Up to a constant, the most items that a section will yet show."""
        return min(self._spare(section), 0) + self._tryouts.count_in(self._index[section])

    def _step(self, section: int) -> Step:
        return Step(self._cohort, section, self._cohort.everyone)

    def _stage_in(self, section: str) -> int:
        """The stage of the last module that a section showed, or else 0."""
        routing = self.plan.routing[index := self._index[section]]
        place = routing.places(self._step(index)).item()
        return 0 if place == NONE else len(routing.routes[place].modules)

    def _close(self, section: str, reason: str) -> None:
        cohort, index, code = self._cohort, self._index[section], self.plan.reasons.index(reason)
        if code in (TIME, QUIT):
            self._tryouts.drop_section(index)
        cohort.close(index, cohort.everyone, code)
        if cohort.current[0] == index:
            cohort.move_on(index, cohort.everyone)

    def _log(self, event: Event) -> None:
        clock = self._clock
        if event.at > clock.latest:
            clock.latest = event.at
        if clock.section and "section" in clock.deadlines and not self._has_more(clock.section):
            clock.end("section")
        self.events.append(event)

    def _submit(self, drafts: Mapping[str, str | int], at: datetime, late: bool = False) -> None:
        """Submit the stage: the one place where new answers reach the posterior."""
        for item in self.stage.items:
            draft = drafts.get(item.id)
            if draft is None and self.plan.is_rating(item):
                self._apply(Declined(at, item.section, item.id))
                continue
            choice = draft if isinstance(draft, str) else None
            score = marking.score_of(item, choice) if choice else int(draft or 0)
            outcome = TimedOut if late else Omitted if draft is None else Answered
            self._log(
                outcome(at, item.section, item.id, score, choice, *self._observe(item, score))
            )
        self._advance(at)

    def _advance(self, now: datetime) -> None:
        """Apply the stopping rules to the last answer, log what closed, and issue the result."""
        cohort = self._cohort
        if self._unchecked:
            cohort.check_stopping(self._step(self._index[self._unchecked]))
            self._unchecked = None
        for section, index in self._index.items():
            if section not in self._closed and (code := cohort.states[index].reason.item()) != OPEN:
                self._apply(Closed(now, section, self.plan.reasons[code]))
        if cohort.current.item() == DONE and not self.stage.items and self._next_section() is None:
            self._apply(Finished(now, self._result()))

    def _access(self, now: datetime | None) -> datetime:
        """Log every deadline that has passed, at the moment that it did, and return the time."""
        now = self._clock.read(now)
        if self._unchecked:
            self._advance(now)
        while self._clock.deadlines and not self._clock.paused_at:
            scope, end = self._clock.next_deadline()
            if now < end:
                break
            if self.stage.items and (scope in ("item", "module") or self._stage_counts()):
                self._submit(self.stage.drafts, end, late=True)
            else:
                ended = self.plan.sections if scope == "test" else [self._clock.section or ""]
                self._cut_short(ended, "time", end)
        return now

    def _stage_counts(self) -> bool:
        """Whether what is on show is submitted if the test is cut short. A module that has been
        seen always is, so that nobody gains by leaving it, unless they have answered nothing."""
        begun = self.plan.multistage and any(state.count[0] for state in self._cohort.states)
        return bool(self.stage.drafts or (self.stage.items and begun))

    def _cut_short(self, sections: Iterable[str], reason: str, at: datetime) -> None:
        for section in sections:
            if self._has_more(section):
                on_show = (item.id for item in self.stage.items if item.section == section)
                self._apply(NotReached(at, section, reason, next(on_show, None)))
        self._advance(at)

    def _open_stage(self, now: datetime) -> None:
        """Show the next item or module, unless the test turns out to be over."""
        while not self.stage.items and not self.over:
            module, positions = self._select()
            for position in positions:
                item = self.plan.bank.items[position]
                self._log(Shown(now, item.section, item.id, self._show(item, now, module), module))
            if not positions:
                self._advance(now)

    def _select(self) -> tuple[str | None, list[int]]:
        """The label of any module, and the bank positions of what to show next. There are none if
        the section turned out to have no item left, and closed."""
        cohort = self._cohort
        if (position := cohort.due_tryout()) != NONE:
            return None, [position]
        if (section := cohort.current.item()) == DONE:
            return None, []
        if (place := cohort.select(step := self._step(section)).item()) == NONE:
            return None, []
        if not self.plan.routing:
            return None, [step.pool.positions.item(place)]
        routing = self.plan.routing[section]
        label = routing.routes[routing.places(step).item()].label
        return label, step.positions[routing.left_in_module(step)].tolist()

    def _next_section(self) -> str | None:
        """The section of the next item, or None if there is no more to ask."""
        if (position := self._cohort.due_tryout()) != NONE:
            return self.plan.bank.items[position].section
        current = self._cohort.current.item()
        return None if current == DONE else self.plan.sections[current]

    def _has_more(self, section: str) -> bool:
        index = self._index[section]
        return self._cohort.states[index].reason.item() == OPEN or self._tryouts.waiting_in(index)

    def _result(self) -> Result | None:
        """As things stand."""
        if self.plan.scored:
            return result_of(self._cohort)
        scores = {item: event.score for item, event in answers(self.events).items()}
        return quiz_result_of(self.plan, self.quiz, scores)


def saved_plan(bank: Bank, design: dict[str, Any]) -> Plan:
    """The plan of a stored session. Before designs had a `scale`, every percentile came with an
    AFQT category, and such a session still gets one when it ends or is rescored."""
    plan = Plan(bank, Design(**design))
    if "scale" in design or not plan.scored or plan.scale.settings.levels:
        return plan
    return Plan(bank, plan.design.but(scale=plan.design.scale.but(levels="afqt")))


def _cohort_of(plan: Plan, candidate: Candidate) -> Cohort:
    scale = plan.scale
    if scale.norms:
        person = candidate.birth_date, candidate.test_date, candidate.group
        scale = scale.for_cohort(scale.norms.cohort(*person))
    prior = plan.design.starting_prior(scale, candidate.group)
    prior = Prior(*candidate.prior) if candidate.prior else prior
    keys = draws.keys(candidate.seed, candidate.examinee)
    if prior or scale is not plan.scale:
        cohort = Cohort(plan.for_prior(prior), keys, prior, scale=scale)
    else:
        cohort = _usual_cohort(plan).twin(keys)
    if candidate.exclude:
        cohort.avoid(plan.bank.positions(i for i in candidate.exclude if i in plan.bank))
    return cohort


@lru_cache(maxsize=16)
def _usual_cohort(plan: Plan) -> Cohort:
    return Cohort(plan, draws.keys(0, 0))


@cache
def _array_of(value: int) -> Ints:
    """One examinee's value as a cohort takes it. Sharing these keeps a live step quick."""
    array = np.array([value])
    array.flags.writeable = False
    return array


def draft_of(item: Item, choice: str | None, score: object) -> str | int:
    """An answer given as a choice or else as a score, checked and in its canonical form."""
    if choice is None:
        check_score(item, score)
        return int(score)  # type: ignore[call-overload, no-any-return]
    return marking.read_choice(item, choice)


def check_score(item: Item, score: object) -> None:
    if isinstance(score, NUMBERS) and score in (0, 1):  # Every item has these two.
        return
    most = item.max_score
    if not isinstance(score, NUMBERS) or score not in range(most + 1):
        raise InputError(
            f"the `score` of item {item.id!r} must be a whole number from 0 to {most}, "
            f"not {score!r}"
        )
