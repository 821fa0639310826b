"""Designs from names and files, and tests from banks and designs."""

import os
import re
import secrets
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
from pydantic import ValidationError

from cat_engine.adaptive.assessment import Assessment, assess
from cat_engine.adaptive.design import Design
from cat_engine.adaptive.events import Candidate, Saved
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.rules.exposure import Capped, Fit
from cat_engine.adaptive.session import Session
from cat_engine.adaptive.transitions import saved_plan
from cat_engine.api import folders
from cat_engine.api.banks import load_bank
from cat_engine.bank import Bank
from cat_engine.bank.ratings import provisional_bank
from cat_engine.errors import InputError, listing
from cat_engine.formats.files import PathLike, read_text, replacing
from cat_engine.scoring.checks import check_for_new_scores
from cat_engine.simulation.exposure import fit_key, fitted, with_fit
from cat_engine.spec import explained
from cat_engine.types import Progress

DesignSource = Design | str | os.PathLike[str]


def load_design(source: DesignSource = "standard") -> Design:
    """Read a test's design.

    Args:
        source: A bundled design's name, or a TOML file. A `Design` passes through.

    Returns:
        The design, named after its file unless it names itself.

    Raises:
        InputError: There is no such design, or a key in it is unknown or out of range.
    """
    if isinstance(source, Design):
        return source
    bundled = folders.bundled_designs().get(str(source))
    if not (path := bundled or Path(source)).is_file():
        known = listing(folders.bundled_designs())
        raise InputError(f"{source} is neither a file nor a bundled design ({known})")
    return design_from({"name": path.stem, **read_toml(path, "utf-8" if bundled else None)}, path)


def usual_design(bank: Bank, otherwise: str = "standard") -> Design:
    """For when none is named. A questionnaire gets no cuts or exposure control, and may be left
    blank in places. Without parameters it is given whole."""
    if not bank.questionnaires or set(bank.sections) - set(bank.questionnaires):
        return load_design(otherwise)
    design = load_design("questionnaire")
    if not (sizes := {name: size for name in bank.sections if (size := len(bank.scored(name)))}):
        return load_design("whole-bank").but(timing=design.timing)
    limits = {
        key: {name: min(size, getattr(design.stopping, key)) for name, size in sizes.items()}
        for key in ("min_items", "max_items")
    }
    return design.but(stopping=design.stopping.but(**limits))


def default_design(bank: Bank) -> Design:
    """For a test that people take. Questions without parameters cannot adapt, so all are given."""
    return usual_design(bank, "standard" if any(item.scored for item in bank) else "whole-bank")


def design_from(settings: dict[str, Any], path: Path) -> Design:
    """A design from the tables of a TOML file. `scoring.norms` may name a file beside it."""
    scoring = settings.get("scoring")
    if isinstance(scoring, dict) and isinstance(scoring.get("norms"), str):
        from cat_engine.api.norms import load_norms

        norms = load_norms(path.parent / scoring["norms"])
        settings = {**settings, "scoring": {**scoring, "norms": norms}}
    with explained(str(path)):
        return Design.model_validate(settings)


def design_text(design: Design, first: Mapping[str, Any] | None = None) -> str:
    """A design's file, with the keys that differ from their defaults. Those of `first` come first,
    in place of its own, and the exposure control last, as its fit is long."""
    import tomli_w

    settings = design.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
    last = {"exposure": settings.pop("exposure")} if "exposure" in settings else {}
    if design.panels and settings["stopping"] == {"max_items": "all"}:
        del settings["stopping"]
    if settings.get("content", {}).get("proportions") == [{"shares": "bank"}]:
        settings["content"]["proportions"] = "bank"
    settings = {"version": design.version, **(first or {}), **settings, **(first or {}), **last}
    # tomli_w gives every member of a list a line of its own.
    return re.sub(
        r'\[\n((?: +(?:[-+.e\d]+|"[\w.-]*"),\n)+) *\]',
        lambda members: f"[{' '.join(members[1].split()).rstrip(',')}]",
        tomli_w.dumps(settings),
    )


