"""Which column of a user's table is which part of an item."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from cat_engine.bank.item import LETTERS, OPTION_COLUMNS, UNCERTAINTY_COLUMNS
from cat_engine.errors import InputError
from cat_engine.formats.banks.keys import is_number
from cat_engine.formats.banks.lookalikes import doubt_unused, numbers_in
from cat_engine.formats.banks.questions import QUESTION_ROLES, find_questions
from cat_engine.formats.banks.steps import FORMS, STEP_ROLES, find_steps, form_of, step_columns
from cat_engine.formats.tables import Columns, Roles, option, parse_columns
from cat_engine.formats.tables.roles import SharedColumns
from cat_engine.formats.tables.table import Table, brief, plain

ITEM_IDS = ("item_id", "item", "item_name", "item_number", "item_no", "question_id", "identifier")
KEYS = ("key", "answer_key", "correct", "correct_answer", "correct_option", "answer")
RATINGS = {"rating": "rating", "proportion": "proportion_correct"}
"""The roles that say how hard an item is without being b, and the attribute that each becomes."""
SCALED = "scaled"

_PARAMETERS = {
    "a": ("a1", "discrimination", "slope", "dscrmn", "disc"),
    "b": ("b1", "difficulty", "dffclt", "diff", "location", "threshold"),
    "c": ("g", "guessing", "guess", "gussng", "pseudo_guessing", "lower_asymptote"),
    "d": ("u", "upper_asymptote", "upper", "inattention"),
}
_OTHERS = {
    "scaling": ("scaling_constant",),
    "section": (),
    "content": ("content_area", "strand"),
    "stem": ("question", "question_text", "prompt"),
    "passage": (),
    "key": KEYS,
    **dict.fromkeys(("seconds", "enemy_group", "source", "reference_group"), ()),
    **{
        name: (f"option {number}", f"choice {letter}", f"choice {number}")
        for number, (name, letter) in enumerate(zip(OPTION_COLUMNS, LETTERS, strict=True), 1)
    },
    **dict.fromkeys(UNCERTAINTY_COLUMNS, ()),
}
ROLES = (
    "id",
    *_PARAMETERS,
    "intercept",
    *RATINGS,
    "units",
    *_OTHERS,
    "model",
    *STEP_ROLES,
    *QUESTION_ROLES,
)
_ROLE_OF = {
    plain(name): role
    for role, names in {"id": ITEM_IDS, **_PARAMETERS, **_OTHERS}.items()
    for name in (role, *names)
}
_ROW_NAMES = ("x", "x.1", "...1", "unnamed: 0", "row.names", "rowname", "rn")
"""What R and pandas call a column of row names once they have read it back."""


def bank_roles(
    table: Table, columns: Columns, program: Mapping[str, str | None], scaled: bool, model: str
) -> Roles:
    """The role of each column, with the doubts not yet settled.

    `program` has the roles that another program's format fixes, with None for those that it lacks.
    `scaled` is whether the caller gave the difficulties' units, and `model` is any they gave.
    """
    roles = Roles(table, columns, ROLES)
    if isinstance(columns, SharedColumns):  # `id=none` is then about the people.
        roles.absent -= set(columns.roles)
    if not table.has_header:
        _by_position(roles, model)
        return roles
    for role, column in program.items():
        if column is None:
            roles.absent.add(role)
        elif role not in roles.absent and column not in roles.found.values():
            roles.take(role, column)
    present = {_ROLE_OF.get(plain(column)) for column in table.columns}
    for role in filter(present.__contains__, _OTHERS):
        _find(roles, role, *_OTHERS[role])
    saved = is_saved(table)
    for column in roles.usual("units"):  # An attribute may have that name too.
        has_scale = not saved or table.find("scale_slope")
        if has_scale and SCALED in table.text(column).str.to_lowercase():
            roles.take("units", column)
    if not saved:
        _lettered_options(roles)
    if table.version not in (1, 2):
        find_steps(roles, saved)
    find_questions(roles, saved)
    _typed_answers(roles)
    if saved:
        for role in ("id", *_PARAMETERS):
            if role in roles.unused and role not in roles.absent:
                roles.take(role, role)
        return roles
    filled = (name for name in roles.usual(*ITEM_IDS) if table.filled(name).any())
    if roles.find("id", *filled) is None and roles.is_open("id"):
        column = id_column(table)
        if column is not None and column not in roles.found.values():
            roles.take("id", column)
    labels = set(map(str, table[table.columns[0]].head(7)))
    if (
        {*"ab"} <= labels <= {*"abcdgu"}
        and len(roles.unused) > 3
        and not roles.usual(*_spellings("b"), *"bd")
    ):
        raise InputError(f"{table.name} has a row for each parameter; transpose it")
    settled = {*roles.found, *roles.absent}
    rated = _parameters(roles, scaled or "units" in roles.found)
    steps = [c for columns in step_columns(table).values() for c in columns]
    doubt_unused(roles, settled, rated + steps * bool(form_of(roles.found)))
    return roles


def _find(roles: Roles, role: str, *usual: str) -> None:
    """Names match in any spacing, yet a column `options` is not option S."""
    if role != "option_s" or "option_r" in roles.found:
        roles.find(role, *usual)


def is_saved(table: Table) -> bool:
    """Whether cat-engine wrote the table, so that every other column is known as an attribute."""
    names = set(table.columns)
    if not {"id", "section", "scaling"} <= names:
        return False
    if {*"abcd"} & names - {"a"}:
        return {*"abcd"} <= names
    lacking = table.text("source") == "tryout" if "source" in names else pl.Series([False])
    if {"a", "b1", "model"} <= names:
        return bool((table.text("model").is_in(["gpcm", "grm"]) | lacking).all())
    return "a" not in names and lacking.all()


def id_column(table: Table, columns: Columns = None) -> str | None:
    """The items' ids: as named, by a usual name, or in the row names."""
    if (named := parse_columns(columns).get("id")) and (column := table.find(named)) is not None:
        return column
    if (column := table.id_column(*ITEM_IDS)) is not None and table.filled(column).any():
        return column
    row_names = [name for name in table.columns if name.lower() in _ROW_NAMES]
    for column in [*row_names, *map(table.find, ("label", "name"))]:
        if column is not None and table.filled(column).all():
            cells = table.text(column)
            counts = cells.to_list() == [str(n) for n in range(len(table))]  # As pandas does.
            fractions = cells.str.contains(r"^-?\d*[.,]\d+$").any()
            if cells.is_unique().all() and not counts and not fractions:
                return column
    return None


