"""A test from the files in a form. Nothing in a request names a path on the server."""

import os
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import Field
from starlette.datastructures import FormData, UploadFile

from cat_engine.api import folders
from cat_engine.api.banks import load_bank
from cat_engine.api.designs import AdaptiveTest, read_toml
from cat_engine.api.operating import tests_to_publish
from cat_engine.errors import InputError, listing
from cat_engine.server.bodies import Body
from cat_engine.spec import explained
from cat_engine.store import Store

MAX_BYTES = 64 * 2**20


class Reading(Body):
    """The arguments of `load_bank`."""

    scaling: float | None = Field(None, description="1 or 1.7, if the bank does not say.")
    columns: str | None = None
    units: str | None = None
    encoding: str | None = None
    skip_unsupported: bool = False


def _file(description: str) -> dict[str, Any]:
    return {"type": "string", "format": "binary", "description": description}


_FILES = {
    "bank": _file("A file, which names the bank, or else a bundled bank's name."),
    "design": _file("A TOML file, or a bundled design's name. By default, each that the bank has."),
    "beside": {"type": "array", "items": _file("A picture or norms, under the name used for it.")},
}
_FORM = {
    "type": "object",
    "required": ["bank"],
    "properties": _FILES | Reading.model_json_schema()["properties"],
}
DESCRIPTION = {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}
"""For openapi.json."""


def tests_from(form: FormData, folder: Path, store: Store) -> list[AdaptiveTest]:
    """The files are saved side by side in an empty folder, and read as the commands read them."""
    with explained("form"):
        reading = Reading.model_validate({k: v for k, v in form.items() if k not in _FILES and v})
    for upload in form.getlist("beside"):
        if isinstance(upload, UploadFile):
            _save(upload, folder)
    bank = _source(form, "bank", folders.bundled_banks(), folder)
    design = (
        _source(form, "design", folders.bundled_designs(), folder) if form.get("design") else ""
    )
    try:
        scoring = read_toml(design).get("scoring") if isinstance(design, Path) else None
        if isinstance(scoring, dict) and isinstance(norms := scoring.get("norms"), str):
            _inside(folder, norms, Path(design).parent)
        items = load_bank(bank, **dict(reading))
        return tests_to_publish(store, items, design or None)
    except InputError as error:
        raise InputError(without_folder(error, folder)) from None


def without_folder(message: object, folder: Path) -> str:
    """The message, with each file under the name that the caller knows."""
    return str(message).replace(f"{folder}{os.sep}", "")


def _source(form: FormData, field: str, bundled: Collection[str], folder: Path) -> str | Path:
    given = form.get(field)
    if isinstance(given, UploadFile):
        return _save(given, folder)
    if given is None or given not in bundled:
        raise InputError(
            f"send `{field}` in a form, as a file (curl -F {field}=@FILE) or as a bundled one's "
            f"name: {listing(bundled)}"
        )
    return given


def _save(upload: UploadFile, folder: Path) -> Path:
    path = _inside(folder, name := upload.filename or "", folder)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            shutil.copyfileobj(upload.file, file)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"cannot take a file named {name[:200]!r}: {cause}") from None
    return path


def _inside(folder: Path, name: str, start: Path) -> Path:
    if folder not in (path := Path(os.path.normpath(start / name))).parents:
        raise InputError(f"{name[:200]!r} is outside the files that were sent; give a plain name")
    return path