def save_design(design: Design, path: PathLike, inputs: Iterable[object] = ()) -> None:
    with replacing(path, inputs) as temporary:
        temporary.write_text(design_text(design), "utf-8")


def read_toml(path: Path, encoding: str | None = None) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, encoding))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def bank_for(bank: Bank, design: Design) -> Bank:
    """A bank without any parameters gets provisional ones from a design that adapts, unless the
    design is one for collecting answers to tryout items."""
    collecting = design.tryout and (design.tryout.count != 1 or design.stopping.max_items == "all")
    if collecting or not design.selection.spreads or any(item.has_parameters for item in bank):
        return bank
    if bank.questionnaires == set(bank.sections):
        raise InputError(
            "a questionnaire cannot adapt until it has parameters: give it with the design "
            "whole-bank, then calibrate its answers"
        )
    return provisional_bank(bank)


class CandidateSettings(TypedDict, total=False):
    """The arguments of `AdaptiveTest.start` that bear on a score or on the choice of items."""

    prior: tuple[float, float] | None
    birth_date: date | None
    test_date: date | None
    group: str | int | None
    examinee: int
    exclude: Iterable[str]


class AdaptiveTest:
    """A bank and a design, ready to give. Any number of threads can share one.

    Exposure parameters are fitted on first use, and then kept in the user's data folder.

    Args:
        bank: A `Bank`, a bundled bank's name, or a file.
        design: A `Design`, a bundled design's name, or a TOML file. By default `standard`, or
            `questionnaire` for a bank of rating scales.
        progress: Called while exposure parameters are fitted.

    Attributes:
        bank: The items. Questions without any parameters get provisional ones, if the design
            adapts.
        design: As given, with any exposure parameters fitted to this bank.

    Raises:
        InputError: The bank or the design cannot be read, or the bank cannot meet the design.
    """

    def __init__(
        self,
        bank: Bank | str | os.PathLike[str],
        design: DesignSource | None = None,
        progress: Progress | None = None,
    ) -> None:
        bank = load_bank(bank)
        design = usual_design(bank) if design is None else load_design(design)
        bank = bank_for(bank, design)
        plan = Plan(bank, design)
        check_for_new_scores(plan.scale, None if design.scoring.personal_prior else plan.prior)
        self.bank, self.design = bank, _with_exposure(plan, design, progress)
        self.plan = plan.with_exposure(self.design.exposure)

    def start(
        self,
        seed: int | None = None,
        *,
        prior: tuple[float, float] | None = None,
        extended_time: float = 1.0,
        birth_date: date | None = None,
        test_date: date | None = None,
        group: str | int | None = None,
        examinee: int = 0,
        exclude: Iterable[str] = (),
    ) -> Session:
        """Begin one candidate's test. NumPy's numbers serve as well as Python's.

        Args:
            seed: The same seed and answers bring the same items. By default, a secret one.
            prior: The mean and SD of the candidate's own prior for θ.
            extended_time: Multiplies every time limit: from 1 to 100.
            birth_date: For norms by age.
            test_date: The day on which their age is taken. By default, today.
            group: Such as a grade, for norms or starting priors by group.
            examinee: With a simulation's seed, gives the random draws of that simulated person.
            exclude: The ids of items that the candidate has seen. They come again only where the
                design could not be met without them. Ids that the bank lacks are passed over.

        Returns:
            A session that has shown nothing yet, so no clock is running.

        Raises:
            InputError: An argument is out of range, or the design's norms need a birth date or a
                group, or its cuts are percentiles and the candidate is outside its norms.
        """
        with explained("session"):
            candidate = Candidate(
                seed=secrets.randbits(53) if seed is None else seed,
                examinee=examinee,
                prior=prior,
                extended_time=extended_time,
                birth_date=birth_date,
                test_date=test_date,
                group=None if group is None else str(group),
                exclude=tuple(dict.fromkeys([exclude] if isinstance(exclude, str) else exclude)),
            )
        return begin(self.plan, candidate)

    def assess(
        self,
        answers: Mapping[str, int | str | None],
        seed: int | None = None,
        **settings: Unpack[CandidateSettings],
    ) -> Assessment:
        """Score any answers and choose the next item, for a host that keeps a test's state.

        Args:
            answers: By item id and in the order given: a score, true or false, a choice as text, or
                None for an item that was skipped.
            seed: The one that this candidate's first call returned.
            **settings: Those of `start`, such as `group` and `exclude`.

        Returns:
            The result so far, the next item and the seed.

        Raises:
            InputError: An answer does not fit its item, or the design has no place for it.
        """
        return assess(self.plan, self.start(seed, **settings).candidate, answers)

    def resume(self, saved: str | bytes) -> Session:
        """Carry on with a saved session. It keeps the design that it began with and, if a
        bundled bank has been revised since, that version of the bank.

        Args:
            saved: What `Session.to_json` gave.

        Returns:
            The session as it was saved.

        Raises:
            InputError: The text is damaged or from a newer release, or the bank has changed.
        """
        with explained("saved session"):
            state = Saved.model_validate_json(saved)
        bank: Bank | None = self.bank
        if state.bank != self.bank.fingerprint:
            bank = folders.earlier_bank(self.bank.name, state.bank)
        if bank is None:
            raise InputError(
                f"the bank {self.bank.name!r} has changed since this session began; "
                "resume it with the original bank"
            )
        same = bank is self.bank and state.design == self.plan.saved_design
        plan = self.plan if same else saved_plan(bank, state.design)
        return Session(plan, state.candidate).follow(state.events)


