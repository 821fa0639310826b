"""A roster: the people to invite to a test, one to a row, as a school or an employer lists them."""

import re
import unicodedata
from collections import Counter
from datetime import date
from typing import NamedTuple

from cat_engine.errors import printable
from cat_engine.formats.responses.columns import BIRTH_DATES
from cat_engine.formats.tables import Columns, DateOrder, Roles, Table, option, plain, read_table
from cat_engine.formats.tables.shown import as_shown
from cat_engine.formats.tables.spellings import BLANKS
from cat_engine.formats.tables.table import brief

MAX_PEOPLE = 20_000
_LONGEST = 95
"""A name and an address together must fit the 200 characters that a session keeps of a name."""
_MOST_TIME = 4
"""Above this, a bare number is likelier minutes or a percentage than a multiple."""

_PEOPLE = ("student", "pupil", "candidate", "applicant", "learner", "participant", "employee")
_USUAL = {
    "name": ("full_name", "display_name", *(f"{who}_name" for who in _PEOPLE), *_PEOPLE),
    "first_name": ("first", "given_name", "forename"),
    "last_name": ("last", "surname", "family_name"),
    "email": ("email_address", "mail", *(f"{who}_email" for who in _PEOPLE)),
    "id": ("id_number", *(f"{who}_{word}" for who in _PEOPLE for word in ("id", "number"))),
    "group": ("class",),
    "extra_time": ("extended_time", "additional_time", "time_multiplier"),
    "birth_date": BIRTH_DATES,
}
_LIKE_EXTRA_TIME = re.compile("(extra|extended|additional).*(time|min)|time.*(extra|extension)")
_EXTRA_TIME = re.compile(r"[+x×]? ?(\d+(?:[.,]\d+)?) ?([%x×]?)")


class Person(NamedTuple):
    """None stands for what the roster does not say."""

    place: str
    """The file and row, for a message."""
    name: str
    id: str | None
    email: str | None
    group: str | None
    extended_time: float | None
    birth_date: date | None


def read_roster(
    source: object,
    columns: Columns = None,
    encoding: str | None = None,
    date_order: DateOrder | None = None,
    birth_dates: bool = False,
) -> list[Person]:
    """Birth dates are read only if `birth_dates`, so that none is stored without need."""
    table = read_table(source, encoding, MAX_PEOPLE, spaces=False)
    roles = Roles(table, columns, _USUAL)
    for role, usual in _USUAL.items():
        if birth_dates or role != "birth_date":
            roles.find(role, *usual)
    found = roles.found
    # Beside a surname, a column called `name` has only the given name.
    if "first_name" in found and "last_name" in found and "name" not in roles.named:
        found.pop("name", None)
    naming = [found[role] for role in ("first_name", "name", "last_name") if role in found]
    if "name" in roles.named:
        naming = [found["name"]]
    naming = naming or [found[role] for role in ("email", "id") if role in found][:1]
    if not naming:
        roles.doubt(
            f"its first row, which begins {brief(table.columns[0])}, has no heading `name`; make "
            f"that row the headings, or give the column of names as {option('name', 'COLUMN')}"
        )
    for column in roles.unused if roles.is_open("extra_time") else ():
        if _LIKE_EXTRA_TIME.search(plain(column)):
            choices = f"{option('extra_time', column)} or {option('extra_time', 'none')}"
            roles.doubt(f"{brief(column)} may be extra time; give {choices}")
    roles.settle()
    # A workbook stores 25% as 0.25, and 007 as 7.
    table, _ = as_shown(table, [found[role] for role in ("extra_time", "id") if role in found])

    names = [_whole_name(*parts) for parts in zip(*(_cells(table, c) for c in naming), strict=True)]
    ids, emails, groups = (
        [cell or None for cell in _cells(table, found.get(role))]
        for role in ("id", "email", "group")
    )
    born: list[date | None] = [None] * len(table)
    if birth_dates and "birth_date" in found:
        born = table.dates(found["birth_date"], date_order, blank=True).tolist()
    times = _extended_times(table, found.get("extra_time"))
    places = (f"{table.name}, row {row}" for row in table.rows)
    people = list(map(Person, places, names, ids, emails, groups, times, born))
    _check_names(table, naming[0], people)
    roles.announce()
    return people


def _cells(table: Table, column: str | None) -> list[str]:
    """Each on one line, and in one form of Unicode."""
    if column is None:
        return [""] * len(table)
    cells = [" ".join(printable(" ".join(cell.split())).split()) for cell in table.text(column)]
    for position, cell in enumerate(cells):
        if len(cell) > _LONGEST:
            raise table.error(position, column, f"it is longer than {_LONGEST} characters")
    return [unicodedata.normalize("NFC", cell) for cell in cells]


def _whole_name(*parts: str) -> str:
    """A part that the name already has, as a surname beside a full name, is not said again."""
    longest = max(parts, key=len)
    whole = " " in longest and all(f" {part} " in f" {longest} " for part in parts if part)
    return longest if whole else " ".join(filter(None, parts))


def _check_names(table: Table, column: str, people: list[Person]) -> None:
    """Two people who were taken for one would share a test."""
    namesakes = Counter(person.name.casefold() for person in people)
    rows: dict[tuple[str, str], int] = {}
    for position, person in enumerate(people):
        if not person.name or len(person.name) > _LONGEST:
            fault = "is too long" if person.name else "is missing; type it, or delete the row"
            raise table.error(position, column, f"the name {fault}")
        name, more = person.name.casefold(), (person.id or person.email or "").casefold()
        first = rows.setdefault((name, more), position)
        if namesakes[name] > 1 and (first != position or not more):
            other = next(
                n for n, p in enumerate(people) if n != position and p.name.casefold() == name
            )
            raise table.error(
                position,
                column,
                f"{brief(person.name)} is also in row {table.rows[other]}. Delete one row or, for "
                "two people, add an initial or give each their own `email` or `id`",
            )


def _extended_times(table: Table, column: str | None) -> list[float | None]:
    """What each person's time limits are multiplied by."""
    if column is None:
        return [None] * len(table)
    cells = [cell.lower() for cell in _cells(table, column)]
    only_ticks = "1" in cells and set(cells) <= {"", "0", "1"} and len(set(cells)) > 1
    times: list[float | None] = []
    for position, cell in enumerate(cells):
        time = _multiple(cell, "%" in column)
        if time is None or (only_ticks and cell == "1"):
            raise table.error(
                position,
                column,
                f"{table.cell(position, column)} does not say how much; write 25% or 1.25 for a "
                "quarter more time, 2 for double time, and nothing for the usual time",
            )
        times.append(time)
    return times


def _multiple(cell: str, in_percent: bool) -> float | None:
    """None for what could mean two things: 25 may be minutes, and 150% may be 1.5 or 2.5."""
    if cell.upper() in (*BLANKS, "NO", "NONE", "-"):
        return 1.0
    if not (parts := _EXTRA_TIME.fullmatch(cell)):
        return None
    number = float(parts[1].replace(",", "."))
    if parts[2] == "%" or (in_percent and not parts[2] and number > _MOST_TIME):
        return 1 + number / 100 if number < 100 or cell.startswith("+") else None
    if number == 0:
        return 1.0
    return number if 1 <= number <= _MOST_TIME and not cell.startswith("+") else None
