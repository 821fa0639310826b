"""Calibrating a bank, each section on its own scale: what is held fixed, and what is let go."""

import warnings
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import Literal

import numpy as np

from cat_engine.bank import TRYOUT, Bank, Item, Responses, parameters_of
from cat_engine.calibration.battery import fit_together
from cat_engine.calibration.diagnostics import Diagnostics, Flag, find_flags
from cat_engine.calibration.drift import worst_drifted
from cat_engine.calibration.estimates import Fit, Status
from cat_engine.calibration.fitting import MIN_ANSWERS, MIN_ANSWERS_LEARNED, FitOptions, fit
from cat_engine.calibration.notes import describe_scale, fit_notes, reference_group
from cat_engine.calibration.records import changed_items, is_anchor, is_rated, known_of
from cat_engine.calibration.sample import informative
from cat_engine.errors import InputError, listing, unknown
from cat_engine.irt.models.coordinates import Model, Models, Priors, simplest_models
from cat_engine.irt.models.item_types import ItemTypes
from cat_engine.irt.models.ordinal import MAX_STEPS
from cat_engine.threads import one_blas_thread
from cat_engine.types import Progress


@dataclass(frozen=True)
class Settings:
    """The choices of one calibration. `calibrate` describes them."""

    model: Model | None = None
    priors: Priors | None = None
    """None learns them from the items."""
    anchors: Collection[str] | Literal["all"] | None = None
    """"all" estimates nothing."""
    min_answers: int | None = None
    standard_errors: bool = True
    progress: Progress | None = None
    keep_drifted: bool = False
    drop_miskeyed: bool = False
    multiple_choice: Collection[str] | None = None
    max_score: Mapping[str, int] = field(default_factory=dict)
    reference_group: str | None = None

    @property
    def models(self) -> Models:
        """Those that were asked for."""
        return (
            Models.named(self.model).otherwise(Models("3pl" if self.multiple_choice else "")).tied()
        )

    @property
    def fewest_answers(self) -> int:
        if self.anchors == "all":
            return np.iinfo(np.int64).max
        usual = MIN_ANSWERS if self.priors else MIN_ANSWERS_LEARNED
        return usual if self.min_answers is None else self.min_answers


@dataclass(frozen=True, eq=False)
class Section:
    """What a calibration found in one section.

    Attributes:
        name: The section's name.
        fit: The estimates, with the log-likelihood, AIC, BIC and each group's mean and SD.
        scale: What was held fixed and what defines the scale, in words.
        let_go: The items that had drifted from the bank's values, and were estimated afresh.
        held_back: The items that `drop_miskeyed` took out of scoring.
    """

    name: str
    fit: Fit
    scale: str
    let_go: list[str] = field(default_factory=list)
    held_back: list[str] = field(default_factory=list)

    @cached_property
    def diagnostics(self) -> Diagnostics | None:
        """None if nothing could be fitted."""
        return Diagnostics(self.fit) if self.fit.solution else None

    @cached_property
    def flags(self) -> list[Flag]:
        """What needs a look, in the order of the items."""
        with one_blas_thread():
            return find_flags(self.diagnostics) if self.diagnostics else []

    @property
    def notes(self) -> list[str]:
        """What the calibration decided by itself, and what the user must know of it, in words."""
        notes = list(fit_notes(self.fit))
        if self.let_go:
            notes.append(f"Drifted, so let go and estimated afresh: {', '.join(self.let_go)}.")
        if self.held_back:
            names = ", ".join(self.held_back)
            notes.append(f"Left unscored (source = tryout) until the key is checked: {names}.")
        return notes

    @property
    def not_estimated(self) -> dict[Status, list[str]]:
        """The items that were neither estimated nor held fixed, by reason."""
        reasons: dict[Status, list[str]] = {}
        for item, status in zip(self.fit.responses.items, self.fit.status, strict=True):
            if status not in (Status.ESTIMATED, Status.FIXED):
                reasons.setdefault(status, []).append(item)
        return reasons