def begin(plan: Plan, candidate: Candidate) -> Session:
    """A new session. For norms by age, the test is today unless the candidate has a date."""
    norms = plan.scale.norms
    if norms and norms.by == "age" and candidate.test_date is None:
        candidate = candidate.but(test_date=date.today())
    session = Session(plan, candidate)
    scale = session.scale
    needed = [scale.decides or cut.opens_level for cut in scale.cuts]
    if norms and np.isnan(scale.cut_scores[needed]).any():
        raise InputError("this candidate is outside the norms, whose percentiles are the cuts")
    return session


def needs_fit(bank: Bank, design: Design) -> bool:
    """Whether a test would first have to fit its exposure control, by simulation."""
    key, given = fit_key(bank, design), getattr(design.exposure, "fit", None)
    return key is not None and not (given and given.fitted_to == key) and not _find_fit(key)


def _with_exposure(plan: Plan, design: Design, progress: Progress | None) -> Design:
    """The design with its exposure parameters: its own, those kept from before, or new ones."""
    key, given = fit_key(plan.bank, design), getattr(design.exposure, "fit", None)
    known = _find_fit(key) if key else None
    if known and not (given and given.fitted_to == key):
        design = with_fit(design, known)
    design = fitted(plan, design, progress)
    rule = design.exposure
    if isinstance(rule, Capped) and rule.fit and not known and rule.fit is not given:
        _keep_fit(design, rule.fit)
    return design


def _find_fit(key: str) -> Fit | None:
    for path in (*folders.BUNDLED.glob("*/exposure-*.json"), _fit_path(key)):
        with suppress(OSError, ValidationError):
            if (fit := Fit.model_validate_json(path.read_bytes())).fitted_to == key:
                return fit
    return None


def _keep_fit(design: Design, fit: Fit) -> None:
    # A user's own rule can change without changing its name, and then the fit would be stale.
    rules = (design.selection, design.exposure, *design.stopping.rules)
    if all(type(rule).__module__.startswith("cat_engine.") for rule in rules):
        path = _fit_path(fit.fitted_to)
        with suppress(OSError, InputError):  # Without a writable folder it is fitted each time.
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as temporary:
                temporary.write_text(fit.model_dump_json())


def _fit_path(key: str) -> Path:
    return folders.home() / "exposure" / f"{key}.json"
