"""Simulating one design or form, and the result."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cat_engine.adaptive.pool import NONE
from cat_engine.api.banks import BankSource, load_bank
from cat_engine.api.conditions import Sampler, scale_for_forms, with_some_cuts
from cat_engine.api.designs import AdaptiveTest, DesignSource, bank_for, load_design, usual_design
from cat_engine.bank import Bank, Responses
from cat_engine.errors import InputError, unknown
from cat_engine.formats.tables import Columns
from cat_engine.forms import Form
from cat_engine.irt import ItemModel, Prior
from cat_engine.report.performance import simulation_text
from cat_engine.report.text import Text
from cat_engine.scoring.scores import Scores
from cat_engine.simulation.arms import AdaptiveArm, Arm, FormArm, Judging
from cat_engine.simulation.examinees import Population
from cat_engine.simulation.performance import assumed_line
from cat_engine.simulation.placement import Placement
from cat_engine.simulation.replay import replayed
from cat_engine.simulation.run import Keep, Runner, Trial
from cat_engine.simulation.tally import Records, true_levels
from cat_engine.simulation.truth import Truth
from cat_engine.spec import explained
from cat_engine.types import Bools, Floats, Ints, Progress, TableSource

if TYPE_CHECKING:
    import polars as pl

    from cat_engine.api.responses import ResponseSource

MAX_KEPT_BYTES = 8 * 2**30


class Simulation:
    """What `simulate` returns: the figures, and arrays with a row for each examinee.

    In a replay of real answers, the "true" values are EAP scores from all of a person's answers.
    Asking for an array that `keep` left out raises `AttributeError`.

    Attributes:
        performance: Every figure and curve.
        metrics: The figures, by name.
        errors: Their Monte Carlo standard errors.
        bank: The bank that the test used.
        assumed: All that the figures assume, in a line.
        sections: Those of the test, in the order of the arrays' columns.
        size: How many examinees there were.
        population: Who they were, in words, with any group or age that was assumed.
        replayed: The real answers, in a replay.
        scores: Everyone's scores. The next eight are its arrays.
        theta: (examinees, sections): the estimates.
        se: (examinees, sections): their standard errors.
        items: (examinees, sections): scored items answered.
        composite: (examinees,): the composite's estimate.
        composite_se: (examinees,): its standard error.
        percentile: (examinees,): its percentile.
        chances: (examinees, cuts): the probability that the true composite reaches each cut.
        passed: (examinees, cuts): whether the reported one does.
        true_theta: (examinees, sections): the true abilities.
        true_composite: (examinees,): their composite.
        minutes: (examinees,): the time taken.
        reasons: (examinees, sections): why each stopped, as a place in `reason_names`.
        reason_names: The reasons for which this test can stop.
        given: Bank positions or -1: each section's items in order, and then the tryout items.
        signs: The answers to `given`: the score, with -1 for a score of 0, and 0 for none.
    """

    scores: Scores
    theta: Floats
    se: Floats
    items: Ints
    composite: Floats
    composite_se: Floats
    percentile: Floats
    chances: Floats
    passed: Bools
    true_theta: Floats
    true_composite: Floats
    minutes: Floats
    reasons: Ints
    given: Ints
    signs: Ints

    def __init__(self, trial: Trial, keep: Keep, runner: Runner, population: str) -> None:
        if keep not in get_args(Keep):
            raise unknown("value of keep called", keep, get_args(Keep))
        self.bank, self.sections = trial.arm.bank, trial.arm.scale.sections
        self.reason_names, self.size = trial.arm.reasons, len(trial)
        self.replayed, self.population = trial.people.responses, population
        self._keep, self._filled = keep, 0
        (self.performance,) = runner.run([trial], keep, self._collect)
        self.metrics, self.errors = self.performance.metrics, self.performance.errors
        self.assumed = assumed_line(population, self.performance.assumed)

    def __repr__(self) -> str:
        return repr(self.performance)

    if not TYPE_CHECKING:  # A type checker would take any misspelt name for an attribute.

        def __getattr__(self, name: str) -> Any:
            """The arrays, which are those of the records or of their scores."""
            if name not in Simulation.__annotations__:
                return object.__getattribute__(self, name)
            needed = "answers" if name in ("given", "signs") else "scores"
            if self._keep not in (needed, "answers"):
                raise AttributeError(f"{name} was not kept; simulate with keep={needed!r}")
            holder = self._records if name in Records._fields else self._records.scores
            return getattr(holder, "cut_probabilities" if name == "chances" else name)

    def frame(self) -> "pl.DataFrame":
        """Tabulate the examinees.

        Returns:
            A row for each: true abilities, the columns of a table of scores, why each section
            stopped, and minutes.
        """
        import polars as pl
        import polars.selectors as cs

        truth = "true" if self.replayed is None else "full"
        several = len(self.sections) > 1
        prefixes = [f"{section}_" if several else "" for section in self.sections]
        columns: dict[str, Any] = {"id": self._ids()}
        for prefix, theta in zip(prefixes, self.true_theta.T, strict=True):
            columns[f"{prefix}{truth}_theta"] = theta
        if several:
            columns[f"composite_{truth}_theta"] = self.true_composite
        scale = self.performance.scale
        if scale.levels:
            levels = np.array([level.name for level in scale.levels])
            columns[f"{truth}_level"] = levels[true_levels(scale, self.true_composite)]
        columns |= scale.columns(self.scores) | {"percentile": self.percentile}
        names = pl.Series(self.reason_names, dtype=pl.Enum(self.reason_names))
        for prefix, reasons in zip(prefixes, self.reasons.T, strict=True):
            columns[f"{prefix}stop_reason"] = names.gather(reasons)
        if not np.isnan(self.minutes).all():
            columns["minutes"] = self.minutes
        return pl.DataFrame(columns, nan_to_null=True).with_columns(cs.string().replace("", None))

    def to_dict(self) -> dict[str, Any]:
        """Gather the figures, for JSON.

        Returns:
            The metrics, curves and exposure, without the examinees.
        """
        header = {"format": "cat-engine/simulation", "version": 1, "bank": self.bank.name}
        return (
            header
            | {"replay": self.replayed is not None, "population": self.population}
            | self.performance.to_dict()
            | {"assumed": self.assumed}
        )

    def text(self) -> Text:
        """Summarise the simulation.

        Returns:
            The table and notes that `cat-engine simulate` prints.
        """
        replay = self.replayed is not None
        return simulation_text(self.performance, self.bank.name, self.size, replay, self.population)

    def report(self) -> str:
        """Draw the test's precision, decisions, lengths and exposure.

        Returns:
            A self-contained HTML page.
        """
        from cat_engine.report.study import simulation_page

        return simulation_page(self.text(), self.performance, self.replayed is not None)

    def answers(self) -> "pl.DataFrame":
        """List the answers, which needs `keep="answers"`.

        Returns:
            A long response table: `id`, `item` and `response`.
        """
        import polars as pl

        rows, positions, signs = self._answered()
        items = pl.Series(self.bank.ids, dtype=pl.Enum(self.bank.ids)).gather(positions)
        ids = pl.Series(self._ids()).gather(rows)
        return pl.DataFrame({"id": ids, "item": items, "response": signs.clip(0)})

    @cached_property
    def responses(self) -> Responses:
        """The answers, tryouts included, to every item that anyone was given."""
        from scipy.sparse import csr_array

        rows, positions, signs = self._answered()
        used = np.flatnonzero(np.bincount(positions))
        table: Any = csr_array((signs, (rows, positions)), shape=(self.size, len(self.bank)))
        items = tuple(self.bank.ids[position] for position in used)
        return Responses(items, table[:, used], self._ids().astype(str))

    def _answered(self) -> tuple[Ints, Ints, NDArray[np.int8]]:
        answered = self.signs != 0
        if self.replayed is None and (self.given[~answered] != NONE).any():
            warnings.warn(
                "tryout items without parameters have no simulated answers; "
                "give them some in a true bank",
                stacklevel=3,
            )
        rows = np.repeat(np.arange(self.size, dtype=np.int32), answered.sum(axis=1))
        return rows, self.given[answered], self.signs[answered].astype(np.int8)

    def _ids(self) -> NDArray[Any]:
        if self.replayed is None or self.replayed.ids is None:
            return np.arange(1, self.size + 1)
        return self.replayed.ids

    def _collect(self, block: Records) -> None:
        if not self._filled:
            if self.size * sum(values[:1].nbytes for values in block.arrays()) > MAX_KEPT_BYTES:
                raise InputError(
                    f"keeping each of {self.size:,} examinees needs over "
                    f"{MAX_KEPT_BYTES >> 30} GB; simulate fewer, or keep only the summary"
                )
            # Column by column, which a data frame can use without a copy.
            self._records = block.mapped(
                lambda values: np.empty((self.size, *values.shape[1:]), values.dtype, order="F")
            )
        rows = slice(self._filled, self._filled + len(block.minutes))
        for whole, values in zip(self._records.arrays(), block.arrays(), strict=True):
            whole[rows] = values
        self._filled = rows.stop


def simulate(
    bank: BankSource,
    design: DesignSource | Form | None = None,
    *,
    examinees: int | None = None,
    seed: int = 0,
    population: Population | Mapping[str, object] | None = None,
    theta: "ArrayLike | TableSource | None" = None,
    columns: Columns = None,
    group: str | int | None = None,
    age: float | None = None,
    scale: DesignSource | None = None,
    prior: Prior | None = None,
    true_bank: BankSource | ItemModel | None = None,
    truth: Truth | Mapping[str, object] | None = None,
    responses: "ResponseSource | None" = None,
    keep: Keep = "scores",
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Simulation:
    """Give a design, or a form scored by EAP, to simulated examinees.

    Args:
        bank: A bank, a bundled bank's name, a file or a table.
        design: A design, its name or its file; or a form. By default, as for `AdaptiveTest`.
        examinees: How many. By default 10,000, or as many as `theta` has.
        seed: The same seed gives the same examinees and answers.
        population: Where abilities are drawn from. By default, the normal prior from which the
            design starts these examinees.
        theta: True abilities, in place of a population: a column for all sections, or one each.
        columns: For a table of `theta`, its columns for the roles `theta` or `SECTION_theta`.
        group: The examinees', for a design with norms or starts by group. By default the middle.
        age: The same for norms by age, in years.
        scale: For a form, a design whose scale, cuts, prior and norms it takes.
        prior: In place of the design's. It may hold a mean and an SD for each examinee.
        true_bank: The parameters by which examinees answer, if they are not the bank's.
        truth: What else is assumed of how they answer, such as `{"calibration": 200}`.
        responses: Real people's answers, to replay in place of simulated ones.
        keep: `summary` for constant memory, `scores` for each examinee's too, or `answers` for
            every item's as well.
        workers: How many processes may work. By default, one for each core.
        cluster: The address of a Dask scheduler, to do the work in their place.
        progress: Called with how much is done, and how much there is.

    Returns:
        The figures, and what was kept of each examinee.

    Raises:
        InputError: Arguments conflict, the bank cannot give the test, or more than 8 GB would
            be kept.
    """
    bank = load_bank(bank)
    sources = {"population": population, "theta": theta, "responses": responses}
    if len(named := [name for name, source in sources.items() if source is not None]) > 1:
        raise InputError(f"give {named[0]} or {named[1]}, not both")
    if responses is not None and not (true_bank is None and truth is None and examinees is None):
        raise InputError(
            "real responses are replayed as they are: drop examinees, the true bank and whatever "
            "else is assumed of simulated people"
        )
    prior = None if prior is None else Prior(*prior)
    if isinstance(design, Form):
        if prior:
            raise InputError("personal priors need a design, not a form")
        standard = None if scale is None else load_design(scale)
    elif scale is not None:
        raise InputError("only a form takes another design's scale")
    else:
        standard = design = usual_design(bank) if design is None else load_design(design)
        bank = bank_for(bank, design)
    placement = Placement(group, age)
    placement.check([standard] if standard else [])
    truth, true_bank = _truth_of(truth, true_bank)
    sampler = Sampler(bank, standard, placement, truth, seed, true_bank)
    if responses is None:
        with explained("population"):
            population = None if population is None else Population.model_validate(population)
        people = sampler.people(population, examinees, theta, columns)
        who = "abilities as given" if theta is not None else str(people.population)
    arm: Arm
    if isinstance(design, Form):
        placed = scale_for_forms(sampler.tested, standard, placement)
        arm = FormArm(with_some_cuts(placed.scale), design, "eap")
    else:
        judging = Judging(design.composite.cuts, placement, subscores=keep != "summary")
        arm = AdaptiveArm(AdaptiveTest(sampler.tested, design, progress).plan, judging, prior)
    if responses is not None:
        from cat_engine.api.responses import load_responses

        people, who = replayed(arm.scale, load_responses(responses, bank), seed), "real people"
    if prior:
        people = replace(people, prior=Prior(*prior.arrays(len(people))))
    trial = Trial(arm, people, parameter_error=truth.stray)
    return Simulation(trial, keep, Runner(workers, cluster, progress), sampler.described(who))


def _truth_of(
    settings: Truth | Mapping[str, object] | None, true_bank: BankSource | ItemModel | None
) -> tuple[Truth, Bank | ItemModel | None]:
    """What `simulate` assumes, and the true bank from either argument."""
    with explained("truth"):
        truth = Truth.model_validate({} if settings is None else settings)
    if true_bank is not None and truth.bank is not None:
        raise InputError("give the true bank once")
    if (source := truth.bank if true_bank is None else true_bank) is None:
        return truth, None
    given = source if isinstance(source, ItemModel) else load_bank(source)
    with explained("truth"):
        return truth.but(bank=getattr(given, "name", "parameters")), given
