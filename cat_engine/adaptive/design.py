"""A test's design: everything that decides what is asked and how it is scored, but the bank."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, SerializeAsAny, model_validator

from cat_engine.adaptive.panels import Panel, Route, routes_by_section
from cat_engine.adaptive.rules import exposure, stopping  # noqa: F401 (importing registers the rules)
from cat_engine.adaptive.rules.base import Exposure, Selector, StopRule, named
from cat_engine.adaptive.rules.selection import MaxInformation
from cat_engine.adaptive.rules.value import AnswerValue, MinValue, MinValueInTest
from cat_engine.bank import Bank, Item
from cat_engine.blueprint import Blueprint
from cat_engine.errors import listing, unknown
from cat_engine.irt import Estimator, Prior
from cat_engine.scoring.composite import Composite
from cat_engine.scoring.norms import OUTSIDE, Norms, group_key
from cat_engine.scoring.scale import Scale
from cat_engine.scoring.settings import ScaleSettings
from cat_engine.spec import Spec, explained

MAX_LENGTH = 10_000
Length = Annotated[int, Field(ge=1, le=MAX_LENGTH, strict=True)]
Duration = Annotated[float, Field(gt=0, le=1_000_000)]
ByStage = Duration | tuple[Duration, ...]
Scope = Literal["item", "module", "section", "test"]
"""What a time limit covers."""
T = TypeVar("T")


def for_section(setting: T | dict[str, T] | None, section: str) -> T | None:
    """A setting that is either one value for every section or a table by section."""
    return setting.get(section) if isinstance(setting, dict) else setting


class Start(Spec):
    theta: float | None = Field(default=None, ge=-10, le=10)
    """Where a section's first item is chosen, if not at the prior's mean."""
    items: tuple[str, ...] = ()
    """Given first in their sections, in this order."""
    priors: dict[str, tuple[Annotated[float, Field(ge=-100, le=100)], PositiveFloat]] = Field(
        default_factory=dict
    )
    """By group, such as a grade: the mean and SD of θ that its candidates start from."""

    def prior(self, group: str) -> tuple[float, float]:
        for name, prior in self.priors.items():
            if group_key(name) == group_key(group):
                return prior
        raise unknown("group in start.priors called", group, self.priors)


class Stopping(Spec):
    """But for `total_items` and `min_value`, each is one value, or a table by section."""

    max_items: Length | Literal["all"] | dict[str, Length] | None = None
    total_items: Length | None = None
    """In place of `max_items`: shared evenly, with no section asked for more than it has."""
    min_items: Length | dict[str, Length] = 1
    max_se: PositiveFloat | dict[str, PositiveFloat] | None = None
    min_change: PositiveFloat | dict[str, PositiveFloat] | None = None
    min_information: PositiveFloat | dict[str, PositiveFloat] | None = None
    min_value: PositiveFloat | None = None
    """With `answer_value` selection: no answer is worth this much."""
    rules: tuple[Annotated[SerializeAsAny[StopRule], BeforeValidator(named(StopRule))], ...] = ()

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if (self.max_items is None) == (self.total_items is None):
            raise ValueError("give either max_items (per section) or total_items")
        return self

    def gives_all(self, section: str, sizes: dict[str, int]) -> bool:
        """Whether a section's length is that of its pool, given each pool's size."""
        if self.total_items:
            return self.total_items >= sum(sizes.values())
        return self.max_items == "all" or for_section(self.max_items, section) == sizes[section]


class Scoring(Spec):
    estimator: Annotated[Estimator, BeforeValidator(lambda name: str(name).lower())] = "eap"
    """For the final score. Between items it is always EAP."""
    prior_mean: float = Field(default=0.0, ge=-50, le=50)
    prior_sd: float = Field(default=1.0, ge=0.01, le=1000)
    personal_prior: bool = False
    """Let an examinee's own prior into their score, and not only into selection."""
    norms: Norms | None = None
    unfinished: Literal["guessed", "answered"] = "guessed"
    """What was left of a section counts as guessed or, after `min_items`, not at all."""

    @property
    def population(self) -> Prior:
        """Whom the design expects: its prior, unless that is too wide to describe anyone."""
        return Prior(self.prior_mean, self.prior_sd if self.prior_sd <= 5 else 1.0)


class Tryout(Spec):
    count: Length | Literal["all"] = 1
    """Unscored items for each candidate, in each section that has any."""
    positions: tuple[Length, ...] = ()
    """The places in a section, from 1, among which theirs are drawn. By default, any."""


