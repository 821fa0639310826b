"""Designs with some of their settings changed."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from cat_engine.adaptive.design import Design, Stopping
from cat_engine.errors import InputError
from cat_engine.spec import Spec, explained

MAX_VARIANTS = 1000


class Variant(NamedTuple):
    design: Design
    series: str
    """Its name without the settings that only make it longer or shorter."""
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
    if (count := math.prod(map(len, axes.values()))) > MAX_VARIANTS:
        raise InputError(f"a sweep can have {MAX_VARIANTS:,} combinations, not {count:,}")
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
