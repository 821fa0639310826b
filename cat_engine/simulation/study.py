"""A study: which tests to compare on which banks and people, and sweeps of a design's settings."""

import itertools
import math
import os
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple, Self

import tomli_w
from pydantic import Discriminator, Field, Tag, model_validator

from cat_engine.adaptive.design import Design, Stopping
from cat_engine.errors import InputError, listing
from cat_engine.forms import Recipe
from cat_engine.scoring.composite import Percentile
from cat_engine.simulation.arms import FormScoring
from cat_engine.simulation.examinees import MAX_EXAMINEES, Population
from cat_engine.simulation.panels import PanelRecipe
from cat_engine.simulation.truth import BankOrName, Truth
from cat_engine.spec import Spec, explained

MAX_VARIANTS, MAX_TRIALS = 1000, 2000
_WRITABLE = str, int, float, list, tuple, dict, os.PathLike


# The tags have hyphens so that error messages do not mistake them for keys of the file.
_FormOrFile = Annotated[
    Annotated[str, Tag("a-name")] | Annotated[Recipe, Tag("a-table")],
    Discriminator(lambda value: "a-name" if isinstance(value, str) else "a-table"),
]


class Study(Spec):
    """The keys of a study file, as `load_study` returns them.

    Attributes:
        version: Of the file's format.
        name: The report's title.
        banks: Banks, bundled banks' names or files.
        scaling: For bank files that do not state theirs.
        examinees: In each replication. By default 10,000, or as many as a population's file has.
        replications: Each has new examinees, and the figures pool them all.
        seed: The same seed gives the same figures.
        cuts: Percentiles at which decisions are judged. By default the designs', or else, if they
            have no levels and the bank is no questionnaire, 31 and 50.
        scorings: How forms are scored.
        forms: Names, files or recipes. By default, whichever of the fixed form, the two EST
            forms and the best form the bank can give.
        designs: The adaptive tests.
        panels: Multistage tests to assemble from each bank, on the first design's terms: shapes
            such as `1-3-3`, or tables with the keys of `PanelRecipe`.
        populations: Each is tested on each bank. By default, the one that the first design assumes.
        group: The examinees', for designs with norms or starts by group. By default the middle one.
        age: The same for norms by age, in years.
        sweep: Design keys with lists of values. Each design runs in every combination.
        truth: How examinees really answer: see `Truth`.
        responses: Real people's answers, to replay in place of simulated ones.
        reading: How to read them, with the keys of `Reading`.
        design_files: The names and files that the designs were read from.
    """

    version: Literal[1] = 1
    name: str = "Fixed forms, screening forms and adaptive tests"
    banks: tuple[BankOrName, ...] = Field(("asvab-like",), min_length=1, max_length=100)
    scaling: float | None = None
    examinees: int | None = Field(None, ge=1, le=MAX_EXAMINEES)
    replications: int = Field(1, ge=1, le=100_000)
    seed: int = Field(0, ge=0, lt=2**64)
    cuts: tuple[Percentile, ...] | None = Field(None, max_length=20)
    scorings: tuple[FormScoring, ...] = Field(("number right", "eap"), min_length=1)
    forms: tuple[_FormOrFile, ...] | None = Field(None, max_length=100)
    designs: tuple[Design, ...] = Field(max_length=100)
    panels: tuple[PanelRecipe, ...] = Field((), max_length=100)
    populations: tuple[Population, ...] = Field((), max_length=100)
    group: str | int | None = None
    age: float | None = Field(None, ge=0, le=150)
    sweep: dict[str, Any] = Field(default_factory=dict)
    truth: Truth = Field(default_factory=Truth)
    responses: Any = None
    reading: dict[str, Any] = Field(default_factory=dict)
    design_files: tuple[str, ...] = Field((), exclude=True)

    @model_validator(mode="after")
    def _has_a_test(self) -> Self:
        if not self.designs and (self.forms == () or self.sweep):
            raise ValueError("a sweep needs a design" if self.sweep else "give a design or a form")
        if self.panels and not self.designs:
            raise ValueError("panels take their blueprint and scale from a design: give one")
        return self

    @model_validator(mode="after")
    def _is_within_limits(self) -> Self:
        if (count := math.prod(len(values) for _, values in _axes(self.sweep, ""))) > MAX_VARIANTS:
            raise ValueError(f"a sweep can have {MAX_VARIANTS:,} combinations, not {count:,}")
        if count * len(self.designs) * len(self.banks) * (len(self.populations) or 1) > MAX_TRIALS:
            raise ValueError(
                f"a study can run {MAX_TRIALS:,} designs, over all banks and populations"
            )
        return self

    @model_validator(mode="after")
    def _is_real_or_simulated(self) -> Self:
        simulating = {
            "examinees": self.examinees,
            "replications": self.replications > 1,
            "populations": self.populations,
            "truth": self.truth != Truth(),
        }
        if self.responses is None and self.reading:
            raise ValueError("reading is for responses, and there are none")
        if self.responses is not None and any(simulating.values()):
            given = listing(key for key, value in simulating.items() if value)
            raise ValueError(f"real responses are replayed as they are: drop {given}")
        return self

    def to_toml(self) -> str:
        """Write the study out, with its designs in full.

        Returns:
            The text of a study file. A bank that came as an object goes by its name, and
            responses as `responses.csv`.
        """
        named = {"banks": [getattr(bank, "name", bank) for bank in self.banks], "seed": self.seed}
        truth = self.truth.but(bank=getattr(self.truth.bank, "name", self.truth.bank))
        plain = self.but(**named, truth=truth)
        if self.responses is not None:
            file = self.responses if isinstance(self.responses, str | os.PathLike) else None
            reading = {key: v for key, v in self.reading.items() if isinstance(v, _WRITABLE)}
            plain = plain.but(responses=file or "responses.csv", reading=reading)
            if "banks" not in self.model_fields_set:  # So that one is calibrated again.
                del named["banks"]
        settings = plain.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
        for table, form in zip(settings.get("forms", ()), self.forms or (), strict=True):
            if not isinstance(form, str):
                table["kind"] = form.kind
        return tomli_w.dumps({"version": self.version, **named, **settings})


