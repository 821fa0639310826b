"""The text and the report of `dimensions`. Only the report loads matplotlib and Jinja."""

from collections.abc import Iterator
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cat_engine.dimensionality import ALL, REVERSED, Findings, Indices, Structure
from cat_engine.dimensionality.significance import significant
from cat_engine.errors import listing
from cat_engine.report.text import Text, TextTable
from cat_engine.types import Bools, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from cat_engine.report.page import Block

CLOSE_RMSEA, FAIR_RMSEA, POOR_RMSEA, GOOD_RMSR, GOOD_INDEX = 0.05, 0.08, 0.10, 0.08, 0.95
"""The cutoffs of Ing, Lunney and Olsen. The last is for the TLI and the CFI."""
CUTOFFS = (
    f"Cutoffs: RMSEA under {CLOSE_RMSEA} is a close fit, and up to {FAIR_RMSEA} fair; "
    f"RMSR {GOOD_RMSR} or less; TLI and CFI {GOOD_INDEX} or more."
)
_NO_STAR = "\N{FIGURE SPACE}"  # keeps a column aligned
_SCREE = 12
"""How many eigenvalues are plotted."""


def dimensions_text(found: Findings) -> Text:
    return [
        _sample(found),
        _exploration(found, "Eigenvalues"),
        _significance(found, "Significant loadings"),
        _confirmation(found, "Confirmatory fit (DWLS)", adjusted=False),
        _confirmation(found, "Adjusted fit", adjusted=True),
        CUTOFFS,
        *([_correlations(found, "Latent correlations")] if found.pairs else []),
        *(
            [_pooled(found, "Pooled against separate parameters")]
            if found.pooled_parameters
            else []
        ),
        "\n".join([*_caveats(found), *verdicts(found)]),
    ]


def dimensions_page(found: Findings) -> str:
    from cat_engine.report.page import page

    return page("Dimensions", _blocks(found), _sample(found))


def _sample(found: Findings) -> str:
    text = f"{found.people:,.0f} people and {len(found.items)} items"
    if found.explored_on == found.people:
        return f"{text}; the whole sample both explores and confirms."
    return f"{text}; explored on {found.explored_on:,.0f}, confirmed on {found.confirmed_on:,.0f}."


def verdicts(found: Findings) -> list[str]:
    """Whether the strands can be pooled, and which items do not belong."""
    turned = [misfit.item for misfit in found.misfits if misfit.reason == REVERSED]
    misfits = [f"{m.item} ({m.reason})" for m in found.misfits if m.reason != REVERSED]
    lines = [*(_pooling(found) if found.pairs else _single(found))]
    if turned:
        lines.append(
            f"Run against the rest of their strand or factor: {listing(turned, 30)}. To score "
            "or calibrate, reverse either these or the rest, so that high means one thing."
        )
    return [*lines, f"Does not belong: {listing(misfits)}." if misfits else "Every item belongs."]


def _caveats(found: Findings) -> list[str]:
    items: dict[str, list[str]] = {}
    for item, reason in found.left_out.items():
        items.setdefault(reason, []).append(item)
    return [*(f"Left out ({why}): {listing(ids)}." for why, ids in items.items()), *found.notes]


def _judgement(indices: Indices, rmsr: float) -> str:
    """The RMSEA in a word, and the other cutoffs that are missed."""
    grades = {"close": CLOSE_RMSEA, "fair": FAIR_RMSEA, "mediocre": POOR_RMSEA, "poor": np.inf}
    grade = next(name for name, limit in grades.items() if indices.rmsea < limit)
    met = {"RMSR": rmsr <= GOOD_RMSR, "TLI": indices.tli >= GOOD_INDEX}
    missed = [name for name, good in (met | {"CFI": indices.cfi >= GOOD_INDEX}).items() if not good]
    return f"{grade}; misses {', '.join(missed)}" if missed else grade


def _exploration(found: Findings, title: str = "") -> TextTable:
    header = ["Items", "n", "1st", "2nd", "3rd", "2nd by chance", "Above chance", "r of 2 factors"]
    rows = [
        [
            *(s.name, len(s.items), *(f"{value:.2f}" for value in s.scree.eigenvalues[:3])),
            *(f"{s.scree.chance[1]:.2f}", s.scree.factors),
            float(s.exploratory[1].correlations[0, 1]) if s.exploratory[1:] else None,
        ]
        for s in found.structures.values()
    ]
    return TextTable(header, rows, title)