class Timing(Spec):
    test_minutes: Duration | None = None
    section_minutes: Duration | dict[str, Duration] | None = None
    module_minutes: ByStage | dict[str, ByStage] | None = None
    item_seconds: Duration | dict[str, Duration] | None = None
    allow_pause: bool = False
    allow_skip: bool = False

    @property
    def limited(self) -> bool:
        """Whether any clock runs."""
        return any(
            (self.test_minutes, self.section_minutes, self.module_minutes, self.item_seconds)
        )

    def seconds(self, scope: Scope, section: str = "", stage: int = 1) -> float:
        """A limit before any extended time, or infinity. A module's depends on its stage."""
        if scope == "item":
            return for_section(self.item_seconds or 0.0, section) or math.inf
        setting = getattr(self, f"{scope}_minutes")
        minutes = for_section(setting, section) or math.inf
        return 60 * float(minutes[stage - 1] if isinstance(minutes, tuple) else minutes)


class Feedback(Spec):
    """What a candidate may see afterwards, in a browser or with their own token."""

    result: bool = False
    review: bool = False
    """The questions with their keys and explanations, which gives those away."""
    progress: bool = False
    """With the result, the change since their last sitting, and recent ones scored together."""
    note: str = Field(default="", max_length=2000)
    """Said above the result."""


