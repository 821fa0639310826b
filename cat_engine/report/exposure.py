"""Real exposure in words."""

from typing import NamedTuple

from cat_engine.adaptive.plan import Plan
from cat_engine.report.results import count
from cat_engine.report.text import Text, TextTable

_MOST_ROWS = 10


class ItemExposure(NamedTuple):
    item: str
    section: str
    shown: int
    rate: float | None
    over_cap: bool
    withdrawn: bool


def exposure_text(
    plan: Plan,
    ended: int,
    in_progress: int,
    cap: float | None,
    items: list[ItemExposure],
    population: dict[str, tuple[float, float]],
) -> Text:
    used, over = [row for row in items if row.shown], sum(row.over_cap for row in items)
    words = (
        f"Bank {plan.bank.name} with design {plan.design.name}: {count(ended, 'session')} ended, "
        f"{in_progress:,} in progress. {len(used):,} of {len(items):,} items have been shown."
    )
    if cap is None:
        words += " The design has no cap on exposure."
    elif ended:
        above = count(sum((row.rate or 0) > cap for row in used), "item")
        words += f" Above the cap of {cap:.0%}: {above}, {over} of them by more than chance."
    rows = [
        [
            *(row.item, row.section, row.shown, None if row.rate is None else f"{row.rate:.0%}"),
            "withdrawn" if row.withdrawn else "beyond chance" * row.over_cap,
        ]
        for row in used[:_MOST_ROWS]
    ]
    text: Text = [words]
    if rows:
        text.append(TextTable(["Item", "Section", "Shown", "Rate", "Note"], rows, "Most used"))
    if population:
        scoring = plan.design.scoring
        title = f"True θ (the prior has mean {scoring.prior_mean:g} and SD {scoring.prior_sd:g})"
        moments = [[name, f"{mean:.2f}", f"{sd:.2f}"] for name, (mean, sd) in population.items()]
        text.append(TextTable(["Section", "Mean", "SD"], moments, title))
    return text
