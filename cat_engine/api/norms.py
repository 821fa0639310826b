"""Norms from a table of scores, and saved norm tables."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, TypeAlias, get_args

import polars as pl

from cat_engine.errors import InputError, unknown
from cat_engine.formats.files import PathLike
from cat_engine.formats.norm_samples import (
    ROLES,
    People,
    read_conversions,
    read_scores,
    split_columns,
)
from cat_engine.formats.norms import GROUPS, read_norms, write_norms
from cat_engine.formats.responses.columns import BIRTH_DATES
from cat_engine.formats.tables import Columns, DateOrder, read_table
from cat_engine.norming import (
    FEWEST_IN_COHORT,
    MONTHS,
    SUBTESTS,
    Division,
    Facts,
    NormedSample,
    Sample,
    look_up,
    norm_sample,
)
from cat_engine.report.norms import description, norms_page, norms_text, scales
from cat_engine.report.text import Text
from cat_engine.scoring.norms import By, Kind, Norms, months_old
from cat_engine.types import TableSource

NormsSource: TypeAlias = Norms | TableSource
"""`Norms`, a JSON file that `norm` saved, or any table of scores and percentiles."""

Procedure: TypeAlias = Literal["theta", "afqt-1", "afqt-2", "afqt-3"]
NormBy: TypeAlias = Literal["age", "group", "birth", "none"]


def load_norms(
    source: NormsSource, encoding: str | None = None, date_order: DateOrder | None = None
) -> Norms:
    """Read a norm table.

    Args:
        source: A file that `norm` saved, or any table of scores and percentiles. `Norms` are
            returned as they are.
        encoding: A text file's encoding, if it is not to be detected.
        date_order: The order of day, month and year, for dates that could be read either way.

    Returns:
        The table, for `score` or a design's `scoring.norms`.

    Raises:
        InputError: If the source cannot be read, or is not a valid norm table.
    """
    return source if isinstance(source, Norms) else read_norms(source, encoding, date_order)


@dataclass(frozen=True, eq=False)
class Norming(NormedSample):
    """What `norm` gives: a norm table, and each person's normed scores, in the input's order.

    Attributes:
        norms: The norm table.
        ids: Each person's id, or their row number from 1.
        scales: By scale, the arrays `score`, `percentile` and `z`, with NaN for anyone who could
            not be normed.
        cohort: Each person's place in `norms.cohorts`, or -1 if they are in none.
        sample: The `scores`, `weights`, `counts` and `facts` (dates and groups), as read.
    """

    ids: pl.Series

    def frame(self) -> pl.DataFrame:
        """A row for each person: their cohort, and each scale's score, percentile and z."""
        columns: dict[str, Any] = {"id": self.ids}
        norms, facts = self.norms, self.sample.facts
        if norms.by == "age":
            ages = pl.Series(months_old(facts.born, facts.tested), nan_to_null=True)
            columns["age_months"] = ages.cast(pl.Int64)
        if norms.by:
            names = [
                cohort.born_from if norms.by == "birth" else cohort.group or norms.label(place)
                for place, cohort in enumerate(norms.cohorts)
            ]
            columns["cohort"] = pl.Series([*names, None]).gather(self.cohort)
        for name, (score, percentile, z) in self.scales.items():
            prefix = "" if name == "theta" else f"{name}_"
            columns[prefix + ("theta" if self.norms.kind == "theta" else "score")] = score
            columns |= {f"{prefix}percentile": percentile.round(6), f"{prefix}z": z.round(6)}
        return pl.DataFrame(columns, nan_to_null=True)

    def save(self, path: PathLike, inputs: Iterable[object] = ()) -> None:
        """Write the norm table.

        Args:
            path: A `.json` file, or an ordinary table in the extension's format.
            inputs: Files that must not be overwritten.

        Raises:
            InputError: If the path is one of `inputs`, or cannot be written.
        """
        write_norms(self.norms, path, inputs)

    def to_dict(self) -> dict[str, Any]:
        """The norm table, and each scale's mean, SD and age gradients."""
        keys = ("people", "mean", "sd", "age_gradient", "age_gradient_normed")
        return {
            "description": description(self),
            "scales": {
                name: dict(zip(keys, row, strict=False)) for name, *row in scales(self).rows
            },
            "norms": self.norms.model_dump(mode="json"),
        }

    def text(self) -> Text:
        """The summary that `cat-engine norm` prints."""
        return norms_text(self)

    def report(self) -> str:
        """A self-contained HTML page."""
        return norms_page(self)