def _confirmation(found: Findings, title: str, *, adjusted: bool) -> TextTable:
    rows: list[list[object]] = []
    for structure in found.structures.values():
        for fit in filter(None, (structure.one_factor, structure.by_strand)):
            own = fit.adjusted if adjusted else fit.plain
            rmsea = "{:.3f} ({:.3f}–{:.3f})".format(own.rmsea, *own.rmsea_interval).replace(
                "0.", "."
            )
            model = [structure.name, len(fit.correlations), f"{own.chi_square:.0f}", fit.df]
            rows.append([*model, rmsea, own.tli, own.cfi, fit.rmsr, _judgement(own, fit.rmsr)])
    header = ["Items", "Factors", "χ²", "df", "RMSEA (90%)", "TLI", "CFI", "RMSR", "Fit"]
    return TextTable(header, rows, title)


def _correlations(found: Findings, title: str) -> TextTable:
    rows = [
        [
            f"{pair.first} and {pair.second}",
            pair.correlation,
            None if np.isnan(pair.se) else "{:.3f} to {:.3f}".format(*pair.interval),
            f"{pair.people:,.0f}",
            pair.verdict,
        ]
        for pair in found.pairs
    ]
    return TextTable(["Strands", "Correlation", "95% interval", "People", "Verdict"], rows, title)


def _pooled(found: Findings, title: str) -> TextTable:
    rows = [
        [
            *(own.pool, own.strand),
            *(value for name in "ab" for value in (own.correlation(name), own.difference(name))),
            own.difference("c") if "c" in own.pooled else None,
            f"{own.gaps.max():.3f} ({own.items[own.gaps.argmax()]})",
        ]
        for own in found.pooled_parameters
    ]
    header = ["Pool", "Strand", "r of a", "RMSD a", "r of b", "RMSD b", "RMSD c", "Widest gap"]
    return TextTable(header, rows, title)


class Loadings(NamedTuple):
    """On one factor, each (items,)."""

    values: Floats
    standard_errors: Floats
    significant: Bools


def loadings(structure: Structure) -> dict[str, Loadings]:
    """`factor_2_of_3` is the second of three exploratory factors."""
    columns = {}
    if fit := structure.one_factor:
        own = fit.loadings, fit.standard_errors
        columns["confirmatory"] = Loadings(*own, significant(*own))
    for solution in structure.exploratory:
        own = solution.loadings, solution.standard_errors
        for k in range(factors := len(solution.correlations)):
            column = Loadings(own[0][:, k], own[1][:, k], significant(*own)[:, k])
            columns[f"factor_{k + 1}_of_{factors}"] = column
    return columns


def _significance(found: Findings, title: str) -> TextTable:
    """How many items load significantly on each factor."""
    rows = []
    for s in found.structures.values():
        counts = [significant(e.loadings, e.standard_errors).sum(axis=0) for e in s.exploratory[:3]]
        cells = [", ".join(map(str, own)) for own in counts] + [None] * (3 - len(counts))
        confirmed = s.one_factor and int(loadings(s)["confirmatory"].significant.sum())
        rows.append([s.name, len(s.items), *cells, confirmed])
    header = ["Items", "n", "1 factor", "2 factors", "3 factors", "Confirmatory"]
    return TextTable(header, rows, title)


def _pooling(found: Findings) -> Iterator[str]:
    whole, count = found.structures[ALL], len(found.strands)
    own = set(map(frozenset, found.strands.values()))
    if whole.scree.factors == count and set(map(frozenset, whole.sides(count))) == own:
        yield (
            f"{count} eigenvalues exceed chance, and {count} exploratory factors sort the items "
            "just as the strands do."
        )
    for pair in found.pairs:
        if pair.interval[1] <= -found.pool_at:
            yield f"{pair.first} and {pair.second} are opposites: reverse one, and they would pool."
    for pool in found.pools:
        if len(pool) > 1:
            least = min(p.correlation for p in found.pairs if {p.first, p.second} <= set(pool))
            yield (
                f"{', '.join(pool[:-1])} and {pool[-1]} can be pooled: their traits correlate "
                f"{least:.2f}{' or more' if pool[2:] else ''}, "
                f"and the whole 95% interval is above {found.pool_at:g}."
            )
    for verdict, text in {
        "keep apart": f"Keep apart, as they correlate below {found.pool_at:g}",
        "undecided": f"Undecided, as these data cannot place them either side of {found.pool_at:g}",
    }.items():
        if names := [f"{p.first} and {p.second}" for p in found.pairs if p.verdict == verdict]:
            yield f"{text}: {listing(names)}."


