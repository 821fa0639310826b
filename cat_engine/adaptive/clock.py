"""A session's deadlines. They follow from its log, so they run on while nobody is connected."""

import math
from datetime import UTC, datetime, timedelta

from cat_engine.adaptive.design import Scope, Timing
from cat_engine.errors import InputError

_WIDEST_FIRST = ("test", "section", "module", "item")


class Clock:
    """A limit starts when the first item that it covers is shown."""

    def __init__(self, timing: Timing, extended_time: float) -> None:
        self._timing, self._factor = timing, extended_time
        self._timed = timing.limited
        self.deadlines: dict[Scope, datetime] = {}
        self.section: str | None = None
        """The section whose limit is running."""
        self.paused_at: datetime | None = None
        self._shown_at: datetime | None = None
        self.latest = datetime.min.replace(tzinfo=UTC)
        """The time of the last event."""

    def read(self, now: datetime | None) -> datetime:
        """The time, which never runs backwards within a session."""
        if now is None:
            now = datetime.now(UTC)
        elif not isinstance(now, datetime) or now.utcoffset() is None:
            raise InputError("`now` must be a datetime with a time zone")
        else:
            now = now.astimezone(UTC)
        return now if now >= self.latest else self.latest

    def next_deadline(self) -> tuple[Scope, datetime]:
        """Of the running limits, the one that ends first. In a tie it is the wider one."""
        return min(self.deadlines.items(), key=lambda end: (end[1], _WIDEST_FIRST.index(end[0])))

    def start(self, section: str, at: datetime, stage: int = 0) -> datetime | None:
        """Start the limits that cover an item shown now, or a module of this stage, and return
        the first deadline."""
        if not self._timed:
            return None
        scopes: list[Scope] = ["module" if stage else "item"]
        if section != self.section:
            scopes[:0] = ["section"] if self.section else ["test", "section"]
        for scope in scopes:
            self.end(scope)
            if (limit := self._timing.seconds(scope, section, stage)) < math.inf:
                self.deadlines[scope] = at + timedelta(seconds=limit * self._factor)
        self.section = section
        self._shown_at = at
        return min(self.deadlines.values(), default=None)

    def end(self, scope: Scope) -> None:
        self.deadlines.pop(scope, None)

    def end_stage(self) -> None:
        if self.deadlines:
            self.end("item")
            self.end("module")

    def give_back(self, at: datetime) -> None:
        """Restore the time that has gone since the last item was shown."""
        if self._shown_at:
            self.extend(max((self.paused_at or at) - self._shown_at, timedelta(0)))

    def stop(self) -> None:
        self.deadlines, self.paused_at = {}, None

    def unpause(self, at: datetime) -> None:
        if self.paused_at:
            self.extend(at - self.paused_at)
            self.paused_at = None

    def extend(self, by: timedelta) -> None:
        self.deadlines = {scope: deadline + by for scope, deadline in self.deadlines.items()}
        self._shown_at = self._shown_at and self._shown_at + by
