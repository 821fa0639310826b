"""The text of a comparison: its table, and what the table's words mean."""

from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from cat_engine.errors import listing
from cat_engine.report.performance import (
    COLUMNS,
    cell,
    cut_name,
    cut_rule,
    lead,
    ranked_among,
    routes_table,
    scored_by,
)
from cat_engine.report.text import Text, TextTable
from cat_engine.scoring.composite import COMPOSITE
from cat_engine.simulation.performance import Condition, cut_metric

_FORMS = {
    "fixed": "a conventional form, its items chosen by difficulty alone",
    "est": "Divgi's screening form, aimed at the cuts, with no content rules",
    "best": "the most reliable form of its length that the bank allows",
    "list": "the items listed",
}
_WIDTH = 80
_SHORTER = {"Minutes": "Min", "number right": "no. right", "Reliability": "Reliab."}


def comparison_text(conditions: Sequence[Condition]) -> Text:
    """Conditions in a row that would have the same legend share one."""
    text: Text = []
    for words, alike in groupby(conditions, legend):
        for own in alike:
            table = _fitted(comparison_table(own))
            text += [table, *routes_table(own.tests), basis(own), own.verdict]
        text.append(words)
    return [*filter(None, text)]


def basis(condition: Condition) -> str:
    """What the figures rest on: a simulation's assumptions, or real answers' criterion."""
    return condition.criterion or condition.assumed


def precision_of(condition: Condition) -> tuple[str, str]:
    """The metric by which scores are compared, and its heading."""
    metric = "correlation" if condition.criterion else "reliability"
    if not _known(condition, metric):
        return "rmse", "RMSE"
    return metric, "Agreement" if condition.criterion else "Reliability"


def comparison_table(condition: Condition) -> TextTable:
    """A row for each test, without the columns that no test has a value for."""
    tests, real = condition.tests, bool(condition.criterion)
    precision, heading = precision_of(condition)
    columns = {metric: COLUMNS[metric] for metric in ("items", "minutes")}
    columns[precision] = heading, ".3f"
    columns |= {} if real else {"scaled_rmse": COLUMNS["scaled_rmse"]}
    word = "Differ" if real else "Wrong"
    for cut in condition.cuts:
        columns[cut_metric("wrong", cut)] = f"{word}\nat {cut_name(cut)}", ".1%"
    if sum(isinstance(cut, str) for cut in condition.cuts) > 1:
        columns["misplaced"] = "Other\nlevel" if real else COLUMNS["misplaced"][0], ".1%"
    columns |= {metric: COLUMNS[metric] for metric in ("out_of_time", "max_exposure")}
    shown = {metric: column for metric, column in columns.items() if _known(condition, metric)}
    rows = [
        [
            t.name,
            scored_by(t),
            *(cell(t.metrics.get(m, np.nan), spec) for m, (_, spec) in shown.items()),
        ]
        for t in tests
    ]
    people = tests[0].examinees
    who = f"{people:,} {'real' if real else 'simulated'} examinee{'s' * (people > 1)}"
    header = ["Test", "Scored by", *(heading for heading, _ in shown.values())]
    return TextTable(header, rows, f"{condition.bank}: {who} ({condition.population})")


def legend(condition: Condition) -> str:
    """What the words of `comparison_table` mean, a line for each."""
    tests, real, scale = condition.tests, bool(condition.criterion), lead(condition.tests).scale
    forms: dict[str, list[str]] = {}
    for name, kind in condition.forms.items():
        forms.setdefault(kind, []).append(name)
    designs = _names(test.name for test in tests if test.adaptive and not test.routes)
    panels = _names(test.name for test in tests if test.routes)
    deciding = _names(t.name for t in tests if t.adaptive and t.scale.decisions_only)
    levels = [
        f"{c.name} from {cut_rule(scale, k)}" for k, c in enumerate(scale.cuts) if c.opens_level
    ]
    precision = {
        "rmse": "RMSE: the typical distance of a score from true ability; 0 is perfect.",
        "reliability": "Reliability: how closely scores follow true ability (r²); 1 is perfect.",
        "correlation": "Agreement: a score's correlation with the criterion, which has errors too.",
    }
    at_percentile, at_level = (
        (
            "Differ: people on the other side of that percentile by the criterion.",
            "Differ: people on the other side of a level's start by the criterion",
        )
        if real
        else (
            "Wrong: people wrongly passed or failed by a pass mark at that percentile.",
            "Wrong: people on the wrong side of a level's start",
        )
    )
    lines = [
        *(f"{_names(names)}: {_FORMS[kind]}." for kind, names in forms.items()),
        forms and designs and f"Adaptive designs: {designs}.",
        panels and f"{panels}: adapting between modules, in which candidates can go back.",
        deciding and f"Built for decisions, so rough by design far from the cuts: {deciding}.",
        len({test.scoring for test in tests if not test.adaptive}) > 1
        and "Scored by: EAP weighs each item's answer, not only their sum.",
        precision[precision_of(condition)[0]],
        not real and scale.line(COMPOSITE) and "Scaled RMSE: the typical error of a scaled score.",
        scale.composite.cuts and f"{at_percentile}\nPercentiles are of {ranked_among(scale)}.",
        levels and f"{at_level}: {listing(levels)}.",
        _known(condition, "out_of_time")
        and "Out of time: the share whom a limit cut short. What was left counts as guessed.",
        "Top item: the share who are given the most used item; lower is more secure.",
    ]
    return "\n".join(line for line in lines if isinstance(line, str) and line)


def _names(names: Iterable[str]) -> str:
    """A name with a comma of its own, as a sweep gives, is quoted."""
    return listing((f'"{name}"' if "," in name else name for name in names), 4)


def _fitted(table: TextTable) -> TextTable:
    """With as many words shortened as it takes to fit a terminal."""
    lines = [list(map(str, line)) for line in (table.header, *table.rows)]
    for word, short in _SHORTER.items():
        columns = ("\n".join(column).split("\n") for column in zip(*lines, strict=True))
        if sum(max(map(len, column)) + 2 for column in columns) - 2 > _WIDTH:
            lines = [[short if text == word else text for text in line] for line in lines]
    return TextTable(lines[0], lines[1:], table.title)


def _known(condition: Condition, metric: str) -> bool:
    return not all(np.isnan(test.metrics.get(metric, np.nan)) for test in condition.tests)