def standard_name(column: str) -> str:
    """Our name for a column that a bank was read from, or its own if it is an attribute."""
    return _ROLE_OF.get(plain(column), column)


def _by_position(roles: Roles, model: str) -> None:
    """catR and catsim keep a, b, c and d in this order, and catsim then an exposure rate.
    For partial credit, catR has any slope and then the steps."""
    table, columns = roles.table, list(roles.table.columns)
    if roles.named - {"id"}:
        find_steps(roles, False)
        doubt_unused(roles, {*roles.found, *roles.absent}, ())
        return
    if columns[0] == "id" or any(wrong.all() for wrong, _ in table.try_numbers(columns[0])[1]):
        roles.take("id", columns[0])
    columns = roles.unused
    first = table.try_numbers(columns[0])[0] if columns else np.zeros(0)
    like_ids = len(first) > 1 and (first % 1 == 0).all() and (np.diff(first) > 0).all()
    names = (
        (*"a" * (model != "pcm"), *FORMS["b"]) if model else "b" if len(columns) == 1 else "abcd"
    )
    if not 1 <= len(columns) <= max(5, len(names)) or (like_ids and first[0] > 0):
        raise InputError(
            f"{table.name} needs a header that names its columns, such as id,a,b,c; or give their "
            'numbers, as in `columns="id=1,a=2,b=3"`'
        )
    for role, column in zip(names, columns, strict=False):
        roles.take(role, column)


def _lettered_options(roles: Roles) -> None:
    """Beside a question, `Answer 1` and so on are its options. So are columns A to D, unless they
    hold parameters."""
    if "stem" in roles.found and "option_a" not in roles.found:
        for number, (role, letter) in enumerate(zip(OPTION_COLUMNS, LETTERS, strict=True), 1):
            _find(roles, role, f"answer {number}", f"answer {letter}")
    if "stem" not in roles.found or "option_a" in roles.found:
        return
    for alphabet in (LETTERS, LETTERS.lower()):
        unused = roles.unused
        run = alphabet[: next((n for n, name in enumerate(alphabet) if name not in unused), 26)]
        if len(run) < 2:
            continue
        values = [numbers_in(roles.table, letter) for letter in run]
        words = any(v is None for v in values[:2])
        whole = all(v is None or (v % 1 == 0).all() for v in values)
        # No lower asymptote reaches 1.
        large = len(run) > 2 and (values[2] is None or np.median(values[2]) >= 1)
        if words or ("key" in roles.found and (whole or large) and (len(run) > 2 or run.isupper())):
            for role, letter in zip(OPTION_COLUMNS, run, strict=False):
                roles.take(role, letter)
            return
        if run.isupper() and "key" in roles.found and "scaling" not in roles.found:
            as_options = zip(OPTION_COLUMNS, run, strict=False)
            as_parameters = zip("abcd", run, strict=False)
            first, second = (
                ",".join(map("=".join, pairs)) for pairs in (as_options, as_parameters)
            )
            roles.doubt(
                f"the columns {run[0]} to {run[-1]} could be options or parameters; give "
                f'`columns="{first}"` or `columns="{second}"`'
            )


def _typed_answers(roles: Roles) -> None:
    """Without options, answers that are words mark nothing, so they stay an attribute."""
    found = roles.found
    if (
        found.get("key") in (None, "key")
        or "key" in roles.named
        or {"option_a", "options"} & set(found)
    ):
        return
    keys = roles.table.text(found["key"])
    if not any(keys.str.contains(form).all() for form in ("^[A-Za-z]?$", "^[1-9]?$")):
        numbers = "stem" in found and sum(is_number(key) for key in keys if key)
        # Questions without parameters are there to be taken, so one odd key is an error there.
        calibrated = roles.usual(*_spellings("b"), "b")
        if not numbers or (calibrated and numbers < (keys != "").sum()):
            for role in ("key", "tolerance"):
                found.pop(role, None)