class Variant(NamedTuple):
    """A design with one combination of a sweep's values."""

    design: Design
    series: str
    """Its name without the stopping settings. Plots join the variants of a series with a line."""
    settings: dict[str, Any]
    """The swept values, by dotted key."""


def changed(design: Design, changes: dict[str, Any]) -> Design:
    """Tables merge key by key, but one that names a `rule` replaces the old rule whole."""
    with explained(f"design {changes.get('name', design.name)!r}"):
        result: Design = _merged(design, changes)
    return result


def swept(design: Design, sweep: dict[str, Any]) -> list[Variant]:
    """A design for every combination of the listed values."""
    axes = dict(_axes(sweep, ""))
    variants = []
    for values in itertools.product(*axes.values()):
        settings = dict(zip(axes, values, strict=True))
        labels = {key: _label(key, value) for key, value in settings.items()}
        kind = [label for key, label in labels.items() if not key.startswith("stopping.")]
        changes = _nested({**settings, "name": ", ".join([design.name, *labels.values()])})
        variants.append(
            Variant(changed(design, changes), ", ".join([design.name, *kind]), settings)
        )
    return variants


def _nested(settings: dict[str, Any]) -> dict[str, Any]:
    """Dotted keys as tables within tables."""
    whole: dict[str, Any] = {}
    for key, value in settings.items():
        if any(other.startswith(f"{key}.") for other in settings):
            raise InputError(f"the sweep sets both {key} and a setting inside it")
        *tables, last = key.split(".")
        place = whole
        for table in tables:
            place = place.setdefault(table, {})
        place[last] = value
    return whole


def _merged(old: Any, new: Any) -> Any:
    if not isinstance(new, dict) or "rule" in new:
        return new
    if isinstance(old, tuple) and new.keys() <= set(map(str, range(len(old)))):
        return tuple(_merged(v, new[str(k)]) if str(k) in new else v for k, v in enumerate(old))
    if isinstance(old, Stopping) and new.keys() & {"max_items", "total_items"}:
        new = {"max_items": None, "total_items": None} | new  # Either length replaces the other.
    if isinstance(old, Spec):
        return old.but(**{key: _merged(dict(old).get(key), value) for key, value in new.items()})
    return new


def _axes(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    for key, values in table.items():
        if isinstance(values, dict):
            yield from _axes(values, f"{prefix}{key}.")
        elif isinstance(values, list | tuple | range) and values:
            yield prefix + key, list(values)
        else:
            raise InputError(f"sweep.{prefix}{key} needs a list of values")


def _label(key: str, value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(itertools.starmap(_label, value.items()))
    if isinstance(value, str):
        return value
    return f"{key.rpartition('.')[2]} {getattr(value, 'name', value)}"