def _single(found: Findings) -> Iterator[str]:
    scree, pair = found.structures[ALL].scree, found.factors
    first, second = scree.eigenvalues[:2]
    ratio = f"the first eigenvalue is {first / second:.1f} times the second"
    if not scree.factors:
        yield "These items measure nothing in common: no eigenvalue exceeds chance."
    elif scree.factors == 1:
        yield f"The items measure one thing: {ratio}, and it alone exceeds chance."
    elif pair is None or np.isnan(pair.se):
        yield (
            f"{scree.factors} eigenvalues exceed chance, but the second factor has too few items "
            f"to test; {ratio}."
        )
    else:
        finding = {
            "pool": "The items measure one thing",
            "keep apart": "The items measure more than one thing",
            "undecided": "These data cannot tell whether the items measure one thing",
        }[pair.verdict]
        yield (
            f"{finding}: {scree.factors} eigenvalues exceed chance, and "
            f"{'with guessing allowed for, ' * (found.max_score == 1)}"
            f"the items of two factors correlate {pair.correlation:.2f} ({pair.interval[0]:.2f} to "
            f"{pair.interval[1]:.2f}), against the {found.pool_at:g} that pooling needs."
        )
        if pair.verdict != "pool":
            # Guessing adds factors of difficulty, so it leaves only the tested two to vouch for.
            sides = found.structures[ALL].sides(2 if found.max_score == 1 else scree.factors)
            named = enumerate(filter(None, sides), 1)
            yield " ".join(f"Factor {n} has {listing(side, 30)}." for n, side in named)
    yield "There are no strands to compare: name them in a bank's content, or by id (WK1, PC1)."


def _blocks(found: Findings) -> Iterator["Block"]:
    from cat_engine.report.page import Heading, Plot, Table, Verdict

    yield from map(Verdict, verdicts(found))
    yield from _caveats(found)
    if found.pairs:
        yield Heading("Can the strands be pooled?")
        caption = (
            "The correlation of two strands' traits under an item response model, which "
            "neither guessing nor unreliability lowers."
        )
        yield Table(*_correlations(found, caption))
    if found.pooled_parameters:
        yield Heading("Does pooling change the parameters?")
        yield Plot(
            _pooled_plot(found),
            "Each item's parameters, with its strand calibrated alone and in its pool.",
        )
        caption = (
            "RMSD is the root mean square difference. A gap is that between an item's two curves, "
            "as a share of its highest score."
        )
        yield Table(*_pooled(found, caption))
    yield Heading("Items")
    yield Plot(
        _items(found),
        "Left: each item's loading on one factor for its strand, with those that do not belong "
        f"or are reversed named. Right: {_kind(found)} correlations in the whole sample; "
        "grey pairs have none.",
    )
    yield Heading("How many factors?")
    yield Plot(
        _screes(found),
        f"Eigenvalues of the {_kind(found)} correlations. "
        f"{'Guessing' if found.max_score == 1 else 'Guessing or reversed wording'} can lift the "
        "second above chance although the items measure one thing.",
    )
    yield Table(*_exploration(found))
    yield Table(*_significance(found, "How many items load significantly on each factor."))
    yield Heading("Confirmatory fit")
    yield CUTOFFS
    yield Table(*_confirmation(found, "Diagonally weighted least squares.", adjusted=False))
    yield Table(*_confirmation(found, "Mean- and variance-adjusted.", adjusted=True))
    for structure in found.structures.values():
        yield Heading(f"Loadings: {structure.name}")
        yield Table(*_loadings(structure))


def _kind(found: Findings) -> str:
    return "tetrachoric" if found.max_score == 1 else "polychoric"


