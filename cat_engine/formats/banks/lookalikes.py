"""Unused columns that could be an item's id or parameter, by their name or by their values.

None is ever given the role. It is only put to the user, so that no default stands in for it.
"""

import re
from collections.abc import Collection
from functools import cache, lru_cache, partial

import numpy as np

from cat_engine.errors import listing
from cat_engine.formats.banks.steps import form_of
from cat_engine.formats.tables import Roles
from cat_engine.formats.tables.spellings import is_blank
from cat_engine.formats.tables.table import MAX_COLUMNS, Table, brief, plain
from cat_engine.types import Floats

_MEANINGS = {
    "id": "the items' ids",
    "a": "the slope",
    "b": "the difficulty",
    "intercept": "the intercept",
    "c": "the lower asymptote (guessing)",
    "d": "the upper asymptote",
}
_AFFIX = "(?:irt|item|par|param|parameter|est|estimate|value|[1-4]pl)*"
_NAMES = {
    "a": r"a[1ij]?|alphas?|disc|discr\w*|slope\w*",
    "b": r"b[1ij]?|betas?|delta|diff?|diff?ic\w*|location|measure|threshold\w*|xsi|logits?",
    "intercept": r"d1?|easiness|intercept\w*",
    "c": r"c[1ij]?|g|\w*guess\w*|chance|logit[cg]|lower\w*|asymptote",
    "d": r"d|u|slip\w*|upper\w*",
}
_ID = re.compile(r"\w*id|item\w*|code|label|name|entry|number|num|no")
_ABOUT_A_PARAMETER = re.compile(r"se|sd|std|stderr|err|error|var|cov|ci|scale")
_STATISTIC = re.compile(
    r"p|pval\w*|prop\w*|percent\w*|pct|correct|facility|r|rit|rir|rpb\w*|\w*bis|\w*biserial|corr\w*"
    r"|\w*fit|\w*msq|mnsq|zstd|chi\w*|x2|df|rms\w*|info\w*|dif|mean|max|m|n|count|responses|exposure"
    r"|time|rt|minutes|duration|weight|points|marks|score|rating|level|grade|year|position|order"
)
_NUMBER = r"^[-+−–]?[\d.,]+([eE][-+]?\d+)?( ?%|/\d)?$"
_FRACTION, _CODE = re.compile(r"-?\d*[.,]\d*[1-9]"), re.compile(r"\S*\d\S*")
_FIXED_BY = {
    "a": "1PLM?|RASCH|PCM?|RSM",
    "c": "[12]PLM?|RASCH|G?PCM?|GRM?|RSM",
    "d": "[123]PLM?|RASCH|G?PCM?|GRM?|RSM",
}


def numbers_in(table: Table, column: str) -> Floats | None:
    """A column's numbers, or None if most of its filled cells are something else."""
    values, faults = table.try_numbers(column)
    values = values[~np.isnan(values)]
    return values if len(values) >= max(1, sum(wrong.sum() for wrong, _ in faults)) else None


def doubt_unused(roles: Roles, settled: Collection[str], ratings: Collection[str]) -> None:
    """Note one doubt, about every role that is not `settled` and that an unused column could have.

    A role that was found under some other name than its own is doubted only for a name like it.
    """
    table, found = roles.table, roles.found
    passed_over = {*ratings, *settled}  # The latter are columns that have a settled role's name.
    unused = [c for c in roles.unused if c not in passed_over]
    suspects = [column for column in unused if not _has_word(column, _ABOUT_A_PARAMETER)]
    numbers = cache(partial(numbers_in, table))
    located = found.get("b", found.get("intercept"))
    if form := form_of(found):
        located, settled = found[f"{form}1"], {*settled, "b", "intercept"}
    by_name: dict[str, list[str]] = {}
    by_values: dict[str, list[str]] = {}
    for role in ("b", "intercept", "c", "d", "a"):
        own = located if role in ("b", "intercept") else found.get(role)
        rivals = {"b", "intercept"} if role in ("b", "intercept") else {role}
        if rivals & {*settled, *roles.absent} or plain(own or "") in rivals or _fixed(table, role):
            continue
        named = [c for c in suspects if _named_like(table, c, role)]
        if own is not None or (role == "b" and "stem" in found):  # Whole numbers are then ratings.
            named = [c for c in named if _has_fractions(numbers(c))]
        by_name[role] = named if own is None or role != "intercept" else []
        if own is None or (plain(own) == "d" and role == "b" and not table.find("u")):
            others = (c for c in suspects if not _has_word(c, _STATISTIC))
            by_values[role] = [c for c in others if _could_be(role, numbers(c))]
    if located is None and not (by_name.get("b") or by_name.get("intercept") or by_values.get("b")):
        by_name, by_values = {}, {}  # Items without parameters take no defaults.
    if "id" not in {*found, *settled}:
        by_name["id"], by_values["id"] = _could_be_ids(table, unused)
    if "b" in by_values:  # Only a difficulty is ever negative.
        by_values["b"].sort(key=lambda column: np.min(numbers(column)))  # type: ignore[arg-type]
    _ask(roles, by_name, by_values)


