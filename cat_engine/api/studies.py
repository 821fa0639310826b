"""Studies from files and arguments."""

import os
import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, Unpack

from cat_engine.api import folders
from cat_engine.api.assembly import form_path
from cat_engine.api.banks import BankSource, load_bank
from cat_engine.api.designs import DesignSource, design_from, load_design, read_toml, usual_design
from cat_engine.api.responses import Reading, ResponseSource
from cat_engine.bank import Bank
from cat_engine.errors import InputError
from cat_engine.formats.tables import is_path
from cat_engine.forms import NAMED, BestRecipe, Form, Recipe
from cat_engine.simulation.arms import FormScoring
from cat_engine.simulation.examinees import Population
from cat_engine.simulation.panels import PanelRecipe
from cat_engine.simulation.study import Study, changed
from cat_engine.simulation.truth import Truth
from cat_engine.spec import explained

StudySource: TypeAlias = Study | str | os.PathLike[str] | None
DESIGNS = ("standard", "efficient", "screening")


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


def study_on(study: Study, bank: Bank) -> Study:
    """The default designs and forms aim at pass marks. A questionnaire gets its own design in their
    place and, unless there are cuts, no EST forms, and a best form of the design's length."""
    if study.design_files or set(bank.sections) - bank.questionnaires:
        return study
    if study.designs != tuple(map(load_design, DESIGNS)):
        return study
    design, forms = usual_design(bank), study.forms
    if forms is None and not study.cuts and isinstance(counts := design.stopping.max_items, dict):
        forms = "fixed", BestRecipe(counts=counts)
    return study.model_copy(update={"designs": (design,), "forms": forms})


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
