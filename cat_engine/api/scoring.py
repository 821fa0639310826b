"""Scores for people whose answers are in a file, a data frame or an array."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from functools import cache
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from cat_engine.adaptive.design import Design
from cat_engine.api.banks import BankSource, load_bank
from cat_engine.api.designs import DesignSource, load_design
from cat_engine.api.responses import (
    Reading,
    ResponseSource,
    load_sheet,
    person_column,
    person_ids,
    shared_columns,
)
from cat_engine.bank import Bank, Responses
from cat_engine.errors import InputError, listing
from cat_engine.formats.responses.sheet import Sheet
from cat_engine.formats.tables import DateOrder, read_batches
from cat_engine.irt import Estimator, Prior
from cat_engine.irt.estimators import answered
from cat_engine.scoring.batch import score_responses
from cat_engine.scoring.checks import check_for_new_scores
from cat_engine.scoring.composite import COMPOSITE, MAX_SECTIONS
from cat_engine.scoring.norms import Norms
from cat_engine.scoring.scale import Scale
from cat_engine.types import Ints, Progress

if TYPE_CHECKING:
    from cat_engine.api.assembly import FormSource
    from cat_engine.api.norms import NormsSource
    from cat_engine.forms import Form

_ABOUT_PEOPLE = {
    "weights": "weight",
    "frequencies": "freq",
    "birth_dates": "birth_date",
    "test_dates": "test_date",
    "groups": "group",
}


def score(
    responses: ResponseSource,
    bank: BankSource,
    *,
    estimator: Estimator | None = None,
    prior: Prior | None = None,
    form: "FormSource | None" = None,
    design: DesignSource | None = None,
    norms: "NormsSource | None" = None,
    birth_dates: ArrayLike | None = None,
    test_dates: date | ArrayLike | None = None,
    date_order: DateOrder | None = None,
    progress: Progress | None = None,
    **reading: Unpack[Reading],
) -> pl.DataFrame:
    """Score people's answers.

    Args:
        responses: Their answers: a file, a data frame, an array or `Responses`.
        bank: The items' parameters.
        estimator: By default EAP, or the design's.
        prior: By default N(0, 1), or the design's. Its mean and SD may each be a number, a value
            for each person or a column's name.
        form: The form that they took. Scores by the total are added, and a blank is wrong unless
            it is a questionnaire.
        design: Score as its sessions are scored.
        norms: Take percentiles from this norm table.
        birth_dates: For norms by age: a column's name, or a date for each person.
        test_dates: The days on which their ages are taken: the same, or one date for everyone.
        date_order: For dates such as 01/02/2004.
        progress: Called now and then with the work done and the whole.
        **reading: How to read `responses`: see `Reading`.

    Returns:
        A row for each person: `id, theta, se, percentile, items, right`, or with partial credit
        or ratings `points, out_of` for `right`. With several sections each has its own columns, as
        in `verbal_theta`, and so has the composite. The design's scale adds `scaled` (for a
        questionnaire, a T score), `level` and subscores. Any weights, frequencies, dates and groups
        follow.

    Raises:
        InputError: A file cannot be read, or the answers do not fit the bank.
    """
    bank = load_bank(bank)
    design, paper = _settings(design, norms), None
    own, estimator = design.scoring, estimator or design.scoring.estimator
    reading["columns"] = shared = shared_columns(reading.get("columns"))
    named = reading.get("groups") is not None or "group" in shared
    if own.norms and own.norms.by == "group" and not (named or isinstance(responses, Responses)):
        head = next(iter(read_batches(responses, reading.get("encoding"))))
        reading["groups"] = head.find(own.norms.grouping, "group")
    routes = {} if form is not None else _whole_routes(design, bank)
    if reading.get("blank") == "wrong" and any(len(own) > 1 for own in routes.values()):
        raise InputError(
            "a blank in a multistage test's file is an item off the route: write 0 for one that "
            'was skipped, and give `blank="not-presented"`'
        )
    if form is not None:
        from cat_engine.api.assembly import load_form

        paper = load_form(form, bank, reading.get("encoding"), reading["columns"])
        if not all(design.scale.is_questionnaire(bank, bank[i].section) for i in paper.items):
            reading["blank"] = reading.get("blank") or "wrong"
    mean, sd = (own.prior_mean, own.prior_sd) if prior is None else prior
    about = {"birth_dates": birth_dates, "prior_mean": mean, "prior_sd": sd}
    about["test_dates"] = None if isinstance(test_dates, date) else test_dates
    first_half = progress and (lambda done, total: progress(done, 2 * total))
    sheet = load_sheet(responses, bank, reading, paper.items if paper else (), first_half, **about)
    answers = _on_form(sheet.responses, paper, reading.get("blank")) if paper else sheet.responses
    _check_routes(answers, bank, routes)
    scale = design.scale_on(bank, _sections(bank, design, answers))
    if paper:
        from cat_engine.forms.standards import form_scale

        paper = replace(
            paper, items=tuple(i for i in paper.items if bank[i].section in scale.sections)
        )
        scale = form_scale(scale, paper)
    priors = Prior(*(_numbers(sheet, role, about[role]) for role in ("prior_mean", "prior_sd")))
    priors.arrays(len(answers))  # Refuses one of the wrong length.
    by_group = own.personal_prior and prior is None
    check_for_new_scores(scale, None if estimator in ("ml", "wle") or by_group else priors)
    given = {**reading, "birth_dates": birth_dates, "test_dates": test_dates}
    people = _people(sheet, given, date_order, scale.norms)
    second_half = progress and (lambda done, total: progress(total + done, 2 * total))

    def frame(scale: Scale, group: str | None, rows: slice | Ints) -> pl.DataFrame:
        part, prior = (
            answers if isinstance(rows, slice) else answers.people(rows),
            priors.part(rows),
        )
        if by_group and (start := design.starting_prior(scale, group)):
            prior = Prior(*start.arrays())
        columns = scale.columns(score_responses(part, scale, prior, estimator, second_half))
        if estimator not in ("ml", "wle"):
            columns = {name: own for name, own in columns.items() if not name.endswith("at_bound")}
        if paper:
            columns |= _by_number_right(bank, scale, paper, part)
        on_test = (bank.items[p] for name in scale.sections for p in scale.positions(name))
        if bank.provisional and any(item.provisional for item in on_test):
            columns["provisional"] = np.ones(len(part), bool)
        return _frame(people if isinstance(rows, slice) else people[rows], columns)

    groups = _groups(people, scale.norms, by_group and bool(design.start.priors))
    if groups is None:
        return frame(scale, None, slice(None))
    frames = [
        frame(scale.for_cohort(cohort) if scale.norms else scale, group, rows)
        for (cohort, group), rows in groups.items()
    ]
    widest_first = sorted(frames, key=lambda part: -part.width)[0].clear()
    whole = pl.concat([widest_first, *frames], how="diagonal_relaxed")
    return whole[np.concatenate([*groups.values()]).argsort()]


@cache
def _plain_design() -> Design:
    return Design(stopping={"max_items": 1})


def _settings(source: DesignSource | None, norms: "NormsSource | None") -> Design:
    design = _plain_design() if source is None else load_design(source)
    if norms is None:
        return design
    from cat_engine.api.norms import load_norms

    return design.but(scoring=design.scoring.but(norms=load_norms(norms)))


def _on_form(responses: Responses, form: "Form", blank: str | None) -> Responses:
    if others := sorted(set(responses.items) - set(form.items)):
        message = f"the answers to {listing(others)} are not scored: they are not on {form.name}"
        warnings.warn(message, stacklevel=3)
    responses = responses.columns(form.items)
    is_long = not isinstance(responses.answers, np.ndarray)
    short = np.count_nonzero(answered(responses.answers) < len(form.items)) if is_long else 0
    if short and blank == "wrong":
        warnings.warn(
            f"{short:,} of {len(responses):,} people lack an answer to an item of {form.name}. An "
            "item without a row counts as not presented: give a skipped one a row",
            stacklevel=3,
        )
    return responses


def _whole_routes(design: Design, bank: Bank) -> dict[str, list[list[int]]]:
    """By section of a multistage test, the bank positions of the items on each way through it."""
    return {
        section: [route.earlier + route.items for route in own if route.is_whole]
        for section, own in design.routes(bank).items()
    }


def _check_routes(responses: Responses, bank: Bank, routes: dict[str, list[list[int]]]) -> None:
    if not routes:
        return
    positions, strayed = bank.positions(responses.items), np.zeros(len(responses), bool)
    for section, own in routes.items():
        scored = bank.scored(section)
        sets = [scored, *(np.intersect1d(route, scored) for route in own)]
        members = np.column_stack([np.isin(positions, items) for items in sets])
        counts = (responses.answers != 0) @ members.astype(np.int32)
        given, on_route = counts[:, :1], counts[:, 1:]
        whole = (on_route == given) & (on_route == [len(items) for items in sets[1:]])
        strayed |= (given[:, 0] > 0) & ~whole.any(axis=1)
    if count := np.count_nonzero(strayed):
        warnings.warn(
            f"the answers of {count:,} of {len(responses):,} people are not one whole route of the "
            "design's panels. They are scored as they stand: write 0 for an item that was skipped",
            stacklevel=3,
        )


def _sections(bank: Bank, design: Design, responses: Responses) -> list[str]:
    """Those that a table has columns for. A long table gives all, whoever is in it."""
    sections = design.sections or bank.sections
    if len(sections) > MAX_SECTIONS:
        raise InputError(f"at most {MAX_SECTIONS} sections are scored, not {len(sections):,}")
    given = np.zeros(len(bank), bool)
    given[bank.positions(responses.items)] = True
    held = [section for section in sections if len(bank.scored(section))]
    if not (named := [section for section in held if given[bank.scored(section)].any()]):
        raise InputError(
            "none of the answers is to a scored item; `calibrate` gives tryout items parameters"
        )
    return named if isinstance(responses.answers, np.ndarray) else held


def _numbers(sheet: Sheet, role: str, given: Any) -> Any:
    column = person_column(sheet, role, given) if isinstance(given, str) else None
    return column[0].numbers(column[1]) if column else given


def _people(
    sheet: Sheet, given: Mapping[str, object], order: DateOrder | None, norms: Norms | None
) -> pl.DataFrame:
    """Each person's id, and what else is known of them, under the names that `norm` looks for."""
    people = _ids(sheet).alias("id").to_frame()
    for role, name in _ABOUT_PEOPLE.items():
        value = given.get(role)
        if isinstance(value, date):
            people = people.with_columns(pl.lit(value).alias(name))
            continue
        value = getattr(sheet.responses, role, None) if value is None else value
        if (found := person_column(sheet, role, value)) is None:
            continue
        table, column = found
        if role in ("weights", "frequencies"):
            values = pl.Series(table.numbers(column, blank=True), nan_to_null=True)
        elif role != "groups" and (order or (norms and norms.by in ("age", "birth"))):
            values = pl.Series(table.dates(column, order, blank=True))
        else:  # A date that is not needed here passes through as it was spelt.
            values = table.text(column).replace("", None)
        people = people.with_columns(values.alias(name))
    return people


