"""What panels to assemble: their shape, their lengths and how people are shared among modules."""

import math
import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from cat_engine.adaptive.design import Design, Length
from cat_engine.adaptive.panels import Module, Panel, RoutingRule
from cat_engine.errors import InputError
from cat_engine.spec import Spec
from cat_engine.types import Floats

SHAPE = re.compile(r"\d+(-\d+)+")
_LEVELS = {1: [""], 2: "EH", 3: "EMH"}


class PanelRecipe(Spec):
    """What `assemble_panels` builds, and a table of a study's `panels`.

    Attributes:
        shape: How many modules each stage has, as in `1-3-3`.
        name: The design's. By default, from the shape.
        length: Items that one candidate answers, shared evenly among the sections.
        counts: In place of `length`, by section. With neither, the base design's lengths.
        stage_shares: The share of a section's items in each stage. By default, equal.
        panels: How many parallel panels each section has. They have no item in common.
        routing: `theta`, `number_right` or `information`.
        shares: The share of people for each module of a stage, easiest first: one list for each
            stage that has a choice, or one for them all. By default, equal.
    """

    shape: str = "1-3-3"
    name: str | None = None
    length: Length | None = None
    counts: dict[str, Length] = Field(default_factory=dict)
    stage_shares: tuple[PositiveFloat, ...] = ()
    panels: int = Field(default=1, ge=1, le=len(ascii_uppercase))
    routing: RoutingRule = "theta"
    shares: tuple[tuple[Annotated[float, Field(gt=0)], ...], ...] = ()

    @property
    def widths(self) -> list[int]:
        """The modules in each stage."""
        return [int(width) for width in self.shape.split("-")]

    def shares_in(self, stage: int) -> Floats:
        """Of the people, for each module of a stage, from 1."""
        choosing = [number for number, width in enumerate(self.widths, 1) if width > 1]
        shares = np.ones(self.widths[stage - 1])
        if self.shares and stage in choosing:
            shares = np.array(self.shares[choosing.index(stage) % len(self.shares)])
        return np.asarray(shares / shares.sum())

    def module_lengths(self, section: str, length: int) -> list[int]:
        """By stage, for a section of this length. Earlier stages get the odd items."""
        weights = np.array(self.stage_shares or [1.0] * len(self.widths))
        exact = length * weights / weights.sum()
        lengths = np.floor(exact + 1e-9).astype(int)
        lengths[np.argsort(lengths - exact, kind="stable")[: length - lengths.sum()]] += 1
        if not lengths.all():
            raise InputError(
                f"the {length} items of section {section!r} leave a stage of {self.shape} empty"
            )
        return list(lengths.tolist())

    def empty_panel(self) -> Panel:
        """The modules and their routes, with a stand-in for the items and the cuts.

        Think of a stage's modules as equal slices of the people. One leads to each module of the
        next stage that its slice touches, so nobody goes from the easiest to the hardest.
        """
        names = [
            [f"{stage}{level}" for level in _LEVELS.get(width, ascii_uppercase[:width])]
            for stage, width in enumerate(self.widths, 1)
        ]
        modules = []
        for stage, (own, later) in enumerate(zip(names, [*names[1:], []], strict=True), 1):
            for i, name in enumerate(own):
                following = tuple(
                    other
                    for j, other in enumerate(later)
                    if j * len(own) <= (i + 1) * len(later) and i * len(later) <= (j + 1) * len(own)
                )
                cuts = () if self.routing == "information" else (0.0,) * (len(following) - 1)
                modules.append(
                    Module(name=name, stage=stage, items=("",), next=following, cuts=cuts)
                )
        return Panel(routing=self.routing, modules=tuple(modules))

    def sized(self, base: Design) -> Design:
        """The base design at the length of one route, with only what holds for a panel too."""
        if base.panels:
            raise InputError(f"the design {base.name!r} is multistage already: give its base")
        own = base.stopping
        varies = any(dict(own).get(key) for key in dict(own) if not key.endswith("_items"))
        if varies and not (self.length or self.counts):
            raise InputError(f"the design {base.name!r} varies in length: give `length=`")
        stopping: dict[str, object] = {"max_items": own.max_items, "total_items": own.total_items}
        if self.length or self.counts:
            stopping = {"max_items": self.counts or None, "total_items": self.length}
        content = base.content.but(required=(*base.content.required, *base.start.items))
        sections = tuple(self.counts) or base.sections
        plain = _plain(base)
        scoring = plain.scoring.but(unfinished="guessed")  # It has no part in the choice of items.
        return plain.but(stopping=stopping, sections=sections, content=content, scoring=scoring)

    def left_out(self, base: Design) -> list[str]:
        """In words, what the base design asks for that these panels cannot give."""
        cap = getattr(base.exposure, "max_rate", 1)
        wants = {
            "timing.item_seconds (set timing.module_minutes)": base.timing.item_seconds,
            "content.order": base.content.order,
            "tryout items": base.tryout and base.tryout.count != 1,
            f"exposure.max_rate = {cap:.2g} (it takes {math.ceil(0.99 / cap)} parallel panels)": (
                0.99 / self.panels > cap and not getattr(base.exposure, "best_effort", True)
            ),
        }
        return [words for words, wanted in wants.items() if wanted]

    def design(self, base: Design, panels: Sequence[Panel]) -> Design:
        """The multistage design that scores and reports as the base does."""
        name = self.name or f"{self.shape} multistage"
        unfinished = base.stopping.min_items if base.scoring.unfinished == "answered" else 1
        stopping = {"max_items": "all", "min_items": unfinished}
        sections = tuple(self.counts) or base.sections
        return _plain(base).but(
            name=name, panels=panels, stopping=stopping, sections=sections, items=(), content={}
        )

    @model_validator(mode="after")
    def _fits_its_shape(self) -> Self:
        if not SHAPE.fullmatch(self.shape) or not all(1 <= w <= 9 for w in self.widths):
            raise ValueError("shape: give each stage's modules, from 1 to 9, as in 1-2 or 1-3-3")
        if self.widths[0] != 1 or len(self.widths) > 6:
            raise ValueError("shape: a panel starts with one module, and has at most 6 stages")
        if self.length and self.counts:
            raise ValueError("give either length or counts")
        if self.stage_shares and len(self.stage_shares) != len(self.widths):
            raise ValueError(f"stage_shares needs {len(self.widths)} numbers, one for each stage")
        if self.shares and self.routing == "information":
            raise ValueError("routing by information has no cuts, so it cannot meet shares")
        choices = [width for width in self.widths if width > 1]
        given = [len(shares) for shares in self.shares]
        if given and given != choices and given * len(choices) != choices:
            raise ValueError(f"shares needs lists of {' and '.join(map(str, choices))} numbers")
        for stage in range(2, len(self.widths) + 1) if self.shares else ():
            self._check_reach(stage)
        return self

    def _check_reach(self, stage: int) -> None:
        """Some modules of a stage get at least the people who can go nowhere else."""
        modules = self.empty_panel().modules
        sources = [module for module in modules if module.stage == stage - 1]
        names = [module.name for module in modules if module.stage == stage]
        asked = dict(zip(names, self.shares_in(stage), strict=True))
        for part in (own for k in range(1, len(names)) for own in (names[:k], names[k:])):
            bound = self.shares_in(stage - 1) @ [set(m.next) <= set(part) for m in sources]
            if bound > sum(map(asked.__getitem__, part)) + 0.01:
                raise ValueError(
                    f"shares: {bound:.0%} of people can go only to {' or '.join(part)}, as nobody "
                    "goes between the easiest module and the hardest"
                )

    @model_validator(mode="before")
    @classmethod
    def _one_list_of_shares(cls, given: object) -> object:
        if isinstance(given, str):
            return {"shape": given}
        shares = given.get("shares") if isinstance(given, dict) else None
        if isinstance(given, dict) and shares and isinstance(shares[0], int | float):
            return given | {"shares": [shares]}
        return given


def _plain(base: Design) -> Design:
    """Without the rules by which an adaptive test picks and times single items."""
    return base.but(
        selection="max_information",
        exposure="none",
        stopping={"max_items": "all", "min_items": base.stopping.min_items},
        interleave=False,
        borrow=False,
        tryout=None,
        start=base.start.but(items=(), theta=None),
        timing=base.timing.but(item_seconds=None),
    )
