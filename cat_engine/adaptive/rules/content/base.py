"""What the cohort asks of content rules, and the simplest of them."""

import numpy as np

from cat_engine.adaptive.rules.base import Picker
from cat_engine.adaptive.state import BARRED
from cat_engine.adaptive.step import Step
from cat_engine.blueprint import Model
from cat_engine.types import Bools, Floats, Ints


class Content:
    """The content rules of some sections. This base class has none."""

    solves = False
    """Whether each choice is a solve, and so costs far more than stepping a cohort does."""

    def without_solver(self) -> "Content":
        """As much of these rules as can be followed without solving."""
        return self

    def required(self, section: int) -> list[int]:
        """The items that every test must hold, whose exposure nothing can control."""
        return []

    def tied(self, section: int) -> Floats:
        """For each item, about how many must all be admitted for it to be given: its whole set."""
        return np.ones(1)

    def begin(self, step: Step) -> None:
        """Bar what is never to be given. Called once, for the whole cohort."""

    def choose(self, step: Step, picker: Picker) -> Ints:
        """The next item of each examinee, or NONE."""
        return picker.pick(step)

    def observe(self, step: Step, items: Ints) -> None:
        """Note the items just answered. A resumed session calls this, but not `choose`."""

    def catch_up(self, step: Step, items: Ints) -> None:
        """For a cohort of one: `observe` each of these items in turn."""
        for item in items[:, None]:
            self.observe(step, item)

    def unmet(self, step: Step) -> Bools | None:
        """Who must not stop early yet."""
        return None

    def within_set(self, step: Step) -> Bools | None:
        """Who is in the middle of a passage set, and so stays in this section."""
        return None


class Barring(Content):
    """Enemies and exclusions: what can be ruled out without looking ahead.

    Sections that a constraint links all share one such object.
    """

    def __init__(self, model: Model, sections: list[int]) -> None:
        self.model, self.sections = model, sections
        self.inside = np.isin(model.sections, sections)
        self._excluded = np.flatnonzero(model.mask("excluded") & self.inside)
        self._circle, self._starts, self._members = _circles(model)
        self._sizes = np.diff(self._starts)
        self._reserved = np.flatnonzero(model.mask("required") & self.inside & (self._circle > 0))

    def without_solver(self) -> Content:
        return Barring(self.model, self.sections) if self.solves else self

    def required(self, section: int) -> list[int]:
        return list(np.flatnonzero(self.model.mask("required")[self.model.sections == section]))

    def begin(self, step: Step) -> None:
        if step.section != self.sections[0]:
            return
        barred = step.cohort.barred
        barred[:, self._excluded] = BARRED
        for item in self._reserved:
            rows = np.flatnonzero(barred[:, item] & BARRED == 0)
            self._bar_enemies(step, rows, np.full(len(rows), item))
            barred[rows, item] = 0

    def observe(self, step: Step, items: Ints) -> None:
        if len(self._members):
            self._bar_enemies(step, step.rows, items + step.pool.offset)

    def _bar_enemies(self, step: Step, rows: Ints, columns: Ints) -> None:
        circle = self._circle[columns]
        if np.count_nonzero(circle):
            sizes = self._sizes[circle]
            ends = sizes.cumsum()
            places = (self._starts[circle + 1] - ends).repeat(sizes) + np.arange(ends[-1])
            step.cohort.barred[rows.repeat(sizes), self._members[places]] = BARRED


def _circles(model: Model) -> tuple[Ints, Ints, Ints]:
    """What giving an item bars: the members of all its enemy groups, called its circle here.

    Returns each column's circle (0 if it has no enemies), where each circle starts in the list of
    members, and that list. Items of the same groups share a circle.
    """
    groups = [enemies.items for enemies in model.of("enemies")]
    memberships: dict[int, list[int]] = {}
    for number, group in enumerate(groups):
        for column in group.tolist():
            memberships.setdefault(column, []).append(number)
    circles: dict[tuple[int, ...], int] = {(): 0}
    circle = np.zeros(len(model.positions), np.intp)
    for column, numbers in memberships.items():
        circle[column] = circles.setdefault(tuple(numbers), len(circles))
    members = [np.concatenate([circle[:0], *(groups[n] for n in numbers)]) for numbers in circles]
    return circle, np.cumsum([0, *map(len, members)]), np.concatenate(members)
