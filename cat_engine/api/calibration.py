"""From answers to a calibrated bank, and checks of a bank against answers."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import polars as pl

from cat_engine.api.banks import BankSource, load_bank
from cat_engine.api.diagnostics import item_statistics, section_statistics
from cat_engine.api.responses import Reading, ResponseSource, load_responses
from cat_engine.bank import Bank, Item, Responses
from cat_engine.bank.reversal import keeping_reversal, noting_reversal
from cat_engine.calibration import NO_PRIORS, Fit, Model, Priors
from cat_engine.calibration.categories import highest_seen
from cat_engine.calibration.diagnostics.decisions import DecisionQuality
from cat_engine.calibration.sections import Section, Settings, calibrate_bank, stated_highest
from cat_engine.errors import InputError
from cat_engine.report.calibration import Record, calibration_page, calibration_text
from cat_engine.report.text import Text
from cat_engine.types import Progress

if TYPE_CHECKING:
    from cat_engine.api.designs import DesignSource

FORMAT, VERSION = "cat-engine/calibration", 1


@dataclass(frozen=True, eq=False)
class Calibration:
    """What `calibrate` and `diagnose` return. Diagnostics are worked out when first asked for.

    Attributes:
        bank: Every item of the given bank, or of the responses. `source` says which are calibrated.
        sections: By name, those in which anyone answered. Each has `fit`, `flags` and
            `diagnostics`.
        name: The name of the responses' file, if they came from one.
        decisions: With a design, the accuracy and consistency at each of its cuts.
    """

    bank: Bank
    sections: dict[str, Section]
    name: str = ""
    decisions: tuple[DecisionQuality, ...] = ()

    @property
    def converged(self) -> bool:
        """Whether the search reached the maximum in every section that could be fitted."""
        return all(s.fit.converged for s in self.sections.values() if s.fit.solution)

    @property
    def flags(self) -> dict[str, list[str]]:
        """By id, what is wrong with each item that needs a look, in words."""
        texts: dict[str, list[str]] = {}
        for section in self.sections.values():
            for status, items in section.not_estimated.items():
                texts |= {item: [status.value] for item in items}
            for item in section.let_go:
                texts.setdefault(item, []).append("drift: let go, and estimated afresh")
            for flag in section.flags:
                texts.setdefault(flag.item, []).append(flag.text)
        return texts

    def frame(self) -> pl.DataFrame:
        """The items as a table.

        Returns:
            A row for each item in the responses: its status, parameters, statistics and flags.
        """
        return pl.DataFrame(self._items(), infer_schema_length=None).fill_nan(None)

    def to_dict(self) -> dict[str, Any]:
        """Every statistic, as plain values.

        Returns:
            `converged`, each of the `sections` with its fit and diagnostics, the `items`, and the
            `decisions` at a design's cuts.
        """
        sections = {name: _section_record(section) for name, section in self.sections.items()}
        head = {"format": FORMAT, "version": VERSION, "scaling": 1, "converged": self.converged}
        cuts = [decision._asdict() for decision in self.decisions]
        return head | {"sections": sections, "items": self._items(), "decisions": cuts}

    def text(self) -> Text:
        """What the command prints.

        Returns:
            Each section's fit, items and flags. A long section shows only flagged items.
        """
        return calibration_text(self.sections, self._items(), self.decisions)

    def report(self) -> str:
        """Every item and flag, with plots.

        Returns:
            A self-contained HTML page.
        """
        return calibration_page(self.sections, self._items(), self.name, self.decisions)

    def _items(self) -> list[Record]:
        flags = self.flags
        names = max((own.fit.types.names for own in self.sections.values()), key=len)
        return [
            _item_record(self.bank[name], own.fit, column, names)
            | found
            | {"flags": flags.get(name, [])}
            for own in self.sections.values()
            for column, (name, found) in enumerate(item_statistics(own.fit, own.diagnostics))
        ]


def calibrate(
    responses: ResponseSource,
    bank: BankSource | None = None,
    *,
    model: Model | None = None,
    multiple_choice: Collection[str] | None = None,
    max_score: int | Mapping[str, int] | None = None,
    reference_group: str | None = None,
    priors: Priors | bool = True,
    anchors: Collection[str] | None = None,
    keep_drifted: bool = False,
    drop_miskeyed: bool = False,
    min_answers: int | None = None,
    standard_errors: bool = True,
    design: "DesignSource | None" = None,
    progress: Progress | None = None,
    **reading: Unpack[Reading],
) -> Calibration:
    """Estimate item parameters, and their uncertainty, by marginal maximum likelihood.

    Without a bank, θ is standard normal among these people. With one, each section stays on its
    scale: the anchors are held fixed, and other items shrink toward the values that it holds.

    Args:
        responses: The answers: a file, a data frame, an array or `Responses`.
        bank: The bank whose scale, text and sections are kept.
        model: For right-or-wrong items `"rasch"`, `"1pl"`, `"2pl"` or `"3pl"`; for scores above 1
            `"pcm"`, `"gpcm"` or `"grm"`; or one of each, as in `"3pl+gpcm"`. By default the bank's.
            For a new scale the answers choose the GPCM or the GRM, and the 2PL or the 3PL.
        multiple_choice: The ids of the only items that can be guessed, which follow the 3PL. By
            default, any right-or-wrong item but a rating or a typed number.
        max_score: The highest score, counting from 0, of all items whose bank does not say, or of
            some by id. By default it is judged from the answers.
        reference_group: The one of the `groups` that sets a new scale, and that the others are
            compared with for DIF. By default, the largest.
        priors: True learns them from the items. False uses none, and `Priors` fixes the 3PL's.
        anchors: The ids of the items to hold fixed. By default, every item of the bank that states
            no uncertainty and is neither predicted nor tryout.
        keep_drifted: Whether to trust the bank's values even of items that have drifted from them.
            By default those items are estimated afresh, and named.
        drop_miskeyed: Whether items flagged as likely miskeyed become unscored tryout items.
        min_answers: The fewest answers that calibrate an item: 10 with learned priors, else 100.
        standard_errors: Whether the new bank keeps them, and each item's uncertainty.
        design: A design at whose cuts to check the accuracy and consistency of decisions.
        progress: Called now and then with how much is done and how much there is.
        **reading: How to read the responses, as for `load_responses`.

    Returns:
        The new bank, with each section's fit and flags. A section that did not converge also
        gives a warning.

    Raises:
        InputError: If a file cannot be read, a score is too high, an anchor has no parameters,
            groups share no items, or no item can be estimated.
    """
    for name, ids in ("anchors", anchors), ("multiple_choice", multiple_choice):
        if isinstance(ids, str):
            raise InputError(f"{name} must be a list of item ids")
    if anchors is not None and bank is None:
        raise InputError("anchors need a bank that holds their parameters (`bank=`)")
    given = priors if isinstance(priors, Priors) else None if priors else NO_PRIORS
    held, guessed = (
        None if ids is None else dict.fromkeys(map(str, ids)) for ids in (anchors, multiple_choice)
    )
    settings = Settings(
        model=model,
        priors=given,
        anchors=held,
        min_answers=min_answers,
        standard_errors=standard_errors,
        progress=progress,
        keep_drifted=keep_drifted,
        drop_miskeyed=drop_miskeyed,
        multiple_choice=guessed,
        reference_group=None if reference_group is None else str(reference_group),
    )
    return _run(responses, bank, settings, design, reading, max_score)


def diagnose(
    responses: ResponseSource,
    bank: BankSource,
    *,
    design: "DesignSource | None" = None,
    progress: Progress | None = None,
    **reading: Unpack[Reading],
) -> Calibration:
    """Check a bank against answers. Only the people's mean and SD are estimated.

    Args:
        responses: The answers: a file, a data frame, an array or `Responses`.
        bank: The bank to check.
        design: A design at whose cuts to check the accuracy and consistency of decisions.
        progress: Called now and then with how much is done and how much there is.
        **reading: How to read the responses, as for `load_responses`.

    Returns:
        The unchanged bank, with each section's fit and flags, drift among them.

    Raises:
        InputError: If a file cannot be read, or no item that was answered has parameters.
    """
    return _run(
        responses, load_bank(bank), Settings(anchors="all", progress=progress), design, reading
    )


def _run(
    responses: ResponseSource,
    bank: BankSource | None,
    settings: Settings,
    design: "DesignSource | None",
    reading: Reading,
    max_score: int | Mapping[str, int] | None = None,
) -> Calibration:
    loaded = None if bank is None else load_bank(bank)
    if design is not None:  # Only then is the adaptive engine imported.
        from cat_engine.api.decisions import decisions
        from cat_engine.api.designs import load_design

        deciding = load_design(design)
    answers = load_responses(responses, loaded, **reading)
    name = Path(responses).name if isinstance(responses, str | os.PathLike) else ""
    highest = _highest_scores(answers, loaded, max_score, reading)
    settings = replace(settings, max_score=keeping_reversal(answers, highest))
    new, sections = calibrate_bank(answers, loaded, settings)
    new = new if settings.anchors == "all" else noting_reversal(new, answers)
    cuts = () if design is None else decisions(deciding, new, answers, sections)
    return Calibration(new, sections, name, cuts)


def _highest_scores(
    answers: Responses, bank: Bank | None, given: int | Mapping[str, int] | None, reading: Reading
) -> dict[str, int]:
    """By id, those that the caller stated. On a rating scale, `coded_to` states them too."""
    if isinstance(given, Mapping):
        return {str(item): highest for item, highest in given.items()}
    open_ended = [i for i in answers.items if bank is None or not stated_highest(bank[i])]
    if given is not None:
        return dict.fromkeys(open_ended, given)
    if (top := reading.get("coded_to")) is None or np.median(seen := highest_seen(answers)) < 2:
        return {}
    rated = {item for item, highest in zip(answers.items, seen, strict=True) if highest > 1}
    return dict.fromkeys(rated.intersection(open_ended), top - (reading.get("coded_from") or 0))


def _item_record(item: Item, fit: Fit, column: int, names: tuple[str, ...]) -> Record:
    """What the new bank holds of an item, and how it came to. A reversed item has the values that
    were fitted, which no bank can hold."""
    values: dict[str, Any] = item.parameter_values
    errors: Mapping[str, str] = item.attributes if fit.estimated[column] else {}
    if fit.reversed[column] and fit.solution:
        fitted = fit.solution.parameters[fit.solution.columns == column].columns()
        values = {name: float(own[0]) for name, own in fitted.items() if np.isfinite(own[0])}
        found = zip(fit.types.names, fit.standard_errors[column], strict=True)
        errors = {f"se_{name}": f"{se:.4g}" for name, se in found if np.isfinite(se)}
    head: Record = {"id": item.id, "section": item.section, "status": fit.status[column].value}
    head |= {"source": item.source, "n": float(fit.answers[column])}
    model = {"model": fit.item_models[column]} if len(names) > 3 else {}
    stated = {f"se_{k}": float(errors[f"se_{k}"]) if f"se_{k}" in errors else None for k in names}
    return head | model | {name: values.get(name) for name in names} | stated


def _section_record(section: Section) -> Record:
    fit = section.fit
    errors = fit.population_errors
    return {
        "model": fit.model,
        "scale": section.scale,
        "notes": section.notes,
        "let_go": section.let_go,
        "people": fit.responses.sample_size,
        "converged": fit.converged,
        "iterations": fit.iterations,
        "log_likelihood": fit.log_likelihood,
        "parameters": fit.free_parameters,
        "aic": fit.aic,
        "bic": fit.bic,
        "populations": {
            group: dict(zip(("mean", "sd", "se_mean", "se_sd"), own + errors[group], strict=True))
            for group, own in fit.populations.items()
        },
    } | (section_statistics(section.diagnostics) if section.diagnostics else {})
