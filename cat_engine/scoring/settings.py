"""A design's `[scale]` table: the units and the levels in which scores are reported."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from cat_engine.bank import Bank
from cat_engine.errors import InputError, listing, unknown
from cat_engine.scoring.composite import COMPOSITE, Percentile
from cat_engine.spec import Spec, explained

Unit = Literal["theta", "scaled", "percentile", "percent"]
UNITS: tuple[Unit, ...] = ("theta", "scaled", "percentile", "percent")
MAX_LEVELS = 21
T_SCORE = 10.0, 50.0
"""Its slope and intercept."""


class Level(Spec):
    """A named range of the composite. Each but the lowest starts at a cut, in one of four units.

    Attributes:
        name: Such as `Pass`.
        theta: The lowest θ of the level.
        scaled: Its lowest scaled score, as reported.
        percentile: Its lowest percentile.
        percent: Its lowest percent right.
        message: What a result at this level tells the candidate.
    """

    name: str = Field(pattern=r"\S", max_length=100)
    theta: float | None = Field(default=None, ge=-100, le=100)
    scaled: float | None = None
    percentile: Percentile | None = None
    percent: float | None = Field(default=None, gt=0, le=100)
    message: str = Field(default="", max_length=2000)

    @property
    def cuts(self) -> dict[Unit, float]:
        """Its cut under its unit, or nothing for the lowest level."""
        return {unit: cut for unit in UNITS if (cut := getattr(self, unit)) is not None}


AFQT_CATEGORIES = {"IVC": 10, "IVB": 16, "IVA": 21, "IIIB": 31, "IIIA": 50, "II": 65, "I": 93}
"""The lowest percentile of each category above V (DMDC, ASVAB Technical Bulletin 1)."""


def _lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _as_tuple(value: object) -> object:
    return (value,) if isinstance(value, str) else value


class ScaleSettings(Spec):
    """A design's `[scale]` table. A scaled score is intercept + slope × θ, rounded and limited.

    Attributes:
        slope: Scaled points to one unit of θ: one value, or a table by section and `composite`.
        intercept: The scaled score at θ = 0, given as `slope` is.
        min: The lowest scaled score that is reported.
        max: The highest.
        step: Scaled scores are rounded to a multiple of this, with halves rounded up.
        levels: From the lowest up, or `afqt` for the AFQT's categories.
        subscores: Columns of the bank, such as `content`, each of whose values gets a subscore.
        reference_group: Whom percentiles compare with, in place of the bank's group. Their θ is
            taken to follow the design's prior.
        report: `decisions` leaves out the sections' percentiles and the AFQT's categories. It is
            the default for a test that stops once it has decided.
        questionnaire: Whether answers are neither right nor wrong, so that none is ever guessed
            and a score is a T score unless `slope` is given. By default, for each section whose
            items all have rating options, or are graded items without a key.
    """

    slope: PositiveFloat | dict[str, PositiveFloat] | None = None
    intercept: float | dict[str, float] | None = None
    min: float | None = None
    max: float | None = None
    step: PositiveFloat | None = None
    levels: Annotated[Literal["afqt"] | tuple[Level, ...] | None, BeforeValidator(_lower_case)] = (
        None
    )
    subscores: Annotated[tuple[str, ...], BeforeValidator(_as_tuple)] = ()
    reference_group: str = ""
    report: Literal["scores", "decisions"] | None = None
    questionnaire: bool | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.slope is None) != (self.intercept is None):
            raise ValueError("give both slope and intercept: scaled = intercept + slope × θ")
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError("min must be below max")
        if isinstance(self.levels, tuple) and self.levels:
            _check_levels(self.levels)
        return self

    @property
    def named_levels(self) -> tuple[Level, ...]:
        """`levels`, with the AFQT's spelt out."""
        if self.levels != "afqt":
            return self.levels or ()
        above = (Level(name=name, percentile=cut) for name, cut in AFQT_CATEGORIES.items())
        return Level(name="V"), *above

    def on(self, bank: Bank, sections: Sequence[str]) -> "ScaleSettings":
        """These settings, with what they leave unsaid taken from the bank's `scale_` columns. A
        questionnaire that is given no scale reports T scores."""
        found: dict[str, object] = {}
        if self.levels is None:
            found["levels"] = _bank_column(bank, sections, "scale_levels")
        if self.slope is None:
            found["slope"] = _bank_column(bank, sections, "scale_slope")
            found["intercept"] = _bank_column(bank, sections, "scale_intercept")
        if self.slope is None and not any((found["slope"], found["intercept"])):
            named = [s for s in sections if self.is_questionnaire(bank, s) and not _rasch(bank, s)]
            # By section, as the mean of several traits is no T score.
            found["slope"], found["intercept"] = (dict.fromkeys(named, x) or None for x in T_SCORE)
        with explained(f"the scale_ columns of the bank {bank.name!r}"):
            return self.but(**found) if any(found.values()) else self

    def is_questionnaire(self, bank: Bank, section: str) -> bool:
        """Whether a section's answers are neither right nor wrong."""
        return section in bank.questionnaires if self.questionnaire is None else self.questionnaire

    def check(self, bank: Bank, sections: Sequence[str]) -> None:
        """Refuse settings that cannot apply to a test whose scored sections are these."""
        for table in (self.slope, self.intercept):
            for name in table if isinstance(table, dict) else ():
                if name not in (*bank.sections, COMPOSITE):
                    raise unknown("section for scale.slope or intercept called", name, sections)
        for key in ("min", "max", "step"):
            if self.slope is None and getattr(self, key) is not None:
                raise InputError(f"scale.{key} needs scale.slope and scale.intercept")
        on_theta = [key for key in ("slope", "subscores", "reference_group") if getattr(self, key)]
        if any(level.cuts.keys() - {"percent"} for level in self.named_levels):
            on_theta.append("levels")
        if on_theta and not sections:
            raise InputError(
                f"scale.{on_theta[0]} needs θ, which questions without parameters do not give. "
                f"They can have levels in percent right, as in {pass_mark('percent', 70)}"
            )


