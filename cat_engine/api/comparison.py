"""Loading a study, running it, and its result."""

import json
import os
import runpy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import nan
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, Unpack

import polars as pl

from cat_engine.api import folders
from cat_engine.api.assembly import form_path
from cat_engine.api.banks import BankSource, load_bank
from cat_engine.api.contest import Contest, Field, numbered, real_answers
from cat_engine.api.designs import DesignSource, design_from, load_design, read_toml, usual_design
from cat_engine.api.responses import Reading, ResponseSource
from cat_engine.bank import Bank
from cat_engine.errors import InputError
from cat_engine.formats.tables import is_path
from cat_engine.forms import NAMED, Form, Recipe
from cat_engine.report.comparison import comparison_text
from cat_engine.report.text import Text
from cat_engine.report.verdict import verdict
from cat_engine.simulation.arms import FormScoring
from cat_engine.simulation.examinees import Population
from cat_engine.simulation.panels import PanelRecipe
from cat_engine.simulation.performance import Condition, Performance
from cat_engine.simulation.placement import Placement
from cat_engine.simulation.run import Runner
from cat_engine.simulation.study import Study, changed, swept
from cat_engine.simulation.truth import Truth
from cat_engine.spec import explained
from cat_engine.types import Progress

StudySource: TypeAlias = Study | str | os.PathLike[str] | None
DESIGNS = ("standard", "efficient", "screening")
MAX_TRIALS = 2000


