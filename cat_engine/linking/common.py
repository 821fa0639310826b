"""Linking through common items, and deciding which items those are."""

import re
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress

import numpy as np

from cat_engine.bank import Bank, Item, parameters_of
from cat_engine.errors import InputError, listing
from cat_engine.irt import ItemModel
from cat_engine.irt.models.mixed import Arrays
from cat_engine.linking.constants import (
    Constants,
    Quadrature,
    by_common_items,
    curve_gaps,
    find_drift,
)
from cat_engine.linking.pool import MARK, CommonItem, Link, LinkError, Pool, PooledBank
from cat_engine.types import Floats

BY_ID = "id"
_YES = {"1", "1.0", "true", "yes", "y", "x"}
_NO = {"", "0", "0.0", "false", "no", "n"}
FEWEST, ENOUGH = 2, 5  # common items
_UNRELATED, _DOUBTFUL = 0.5, 0.8  # correlations of the common items' difficulties


Common = str | Mapping[str, str] | None
"""`id`, the name of a column, ids with commas between, or the base's id for each new id. None
decides from the banks."""


def match(new: Bank, known: Mapping[str, Item], common: Common) -> tuple[dict[str, str], str]:
    """The known id of each common item, by its new id; and how they were matched, in words."""
    if common is None and any(MARK in item.attributes for item in (*new, *known.values())):
        common = MARK
    if isinstance(common, Mapping):
        pairs, how = {str(own): str(other) for own, other in common.items()}, "as listed"
    elif common in (None, BY_ID):
        pairs, how = {name: name for name in new.ids if name in known}, "by id"
        if common is None:
            _check_ids(new, known, pairs)
    elif "," in str(common):
        pairs, how = {name.strip(): name.strip() for name in str(common).split(",")}, "as listed"
    else:
        pairs, how = _by_column(new, known, str(common)), f"by the column {common!r}"
    new.positions(pairs)
    if missing := [other for other in pairs.values() if other not in known]:
        raise InputError(f"{new.name} has common items that the base lacks: {listing(missing)}")
    if len(set(pairs.values())) < len(pairs):
        raise InputError(f"two items of {new.name} are matched to the same item of the base")
    return pairs, how


def _check_ids(new: Bank, known: Mapping[str, Item], pairs: Mapping[str, str]) -> None:
    """Equal ids are no evidence if the text differs, or if both forms just number their items."""
    stems = [(name, _words(new[name]), _words(known[name])) for name in pairs]
    if differing := [name for name, own, other in stems if own and other and own != other]:
        cause = f"these have the same id but different text: {listing(differing)}"
    elif all(own and other for _, own, other in stems):
        return
    elif pairs.keys() & _serial(new.ids) & _serial(known):
        cause = "both banks simply number their items, so the same id need not be the same item"
    else:
        return
    raise InputError(
        f"cannot tell which items of {new.name} are common: {cause}. Give `common=` their ids, "
        "a column that marks them, a file of new and base ids, or `id` if equal ids are one item"
    )


def _words(item: Item) -> list[str]:
    return unicodedata.normalize("NFC", item.stem).split()


def _serial(ids: Iterable[str]) -> set[str]:
    """The ids that count up from 0 or 1 with hardly a gap, such as It1, It2, It3."""
    runs: dict[str, dict[str, int]] = {}
    for name in ids:
        if parts := re.fullmatch(r"(.*\D|)(\d{1,9})", name):
            runs.setdefault(parts[1], {})[name] = int(parts[2])
    return {name for run in runs.values() if max(run.values()) <= 1.25 * len(run) for name in run}


def _by_column(new: Bank, known: Mapping[str, Item], column: str) -> dict[str, str]:
    """The column holds yes or no; or a label that both banks carry; or the base's ids."""
    own, other = (
        {item.id: str(value) for item in items if (value := item.record().get(column, "")) != ""}
        for items in (new, known.values())
    )
    if not own and not other:
        raise InputError(f"`common=` {column} is neither a file nor a column of {new.name}")
    if {value.lower() for value in (*own.values(), *other.values())} <= _YES | _NO:
        marked = [
            [n for n, v in side.items() if v.lower() in _YES] for side in (own, other) if side
        ]
        if unmatched := [name for name in marked[0] if name not in marked[-1]]:
            raise InputError(
                f"{listing(unmatched)} of {new.name} are marked as common, but the base's items "
                "with those ids are not; give `common=` a file of new and base ids"
            )
        return {name: name for name in marked[0] if own or name in new}
    own, other = ({n: v for n, v in side.items() if v.lower() not in _NO} for side in (own, other))
    if not other:
        return own
    holder = {label: name for name, label in other.items()}
    if len(holder) < len(other):
        raise InputError(f"the base's column {column!r} gives two items the same label")
    return {name: holder[label] for name, label in own.items() if label in holder}