class Design(Spec):
    """Everything that decides what is asked and how it is scored, but the bank.

    Its arguments are the keys of a design file, with a dict for each table:
    `Design(stopping={"max_items": 20})` is a whole design. It cannot be changed, but
    `design.but(name="short")` is a changed copy.

    Attributes:
        name: What results and studies call it.
        sections: Which sections are given, in order. By default, all.
        items: Which items may be given. By default, all.
        interleave: Take the sections in turn, an item at a time.
        borrow: Let what other sections have shown move the θ at which items are chosen.
        start: Where each section begins.
        selection: The selection rule, or its name.
        exposure: The exposure control, or its name.
        content: The blueprint.
        stopping: Lengths and stopping rules. The one table that must be given, but with panels.
        panels: For a multistage test, one or more for each section, in place of all the keys
            above that choose items.
        scoring: The estimator, the prior and any norms.
        composite: The sections' weights and correlation, and the cuts.
        scale: Scaled scores, levels and subscores.
        tryout: How many unscored items are given, and where.
        timing: Time limits, pausing and skipping.
        feedback: What a candidate may see of their result over HTTP, and what is said with it.

    Raises:
        InputError: A key is unknown, or its value cannot be used.
    """

    version: Literal[1] = 1
    name: str = "design"
    sections: tuple[str, ...] = ()
    items: tuple[str, ...] = ()
    interleave: bool = False
    borrow: bool = False
    start: Start = Field(default_factory=Start)
    selection: Annotated[SerializeAsAny[Selector], BeforeValidator(named(Selector))] = Field(
        default_factory=MaxInformation
    )
    exposure: Annotated[SerializeAsAny[Exposure], BeforeValidator(named(Exposure))] = Field(
        default_factory=Exposure
    )
    content: Blueprint = Field(default_factory=Blueprint)
    stopping: Stopping
    panels: tuple[Panel, ...] = Field((), max_length=1000)
    scoring: Scoring = Field(default_factory=Scoring)
    composite: Composite = Field(default_factory=Composite)
    scale: ScaleSettings = Field(default_factory=ScaleSettings)
    tryout: Tryout | None = None
    timing: Timing = Field(default_factory=Timing)
    feedback: Feedback = Field(default_factory=Feedback)

    def __init__(self, /, **settings: Any) -> None:
        with explained(f"design {settings['name']!r}" if "name" in settings else "design"):
            super().__init__(**settings)

    # Pydantic would otherwise call `__init__` while it validates a design inside something else.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    def stop_rules(self, section: str) -> list[StopRule]:
        """Whatever may end a section before its greatest length."""
        own = self.stopping
        limits = {
            stopping.MaxSE: for_section(own.max_se, section),
            stopping.MinChange: for_section(own.min_change, section),
            stopping.MinInformation: for_section(own.min_information, section),
        }
        rules: list[StopRule] = [rule(limit=limit) for rule, limit in limits.items() if limit]
        if own.min_value and isinstance(self.selection, AnswerValue):
            rule = MinValueInTest if self.interleave else MinValue
            rules.append(rule(selector=self.selection, exposure=self.exposure, limit=own.min_value))
        return [*rules, *own.rules]

    def routes(self, bank: Bank) -> dict[str, list[Route]]:
        """By section, the ways through its panels. Empty unless the test is multistage."""
        return routes_by_section(self.panels, bank) if self.panels else {}

    def listed(self, bank: Bank) -> tuple[str, ...]:
        """The ids of the items that it or its panels name. Empty if any may be given."""
        routes = (route for own in self.routes(bank).values() for route in own)
        return self.items or tuple({bank.ids[p]: None for route in routes for p in route.items})

    def givable(self, bank: Bank) -> list[Item]:
        """The items that a test could come to, known before any of its tables is built."""
        listed, sections = set(self.listed(bank)) or bank, self.sections or bank.sections
        return [
            item
            for item in bank
            if item.id in listed and item.section in sections and (item.scored or self.tryout)
        ]

    def scale_on(self, bank: Bank, sections: Sequence[str]) -> Scale:
        """How a test of these sections reports, whether it is live, simulated or in a file."""
        stopping, routes = self.stopping, self.routes(bank)
        items = [bank.scored(name) for name in sections]
        if len(listed := bank.positions(self.listed(bank))):
            items = [listed[np.isin(listed, scored)] for scored in items]
        sizes = dict(zip(sections, map(len, items), strict=True))
        whole = all(stopping.gives_all(name, sizes) for name in sections)
        whole &= all(sum(route.is_whole for route in own) == 1 for own in routes.values())
        return Scale(
            bank,
            tuple(sections),
            self.composite,
            self.scale,
            Prior(self.scoring.prior_mean, self.scoring.prior_sd),
            self.scoring.norms,
            items=np.concatenate(items) if items else None,
            fixed=whole and not any(self.stop_rules(name) for name in sections),
            decides=any(rule.decides for rule in (self.selection, *stopping.rules)),
        )

    def starting_prior(self, scale: Scale, group: str | None) -> Prior | None:
        """For a candidate of this group and this scale's cohort: the design's, or the norms'."""
        if self.start.priors and group is not None:
            return Prior(*self.start.prior(group))
        if scale.norms and scale.cohort not in (None, OUTSIDE):
            prior = scale.norms.prior(scale.cohort, scale.sections)
            return prior and Prior(*prior)
        return None

    @model_validator(mode="before")
    @classmethod
    def _panels_give_the_lengths(cls, given: Any) -> Any:
        own = given.get("stopping", {}) if isinstance(given, dict) and given.get("panels") else None
        if isinstance(own, dict) and "total_items" not in own:
            return given | {"stopping": {"max_items": "all"} | own}
        return given

    def _check_panels(self) -> None:
        """The panels alone decide who gets what, so no other key may seem to."""
        stopping = self.stopping.but(min_items=1)
        unused = {
            "items": self.items,
            "interleave": self.interleave,
            "start.items": self.start.items,
            "selection": self.selection != MaxInformation(),
            "exposure": self.exposure != Exposure(),
            "content": self.content.but(match_case=False) != Blueprint(),
            "stopping": stopping != Stopping(max_items="all"),
            "tryout": self.tryout,
            "timing.item_seconds": self.timing.item_seconds,
        }
        if keys := listing(key for key, value in unused.items() if value):
            raise ValueError(
                f"panels fix which items are given, and show a module at once: they take no {keys}"
            )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.panels:
            self._check_panels()
        elif self.timing.module_minutes:
            raise ValueError("timing.module_minutes needs panels")
        if self.interleave and self.timing.section_minutes:
            raise ValueError("interleave conflicts with timing.section_minutes; use test_minutes")
        if self.scoring.unfinished == "answered" and self.stopping.min_items == 1:
            raise ValueError('scoring.unfinished = "answered" needs stopping.min_items above 1')
        by_value = isinstance(self.selection, AnswerValue)
        if self.stopping.min_value and not by_value:
            raise ValueError('stopping.min_value needs selection = "answer_value"')
        if by_value and self.start.theta is not None:
            raise ValueError("answer_value selection starts from the prior, not from start.theta")
        lists = {"sections": self.sections, "items": self.items, "start.items": self.start.items}
        for key, names in lists.items():
            if len(set(names)) < len(names):
                raise ValueError(f"{key} has a name twice")
        return self