def norm(
    scores: TableSource,
    procedure: Procedure = "theta",
    *,
    columns: Columns | Sequence[str] = (),
    people: TableSource | None = None,
    by: NormBy | None = None,
    birth_date: str | None = None,
    test_date: str | date | None = None,
    group: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    months: int | None = None,
    born: tuple[date | None, date | None] = (None, None),
    min_cohort: int = FEWEST_IN_COHORT,
    conversions: TableSource | None = None,
    norms: NormsSource | None = None,
    reference_group: str = "the norming sample",
    missing: Sequence[float] = (),
    date_order: DateOrder | None = None,
    encoding: str | None = None,
) -> Norming:
    """Turn scores into weighted percentiles and z-scores, by age or by group.

    Args:
        scores: A table with a row for each person, such as `score` writes.
        procedure: `theta` ranks each of `columns`. The AFQTs take number right in the subtests
            AR, WK, PC and either NO (`afqt-1`) or MK.
        columns: The scores to norm; by default every θ. `ROLE=NAME` gives a column a role:
            `theta`, `SECTION_theta`, a subtest such as `AR`, `id`, `birth_date`, `test_date`,
            `group`, `weight` or `freq`.
        people: A second table, matched by id, that holds dates, groups or weights.
        by: Whom a person is ranked among: those of the same `age` on the day of the test, the
            same `group`, the same `birth` cohort, or everyone (`none`). By default `group` if
            `group` is given, `birth` for `afqt-3` or with `born`, and otherwise `age` if there
            are birth dates.
        birth_date: The column of birth dates, if it is not `birth_date`; or two, `"YEAR,MONTH"`.
        test_date: The column of test dates, if it is not `test_date`; or everyone's one date.
        group: The column of groups, such as `"grade"`.
        weights: The column of sampling weights, if it is not `weight`; or `"none"`.
        frequencies: The column of how many people each row stands for, if it is not `freq`.
        months: The width of an age band or a birth cohort: by default 4, or 3 for `afqt-3`.
            0 ranks everyone together.
        born: Two dates. Anyone born outside them joins the oldest or youngest birth cohort.
        min_cohort: A cohort of fewer people joins its neighbour, and such a group gets no norms.
        conversions: For `afqt-2`, standard scores: a table of `subtest, raw, standard` or of
            `subtest, slope, intercept`.
        norms: A saved table in which to look people up, instead of ranking them.
        reference_group: Whom the percentiles describe, as a candidate's result will say.
        missing: Numbers that stand for no score.
        date_order: The order of day, month and year, for dates that could be read either way.
        encoding: The text files' encoding, if it is not to be detected.

    Returns:
        The norm table, and each person's percentiles and z-scores.

    Raises:
        InputError: If a table cannot be read, lacks what the procedure needs, or leaves a cohort
            with nobody to rank.
    """
    if procedure not in get_args(Procedure):
        raise unknown("procedure", procedure, get_args(Procedure))
    if conversions is not None and procedure != "afqt-2":
        raise InputError('`conversions=` is only for `procedure="afqt-2"`')
    table = read_table(scores, encoding)
    if not len(table):
        raise InputError(f"{table.name} has no people")
    names, roles = split_columns(columns)
    named = {role: roles.pop(role, None) for role in ROLES}
    birth_date, test_date = birth_date or named["birth_date"], test_date or named["test_date"]
    group, weights = group or named["group"], weights or named["weight"]
    who = People(table, None if people is None else read_table(people, encoding), named["id"])
    ids = who.ids()
    subtests = SUBTESTS.get(procedure, ())
    is_theta, values = read_scores(table, names, roles, subtests, missing)
    kind: Kind = procedure if subtests or is_theta else "raw"
    saved = None if norms is None else load_norms(norms, encoding, date_order)
    if saved is None:
        basis = _basis(who, kind, by, birth_date, test_date, group, months, born)
    elif by in (None, saved.by or "none") and (group is None or saved.by == "group"):
        basis = saved.by
    else:
        raise InputError(f"the saved norms are by {saved.by or 'none'}, which cannot be changed")
    grouping = [group] if group else [saved.grouping, "group"] if saved else GROUPS
    facts = _facts(who, basis, birth_date, test_date, grouping, date_order)
    counts = who.counts(frequencies or named["freq"])
    standard = None if conversions is None else read_conversions(read_table(conversions, encoding))
    sample = Sample(kind, values, who.weights(weights) * counts, counts, facts, standard, who.used)
    if saved is None:
        division = Division(basis, months or MONTHS.get(kind, 1), born, min_cohort)
        normed = norm_sample(sample, division, reference_group)
        if (count := counts[sample.weights > 0].sum()) < 100:
            warnings.warn(f"percentiles among only {count:g} people are rough", stacklevel=2)
    else:
        normed = look_up(sample, saved)
    return Norming(normed.sample, normed.norms, normed.cohort, normed.scales, ids)


