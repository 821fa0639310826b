"""The HTML pages of a comparison and of a simulation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import nan

from cat_engine.report import plots
from cat_engine.report.comparison import basis, comparison_table, legend
from cat_engine.report.page import Block, Code, Heading, Plot, Table, Verdict, page
from cat_engine.report.performance import (
    COLUMNS,
    cell,
    cut_name,
    lead,
    routes_table,
    scored_by,
)
from cat_engine.report.text import Text, TextTable
from cat_engine.simulation.performance import Condition, Performance, cut_metric

_MOST_PLOTTED = 12


def study_page(name: str, conditions: Sequence[Condition], settings: str) -> str:
    """One self-contained HTML page: verdicts and tables, then plots, then the settings."""
    several = len(conditions) > 1
    blocks: list[Block] = []
    for condition in conditions:
        table = comparison_table(condition)
        blocks += [Heading(table.title)] * several
        blocks += [Verdict(condition.verdict), basis(condition)]
        blocks.append(Table(table.header, table.rows, legend(condition)))
        blocks += [Table(*routes) for routes in routes_table(condition.tests)]
    for condition in conditions[:_MOST_PLOTTED]:
        where = f": {condition.bank} ({condition.population})" * several
        details = _agreement(condition) if condition.criterion else _details(condition)
        blocks += [Heading(b.text + where) if isinstance(b, Heading) else b for b in details]
    if len(conditions) > _MOST_PLOTTED:
        blocks.append(f"Only the first {_MOST_PLOTTED} conditions are plotted.")
    blocks += [
        Heading("Settings"),
        "Save this as study.toml in the folder where the study was run. Then "
        "“cat-engine compare study.toml” gives these figures again. "
        "Add “--rules FILE.py” if a design has a rule of your own.",
        Code(settings),
    ]
    return page(name, blocks, "" if several else table.title)


def simulation_page(text: Text, test: Performance, replay: bool) -> str:
    """The simulation's `text`, and then its plots."""
    table, *others = (part for part in text if isinstance(part, TextTable))
    blocks: list[Block] = [Table(table.header, table.rows, str(text[-1]))]
    blocks += [Table(*other) for other in others]
    if replay:
        blocks.append("Below, “true ability” is a person's EAP from all their answers.")
    return page(table.title, [*blocks, *_details(Condition("", "", (test,)), replay)])


def _details(condition: Condition, replay: bool = False) -> Iterator[Block]:
    tests, sections = condition.tests, plots.sections_of(condition)
    yield Heading("Precision")
    if len(tests) > plots.MOST_LINES:
        yield f"The curves are those of the first {plots.MOST_LINES} tests."
    yield Plot(plots.accuracy(condition), "Error and bias of the overall score along true ability.")
    for section in sections if len(sections) > 1 else ():
        yield Plot(plots.accuracy(condition, section), f"The same for {section} alone.")
    yield Plot(
        plots.information(condition),
        "The information I of the items that examinees were given, at their true ability, "
        "and the reliability I / (I + 1) that it gives where the SD of θ is 1.",
    )
    if len(tests) > 1:
        yield Plot(
            plots.efficiency(condition), "What each test's precision costs. Top left is best."
        )
    formats = {
        "reliability": ("Reliability", ".4f"),
        "rmse": COLUMNS["rmse"],
        "bias": COLUMNS["bias"],
        "coverage": ("90% intervals cover", ".1%"),
    }
    if not replay:
        yield _with_errors(tests, formats)
    if cuts := condition.cuts:
        yield Heading("Decisions")
        yield Plot(plots.passing(condition), "The chance of passing. A perfect test is a step.")
        yield Plot(plots.calibration(condition), "Reported chances are right on the diagonal.")
        kinds = {"false_pass": "Wrongly passed", "false_fail": "Wrongly failed"}
        formats = {
            cut_metric(kind, cut): (f"{words} at {cut_name(cut)}", ".2%")
            for cut in cuts
            for kind, words in kinds.items()
        }
        yield _with_errors(tests, formats)
    if lead(tests).categories and (len(tests) > 1 or lead(tests).scale.settings.levels == "afqt"):
        yield _levels(tests)
    yield from _security(condition)


def _agreement(condition: Condition) -> Iterator[Block]:
    """For real answers. Curves along a criterion with errors of its own would mostly show those."""
    yield Heading("Agreement with the criterion")
    yield Plot(plots.efficiency(condition), "What each test's agreement costs. Top left is best.")
    formats = {"correlation": ("Correlation", ".4f"), "rmse": ("RMS difference", ".3f")}
    for cut in condition.cuts:
        formats[cut_metric("wrong", cut)] = f"Differ at {cut_name(cut)}", ".2%"
    caption = "Each ± is one standard error, from the sampling of people but not of items."
    yield replace(_with_errors(condition.tests, formats), caption=caption)
    yield from _security(condition)


def _security(condition: Condition) -> Iterator[Block]:
    yield Heading("Length and security")
    yield Plot(plots.lengths(condition), "How many scored items examinees answer.")
    yield Plot(plots.exposure(condition), "Lower is safer: fewer people have seen any one item.")


def _with_errors(tests: tuple[Performance, ...], formats: dict[str, tuple[str, str]]) -> Table:
    def both(test: Performance, metric: str, spec: str) -> str:
        value, error = test.metrics.get(metric, nan), test.errors.get(metric, nan)
        return f"{cell(value, spec)} ± {cell(error, spec.lstrip('+'))}"

    rows = [
        [t.name, scored_by(t), *(both(t, m, f) for m, (_, f) in formats.items())] for t in tests
    ]
    header = ["Test", "Scored by", *(title for title, _ in formats.values())]
    return Table(header, rows, "Each ± is one Monte Carlo standard error.")


def _levels(tests: tuple[Performance, ...]) -> Table:
    first = lead(tests)
    true = first.true_categories
    rows = [
        [t.name, scored_by(t), *(f"{share:.1%}" for share in t.categories.values())]
        for t in tests
        if t.categories.keys() == true.keys()
    ]
    kind = "in each category" if first.scale.settings.levels == "afqt" else "at each level"
    return Table(
        ["Test", "Scored by", *true],
        [["True ability", "", *(f"{share:.1%}" for share in true.values())], *rows],
        f"The share of examinees reported {kind}.",
    )
