"""From what a test must do to a design that does it."""

import textwrap
import tomllib
import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from cat_engine.adaptive.design import Design
from cat_engine.adaptive.rules.exposure import Capped
from cat_engine.api.banks import BankSource, load_bank
from cat_engine.api.designs import (
    DesignSource,
    bank_for,
    design_from,
    design_text,
    load_design,
    read_toml,
)
from cat_engine.api.simulation import Simulation, simulate
from cat_engine.errors import InputError, listing, printable, unknown
from cat_engine.formats.files import replacing
from cat_engine.report import designing
from cat_engine.report.text import Text
from cat_engine.scoring.checks import check_for_new_scores
from cat_engine.scoring.settings import UNITS, Unit
from cat_engine.simulation.gaps import gaps_of
from cat_engine.simulation.needs import Need
from cat_engine.simulation.performance import cut_metric
from cat_engine.simulation.search import Candidates, Found, search
from cat_engine.simulation.tradeoff import ERROR
from cat_engine.spec import explained
from cat_engine.types import Progress

if TYPE_CHECKING:
    import polars as pl

_ANY_STOPPING = {"stopping": {"max_items": 1}}  # A base's own is replaced, so it need have none.
_FEWEST_EXAMINEES = 200


class DesignSearch:
    """What `find_design` returns.

    Attributes:
        met: Whether the need is met, with a margin for Monte Carlo error.
        design: The design that meets it, or None.
        simulation: New examinees on that design, or else on the nearest to the need.
        seed: The seed of that simulation.
        checks: Each part of the need, beside the simulation's figure.
        gaps: If the need is not met, where new items would help most.
    """

    def __init__(self, candidates: Candidates, found: Found) -> None:
        self.checks, self.seed = found.checks, found.seed
        self.met = all(check.met for check in found.checks)
        self.design = found.design if self.met else None
        self.simulation = simulation = cast(Simulation, found.simulation)
        decisions = any(check.kind == "wrong" and not check.met for check in found.checks)
        gaps = gaps_of(candidates.plan, simulation.performance, simulation.scores, decisions)
        self.gaps = () if self.met else gaps
        provisional = candidates.plan.provisional or candidates.plan.predicted
        self._outcome = designing.Outcome(
            candidates.need, found, self.gaps, simulation.assumed, provisional
        )

    def __repr__(self) -> str:
        return f"<{designing.verdict(self._outcome)}>"

    def frame(self) -> "pl.DataFrame":
        """Tabulate the trade-off, as the search estimated it.

        Returns:
            A row for each `min_value` tried: mean items and minutes, reliability, and wrong
            decisions at each cut.
        """
        import polars as pl

        thresholds, figures = self._outcome.found.tradeoff
        wrong = (cut_metric("wrong", cut) for cut in self.simulation.performance.cuts)
        columns = dict(zip(["items", "minutes", "reliability", *wrong], figures.T, strict=True))
        columns["reliability"] = 1 - figures[:, ERROR]
        return pl.DataFrame({"min_value": thresholds} | columns, nan_to_null=True)

    def to_dict(self) -> dict[str, Any]:
        """Gather everything, for JSON.

        Returns:
            The need, its checks, the design or None, the trade-off, the gaps and the simulation.
        """
        return {
            "format": "cat-engine/design-search",
            "version": 1,
            "need": self._outcome.need.model_dump(exclude_none=True),
            "met": self.met,
            "checks": [check._asdict() | {"met": check.met} for check in self.checks],
            "design": self.design and tomllib.loads(self.to_toml()),
            "tradeoff": self.frame().to_dicts(),
            "gaps": [gap._asdict() for gap in self.gaps],
            "seed": self.seed,
            "simulation": self.simulation.to_dict(),
        }

    def text(self) -> Text:
        """Say whether the need is met, and how.

        Returns:
            What `cat-engine design` prints.
        """
        return designing.design_text(self._outcome)

    def report(self) -> str:
        """Draw the trade-off between length and accuracy.

        Returns:
            A self-contained HTML page.
        """
        return designing.design_page(self._outcome, self.to_toml() if self.met else "")

    def to_toml(self) -> str:
        """Write the design out.

        Returns:
            The text of a design file, with the need and its check in a comment.

        Raises:
            InputError: The need is not met.
        """
        if self.design is None:
            raise InputError("the need is not met, so there is no design to write")
        lines = (textwrap.wrap(printable(line), 98) for line in designing.preface(self._outcome))
        comment = "".join(f"# {line}\n" for wrapped in lines for line in wrapped)
        stopping = self.design.stopping.model_dump(exclude_defaults=True, exclude_none=True)
        chosen = {"selection": self.design.selection.model_dump(), "stopping": stopping}
        body = design_text(self.design, first=chosen)
        note = "# Exposure prices for this bank. Any change above has them fitted again.\n"
        return f"{comment}\n" + body.replace("\n[exposure.fit]\n", f"\n{note}[exposure.fit]\n")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the design's file.

        Args:
            path: Where. A file that is there is replaced.

        Raises:
            InputError: The need is not met, or the file cannot be written.
        """
        text = self.to_toml()
        with replacing(path) as temporary:
            temporary.write_text(text, "utf-8")


def find_design(
    bank: BankSource,
    *,
    reliability: float | None = None,
    wrong: float | None = None,
    items: float | None = None,
    minutes: float | None = None,
    exposure: float | None = None,
    min_items: int | None = None,
    max_items: int | None = None,
    base: DesignSource | None = None,
    cut: float | Sequence[float] = (),
    cut_unit: Unit | None = None,
    group: str | int | None = None,
    age: float | None = None,
    strand_correlation: float | None = None,
    examinees: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: Progress | None = None,
) -> DesignSearch:
    """Find the shortest design that meets a need or, given only a length, the best within it.

    Args:
        bank: A bank, a bundled bank's name, a file or a table.
        reliability: The least, for the composite.
        wrong: The greatest share of wrong decisions at each cut, such as 0.05.
        items: The most scored items, on average.
        minutes: The most minutes, on average. Without `items`, it is time that is kept short.
        exposure: The greatest share of examinees who see any one item. By default the base's cap,
            if it has one; 1 is no cap.
        min_items: The fewest that anyone answers in each section. By default 2.
        max_items: The most that anyone answers in all, shared evenly among the sections.
        base: A design that gives all but the selection and the stopping: the scale, cuts, prior,
            content, timing and tryouts. By default, strands keep the bank's proportions.
        cut: One or more, for a base that has none.
        cut_unit: Theirs: `theta`, `scaled`, `percentile` or `percent` right.
        group: The examinees', for a base with norms or starts by group. By default the middle.
        age: The same for norms by age, in years.
        strand_correlation: Between the strands of a section. By default, that of `simulate`.
        examinees: How many check the design. More need less margin, and so allow a shorter test.
            By default, from 5,000 to 100,000 by its length.
        seed: The same seed gives the same design.
        workers: How many processes may work. By default, one for each core.
        progress: Called with how much is done, and how much there is.

    Returns:
        The design and its check; or, if the bank cannot meet the need, what it can reach and where
        it lacks items.

    Raises:
        InputError: No need is stated, it is out of range, or the bank or the base lacks the cuts or
            the times to judge it by.
    """
    standard = _with_cuts(_base(base), np.atleast_1d(cut).tolist(), cut_unit)
    if exposure is None and isinstance(standard.exposure, Capped):
        exposure = standard.exposure.max_rate
    with explained("the need"):
        need = Need(
            reliability=reliability,
            wrong=wrong,
            items=items,
            minutes=minutes,
            exposure=None if exposure == 1 else exposure,
            min_items=min_items,
            max_items=max_items,
        )
    if not (need.has_aim or items or minutes or max_items):
        raise InputError("state a need: `reliability=`, `wrong=`, `items=` or `minutes=`")
    if examinees is not None and examinees < _FEWEST_EXAMINEES:
        raise InputError(f"a check needs `examinees={_FEWEST_EXAMINEES}` or more")
    loaded = bank_for(load_bank(bank), standard.but(selection="answer_value"))
    truth = {} if strand_correlation is None else {"strand_correlation": strand_correlation}

    def simulated(design: Design, size: int, seed: int) -> Simulation:
        return simulate(
            loaded,
            design,
            examinees=size,
            seed=seed,
            group=group,
            age=age,
            truth=truth,
            workers=workers,
        )

    candidates = Candidates(loaded, standard, need, simulated)
    _check(candidates)
    found = search(candidates, examinees, seed, progress or (lambda done, total: None))
    return DesignSearch(candidates, found)


def _base(source: DesignSource | None) -> Design:
    """Without a name, which its file will give it, and free to choose across sections."""
    if source is None:
        base = Design(
            content={"proportions": "bank"}, timing={"allow_pause": True}, **_ANY_STOPPING
        )
    elif isinstance(source, Design) or not (path := Path(source)).is_file():
        base = load_design(source)
    else:
        settings = read_toml(path)
        base = design_from(settings if "panels" in settings else settings | _ANY_STOPPING, path)
    if base.panels:
        raise InputError("the search is for an adaptive test, so its base cannot have panels")
    in_order = base.timing.section_minutes or "interleave" in base.model_fields_set
    return base.but(
        name="design",
        interleave=base.interleave or not in_order,
        borrow=False,
        start=base.start.but(theta=None),
    )


def _with_cuts(base: Design, cuts: list[float], unit: Unit | None) -> Design:
    if bool(cuts) != bool(unit):
        raise InputError(f"give both `cut=` and `cut_unit=`, which is one of {listing(UNITS)}")
    if unit is None:
        return base
    if unit not in UNITS:
        raise unknown("unit", unit, UNITS)
    if base.composite.cuts or base.scale.levels not in (None, (), "afqt"):
        raise InputError("the base design has cuts of its own: change them there, or drop `cut=`")
    names = ["Fail", "Pass"] if len(cuts) == 1 else [f"Level {k + 1}" for k in range(len(cuts) + 1)]
    with explained("the cuts"):
        if unit == "percentile":
            return base.but(composite=base.composite.but(cuts=sorted(cuts)))
        above = ({"name": n, unit: cut} for n, cut in zip(names[1:], sorted(cuts), strict=True))
        return base.but(scale=base.scale.but(levels=[{"name": names[0]}, *above]))


def _check(candidates: Candidates) -> None:
    """Refuse a need that could not be judged."""
    need, plan, bank = candidates.need, candidates.plan, candidates.bank
    check_for_new_scores(plan.scale, None if plan.design.scoring.personal_prior else plan.prior)
    if need.wrong and not plan.scale.cuts:
        raise InputError(
            "`wrong=` needs a cut: give `cut=` and `cut_unit=`, or a `base=` design that has one"
        )
    if need.minutes and len(untimed := plan.positions[np.isnan(bank.seconds[plan.positions])]):
        ids = listing((bank.ids[position] for position in untimed), 4)
        raise InputError(f"`minutes=` needs the bank's `seconds` for {ids}; or give `items=`")
    least = sum(plan.pools[section].min_items for section in plan.scored)
    if least > (most := min(need.items or least, need.max_items or least)):
        raise InputError(
            f"the sections take at least {least} items, which is over {most:g}; lower `min_items=`"
        )
    if candidates.solves:
        warnings.warn(
            "the base's content needs a shadow test for every answer, so this will take minutes",
            stacklevel=3,
        )