def _ask(roles: Roles, by_name: dict[str, list[str]], by_values: dict[str, list[str]]) -> None:
    """Suggest the whole option, with the likeliest column for each role."""
    likeliest: dict[str, str] = {}
    for candidates in (by_name, by_values):
        for role, columns in candidates.items():
            free = [column for column in columns if column not in likeliest.values()]
            if free and not (role in ("b", "intercept") and {"b", "intercept"} & set(likeliest)):
                likeliest.setdefault(role, free[0])
    if not likeliest:
        return
    guesses, pairs = [], {role: roles.found[role] for role in roles.found if role in roles.named}
    for role in _MEANINGS:
        columns = by_name.get(role) or by_values.get(role, [])
        if role in likeliest:
            pairs[role] = likeliest[role]
            free = [c for c in columns if c not in likeliest.values()]
            rivals = [likeliest[role], *free, *filter(None, [roles.found.get(role)])]
            guesses.append(f"{_MEANINGS[role]} could be in {listing(map(brief, rivals), 4)}")
    pairs |= dict.fromkeys(sorted(roles.absent), "none")
    text = ",".join(f"{role}={column}" for role, column in pairs.items())
    # eRm's beta, for one, is an easiness.
    easier = ", and intercept in place of b if higher values are easier" * ("b" in likeliest)
    roles.doubt(
        f'{"; ".join(guesses)}. Say which is which, as in `columns="{text}"`, with none '
        f"for what the file lacks{easier}"
    )


@lru_cache(maxsize=MAX_COLUMNS)
def _words(column: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column[:100])
    return [*re.findall(r"[^\W_]+", spaced.casefold()), plain(column[:100])]


def _has_word(column: str, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.fullmatch, _words(column)))


def _named_like(table: Table, column: str, role: str) -> bool:
    if not _has_word(column, re.compile(f"{_AFFIX}(?:{_NAMES[role]}){_AFFIX}")):
        return False
    cells = table.text(column)
    cells = cells.filter(~is_blank(cells))
    return 2 * cells.str.contains(_NUMBER).sum() > len(cells)


def _fixed(table: Table, role: str) -> bool:
    """Whether a column `model` says that no item has the parameter."""
    if role not in _FIXED_BY or (model := table.find("model")) is None:
        return False
    return table.text(model).str.contains(f"(?i)^({_FIXED_BY[role]})$").all()


def _has_fractions(values: Floats | None) -> bool:
    return values is not None and bool((values % 1 != 0).any())


def _could_be(role: str, values: Floats | None) -> bool:
    """Whether most values lie where that parameter's usually do."""
    if values is None or not _has_fractions(values):
        return False
    middle, chances = np.median(values), np.mean((values >= 0) & (values <= 1)) >= 0.9
    return bool(
        {
            "a": np.mean(values > 0) >= 0.8 and middle <= 6,
            "b": True,
            "c": chances and middle <= 0.5,
            "d": chances and middle >= 0.8,
        }.get(role)
    )


def _could_be_ids(table: Table, unused: list[str]) -> tuple[list[str], list[str]]:
    """By name, with the most varied first; and as codes that all differ."""
    by_name, by_values = {}, []
    counts = [[str(n + start) for n in range(len(table))] for start in (0, 1)]
    for column, cells in zip(unused, table.texts(unused), strict=True):
        distinct = len(texts := set(cells))
        if texts == {""} or cells in counts or max(map(len, texts)) > 60:
            continue
        if any(map(_FRACTION.match, texts)):
            continue
        # An official table repeats an item in each of a few dozen booklets.
        if _has_word(column, _ID) and distinct > max(min(2, len(cells) - 1), len(cells) / 40):
            by_name[column] = distinct
        elif distinct == len(cells) > 1 and not _has_word(column, _STATISTIC):
            codes = all(map(_CODE.fullmatch, texts))
            by_values += [column] * (codes or column == table.columns[0])
    return sorted(by_name, key=lambda column: -by_name[column]), by_values