def _screes(found: Findings) -> "Figure":
    from cat_engine.report.style import MUTED, figure, label, legend

    result, panels = figure(len(found.structures), columns=3, height=2.7)
    for panel, structure in zip(panels, found.structures.values(), strict=True):
        values, chance = structure.scree.eigenvalues[:_SCREE], structure.scree.chance[:_SCREE]
        order = np.arange(1, len(values) + 1)
        lines = panel.plot(order, values, "o-", markersize=4)
        lines += panel.plot(order, chance, "--", color=MUTED)
        panel.locator_params("x", nbins=6, integer=True)
        panel.set_ylim(bottom=min(0, values.min()))
        label(panel, structure.name, "Factor", "Eigenvalue")
    legend(result, lines, ["Observed", "Unrelated items, 95th percentile"])
    return result


def _pooled_plot(found: Findings) -> "Figure":
    from cat_engine.report.style import MUTED, figure, label, legend

    titles = {"a": "Slope a", "b": "Difficulty b", "c": "Guessing c"}
    if not all("c" in own.pooled for own in found.pooled_parameters):
        del titles["c"]
    result, panels = figure(len(titles), columns=len(titles))
    for panel, (name, title) in zip(panels, titles.items(), strict=True):
        dots = [
            panel.plot(own.separate[name], own.pooled[name], "o", markersize=4)[0]
            for own in found.pooled_parameters
        ]
        panel.axline((panel.get_xlim()[0],) * 2, slope=1, color=MUTED, lw=1, zorder=1)
        label(panel, title, "Separate", "Pooled")
    legend(result, dots, [own.strand for own in found.pooled_parameters], 6)
    return result


def _items(found: Findings) -> "Figure":
    from cat_engine.report.style import figure, label

    result, (left, right) = figure(2, height=4)
    ordered = _dots(left, found)
    place = {item: column for column, item in enumerate(found.items)}
    columns = [place[item] for item in dict.fromkeys([*ordered, *found.items])]
    right.set_facecolor("#c9ced4")
    image = right.imshow(
        found.polychorics[np.ix_(columns, columns)], "RdBu", vmin=-1, vmax=1, interpolation="none"
    )
    result.colorbar(image, ax=right, shrink=0.8).outline.set_visible(False)
    right.grid(False)
    sizes = np.array([len(items) for items in found.strands.values()])
    names = [] if ALL in found.strands else list(found.strands)
    middles = (sizes.cumsum() - sizes / 2 - 0.5)[: len(names)]
    for axis in (left.xaxis, right.xaxis, right.yaxis):
        axis.set_ticks(middles, names)
    label(right, "Correlations")
    return result


def _dots(panel: "Axes", found: Findings) -> list[str]:
    """Plot the loadings strand by strand, and return the items in that order."""
    from cat_engine.report.style import INK, colour, label

    flagged, ordered = {misfit.item for misfit in found.misfits}, list[str]()
    for index, name in enumerate(found.strands):
        structure = found.structures[name]
        loadings = structure.exploratory[0].loadings[:, 0]
        places = len(ordered) + np.arange(len(loadings))
        panel.plot(places, loadings, "o", color=colour(index), markersize=4)
        for item, x, y in zip(structure.items, places, loadings, strict=True):
            if item in flagged:
                panel.plot(x, y, "o", color=INK, markersize=9, fillstyle="none")
                panel.annotate(item, (x, y), (7, -3), textcoords="offset points", size=8)
        ordered += structure.items
    panel.set_ylim(min(0, panel.get_ylim()[0]), max(1, panel.get_ylim()[1]))
    panel.grid(False, axis="x")
    label(panel, "Loadings", y="Loading")
    return ordered


def _loadings(structure: Structure) -> TextTable:
    columns = loadings(structure)
    header = ["Item", *(name.replace("_", " ").capitalize() for name in columns)]
    cells = (
        [
            f"{value:z.2f} ({se:.2f}){'*' if marked else _NO_STAR}"
            for value, se, marked in zip(*column, strict=True)
        ]
        for column in columns.values()
    )
    rows = list(zip(structure.items, *cells, strict=True))
    correlations = [
        f"With {len(r)} factors: "
        + ", ".join(f"r{a + 1}{b + 1} = {r[a, b]:.2f}" for a, b in combinations(range(len(r)), 2))
        + "."
        for r in (solution.correlations for solution in structure.exploratory[1:])
    ]
    caption = (
        "Standard errors are in brackets, and * is significant at 5% over all of a solution's "
        "loadings. Exploratory factors are oblimin-rotated."
    )
    return TextTable(header, rows, " ".join([caption, *correlations]))