def link_by_items(
    forms: Sequence[Bank],
    base: Bank,
    method: str,
    common: Common = None,
    drop: Collection[str] = (),
    nodes: Quadrature | None = None,
    keep_drifted: bool = False,
) -> PooledBank:
    """Link each form in turn to the base and the forms before it."""
    pool, dropped, nodes = Pool(base), set[str](), nodes or Quadrature.normal()
    for form in forms:
        pairs, how = match(form, pool.known, common)
        dropped |= pairs.keys() & set(drop)
        links = {}
        for section in form.sections:
            own = [item for item in form if item.section == section and item.id in pairs]
            twins = [pool.known[pairs[item.id]] for item in own]
            where = form.name if len(form.sections) == 1 else f"section {section} of {form.name}"
            usable = _comparable(where, own, twins, drop)
            used = np.array([item.id not in drop for item in compress(own, usable)], bool)
            if used.sum() < FEWEST:
                raise InputError(
                    f"{where} has {used.sum()} common items with parameters (matched {how}), and "
                    f"needs at least {FEWEST}; name them with `common=`, or link without any "
                    "through `equating=`"
                )
            target = pool.section_for(form, section, twins)
            sides = [list(compress(side, usable)) for side in (own, twins)]
            new, old = map(parameters_of, sides)
            drifted = np.zeros(len(used), bool)
            drifted[used] = find_drift(new[used], old[used], nodes)
            used &= ~drifted | keep_drifted
            counted = new[used], old[used]
            _check_agreement(where, *counted, stated=common is not None)
            constants, of_items = by_common_items(*counted, nodes)
            if np.isnan(constants[method].A):
                raise InputError(
                    f"{method} needs common items of different difficulties in {where}"
                )
            linked = new.rescaled(*constants[method])
            gaps = curve_gaps(linked, old, nodes)
            compared = linked.discrimination, linked.difficulty, old.discrimination, old.difficulty
            columns = (x.tolist() for x in (*compared, gaps, used, drifted))
            items = tuple(
                map(CommonItem, *([item.id for item in side] for side in sides), *columns)
            )
            basis = f"{used.sum()} common items, matched {how}"
            scored = form.parameters[form.scored(section)]
            scales = [_scale_error(list(compress(side, used.tolist()))) for side in sides]
            errors = {m: _errors(constants[m], of_items[m], *scales) for m in constants}
            error = LinkError(of_items[method], scales[1], sum(bool(s.any()) for s in scales))
            links[section] = Link(
                form.name, target, method, constants, basis, scored, items, None, errors, error
            )
        pool.add(form, links, pairs)
    if strangers := set(drop) - dropped:
        raise InputError(f"`drop=` names items that are not common: {listing(sorted(strangers))}")
    return pool.result()


def _comparable(
    where: str, own: Sequence[Item], twins: Sequence[Item], drop: Collection[str]
) -> list[bool]:
    """Which common items have parameters of the same kind in both banks."""

    def kind(item: Item) -> str:
        return f"{item.model.upper()}, 0 to {item.max_score}" if item.steps else "right or wrong"

    usable, unlike = [], []
    for new, old in zip(own, twins, strict=True):
        usable.append(new.has_parameters and old.has_parameters)
        if usable[-1] and (new.steps or old.steps) and kind(new) != kind(old):
            usable[-1] = False
            if new.id not in drop:
                unlike.append(f"{new.id} ({kind(new)}; in the base {kind(old)})")
    if unlike:
        raise InputError(
            f"common items of {where} have another model or other scores than in the base: "
            f"{listing(unlike, 4)}. Calibrate both banks alike, or leave these out with `drop=`"
        )
    return usable


def _scale_error(items: Sequence[Item]) -> Floats:
    """The covariance of the unit and origin that these items share, (2, 2), or 0 if not stated."""
    stated = [item.uncertainty.scale for item in items if item.uncertainty]
    return sum(stated, np.zeros((2, 2))) / len(items)


def _errors(link: Constants, of_items: Floats, new: Floats, base: Floats) -> Constants:
    """The standard errors of A and B. Other samples would have given each bank another unit and
    origin, with the covariances `new` and `base`, and the constants would follow."""
    through = np.array([[link.A, 0], [link.B, 1]])
    covariance = of_items + link.A**2 * new + through @ base @ through.T
    return Constants(*np.sqrt(covariance.diagonal()).tolist())


def _check_agreement(where: str, new: ItemModel, base: ItemModel, stated: bool) -> None:
    if len(new) < ENOUGH:
        warnings.warn(f"the link of {where} rests on only {len(new)} common items", stacklevel=2)
    own, other = (steps[np.isfinite(steps)] for steps in (Arrays.of(i).steps for i in (new, base)))
    own, other = own - own.mean(), other - other.mean()
    if min(sizes := np.sqrt([own @ own, other @ other])) < 1e-9:
        return
    agreement = own @ other / sizes.prod()
    text = (
        f"the difficulties of the common items of {where} correlate {agreement:.2f} with the base's"
    )
    if agreement < _UNRELATED and not stated:
        raise InputError(f"{text}, so they may be different items; say which are with `common=`")
    if agreement < _DOUBTFUL:
        warnings.warn(f"{text}; check that they are the same items", stacklevel=2)