def calibrate_bank(
    responses: Responses, bank: Bank | None, settings: Settings
) -> tuple[Bank, dict[str, Section]]:
    """The new bank, and what was found in each section in which anyone answered."""
    bank = bank or Bank((Item(item, source=TRYOUT) for item in responses.items), "calibrated")
    _check_settings(bank, settings)
    _check_reference(responses, settings.reference_group)
    _check_scores([bank[item] for item in responses.items], settings)
    parts = _by_section(responses, bank)
    fits, let_go = _fit_without_drifted(list(parts.values()), bank, settings)
    sections = {}
    changed: dict[str, Item] = {}
    for name, found in zip(parts, fits, strict=True):
        drifted = [item for item in found.responses.items if item in let_go]
        held_back = _miskeyed(found) if settings.drop_miskeyed else []
        sections[name] = Section(name, found, describe_scale(found), drifted, held_back)
        group = bank.reference_group(name) if found.known.has_scale else reference_group(found)
        items = [item for item in bank if item.section == name]
        changed |= changed_items(found, items, group, settings.standard_errors)
        changed |= {item: replace(changed[item], source=TRYOUT) for item in held_back}
    _check_outcome(list(sections.values()), settings)
    return Bank((changed.get(item.id, item) for item in bank), bank.name), sections