def _basis(
    who: People,
    kind: Kind,
    by: NormBy | None,
    birth_date: str | None,
    test_date: str | date | None,
    group: str | None,
    months: int | None,
    born: tuple[date | None, date | None],
) -> By | None:
    """What the cohorts go by. Arguments that ask for different things are refused."""
    if by not in (None, *get_args(NormBy)):
        raise unknown("way to norm", str(by), get_args(NormBy))
    implied: dict[str, tuple[object, NormBy]] = {
        f'`by="{by}"`': (by, by or "none"),
        "`group=`": (group, "group"),
        "`months=0`": (months == 0, "none"),
        "a range of birth dates": (any(born), "birth"),
        "`test_date=`": (test_date, "age"),
    }
    asked = {name: basis for name, (given, basis) in implied.items() if given}
    if len(set(asked.values())) > 1:
        raise InputError(f"{' and '.join(asked)} ask for different cohorts; choose one kind")
    if asked:
        chosen = next(iter(asked.values()))
    elif kind == "afqt-3":
        chosen = "birth"
    elif months or (kind in MONTHS and (birth_date or who.has(*BIRTH_DATES))):
        chosen = "age"
    else:
        chosen = "none"
        if column := who.has(*GROUPS):
            warnings.warn(
                f'everyone is ranked together; `group="{column}"` norms each {column} apart',
                stacklevel=3,
            )
    if (months or chosen in ("age", "birth")) and (
        kind not in MONTHS or chosen in ("group", "none")
    ):
        raise InputError("these norms are not by age, so they take no age cohorts")
    return None if chosen == "none" else chosen


def _facts(
    who: People,
    by: By | None,
    birth_date: str | None,
    test_date: str | date | None,
    grouping: Sequence[str],
    order: DateOrder | None,
) -> Facts:
    """What places the people in cohorts. Birth dates alone do not say how old anyone was."""
    if by == "group":
        groups = who.groups(grouping)
        return Facts(groups=groups, grouping=who.used["group"].replace("_", " ").lower())
    born = who.born(birth_date, order)
    if by and born is None:
        raise InputError(
            "norms by age need a column of birth dates: name it with `birth_date=`, "
            'or rank everyone together with `by="none"`'
        )
    tested = None if born is None or by == "birth" else who.tested(test_date, order, born)
    if by == "age" and tested is None:
        column = who.has(*GROUPS)
        raise InputError(
            "there are birth dates but no test dates, so nobody's age is known. Give "
            "`test_date=`, a column or one date such as 2026-05-04. To make other norms, give "
            + (f'`group="{column}"` for each {column}, ' if column else "")
            + '`by="birth"` for birth cohorts, which hold only for tests taken at the same time, '
            'or `by="none"` to rank everyone together'
        )
    return Facts(born, tested)