def _parameters(roles: Roles, scaled: bool) -> list[str]:
    """Find a, b, c and d, or an intercept. Returns the columns of ratings."""
    table, found = roles.table, roles.found
    form = form_of(found)
    if (
        RATINGS.keys() & found
        and not roles.usual("b")
        and not form
        and not {"b", "intercept"} & set(found)
    ):
        roles.absent.add("b")
        return []
    if "D" in roles.unused and not roles.usual("scaling") and not {"d", "scaling"} & set(found):
        _capital_d(roles)
    roles.find("a", *_spellings("a"))
    rated = [] if "b" in found or roles.usual("b") else _ratings(roles, scaled)
    if "intercept" not in found:
        roles.find("b", *(name for name in _spellings("b") if table.find(name) not in rated))
    first = () if form else ("intercept1",)
    if "b" not in found and not roles.find("intercept", *first) and "a" in found and form != "b":
        # mirt's d is an intercept. Values near 1 would be upper asymptotes beside a missing b.
        for column in roles.usual("d"):
            values = numbers_in(table, column)
            if roles.usual("u") or values is None or not (abs(values - 0.85) <= 0.15).all():
                roles.take("intercept", column)
            else:
                roles.doubt(
                    f"{brief(column)} could be upper asymptotes or intercepts; give "
                    f"{option('b', 'COLUMN')} or {option('intercept', column)}"
                )
    if {"b", "intercept", "a"} & set(found) or form or "stem" in found:
        for role in "cd":
            if roles.find(role, *_spellings(role)) and role not in roles.named:
                _doubt_intercepts(roles, role)
    return rated


def _doubt_intercepts(roles: Roles, role: str) -> None:
    """IRTPRO and flexMIRT print the intercept, -a × b, as c, and some print it as d."""
    if not {"a", "b"} <= roles.found.keys():
        return
    a, b, own = (roles.table.try_numbers(roles.found[name])[0] for name in ("a", "b", role))
    gaps = abs(own + a * b)[~np.isnan(own + a * b)]
    if len(gaps) > 1 and np.median(gaps) < 0.015 and np.nanstd(own) > 0.05:  # But for rounding.
        other = next(iter(roles.usual(*_spellings(role))), "none")
        roles.doubt(
            f"{brief(roles.found[role])} is -a × b, an intercept and no asymptote; give "
            f"{option(role, other)}"
        )


def _spellings(role: str) -> list[str]:
    """As in `Slope`, `a parameter` and TIMSS's `Slope (aj)`."""
    names = (role, *_PARAMETERS[role])
    ends = ("parameter", "param", role, f"{role}i", f"{role}j")
    return [*names[1:], *(f"{name} {end}" for name in names for end in ends if end[0] != name)]


def _capital_d(roles: Roles) -> None:
    """D is the scaling constant's symbol, and also what some call the upper asymptote."""
    values = numbers_in(roles.table, "D")
    if values is not None and np.isin(values, (1.7, 1.702)).all():
        roles.take("scaling", "D")
    elif "b" in roles.unused and "d" not in roles.unused and "d" not in roles.absent:
        choices = f"{option('scaling', 'D')} or {option('d', 'D')}"
        roles.doubt(f"'D' could be the scaling constant or the upper asymptote; give {choices}")


def _ratings(roles: Roles, scaled: bool) -> list[str]:
    """The columns called difficulty that are not taken as b.

    Teachers put ratings under that name, and classical item analyses the proportion correct.
    Neither is ever negative, while a bank's b nearly always is for some item.
    """
    found, rated = roles.found, []
    usual = roles.usual(*_spellings("b"), "intercept")
    alike = [] if usual else [c for c in roles.unused if plain(c).startswith("difficulty")]
    for column in roles.usual("difficulty", "diff") or alike:
        values = numbers_in(roles.table, column)
        if values is not None and (scaled or values.min() < 0 or not values.any()):
            continue
        rated.append(column)
        if values is None or "b" in roles.absent:
            continue
        points = np.isin(values, range(1, 11)).all()
        if points and "stem" in found and not {"a", "scaling"} & set(found):
            continue
        as_b = f"{option('b', column)} if it is the IRT difficulty"
        if values.max() > 10:
            as_b += ' (with `units="SLOPE,INTERCEPT"` if in points of intercept + slope × θ)'
        rating = f"{option('rating', column)} if it is a rating, higher for harder items"
        correct = f"{option('proportion', column)} if it is the proportion of right answers"
        choices = [correct] * bool(not points and values.max() <= 100) + [rating, as_b]
        span = f"runs from {values.min():g} to {values.max():g}"
        roles.doubt(f"{brief(column)} {span}, and so may not be b; give {', or '.join(choices)}")
        roles.take("b", column)  # For now, so that the other doubts are found too.
    return rated
