"""Several tests side by side, on the same people and the same answers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cat_engine.errors import listing, unknown
from cat_engine.simulation.performance import Performance, cell
from cat_engine.simulation.sweep import Variant
from cat_engine.simulation.verdict import verdict

if TYPE_CHECKING:
    import polars as pl

FORMAT, VERSION = "cat-engine/comparison", 1


@dataclass(frozen=True, eq=False)
class Condition:
    """One bank and one population."""

    bank: str
    population: str
    tests: tuple[Performance, ...]
    variants: dict[str, Variant]
    """By name, where each adaptive test came from."""

    @property
    def title(self) -> str:
        people = self.tests[0].examinees
        return f"{self.bank}: {people:,} simulated examinee{'s' * (people > 1)} ({self.population})"

    @property
    def verdict(self) -> str:
        return verdict(self.tests)

    @property
    def legend(self) -> str:
        """What the short table's words mean, a line for each."""
        forms = dict.fromkeys(test.name for test in self.tests if not test.adaptive)
        designs = listing((test.name for test in self.tests if test.adaptive), 4)
        cuts = self.tests[0].target.cuts
        lines = [
            forms and f"Forms, with the same items for everyone: {listing(forms, 4)}.",
            any(name.startswith("EST ") for name in forms)
            and "An EST is a short form, made to screen people at a pass mark.",
            forms and designs and f"Adaptive designs: {designs}.",
            forms and "Scored by: EAP weighs which items were right, not only how many.",
            "RMSE: the typical distance of a score from true ability; 0 is perfect."
            if "RMSE" in self.table()[0]
            else "Reliability: how closely scores follow true ability (r²); 1 is perfect.",
            cuts and "Wrong: people wrongly passed or failed by a pass mark at that percentile.",
            "Top item: the share who are given the most used item; lower is more secure.",
        ]
        return "\n".join(line for line in lines if isinstance(line, str) and line)

    def test(self, name: str, scoring: str | None = None) -> Performance:
        """By name. A form is taken as scored by EAP, unless `scoring` says "number right"."""
        found = [t for t in self.tests if t.name == name and scoring in (None, t.scoring)]
        if not found:
            asked = f"{name} by {scoring}" if scoring else name
            raise unknown("test", asked, dict.fromkeys(test.name for test in self.tests))
        return min(found, key=lambda test: test.scoring != "eap")

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The short table: a header, and a row of text for each test."""
        formats = {"items": ("Items", ".1f"), "minutes": ("Minutes", ".0f")}
        formats["reliability"] = "Reliability", ".3f"
        if all(np.isnan(test.metrics["reliability"]) for test in self.tests):
            formats["rmse"] = "RMSE", ".3f"
        for cut in self.tests[0].target.cuts:
            formats[f"wrong_{cut:g}"] = f"Wrong\nat {ordinal(cut)}", ".1%"
        formats["max_exposure"] = "Top item\nseen by", ".0%"
        shown = {
            metric: style
            for metric, style in formats.items()
            if not all(np.isnan(test.metrics[metric]) for test in self.tests)
        }
        rows = [
            [t.name, t.scored_by, *(cell(t.metrics[m], spec) for m, (_, spec) in shown.items())]
            for t in self.tests
        ]
        return ["Test", "Scored by", *(title for title, _ in shown.values())], rows


@dataclass(frozen=True, eq=False)
class Comparison:
    name: str
    conditions: tuple[Condition, ...]
    settings: str
    """A study file that gives these figures again."""

    def __repr__(self) -> str:
        return f"<Comparison {self.name!r}: {self.verdict}>"

    @property
    def verdict(self) -> str:
        if len(self.conditions) == 1:
            return self.conditions[0].verdict
        return "\n".join(f"{c.bank} ({c.population}): {c.verdict}" for c in self.conditions)

    def test(self, name: str, scoring: str | None = None) -> Performance:
        """A test of the first condition."""
        return self.conditions[0].test(name, scoring)

    def frame(self) -> "pl.DataFrame":
        """A row for each test in each condition, with every metric and its Monte Carlo error."""
        import polars as pl

        rows = []
        for condition in self.conditions:
            for test in condition.tests:
                where = {"bank": condition.bank, "population": condition.population}
                rows.append(where | test.row() | _swept(condition, test, flat=True))
        return pl.DataFrame(rows, infer_schema_length=None, strict=False).fill_nan(None)

    def to_dict(self) -> dict[str, Any]:
        """Everything, curves and exposure included, for JSON."""
        conditions = [
            {
                "bank": c.bank,
                "population": c.population,
                "verdict": c.verdict,
                "tests": [t.to_dict() | {"swept": _swept(c, t, flat=False)} for t in c.tests],
            }
            for c in self.conditions
        ]
        header = {"format": FORMAT, "version": VERSION, "name": self.name}
        return header | {"conditions": conditions, "settings": self.settings}


def _swept(condition: Condition, test: Performance, flat: bool) -> dict[str, Any]:
    settings = condition.variants[test.name].settings if test.adaptive else {}
    return {
        key: json.dumps(v, default=str) if flat and not isinstance(v, str | int | float) else v
        for key, v in settings.items()
    }


def ordinal(percent: float) -> str:
    endings = {1.0: "st", 2.0: "nd", 3.0: "rd"}
    ending = "th" if 10 < percent < 14 else endings.get(percent % 10, "th")
    return f"{percent:g}{ending}"


def distinct(names: Sequence[str]) -> list[str]:
    """The names, with a number after any that came before."""
    taken: dict[str, None] = {}
    for name in names:
        numbered = (f"{name} ({n})" if n > 1 else name for n in range(1, len(names) + 1))
        taken[next(text for text in numbered if text not in taken)] = None
    return list(taken)