def pass_mark(unit: Unit, cut: float) -> str:
    """How a design file says it, for a message."""
    return f'[scale] levels = [{{ name = "Fail" }}, {{ name = "Pass", {unit} = {cut:g} }}]'


def _check_levels(levels: Sequence[Level]) -> None:
    lowest, *others = levels
    if not 0 < len(others) < MAX_LEVELS:
        raise ValueError(f"there must be 2 to {MAX_LEVELS} levels, such as Fail and Pass")
    if len({level.name.strip().casefold() for level in levels}) < len(levels):
        raise ValueError("two levels have the same name")
    if lowest.cuts:
        raise ValueError(
            f"the first level is the lowest and takes no cut: put one below {lowest.name!r}"
        )
    for level in others:
        if len(level.cuts) != 1:
            raise ValueError(f"the level {level.name!r} needs one cut, as {listing(UNITS)}")
    for below, above in pairwise(others):
        if below.cuts.keys() != above.cuts.keys():
            raise ValueError(f"{below.name!r} and {above.name!r} have cuts in different units")
        if [*below.cuts.values()] >= [*above.cuts.values()]:
            raise ValueError(f"the cut of {above.name!r} must be above that of {below.name!r}")


def _rasch(bank: Bank, section: str) -> bool:
    """Whether a section's unit is the logit of a Rasch model, and not a population's SD."""
    return all(i.a == 1 and i.model != "grm" for i in bank if i.section == section and i.scored)


def _bank_column(bank: Bank, sections: Sequence[str], column: str) -> str | dict[str, str] | None:
    """The one value that a bank's items have in a column, or else each section's."""
    stated = {(i.section, i.attributes[column]) for i in bank if column in i.attributes}
    pairs = sorted(pair for pair in stated if pair[0] in sections)
    if len(by_section := dict(pairs)) < len(pairs):
        values = listing(dict.fromkeys(value for _, value in pairs))
        raise InputError(f"the bank {bank.name!r} has several {column} in one section: {values}")
    if len(by_section) == len(sections) and len(set(by_section.values())) == 1:
        return pairs[0][1]
    return by_section or None
