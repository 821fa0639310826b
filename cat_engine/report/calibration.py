"""The text and the page of a calibration. Only the page loads matplotlib."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from cat_engine.bank.item import STEP_COLUMNS
from cat_engine.calibration import MIN_ANSWERS, Status
from cat_engine.calibration.diagnostics import Diagnostics
from cat_engine.calibration.diagnostics.decisions import DecisionQuality
from cat_engine.calibration.diagnostics.dif import Dif
from cat_engine.calibration.diagnostics.flags import LEAST_ANSWERS
from cat_engine.calibration.sections import Section
from cat_engine.errors import listing
from cat_engine.report.text import Text, TextTable

if TYPE_CHECKING:
    from cat_engine.report.page import Block

Record = dict[str, Any]
"""An item's or a section's statistics, as plain values."""

_MOST_ROWS, _MOST_FLAGS, _MOST_NAMED = 60, 30, 8  # in the text
_MOST_PEOPLE = 20  # on the page
_STATISTICS = {
    "id": "Item",
    "status": "Status",
    "infit": "Infit",
    "outfit": "Outfit",
    "fit": "χ²",
    "fit_df": "df",
    "fit_p": "p",
    "drift_gap": "Drift",
    "drift_p": "Drift p",
}
_HEADERS = {
    "id": "Item",
    "proportion": "Right",
    "mean": "Mean",
    "correlation": "r",
    "infit": "Infit",
    "outfit": "Outfit",
}


def calibration_text(
    sections: Mapping[str, Section], items: list[Record], decisions: Sequence[DecisionQuality] = ()
) -> Text:
    by_section = _by_section(items).items()
    text = [part for name, own in by_section for part in _section_text(sections[name], own)]
    return [*text, _decision_table(decisions, "Decisions")] if decisions else text


def calibration_notes(section: Section) -> Iterator[str]:
    """What must still be said when the bank is printed in place of the text."""
    yield f"{_headline(section)}. {section.scale}"
    yield from section.notes
    yield from _left_out_lines(section, _MOST_NAMED)
    if section.flags:
        yield f"{len({flag.item for flag in section.flags})} flagged; see the report or the JSON."


def calibration_page(
    sections: Mapping[str, Section],
    items: list[Record],
    subtitle: str,
    decisions: Sequence[DecisionQuality] = (),
) -> str:
    from cat_engine.report.page import Heading, Table, page

    by_section = _by_section(items).items()
    blocks = [block for name, own in by_section for block in _section_blocks(sections[name], own)]
    if decisions:
        caption = (
            "Accuracy is the share of these people on the same side of the cut as their true "
            "score. Consistency is the share who would get the same decision from a retest."
        )
        blocks += [Heading("Decisions"), Table(*_decision_table(decisions, caption))]
    return page("Calibration", blocks, subtitle)


def _section_text(section: Section, records: list[Record]) -> Iterator[str | TextTable]:
    yield "\n".join([_headline(section), *_fit_lines(section), *_score_lines(section)])
    shown, flagged = records, {flag.item for flag in section.flags}
    if len(records) > _MOST_ROWS:
        shown = [record for record in records if record["id"] in flagged][:_MOST_FLAGS]
    if shown:
        yield TextTable(*_item_table(shown, brief=True))
    if (found := section.diagnostics) and found.dif:
        yield _dif_line(found.dif)
        table = _dif_table(found, "DIF of class B or C, or flagged", _dif_flagged(section))
        if table.rows:
            yield table._replace(rows=table.rows[:_MOST_FLAGS])
    lines = [f"{flag.item}: {flag.text}" for flag in section.flags[:_MOST_FLAGS]]
    lines = [*(lines or [_no_flags(section)]), *_left_out_lines(section, _MOST_NAMED)]
    if len(shown) < len(records) or len(section.flags) > _MOST_FLAGS:
        lines.append(f"The report and the JSON give all {len(records):,} items and every flag.")
    yield "\n".join(lines)


def _section_blocks(section: Section, records: list[Record]) -> Iterator["Block"]:
    from cat_engine.report.calibration_plots import plot_curves, plot_groups, plot_overview
    from cat_engine.report.page import Heading, Plot, Table, Verdict

    flagged = list(dict.fromkeys(flag.item for flag in section.flags))
    yield Heading(_headline(section))
    yield Verdict(" ".join(_fit_lines(section)))
    yield from _left_out_lines(section, len(records))
    if (found := section.diagnostics) is None:
        return
    if flagged:
        yield Table(["Item", "Finding"], [(f.item, f.text) for f in section.flags], "Flags")
    else:
        yield _no_flags(section)
    yield from _score_lines(section)
    yield Plot(plot_overview(found, flagged), "The items, reliability and the people")
    yield Plot(
        plot_curves(found, flagged), "Item curves: flagged items first, then the most answered"
    )
    yield Table(*_item_table(records), "Parameters, on scaling 1")
    if found.fit.max_score.max() > 1:
        yield Table(*_score_counts(found))
    names = [name for name in _STATISTICS if name in records[0]]
    rows = [[f"{r[n]:g}" if n == "fit_df" and r[n] > 0 else r[n] for n in names] for r in records]
    yield Table([_STATISTICS[name] for name in names], rows, f"Item fit ({found.item_fit_name})")
    if found.classical.options is not None:
        yield Table(*_distractors(found.fit.responses.options, records))
    if len(worst := found.misfitting[:_MOST_PEOPLE]):
        people = zip(
            found.ids[worst], found.people.theta[worst], found.people.fit[worst], strict=True
        )
        yield Table(["Person", "θ", "lz*"], list(people), "The people who fit worst")
    if found.dif:
        yield Heading(f"{section.name}: differential item functioning")
        yield _dif_line(found.dif)
        yield Plot(
            plot_groups(found, _dif_flagged(section)),
            "Each group's mean score along θ, as a share of the highest, for the items that differ "
            "most",
        )
        caption = (
            "A negative D-DIF means that the focal group scores lower, and SMD says by how many "
            "points. The last two columns test whether the slopes differ, which is non-uniform DIF."
        )
        yield Table(*_dif_table(found, caption))


def _score_counts(found: Diagnostics) -> TextTable:
    fit = found.fit
    rows = [
        [item, *(f"{n:,.0f}" if score <= top else None for score, n in enumerate(counts))]
        for item, top, counts in zip(
            fit.responses.items, fit.max_score, found.classical.counts.T, strict=True
        )
    ]
    header = ["Item", *map(str, range(len(found.classical.counts)))]
    return TextTable(header, rows, "How many people got each score")


def _distractors(labels: Sequence[str], records: list[Record]) -> TextTable:
    rows = []
    for record in records:
        cells = {
            o["option"]: f"{o['proportion']:.0%} ({o['correlation']:+z.2f}){'*' * o['key']}"
            for o in record["options"]
        }
        rows.append([record["id"], *(cells.get(name) for name in labels)])
    caption = "Options: the share who chose each, and its correlation with the rest; * is the key"
    return TextTable(["Item", *labels], rows, caption)


def _dif_flagged(section: Section) -> list[str]:
    return [flag.item for flag in section.flags if flag.kind == "dif"]


def _dif_line(dif: Dif) -> str:
    classes = dif.mh.ets_class
    counts = [f"{(classes == name).sum():,} {name}" for name in "ABC"]
    if unknown := int((classes == "").sum()):
        counts.append(f"{unknown:,} not compared")
    return (
        f"Mantel–Haenszel DIF of {listing(dif.focal)} against the reference group {dif.reference}, "
        f"matched on {dif.matched_on}. ETS classes: {', '.join(counts)}."
    )


def _dif_table(found: Diagnostics, title: str, flagged: Sequence[str] | None = None) -> TextTable:
    """Every comparison; or only those of class B or C, and the worst of each `flagged` item."""
    assert found.dif is not None
    dif, items = found.dif, found.fit.responses.items
    mh, curves, classes = dif.mh, dif.curves, dif.mh.ets_class
    shown = classes != ""
    if flagged is not None:
        worst = (np.arange(len(dif.focal))[:, None] == dif.most) & np.isin(items, flagged)
        shown &= (classes != "A") | worst
    columns = mh.delta, mh.se, mh.smd, mh.chi_square, mh.p, classes, curves.slope**2, curves.slope_p
    rows = [
        [items[j], dif.focal[group], *(values[group, j].item() for values in columns)]
        for j, group in np.argwhere(shown.T)
    ]
    header = ["Item", "Focal", "MH D-DIF", "SE", "SMD", "χ²", "p", "Class", "Slope χ²", "Slope p"]
    return TextTable(header, rows, title)


def _decision_table(decisions: Sequence[DecisionQuality], title: str) -> TextTable:
    header = ["Cut", "θ", "Passed", "Accuracy", "False pass", "False fail", "Consistency", "Kappa"]
    return TextTable(header, decisions, title)


def _no_flags(section: Section) -> str:
    """No flag is good news only of the items that could be checked."""
    fit = section.fit
    checked = int((fit.usable & (fit.answers >= LEAST_ANSWERS)).sum()) if section.diagnostics else 0
    if checked == len(fit.status):
        return "No item is flagged."
    if not checked:
        return "No item could be checked."
    return (
        f"Only {checked:,} of {len(fit.status):,} items could be checked. None of them is flagged."
    )


def _headline(section: Section) -> str:
    fit = section.fit
    counts = f"{fit.status.count(Status.ESTIMATED):,} of {len(fit.status):,} items estimated"
    return f"{section.name}: {fit.model_name}, {fit.responses.sample_size:,.0f} people, {counts}"


def _fit_lines(section: Section) -> Iterator[str]:
    fit = section.fit
    yield section.scale
    if fit.solution is None:
        return
    if fit.solution.likelihood.free[len(fit.solution.columns) :].any():
        for group, (mean, sd) in fit.populations.items():
            whose = f"Group {group}" if len(fit.populations) > 1 else "These people"
            yield f"{whose}: mean θ {mean:z.2f}, SD {sd:.2f}."
    outcome = "Converged" if fit.converged else "DID NOT CONVERGE"
    outcome += f" in {fit.iterations} iterations"
    if lost := int((~fit.usable).sum()):
        outcome += f", but with NO PARAMETERS for {lost:,} of the {len(fit.status):,} items"
    criteria = f"AIC {fit.aic:,.1f}, BIC {fit.bic:,.1f}"
    yield f"{outcome}. Log-likelihood {fit.log_likelihood:,.2f}, {criteria}."
    yield from section.notes


def _score_lines(section: Section) -> Iterator[str]:
    if (found := section.diagnostics) is None:
        return
    yield f"Reliability {found.reliability.marginal:.2f}. {_alpha(found)}"
    answers = found.fit.answers[found.fit.estimated]
    if len(answers) and np.median(answers) < MIN_ANSWERS:
        yield "Fit and reliability are flattered: the items were fitted to these same few people."
    if found.judged:
        yield f"Person fit flags {found.misfit_share:.1%} of people; chance gives up to 1%."
    for ranking in found.rankings.models if found.rankings else ():
        line = (
            f"{ranking.model.upper()} against number right: rank correlation "
            f"{ranking.correlation:.3f}, {ranking.reversed:.1%} of pairs reversed"
        )
        yield line + (f", by up to {ranking.widest} right." if ranking.widest else ".")


def _alpha(found: Diagnostics) -> str:
    if (alpha := found.alpha) is None:
        return "No coefficient alpha: too few people have totals that can be compared."
    text = f"Coefficient alpha {alpha.value:.2f}"
    if alpha.forms > 1:
        text += f", the mean of {alpha.forms:,} forms ({alpha.lowest:.2f} to {alpha.highest:.2f})"
    if alpha.share < 0.995:
        whose = "taken by" if alpha.forms > 1 else "on the complete answers of"
        text += f", {whose} {alpha.share:.0%} of people"
    turned = (found.slopes < 0) & (found.fit.max_score > 1)
    return text + ("; items that run the other way lower it." if turned.any() else ".")


def _left_out_lines(section: Section, most: int) -> Iterator[str]:
    for status, items in section.not_estimated.items():
        yield f"Not estimated, {status}: {listing(items, most)}."
    if few := int((section.fit.usable & (section.fit.answers < LEAST_ANSWERS)).sum()):
        yield f"Not checked, under {LEAST_ANSWERS} answers: {few:,} of the items."
    usable = dict(zip(section.fit.responses.items, section.fit.usable, strict=True))
    suspects = [flag.item for flag in section.flags if flag.kind == "miskey" and usable[flag.item]]
    if suspects and not section.held_back:
        yield f"Still scored, so check the key: {listing(suspects, most)}."


def _item_table(records: list[Record], brief: bool = False) -> tuple[list[str], list[list[object]]]:
    """A header and rows, without the columns that have nothing to say. To fit a terminal, a `brief`
    one of items with steps has only the slope's standard error."""
    steps = [name for name in STEP_COLUMNS if name in records[0]]
    names = ["id", "n", "mean" if steps else "proportion", "correlation"]
    for name in ("a", "b", "c", *steps):
        names += [name] if brief and steps and name != "a" else [name, f"se_{name}"]
    names += ["infit", "outfit"] if brief else []
    names = [name for name in names if any(record.get(name) for record in records)]
    rows = [[f"{r[name]:,.0f}" if name == "n" else r[name] for name in names] for r in records]
    return [_HEADERS.get(name, name.replace("se_", "SE ")) for name in names], rows


def _by_section(records: list[Record]) -> dict[str, list[Record]]:
    return {name: list(own) for name, own in groupby(records, lambda record: record["section"])}