def _fit_without_drifted(
    parts: list[Responses], bank: Bank, settings: Settings
) -> tuple[list[Fit], set[str]]:
    """The fits, and the items that were let go. Most of those that hold a scale always stay:
    otherwise nothing would say which of them had moved."""
    let_go: set[str] = set()
    while True:
        fits = fit_together(parts, partial(_fit_section, bank, settings, let_go), settings.progress)
        if settings.keep_drifted or settings.anchors == "all":
            return fits, let_go
        more = []
        for found in fits:
            gone = len(let_go.intersection(found.responses.items))
            holding = int((found.known.measured & (found.answers > 0)).sum())
            more += worst_drifted(found)[: max((holding + gone - 1) // 2 - gone, 0)]
        if not more:
            return fits, let_go
        let_go.update(more)


def _fit_section(
    bank: Bank, settings: Settings, let_go: set[str], responses: Responses, options: FitOptions
) -> Fit:
    """`responses` are to items of one section of the bank."""
    items = [bank[item] for item in responses.items]
    section = (item for item in bank if item.section == items[0].section)
    scale = [item for item in section if item.has_parameters and not is_rated(item)]
    models = _models(items, scale, settings)
    known = known_of(_in_model(items, settings), settings.anchors, let_go, bool(scale))
    known = known._replace(
        has_scale=bool(scale) or bool(known.fixed.any()),
        max_score=np.array(
            [stated_highest(item) or settings.max_score.get(item.id, 0) for item in items]
        ),
        reference=settings.reference_group,
        scored_by_option=frozenset(item.id for item in items if item.scores),
        guessable=np.array([_guessable(item, settings.multiple_choice) for item in items]),
    )
    found = fit(
        responses,
        models,
        priors=settings.priors,
        known=known,
        min_answers=settings.fewest_answers,
        options=options,
    )
    if settings.anchors == "all":
        status = (s if s is Status.FIXED else Status.NOT_ESTIMATED for s in found.status)
        return replace(found, status=tuple(status))
    return found


def _models(items: list[Item], scale: list[Item], settings: Settings) -> Models:
    """Those that were asked for, or else those that the items follow: first the items that hold
    the section's `scale`."""
    asked, held = settings.models, parameters_of(scale)
    logits = asked.unit_slopes(ItemTypes.of(held))
    if (held.discrimination[logits] != 1).any():
        raise InputError(
            f"the slopes of section {items[0].section!r} are not all 1, so its scale is not in "
            'logits: use `model="1pl"` to stay on it, or calibrate without its parameters'
        )
    guessed = not scale and any(item.c > 0 for item in items)  # rated, with options to guess
    named = Counter(item.model for item in items if item.model).most_common(1)
    hinted = Models("3pl" if guessed else "", named[0][0] if named else "")
    models = asked.otherwise(simplest_models(held).tied()).otherwise(hinted)
    return models.completed() if asked.ordinal else models


def _in_model(items: list[Item], settings: Settings) -> list[Item]:
    """The items, without steps that are of another model than the one asked for and only guessed.
    Measured steps of another model can only be held fixed."""
    if not (asked := settings.models).ordinal:
        return items
    other = [i for i in items if i.steps and i.model != asked.in_bank]
    other = [item for item in other if not is_anchor(item, settings.anchors)]
    if moving := [item.id for item in other if item.scored and not is_rated(item)]:
        raise InputError(
            f"the bank's steps for {listing(moving)} are not those of the {asked.ordinal.upper()}. "
            "Leave out `model=` to build on them, or calibrate without the bank's parameters"
        )
    blank = {item.id: Item(item.id, item.section, source=TRYOUT) for item in other}
    return [blank.get(item.id, item) for item in items]


def stated_highest(item: Item) -> int:
    """Its highest score, or 0 if the bank does not say."""
    return item.max_score if item.has_parameters or item.scores or item.key else 0


def _guessable(item: Item, multiple_choice: Collection[str] | None) -> bool:
    if multiple_choice is not None:
        return item.id in multiple_choice
    return not item.is_rating and item.kind != "number"


def _miskeyed(found: Fit) -> list[str]:
    """The estimated items that are flagged as likely miskeyed."""
    if found.solution is None:
        return []
    suspects = {flag.item for flag in find_flags(Diagnostics(found), ["miskey"])}
    return [item for item in compress(found.responses.items, found.estimated) if item in suspects]


def _by_section(responses: Responses, bank: Bank) -> dict[str, Responses]:
    """The sections in which anyone answered, with their items in the bank's order."""
    members: dict[str, list[str]] = {}
    for position in np.sort(bank.positions(responses.items)):
        members.setdefault(bank.items[position].section, []).append(bank.ids[position])
    parts = {name: responses.columns(items) for name, items in members.items()}
    parts = {name: part for name, part in parts.items() if informative(part).any()}
    if not parts:
        raise InputError("there are no answers to calibrate")
    return parts


def _check_settings(bank: Bank, settings: Settings) -> None:
    if named := [bank[item] for item in settings.multiple_choice or ()]:
        if settings.models.logistic != "3pl":
            raise InputError(
                "`multiple_choice=` names the items of the 3PL, so it needs that model"
            )
        if stepped := [item.id for item in named if item.max_score > 1]:
            raise InputError(f"the 3PL is for right-or-wrong items, unlike {listing(stepped)}")
    for item, highest in settings.max_score.items():
        if highest not in range(1, MAX_STEPS + 1):
            raise InputError(f"`max_score=` must be from 1 to {MAX_STEPS}, not {highest}")
        if stated_highest(bank[item]) not in (0, highest):
            raise InputError(f"the bank says that {item}'s highest score is {bank[item].max_score}")
    if settings.anchors is None or settings.anchors == "all":
        return
    if bare := [item for item in settings.anchors if not bank[item].has_parameters]:
        raise InputError(f"an anchor needs parameters in the bank, and {listing(bare)} has none")


def _check_reference(responses: Responses, group: str | None) -> None:
    if group is None:
        return
    if responses.groups is None:
        raise InputError("`reference_group=` needs `groups=`")
    if group not in (groups := np.unique(responses.groups.astype(str)).tolist()):
        raise unknown("group", group, groups)


def _check_scores(items: list[Item], settings: Settings) -> None:
    """A prior would give a skipped score some probability, and so make the item look sharper."""
    skipping = [i.id for i in items if i.scores and len(set(i.scores)) <= i.max_score]
    if skipping and settings.anchors != "all":
        raise InputError(
            f"the options of {listing(skipping)} skip a score, and a model has a step for each. "
            "Number their scores 0, 1, 2 and so on"
        )


def _check_outcome(sections: list[Section], settings: Settings) -> None:
    if not any(section.fit.usable.any() for section in sections):
        reasons = Counter(status for section in sections for status in section.fit.status)
        text = ", ".join(f"{status} ({count:,})" for status, count in reasons.most_common())
        if Status.TOO_FEW in reasons:
            text += f"; an item needs {settings.fewest_answers:,} answers (`min_answers=`)"
        raise InputError(f"no item can be estimated: {text}")
    for section in sections:
        if section.fit.solution and not section.fit.converged:
            warnings.warn(
                f"section {section.name!r} did not converge, so its estimates are not final; "
                "use priors, a simpler model or more people",
                stacklevel=4,
            )
