"""The columns of a response table that describe the person, and those left out."""

import re

from cat_engine.errors import InputError, unknown
from cat_engine.formats.responses.rules import Rules
from cat_engine.formats.tables import Roles, Table, option, pick, plain
from cat_engine.formats.tables.header import is_value
from cat_engine.formats.tables.roles import SharedColumns
from cat_engine.formats.tables.table import UNNAMED, brief

ARGUMENTS = {
    "id": "id",
    "weight": "weights",
    "freq": "frequencies",
    "group": "groups",
    "birth_date": "birth_dates",
    "test_date": "test_dates",
}
"""The roles about people, and what the calls that use them name each."""
ROLES = (*ARGUMENTS, "item", "response", "answers")

_PEOPLE = ("person", "examinee", "student", "candidate", "respondent", "subject", "user", "session")
PERSON_IDS = tuple(f"{word} {end}" for end in ("id", "number", "no", "") for word in _PEOPLE)
PERSON_IDS += ("participant id", "patient id", "participant", "record id")  # The last is REDCap's.
_NAMES = ("name", "student name", "full name", "email", "email address", "username")
BIRTH_DATES = ("birth_date", "date_of_birth", "dob", "born", "birthday")
TEST_DATES = ("test_date", "date_of_test", "date_tested", "tested_on", "testing_date")
USUAL = {
    "freq": ("frequency", "frequencies"),
    "weight": ("weights", "sampling_weight"),
    "birth_date": BIRTH_DATES,
    "test_date": TEST_DATES,
}
ABOUT_PEOPLE = {
    plain(name)
    for name in (*PERSON_IDS, *_NAMES, *BIRTH_DATES, *TEST_DATES, "group", "gender", "sex")
}
"""Names that a column is unlikely to have as an item's."""
_LONG = re.compile(r"\d{3}")
_BODY_WEIGHTS = (15, 350)
"""In kilograms or pounds."""


def named_roles(table: Table, rules: Rules) -> Roles:
    """The roles that the user gave, with `columns=` or with an argument such as `weights=`."""
    columns, role_of = rules.reading.get("columns"), {a: role for role, a in ARGUMENTS.items()}
    earlier = dict(columns.taken) if isinstance(columns, SharedColumns) else {}
    roles = Roles(table, columns, ROLES, last=True)
    if "id" in earlier and (both := roles.found.get("id")) and plain(both) != "id":
        del roles.found["id"]
        if "id" not in rules.named:
            roles.doubt(
                f"{earlier['id']} has a column {brief(both)} too. Name the people's ids with --id, "
                f'or the bank\'s with `bank_columns="id={both}"`'
            )
    for argument, name in rules.named.items():
        if (column := table.find(name)) is None:
            raise InputError(f"{table.name}: {unknown('column', name, table.columns)}")
        role = role_of.get(argument, argument)
        if roles.take(role, column) != column:
            raise InputError(f"{table.name}: two columns are named as the {role}")
    roles.ignored = set(pick(rules.reading.get("ignore"), table.columns, table.name))
    return roles


def find_ids(roles: Roles, rules: Rules) -> None:
    """The first column with a usual name. Any will do, since it changes no score."""
    table = roles.table
    if not roles.is_open("id"):
        return
    for column in roles.usual("id", *PERSON_IDS, *_NAMES):
        if column not in rules.known and (plain(column) == "id" or not _is_binary(table, column)):
            roles.take("id", column)
    if table.id_column() == UNNAMED:
        roles.take("id", UNNAMED)
    elif not table.has_header and roles.unused[:1] == ["1"] and _holds_names(table, "1"):
        roles.take("id", "1")


def find_facts(roles: Roles, rules: Rules, items: set[str]) -> dict[str, str]:
    """Weights, frequencies and dates under their usual names, unless they are among `items`.
    Returns the columns that it took, by role."""
    taken = {}
    for role, names in USUAL.items():
        columns = [c for c in roles.usual(role, *names) if c not in items]
        # "Weight" may be an item of a vocabulary test.
        columns = [c for c in columns if not _is_binary(roles.table, c)]
        if not columns or not roles.is_open(role):
            continue
        taken[role] = roles.take(role, columns[0])
        if len(columns) > 1:
            roles.choose(role, columns)
        elif role == "weight" and rules.weighted and may_be_body_weight(roles.table, columns[0]):
            roles.doubt(
                f"{brief(columns[0])} could be what people weigh; give "
                f"{option(role, columns[0])} if it is a sampling weight, or else "
                f'`ignore="{columns[0]}"`'
            )
    return taken


def people_columns(roles: Roles) -> dict[str, str]:
    """The columns about people, under the names of the arguments that use them."""
    about = (role for role in roles.found if role not in ("item", "response", "answers"))
    return {ARGUMENTS.get(role, role): roles.found[role] for role in about}


def _is_binary(table: Table, column: str) -> bool:
    return set(table.text(column).head(10_000)) - {""} == {"0", "1"}


def may_be_body_weight(table: Table, column: str) -> bool:
    if plain(column) not in ("weight", "weights"):
        return False
    values, (least, most) = table.try_numbers(column)[0], _BODY_WEIGHTS
    return bool(table.find("height", "bmi")) or not ((values < least) | (values > most)).any()


def _holds_names(table: Table, column: str) -> bool:
    cells = table.text(column)
    # A column of answers from more than ten people would have repeats.
    unlike_answers = len(cells) > 10 or all(not is_value(c) or _LONG.match(c) for c in cells)
    return len(table.columns) > 1 and cells.is_unique().all() and unlike_answers