class StudyChanges(TypedDict, total=False):
    """Keys of a `Study` to change. `bank` is short for `banks=[bank]`, and None changes nothing."""

    name: str | None
    bank: BankSource | None
    banks: Sequence[BankSource] | None
    scaling: float | None
    examinees: int | None
    replications: int | None
    seed: int | None
    cuts: Sequence[float] | None
    scorings: Sequence[FormScoring] | None
    forms: Sequence[Form | Recipe | str | Mapping[str, object]] | None
    designs: Sequence[DesignSource | Mapping[str, object]] | None
    panels: Sequence[PanelRecipe | str | Mapping[str, object]] | None
    populations: Sequence[Population | Mapping[str, object]] | None
    group: str | int | None
    age: float | None
    sweep: Mapping[str, object] | None
    truth: Truth | Mapping[str, object] | None
    responses: ResponseSource | None
    reading: Reading | None


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` returns: several tests, on the same people and the same answers.

    Attributes:
        name: The study's.
        conditions: The figures, for each bank and population.
        settings: A study file that gives them again.
    """

    name: str
    conditions: tuple[Condition, ...]
    settings: str

    def __repr__(self) -> str:
        return f"<Comparison {self.name!r}: {self.verdict}>"

    @property
    def verdict(self) -> str:
        """A few sentences on what each condition shows."""
        if len(self.conditions) == 1:
            return self.conditions[0].verdict
        return "\n".join(f"{c.bank} ({c.population}): {c.verdict}" for c in self.conditions)

    def test(self, name: str, scoring: str | None = None) -> Performance:
        """Find a test of the first condition.

        Args:
            name: The design's or the form's.
            scoring: For a form, `number right` in place of EAP.

        Returns:
            Its figures.

        Raises:
            InputError: There is no such test.
        """
        return self.conditions[0].test(name, scoring)

    def frame(self) -> pl.DataFrame:
        """Tabulate the figures.

        Returns:
            A row for each test in each condition, with every metric and its Monte Carlo error.
        """
        rows = [_row(condition, test) for condition in self.conditions for test in condition.tests]
        return pl.DataFrame(rows, infer_schema_length=None, strict=False).fill_nan(None)

    def to_dict(self) -> dict[str, Any]:
        """Gather everything, for JSON.

        Returns:
            Each condition's verdict and tests, curves and exposure included, and the settings.
        """
        conditions = [
            {
                "bank": c.bank,
                "population": c.population,
                "assumed": c.assumed,
                "criterion": c.criterion,
                "forms": c.forms,
                "verdict": c.verdict,
                "tests": [t.to_dict() | {"swept": _swept(c, t)} for t in c.tests],
            }
            for c in self.conditions
        ]
        header = {"format": "cat-engine/comparison", "version": 1, "name": self.name}
        return header | {"conditions": conditions, "settings": self.settings}

    def text(self) -> Text:
        """Summarise the comparison.

        Returns:
            The tables, verdicts and legend that `cat-engine compare` prints.
        """
        return comparison_text(self.conditions)

    def report(self) -> str:
        """Draw the comparison.

        Returns:
            A self-contained HTML page: verdicts and tables, then plots, then the settings.
        """
        from cat_engine.report.study import study_page

        return study_page(self.name, self.conditions, self.settings)


def load_study(source: StudySource = None, **changes: Unpack[StudyChanges]) -> Study:
    """Read and check a study.

    Args:
        source: A study or its TOML file. By default, the three-way comparison.
        **changes: Keys of the study to change. `bank` is short for `banks=[bank]`.

    Returns:
        The study, with its designs loaded.

    Raises:
        InputError: The file cannot be read, or a key is unknown or has a bad value.
    """
    settings: dict[str, Any] = {}
    if isinstance(source, Study):
        settings = {key: value for key, value in source if key in source.model_fields_set}
    elif source is not None:
        path = Path(source)
        if not (written := read_toml(path)):
            raise InputError(f"{path} has no settings")
        settings = {"name": path.stem, **_beside(written, path.parent)}
    given: dict[str, Any] = {key: value for key, value in changes.items() if value is not None}
    if "bank" in given:
        given["banks"] = [given.pop("bank")]
    if isinstance(banks := given.get("banks"), list | tuple):
        scaling = given.get("scaling", settings.get("scaling"))
        given["banks"] = [os.fspath(b) if is_path(b) else load_bank(b, scaling) for b in banks]
    return _validated(settings | given, str(source) if is_path(source) else "study")


def compare(
    study: StudySource = None,
    *,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
    **changes: Unpack[StudyChanges],
) -> Comparison:
    """Give every test of a study to the same people, simulated or real.

    Args:
        study: A study or its TOML file. By default, a fixed form, two EST forms, the best form
            of their length, and the designs `standard`, `efficient` and `screening`. For a
            questionnaire, the design `questionnaire` takes the place of those three.
        workers: How many processes may work. By default, one for each core.
        cluster: The address of a Dask scheduler, to do the work in their place.
        progress: Called with how much is done, and how much there is.
        **changes: Keys of the study to change, as in `compare(bank="mine.csv", seed=2)`.
            `responses=` replays real answers, which `reading=` says how to read.

    Returns:
        Each test's figures, and a verdict.

    Raises:
        InputError: The study is not valid, or a bank cannot give one of its tests.
    """
    study = load_study(study, **changes)
    banks = [load_bank(bank, study.scaling) for bank in study.banks]
    study = _for_questionnaires(study, banks)
    variants = [variant for design in study.designs for variant in swept(design, study.sweep)]
    names = numbered([variant.design.name for variant in variants])
    named = {
        n: v._replace(design=v.design.but(name=n)) for n, v in zip(names, variants, strict=True)
    }
    if len(variants) * len(study.banks) * max(len(study.populations), 1) > MAX_TRIALS:
        raise InputError(f"a study can run {MAX_TRIALS:,} designs, over all banks and populations")
    designs = [variant.design for variant in named.values()]
    Placement(study.group, study.age).check(designs)
    truth = None if study.truth.bank is None else load_bank(study.truth.bank, study.scaling)
    fields: list[tuple[str, Field]] = []
    for bank, label in zip(banks, numbered([bank.name for bank in banks]), strict=True):
        if study.responses is None:
            found = Contest(study, bank, designs, progress).simulated(truth)
        else:
            used, responses, who = real_answers(study, bank)
            label = label if used is bank else used.name
            found = [Contest(study, used, designs, progress).replayed(responses, who)]
        names = numbered([field.population for field in found])
        fields += [(label, f._replace(population=n)) for f, n in zip(found, names, strict=True)]
    every = [trial for _, field in fields for trial in field.trials]
    results = iter(Runner(workers, cluster, progress).run(every))
    conditions = []
    for label, (population, trials, kinds, criterion) in fields:
        tests = tuple(next(results) for _ in trials)
        tests = tuple(map(_by_criterion, tests)) if criterion else tests
        said = verdict(tests, kinds, real=bool(criterion))
        conditions.append(Condition(label, population, tests, named, said, kinds, criterion))
    return Comparison(study.name, tuple(conditions), study.to_toml())


def study_inputs(study: Study) -> list[object]:
    """Whatever a study reads, so that no output is written over one."""
    forms = [form_path(form)[0] for form in study.forms or () if isinstance(form, str)]
    files = [population.file for population in study.populations]
    answers = [path for path in (study.responses, study.reading.get("key")) if is_path(path)]
    return [*study.banks, study.truth.bank, *study.design_files, *forms, *files, *answers]


def load_rules(path: Path) -> None:
    """Run a Python file, so that designs can name the rules that it registers.

    No study or design file can ask for this: they stay data, safe to take from anyone.
    """
    if path.suffix != ".py" or not path.is_file():
        raise InputError(f"{path} is not a Python file of rules")
    # The name cannot be imported, so cloudpickle sends workers the classes' code itself.
    runpy.run_path(str(path), run_name="<rules>")


def _for_questionnaires(study: Study, banks: Sequence[Bank]) -> Study:
    """The default designs aim at pass marks, so a questionnaire gets its own in their place."""
    if not all(set(bank.sections) <= set(bank.questionnaires) for bank in banks):
        return study
    first, *others = map(usual_design, banks)
    default = not study.design_files and study.designs == tuple(map(load_design, DESIGNS))
    if not default or any(design != first for design in others):
        return study
    return study.model_copy(update={"designs": (first,)})


def _validated(settings: dict[str, Any], source: str) -> Study:
    """`designs` may hold names, files and tables. A table with a `base` changes that design."""
    if "rules" in settings:
        raise InputError(
            f"{source}: a study never runs code; register your rules before it is run, "
            'as under "A rule of your own" in the manual'
        )
    entries = settings.get("designs", DESIGNS)
    if not isinstance(entries, list | tuple):
        raise InputError(f"{source}: designs must be a list")
    files = [e.get("base") if isinstance(e, dict) else e for e in settings.get("designs", ())]
    read = [str(file) for file in files if isinstance(file, str | Path)]
    settings = settings | {
        "designs": [_design(entry, Path(source)) for entry in entries],
        "design_files": (*settings.get("design_files", ()), *read),
    }
    if isinstance(forms := settings.get("forms"), list | tuple):
        settings["forms"] = [
            {"name": f.name, "items": f.items} if isinstance(f, Form) else f for f in forms
        ]
    with explained(source):
        return Study.model_validate(settings)


def _design(entry: Any, study: Path) -> Any:
    if isinstance(entry, str | Path):
        return load_design(entry)
    if not isinstance(entry, dict):
        return entry
    changes = {key: value for key, value in entry.items() if key != "base"}
    if "base" in entry:
        return changed(load_design(str(entry["base"])), changes)
    return design_from(changes, study)


def _beside(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A study file's settings, with the files that they name taken from its own folder."""

    def placed(value: Any, key: str, known: Any = ()) -> Any:
        if isinstance(value, list):
            return [placed(part, key, known) for part in value]
        if isinstance(value, dict):
            return value | {key: placed(value[key], key, known)} if key in value else value
        return str(folder / value) if isinstance(value, str) and value not in known else value

    places = {
        "banks": ("", folders.bundled_banks()),
        "truth": ("bank", folders.bundled_banks()),
        "designs": ("base", folders.bundled_designs()),
        "forms": ("", NAMED),
        "populations": ("file", ()),
        "responses": ("", ()),
    }
    reading = settings.get("reading")
    if isinstance(reading, dict) and Path(str(reading.get("key"))).suffix:  # Or it is ABDC…
        places["reading"] = "key", ()
    return {k: placed(v, *places[k]) if k in places else v for k, v in settings.items()}


def _by_criterion(test: Performance) -> Performance:
    """Without the figures that would need the truth."""
    unknown = {m: nan for m in test.metrics if m.endswith(("reliability", "coverage"))}
    return replace(test, metrics=test.metrics | unknown, errors=test.errors | unknown)


def _row(condition: Condition, test: Performance) -> dict[str, object]:
    row: dict[str, object] = {"bank": condition.bank, "population": condition.population}
    row |= {"test": test.name, "scoring": test.scoring, "examinees": test.examinees}
    for name, value in test.metrics.items():
        row |= {name: value, f"{name}_mcse": test.errors[name]}
    return row | {
        key: value if isinstance(value, str | int | float) else json.dumps(value, default=str)
        for key, value in _swept(condition, test).items()
    }


def _swept(condition: Condition, test: Performance) -> dict[str, Any]:
    variant = condition.variants.get(test.name) if test.adaptive else None
    return variant.settings if variant else {}
