"""The roles that a rule can play, and the register that lets a design file name it.

A rule is immutable settings plus a function of a `Step`. It keeps no counters: what it must
remember of an examinee goes in `step.memory`, and must follow from their answers alone, because a
resumed session starts with none.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from pydantic import SerializerFunctionWrapHandler, model_serializer

from cat_engine.adaptive.pool import NONE
from cat_engine.adaptive.rules import spreading
from cat_engine.adaptive.step import Step
from cat_engine.draws import Purpose
from cat_engine.errors import InputError, unknown
from cat_engine.scoring.scale import Scale
from cat_engine.spec import Spec
from cat_engine.types import Bools, Floats, Ints

_CHUNK_CELLS = 128_000  # examinees × items that stay in a core's cache
_FEW_CELLS = 4000
_WORST = np.array(-np.inf, np.float32)  # Of a type that widens no merit.


def _with_own_tables(method: Callable[..., Any]) -> Callable[..., Any]:
    """Tell the step which rule is running, even where one rule calls another."""

    @wraps(method)
    def call(rule: "Rule", step: Step, *arguments: Any, **named: Any) -> Any:
        caller, step.rule = step.rule, rule
        result = method(rule, step, *arguments, **named)
        step.rule = caller
        return result

    return call


class Rule(Spec):
    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in ("merit", "rough_merit", "work_ahead", "best", "withhold", "choose", "stop"):
            method = getattr(cls, name, None)
            # The roles' own methods, in this module, use no table.
            if callable(method) and method.__module__ != __name__:
                setattr(cls, name, _with_own_tables(method))

    @property
    def name(self) -> str:
        """What it was registered as, or else its class's name."""
        return _NAMES.get(type(self), type(self).__name__)

    @property
    def decides(self) -> bool:
        """Whether it serves only the cuts, so that the test reports decisions, not scores."""
        return False

    def check(self, scale: Scale) -> None:
        """Raise `InputError` if the rule cannot work with this scale's sections and cuts."""

    @model_serializer(mode="wrap")
    def _with_name(self, settings: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {"rule": self.name, **settings(self)}


class Selector(Rule):
    """A selection rule: it ranks a section's items for each examinee.

    A subclass writes `merit`. Its fields are its settings.
    """

    spreads: ClassVar[bool] = False
    """Whether some of its choices may give way to provisional items that need answers."""
    chooses_section: ClassVar[bool] = False
    """Whether its merits, never below 0, compare across sections. An interleaved test then goes
    to the section with the greatest, rather than to each in turn."""

    def merit(self, step: Step) -> Floats:
        """How good each item would be next.

        Args:
            step: The examinees and the section.

        Returns:
            (examinees, items), or (items,) if it is the same for all. Higher is better.
        """
        raise NotImplementedError(f"{self.name} needs a merit method")

    def rough_merit(self, step: Step) -> Floats:
        """`merit` or something near it that is quicker, for a control that adds noise anyway."""
        return self.merit(step)

    def work_ahead(self, step: Step, everywhere: bool = False) -> None:
        """Do what is quicker at one go, before `merit` is asked of a few examinees at a time or,
        with `everywhere`, of each open section."""

    def best(self, step: Step, count: int = 1) -> Ints:
        """Each examinee's best eligible items in order, (examinees, count)."""
        return top(self.merit, step, count)


class Exposure(Rule):
    """An exposure control: it keeps the best items from being given to everyone.

    A subclass writes `choose`, or `withhold`. This base class does nothing.
    """

    def withhold(self, step: Step) -> None:
        """Set items aside with `step.withhold`. They are used only when no other will do."""

    def merit(self, step: Step, selector: Selector) -> Floats:
        """The selector's merit, as this rule would have a shadow test weigh it."""
        return selector.merit(step)

    def choose(self, step: Step, selector: Selector) -> Ints:
        """Choose each examinee's next item.

        Args:
            step: The examinees and the section.
            selector: The design's rule. `selector.best(step, k)` gives the best k eligible items.

        Returns:
            (examinees,): an eligible item, or -1 where there is none.
        """
        return selector.best(step)[:, 0]


class StopRule(Rule):
    """A stopping rule: it ends a section before its maximum length.

    A subclass writes `stop`. The rule's name is the recorded reason.
    """

    ends_test: ClassVar[bool] = False
    """Whether it closes every section at once."""

    def stop(self, step: Step) -> Bools:
        """Say who has done enough. It is asked once the minimum length and the content are met.

        Args:
            step: The examinees, just after an answer, and the section.

        Returns:
            (examinees,): true to stop.
        """
        raise NotImplementedError(f"{self.name} needs a stop method")


def top(merit: Callable[[Step], Floats], step: Step, count: int) -> Ints:
    """Each examinee's eligible items of greatest merit, in order. The first item wins a tie."""
    return in_parts(step, lambda part: greatest(if_eligible(merit(part), part.eligible), count))


def in_parts(step: Step, work: Callable[[Step], Ints]) -> Ints:
    """Work on every item, for as many examinees at a time as stay in a core's cache."""
    if len(step.rows) <= (size := _CHUNK_CELLS // len(step.pool.ids) or 1):
        return work(step)
    starts = range(0, len(step), size)
    return np.concatenate([work(step.subset(slice(start, start + size))) for start in starts])


def if_eligible(merit: Floats, eligible: Bools) -> Floats:
    """A copy of the merits, with -inf for the items that are not eligible."""
    merit, shape = np.asarray(merit), eligible.shape
    if merit.shape != shape and merit.shape not in (shape[1:], (1, shape[1])):
        raise InputError(
            f"a selection rule must give a merit for each examinee and item, in the shape "
            f"{shape}, not {merit.shape}; `step.theta[:, None]` is a column"
        )
    if eligible.size < _FEW_CELLS or np.isnan(merit.max()):
        return np.where(eligible, merit, _WORST)
    # Arithmetic is up to ten times quicker than `where`, whose branches the processor must guess.
    limits = eligible.astype(np.result_type(merit, _WORST))
    limits -= 0.5
    limits *= np.inf
    return np.asarray(np.minimum(limits, merit, out=limits))


def greatest(values: Floats, count: int) -> Ints:
    """The columns of each row's greatest values in order, or NONE for -inf. It overwrites them."""
    people, items = values.shape
    starts, best = np.arange(0, people * items, items), np.empty((count, people), np.intp)
    for rank in range(count):
        cells = starts + values.argmax(1, best[rank])
        found = values.take(cells)
        if np.count_nonzero(np.isfinite(found)) < people:
            if np.isnan(found).any():
                raise InputError("a selection rule gave NaN as an item's merit")
            best[rank, found == -np.inf] = NONE
        if rank + 1 < count:
            values.put(cells, -np.inf)
    return best.T


def at_random(step: Step) -> Ints:
    """Any eligible item for each examinee, with equal probability, or NONE."""
    # A few tries nearly always hit an eligible item, and cost far less than a draw per item.
    tries = (step.uniform(Purpose.TRIES, 6) * len(step.items)).astype(np.intp)
    free = step.free(tries)
    items = np.take_along_axis(tries, free.argmax(axis=1)[:, None], axis=1)[:, 0]
    if len(missed := np.flatnonzero(~free.any(axis=1))):
        items[missed] = top(random_merit, step.subset(missed), 1)[:, 0]
    return items


def random_merit(step: Step) -> Floats:
    return step.uniform(Purpose.SELECTION, len(step.items))


class Picker(NamedTuple):
    """Selection and exposure control together, as content rules call on them."""

    selector: Selector
    exposure: Exposure

    def merit(self, step: Step) -> Floats:
        """(examinees, items), for a solver to weigh."""
        merit = self.exposure.merit(step, self.selector)
        merit = np.broadcast_to(merit, (len(step), len(step.items)))
        return spreading.shaken(step, merit) if self._spreads(step) else merit

    def choose(self, step: Step) -> Ints:
        """An item that is eligible and not withheld for each examinee, or NONE."""
        if self._spreads(step):
            return spreading.pick(step, lambda rest: self.exposure.choose(rest, self.selector))
        return self.exposure.choose(step, self.selector)

    def pick(self, step: Step) -> Ints:
        """An eligible item for each examinee, or NONE."""
        items = self.choose(step)
        if step.crowding and len(rows := np.flatnonzero(items == NONE)):
            # Everything left is withheld. Taking the best of it would overexpose that item.
            items[rows] = at_random(step.subset(rows).ignoring_exposure())
        return items

    def _spreads(self, step: Step) -> bool:
        return step.pool.provisional and self.selector.spreads


R = TypeVar("R", bound=Rule)
_CLASSES: dict[str, type[Rule]] = {}
_NAMES: dict[type[Rule], str] = {}


def register(name: str) -> Callable[[type[R]], type[R]]:
    """A class decorator that lets design files and saved sessions name a rule.

    Args:
        name: The rule's name in a design.

    Returns:
        The decorator, which gives the class back.

    Raises:
        InputError: A rule of another module has that name.
    """

    def decorate(rule: type[R]) -> type[R]:
        # Running a notebook's cell again may replace its own class, but never one of ours.
        if name in _CLASSES and _CLASSES[name].__module__ != rule.__module__:
            raise InputError(f"there is already a rule named {name!r}")
        _CLASSES[name], _NAMES[rule] = rule, name
        return rule

    return decorate


def named(role: type[R]) -> Callable[[Any], R]:
    """A parser of `"name"` or `{rule = "name", setting = ...}` into a rule with this role."""

    def parse(value: Any) -> R:
        if isinstance(value, role):
            return value
        settings = dict(value) if isinstance(value, dict) else {"rule": value}
        choices = {name: rule for name, rule in _CLASSES.items() if issubclass(rule, role)}
        name = settings.pop("rule", None)
        if not isinstance(name, str):
            raise InputError(f"give a rule's name, such as rule = {next(iter(choices))!r}")
        if name not in choices:
            hint = "(a rule of your own must be registered first: see the manual's page on designs)"
            raise InputError(f"{unknown('rule', name, choices)} {hint}")
        return choices[name].model_validate(settings)

    return parse
