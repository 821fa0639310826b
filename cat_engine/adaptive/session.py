"""One candidate's test: what a caller may ask of it, and what is refused.

What each event then does is in `transitions.py`.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple, Self

from cat_engine.adaptive import rescoring
from cat_engine.adaptive.events import (
    Answered,
    Declined,
    Event,
    Flagged,
    Marked,
    NotReached,
    Omitted,
    Outcome,
    Paused,
    Saved,
    Shown,
    TimedOut,
    TimeRestored,
    Unpaused,
    Withdrawn,
    answers,
    dropped,
    routes,
)
from cat_engine.adaptive.result import Result
from cat_engine.adaptive.transitions import NUMBERS, SessionState, Stage, draft_of
from cat_engine.bank import Bank, Item, marking
from cat_engine.errors import InputError, SessionError

MAX_RESTORED_SECONDS = 7 * 86_400


class Status(NamedTuple):
    """What a candidate may know. Tryout items are counted like any other.

    Attributes:
        section: Where the pending or next item belongs. None once the test is over.
        answered: Items answered in that section.
        most: The most items that the section shows.
        seconds_left: For each limit that is running: `item`, `module`, `section`, `test`.
        paused: Whether the clocks are stopped.
        stage: In a multistage test, that of the module on show or next, from 1. Otherwise 0.
        stages: The most that the section has.
    """

    section: str | None
    answered: int
    most: int
    seconds_left: dict[str, float]
    paused: bool
    stage: int = 0
    stages: int = 0


class Session(SessionState):
    """One candidate's test, from `AdaptiveTest.start` or `resume`, for one thread at a time.

    Each method that takes `now` first logs the deadlines that have passed. Apart from that, a call
    that is refused changes nothing. `now` is a datetime with a time zone, by default the present;
    one without a zone raises `InputError`.

    Attributes:
        events: The audit trail, oldest first.
        stage: What is on show, with its drafts.
        over: Whether the test has ended.
        withdrawn: The ids of the items that it will not show.
        lengths: The most items that each section shows, tryouts included.
        candidate: The seed and the other settings that the session began with.
    """

    def next_item(self, now: datetime | None = None) -> Item | None:
        """Show an item, and start its clocks.

        Args:
            now: The time of the call.

        Returns:
            The item to answer, the same one until it is answered, or None when the test is over.

        Raises:
            SessionError: The test is paused.
        """
        now = self._access(now)
        self._refuse_if_paused()
        if self.stage.drafts and not self.stage.unanswered and self._lost_its_last_item():
            self._submit(self.stage.drafts, now)
        self._open_stage(now)
        return self.pending

    def next_stage(self, now: datetime | None = None) -> Stage | None:
        """Show a module of a multistage test, or else one item, and start its clocks.

        Args:
            now: The time of the call.

        Returns:
            The items with their drafts, the same until they are submitted, or None when the test
            is over.

        Raises:
            SessionError: The test is paused.
        """
        now = self._access(now)
        self._refuse_if_paused()
        self._open_stage(now)
        return None if self.over else self.stage

    def option_order(self, item: Item) -> tuple[int, ...]:
        """The order in which this candidate is to see an item's options.

        Args:
            item: One of the bank's.

        Returns:
            Places in `item.options`. A `choice` is always given in the bank's own letters.
        """
        return marking.option_order(item, self.candidate.seed)

    def answer(
        self,
        item_id: str,
        *,
        choice: str | None = None,
        correct: bool | None = None,
        score: int | None = None,
        now: datetime | None = None,
    ) -> None:
        """Answer the pending item, with one of `choice`, `correct` and `score`.

        In a module the answer is a draft, and the one that leaves no item unanswered submits it.

        Args:
            item_id: The pending item's id.
            choice: The option's letter, several as in `A,C`, or a typed number. The bank marks it.
            correct: Whether the answer was right, if you mark an item that is right or wrong.
            score: A whole number from 0 to the item's maximum, which is 1 if it is right or wrong.
            now: The time of the call.

        Raises:
            InputError: The answer does not fit the item.
            SessionError: The item is not pending, its time has run out, or the test is paused.
        """
        item, now = self._open_item(item_id, now)
        if (choice is None) + (correct is None) + (score is None) != 2:
            raise InputError("give one of `choice`, `correct` and `score`")
        if correct is not None:
            if not isinstance(correct, NUMBERS) or correct not in (0, 1):
                raise InputError(f"`correct` must be true or false, not {correct!r}")
            if (item.steps or item.scores) and item.max_score > 1:
                raise InputError(f"item {item.id!r} needs a `score`, from 0 to {item.max_score}")
            score = correct
        draft = draft_of(item, choice, score)
        if len(drafts := {**self.stage.drafts, item.id: draft}) == len(self.stage.items):
            self._submit(drafts, now)
        else:
            self._keep(item, draft, now)

    def mark(
        self,
        item_id: str,
        choice: str | None = None,
        now: datetime | None = None,
        *,
        score: int | None = None,
    ) -> None:
        """Keep a draft: an answer that is not yet confirmed. If time ends, it counts.

        Args:
            item_id: The id of an item on show.
            choice: As for `answer`.
            now: The time of the call.
            score: In place of `choice`. With neither, the draft is cleared.

        Raises:
            InputError: The answer does not fit the item.
            SessionError: The item is not on show, its time has run out, or the test is paused.
        """
        item, now = self._open_item(item_id, now)
        if choice is not None and score is not None:
            raise InputError("give either `choice` or `score`")
        cleared = choice is None and score is None
        self._keep(item, None if cleared else draft_of(item, choice, score), now)

    def flag(self, item_id: str, on: bool = True, now: datetime | None = None) -> None:
        """Set a reminder to come back to an item of a module. It changes no score.

        Args:
            item_id: The id of an item on show.
            on: False takes the reminder away.
            now: The time of the call.

        Raises:
            SessionError: The item is not on show, its time has run out, or the test is paused.
        """
        item, now = self._open_item(item_id, now)
        if bool(on) != (item.id in self.stage.flagged):
            self._apply(Flagged(now, item.section, item.id, bool(on)))

    def submit(self, now: datetime | None = None) -> None:
        """Close the module on show, for good. Its drafts become its answers, and an item without
        one is treated as skipped.

        Args:
            now: The time of the call.

        Raises:
            SessionError: Nothing is on show, or the test is paused. Or it is not multistage, and
                has no draft and does not allow skipping.
        """
        now = self._access(now)
        self._refuse_if_paused()
        self._refuse_if_over()
        if not self.stage.items:
            raise SessionError("there is nothing on show to submit")
        if not (self.plan.multistage or self.stage.drafts):
            return self.skip(self.stage.items[0].id, now)
        self._submit(self.stage.drafts, now)

    def skip(self, item_id: str, now: datetime | None = None) -> None:
        """Omit the pending item. It scores 0 or, in a questionnaire, is not scored.

        Args:
            item_id: The pending item's id.
            now: The time of the call.

        Raises:
            SessionError: The design does not allow it, or the item cannot be answered.
        """
        _, now = self._open_item(item_id, now)
        if self.plan.multistage:
            raise SessionError("to skip an item of a module, leave it blank and submit the module")
        if not self.plan.design.timing.allow_skip:
            raise SessionError("this test does not allow skipping an item")
        self._submit({}, now)

    def withdraw(self, ids: Iterable[str], now: datetime | None = None) -> None:
        """Never show these items. One that is on show goes unscored, and its time is given back.

        Where no other item can take its place, as in a fixed form or a module, the test is shorter.

        Args:
            ids: Those that the bank lacks are passed over, as are all once the test is over.
            now: The time of the call.
        """
        if new := sorted(i for i in set(_ids(ids)) - self.withdrawn if i in self.plan.bank):
            now = self._access(now)
            if not self.over:
                self._apply(Withdrawn(now, tuple(new)))

    def pause(self, now: datetime | None = None) -> None:
        """Stop the clocks.

        Args:
            now: The time of the call.

        Raises:
            SessionError: The design does not allow it, or the test is over.
        """
        now = self._access(now)
        self._refuse_if_over()
        if not self.plan.design.timing.allow_pause:
            raise SessionError("this test does not allow a pause")
        if not self._clock.paused_at:
            self._apply(Paused(now))

    def unpause(self, now: datetime | None = None) -> None:
        """Start the clocks again, if they are stopped.

        Args:
            now: The time of the call.
        """
        now = self._access(now)
        if self._clock.paused_at:
            self._apply(Unpaused(now))

    def restore_time(self, seconds: float, reason: str = "", now: datetime | None = None) -> None:
        """Put the deadlines back after an outage, even one that has passed but is not yet logged.

        Args:
            seconds: By how much: above 0, and at most a week.
            reason: Why, for the audit trail.
            now: The time of the call.

        Raises:
            InputError: `seconds` is out of range.
            SessionError: The test is over.
        """
        self._refuse_if_over()
        if not 0 < seconds <= MAX_RESTORED_SECONDS:
            raise InputError(f"the time to restore must be above 0 and within a week: {seconds}")
        now = self._clock.read(now)
        self._apply(TimeRestored(now, float(seconds), reason or None))
        self._access(now)

    def finish(self, now: datetime | None = None) -> None:
        """End the test. What is left of it is scored as the design's `scoring.unfinished` says.
        A module that is on show is submitted first.

        Args:
            now: The time of the call.
        """
        now = self._access(now)
        if self.plan.multistage and self._stage_counts():
            self._submit(self.stage.drafts, now)
        if not self.over:
            self._cut_short(self.plan.sections, "quit", now)

    def status(self, now: datetime | None = None) -> Status:
        """Where the test stands. It shows no item, so it starts no clock.

        Args:
            now: The time of the call.

        Returns:
            The section, the progress through it and the time left.
        """
        now = self._access(now)
        section = self.pending.section if self.pending else self._next_section()
        at = self._clock.paused_at or now
        done = (event for event in self.events if isinstance(event, (Outcome, Declined)))
        stage = stages = 0
        if section and self.plan.multistage:
            stage = self._stage_in(section) + (not self.stage.items)
            stages = self.plan.routing[self._index[section]].stages
        return Status(
            section,
            sum(event.section == section for event in done),
            self.lengths[section] if section else 0,
            {str(k): (end - at).total_seconds() for k, end in self._clock.deadlines.items()},
            self._clock.paused_at is not None,
            min(stage, stages),
            stages,
        )

    def result(self, now: datetime | None = None) -> Result:
        """The candidate's scores.

        Args:
            now: The time of the call.

        Returns:
            The result issued or, before the end, the one that finishing now would give.

        Raises:
            SessionError: No scored item was answered.
        """
        if result := self.result_if_scored(now):
            return result
        raise SessionError("there are no scored answers, so there is no score")

    def result_if_scored(self, now: datetime | None = None) -> Result | None:
        """`result`, for a test that may have no score.

        Args:
            now: The time of the call.

        Returns:
            The result, or None where `result` would raise.
        """
        now = self._access(now)
        if self.plan.multistage and self._stage_counts():
            (ended := Session(self.plan, self.candidate).follow(self.events)).finish(now)
            return ended.result_if_scored(now)
        if not self.answers():  # Whatever an earlier release issued.
            return None
        # A quiz that an earlier release finished was issued no result.
        return self._issued if self.over and (self._issued or self.plan.scored) else self._result()

    def answers(self) -> dict[str, Outcome]:
        """What the candidate did with each item.

        Returns:
            By item id and in order, its outcome as last scored.
        """
        return answers(self.events)

    @property
    def due(self) -> datetime | None:
        """When the first running time limit ends, as of the last event. None if none is running."""
        clock = self._clock
        return None if clock.paused_at else min(clock.deadlines.values(), default=None)

    def routes(self) -> dict[str, str]:
        """The way that the candidate has come through a multistage test.

        Returns:
            By section, the modules, as in `1 > 2E > 3M`, after the name of any parallel panel.
        """
        return routes(self.events)

    @property
    def dropped(self) -> tuple[str, ...]:
        """The ids of the items whose answers were left out when it was last rescored."""
        return dropped(self.events)

    def rescore(
        self, bank: Bank, now: datetime | None = None, *, drop: Iterable[str] | None = None
    ) -> Result | None:
        """Issue a new result. The log keeps the old one.

        Args:
            bank: The same items, with corrected keys or new parameters.
            now: The time of the call.
            drop: The ids of the items whose answers are not to count. By default, `dropped`.

        Returns:
            The new result. None if there were no answers to score. A section that has lost all
            its answers is left out, and the composite is then empty.

        Raises:
            InputError: The bank lacks an answered item, or has changed its section or options.
            SessionError: The test is not over.
        """
        now = self._access(now)
        if not self.over:
            raise SessionError("only a test that is over can be rescored")
        left_out = tuple(sorted(set(self.dropped if drop is None else _ids(drop))))
        self._apply(event := rescoring.rescored(self, bank, left_out, now))
        return event.result

    def to_json(self) -> str:
        """The whole session. It holds the seed and the scoring, so keep it from the candidate.

        Returns:
            JSON for `AdaptiveTest.resume`.
        """
        return Saved.model_construct(
            bank=self.plan.bank.fingerprint,
            design=self.plan.saved_design,
            candidate=self.candidate,
            events=self.events,
        ).model_dump_json()

    def follow(self, events: Iterable[Event]) -> Self:
        """Catch up with events that were logged elsewhere, as a store does.

        Args:
            events: Those that come after this session's own.

        Returns:
            This session.

        Raises:
            InputError: The events do not fit the bank and design. Discard the session then.
        """
        try:
            self._replay(events)
        except InputError:
            raise
        except (LookupError, ValueError) as error:
            raise InputError(f"the session's log does not fit its design: {error!r}") from error
        return self

    def _lost_its_last_item(self) -> bool:
        """Whether a withdrawal took the only items of a module that were still to be answered, so
        that the answer which would have submitted it cannot come."""
        awaited, taken = set[str | None](), False
        for event in self.events:
            if isinstance(event, Shown):
                awaited.add(event.item)
            elif isinstance(event, Withdrawn):
                taken |= not awaited.isdisjoint(event.items)
            elif isinstance(event, (Marked, Outcome, Declined, NotReached)):
                awaited.discard(event.item)
                taken = False
        return taken

    def _keep(self, item: Item, draft: str | int | None, now: datetime) -> None:
        if draft != self.stage.drafts.get(item.id):
            choice, score = (draft, None) if isinstance(draft, str) else (None, draft)
            self._apply(Marked(now, item.section, item.id, choice, score))

    def _open_item(self, item_id: str, now: datetime | None) -> tuple[Item, datetime]:
        """The item with this id in the open stage, and the time. Otherwise, say why not."""
        now = self._access(now)
        self._refuse_if_paused()
        for item in self.stage.items:
            if item.id == item_id:
                return item, now
        for event in self.events:
            if isinstance(event, (Outcome, Declined, NotReached)) and event.item == item_id:
                if isinstance(event, (Answered, Omitted, Declined)):
                    raise SessionError(f"item {item_id!r} has already been answered")
                if isinstance(event, TimedOut) or event.reason == "time":
                    raise SessionError(f"time ran out for item {item_id!r}")
        if item_id in self.withdrawn:
            raise SessionError(f"item {item_id!r} has been withdrawn, and does not count")
        self._refuse_if_over()
        waiting = f"the pending item is {self.pending.id!r}" if self.pending else "none is pending"
        raise SessionError(f"item {item_id!r} cannot be answered: {waiting}")

    def _refuse_if_paused(self) -> None:
        if self._clock.paused_at:
            raise SessionError("the test is paused")

    def _refuse_if_over(self) -> None:
        if self.over:
            raise SessionError("the test is over")


def _ids(ids: Iterable[str]) -> Iterable[str]:
    return (ids,) if isinstance(ids, str) else ids