def _groups(
    people: pl.DataFrame, norms: Norms | None, by_name: bool
) -> dict[tuple[int, str | None], Ints] | None:
    """The rows of each cohort of the norms and, if asked, each group. None if there is only one."""
    by_name = by_name and "group" in people.columns
    places: Ints = np.zeros(len(people), np.intp)
    if norms and norms.by:
        names = ("birth_date", "test_date", "group")
        places = norms.cohorts_of(
            *(people[n].to_numpy() if n in people.columns else None for n in names)
        )
    elif not by_name:
        return None
    keys = pl.DataFrame({"cohort": places}).with_row_index()
    keys = keys.with_columns(group=people["group"] if by_name else None)
    grouped = keys.group_by("cohort", "group", maintain_order=True).agg("index")
    return {(cohort, group): rows.to_numpy() for cohort, group, rows in zip(*grouped, strict=True)}


def _ids(sheet: Sheet) -> pl.Series:
    if (ids := person_ids(sheet)) is not None:
        return ids
    if sheet.responses.ids is not None:
        return pl.Series(list(map(str, sheet.responses.ids)))
    return pl.int_range(1, len(sheet.responses) + 1, eager=True).cast(pl.String)


def _by_number_right(
    bank: Bank, scale: Scale, form: "Form", answers: Responses
) -> dict[str, NDArray[Any]]:
    """What the form's conversion table gives, as it would be scored on paper."""
    from cat_engine.forms import FormScorer

    paper = FormScorer(bank, form, scale=scale).number_right(answers.columns(form.items).answers)
    prefix = "composite_" if len(scale.sections) > 1 else ""
    names = [f"{prefix}theta", f"{prefix}scaled", "level"]
    names += [f"{prefix}percentile"] * (scale.reference_group(COMPOSITE) is not None)
    return {f"{name}_by_right": own for name, own in scale.columns(paper).items() if name in names}


def _frame(people: pl.DataFrame, columns: dict[str, NDArray[Any]]) -> pl.DataFrame:
    """Rounded well inside the estimators' accuracy, so that last bits never show."""
    series = []
    for name, values in columns.items():
        if values.dtype.kind == "f":
            values = values.round(4 if "percent" in name else 6) + 0.0  # Never -0.
        column = pl.Series(name, values, nan_to_null=True)
        series.append(column.replace("", None) if values.dtype.kind == "U" else column)
    ids, *others = people.get_columns()
    return pl.DataFrame([ids, *series, *others])
