"""What each cell of a response file means: a score, an option, or no answer."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cat_engine.bank import Bank, Item
from cat_engine.bank.marking import read_choice, score_of
from cat_engine.errors import InputError, listing
from cat_engine.formats.responses.keys import Key, is_lettered, spelled
from cat_engine.formats.tables import Roles, Table
from cat_engine.formats.tables.spellings import BLANKS
from cat_engine.types import Ints

Blank = Literal["wrong", "not-presented"]
Codes = NDArray[np.int8]
"""What cells mean: an option's number from 1, `ZERO` plus a score, or one of the four below."""

NOT_PRESENTED, OMITTED, BLANK, UNEXPLAINED = 0, -1, -2, -3
ZERO, RIGHT = 101, 102
HIGHEST = 26
"""The most that a cell can hold: an item's highest possible score, counted from 1."""

_WORDS = {
    **dict.fromkeys(("FALSE", "WRONG", "INCORRECT", "FALSCH", "FAUX", "FALSO"), ZERO),
    **dict.fromkeys(("TRUE", "RIGHT", "CORRECT", "WAHR", "VRAI", "VERDADERO"), RIGHT),
}
"""Excel saves TRUE and FALSE in its own language."""
_NULL = -128
"""Stands for a blank in a column of small integers."""
_JOINED_CELLS = 2**17
_POSITIVE = re.compile(r"\d+([.,]\d+)?")
_NUMBERED = re.compile(r"(\d{1,2})\s*=\s*(.+)")
_USUAL_CODE = re.compile(r"9*[789]|9+6|(.)\1+")
"""Such as 9, 88 and 998, which surveys use for no answer."""


class Marker:
    """Says what each cell means. A spelling is looked up once, however many cells have it."""

    def __init__(self, key: Key | None, bank: Bank | None, reading: Mapping[str, Any]) -> None:
        self.key, self.bank, self.blank = key, bank, reading.get("blank")
        if bank and not self.blank and _is_questionnaire(bank):  # It has no wrong answer.
            self.blank = "not-presented"
        self.options = key.options if key else ()
        self.by_text = False
        """Whether a cell may have the text of a bank's option in place of its letter."""
        self.by_place = False
        """Whether a number is an option's place, for the bank to score, and not the score."""
        self.if_an_option = "" if key else "If it is an option, give the right ones as `key=`. "
        """Advice for a cell that is not explained."""
        self.lowest: int = reading.get("coded_from") or 0
        """What the file has for a score of 0, as far as the user has said."""
        self.unlettered = {i.id: i for i in (key and key.bank) or () if not is_lettered(i)}
        """Among options, the items whose cells are typed numbers, several options or scores."""
        omitted, missing = _codes(reading.get("omitted")), _codes(reading.get("missing"))
        if both := omitted & missing:
            raise InputError(f"the code {min(both)} cannot be both `omitted=` and `missing=`")
        rights = (
            [*key.right.values(), *(spelled(i.key) for i in self.unlettered.values() if i.key)]
            if key
            else []
        )
        if taken := (omitted | missing) & set(rights if key else [str(self.lowest + 1)]):
            raise InputError(f"{min(taken)} is a right answer, not `omitted=` or `missing=`")
        self._no_answer = dict.fromkeys(omitted, OMITTED) | dict.fromkeys(missing, NOT_PRESENTED)
        blanks = dict.fromkeys(BLANKS, BLANK)
        scores = {str(self.lowest + n): ZERO + n for n in range(HIGHEST + 1)}
        self._scores = blanks | _WORDS | scores | self._no_answer
        options = {option: n for n, option in enumerate(self.options, 1)}
        self._meanings = blanks | options | self._no_answer if key else self._scores
        small = [None if n == _NULL else n for n in np.arange(256).astype(np.int8).tolist()]
        self._by_byte = self._lookup(small).tobytes()
        self._seen = pl.Enum([""])
        self._by_spelling = self._lookup([""])

    @property
    def summary(self) -> str:
        if self.key is None and not self.by_place:
            return "answers are scores"
        return "answers are options, marked by " + (
            "the key" if self.key and not self.key.bank else "the bank"
        )

    @property
    def by_item(self) -> bool:
        """Whether one spelling may mean different things for different items."""
        return self.by_text or bool(self.unlettered)

    def meanings(self, cells: pl.Series, items: str | pl.Series | None = None) -> Codes:
        """`items` is the item that all the cells answer, or that each does."""
        if cells.dtype.is_float():
            cells = cells.fill_nan(None)
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
            return np.full(len(cells), UNEXPLAINED, np.int8)
        lettered = isinstance(items, str) and not self.by_text and items not in self.unlettered
        if self.by_item and items is not None and not lettered:
            return self._by_items(cells, items)
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            small = cells.cast(pl.Int8, strict=False)
            if cells.dtype == pl.Int8 or small.eq_missing(cells).all():
                data = (small.fill_null(_NULL) if small.has_nulls() else small).to_numpy()
                if np.count_nonzero(data == _NULL) == small.null_count():
                    return np.frombuffer(data.tobytes().translate(self._by_byte), np.int8)
        text = cells.cast(pl.String).fill_null("")
        places = text.cast(self._seen, strict=False)
        if places.null_count():
            new = text.filter(places.is_null()).unique()
            self._seen = pl.Enum(pl.concat([self._seen.categories, new]))
            self._by_spelling = np.concatenate([self._by_spelling, self._lookup(new)])
            places = text.cast(self._seen)
        return self._by_spelling.take(places.to_physical().to_numpy())

    def of_columns(self, columns: Sequence[pl.Series]) -> Codes:
        """`meanings`, (columns, rows). Short columns of one type are joined and marked as one."""
        rows, parts = len(columns[0]) if columns else 0, [np.zeros(0, np.int8)]
        size = max(_JOINED_CELLS // max(rows, 1), 1)
        for run in (list(run) for _, run in groupby(columns, attrgetter("dtype"))):
            parts += (self.meanings(pl.concat(run[n : n + size])) for n in range(0, len(run), size))
        return np.concatenate(parts).reshape(len(columns), rows)

    def _by_items(self, cells: pl.Series, items: str | pl.Series) -> Codes:
        pairs = pl.DataFrame({"cell": cells.cast(pl.String).fill_null("")}).with_columns(
            item=pl.lit(items).fill_null("")
        )
        distinct = pairs.unique()
        codes = pl.Series([self._by_item(*pair) for pair in distinct.iter_rows()], dtype=pl.Int8)
        distinct = distinct.with_columns(code=codes)
        return pairs.join(distinct, ["cell", "item"], maintain_order="left")["code"].to_numpy()

    def _by_item(self, cell: str, name: str) -> int:
        text = spelled(cell)
        if (item := self.unlettered.get(name)) is None:
            return self._by_text(text, name) if self.by_text else self._meaning(text)
        if not item.key or text in BLANKS or text in self._no_answer:
            return self._scores.get(text, UNEXPLAINED)
        with suppress(InputError):
            typed = cell if item.kind == "number" else self._letters(cell, item)
            return ZERO + score_of(item, read_choice(item, typed))
        return UNEXPLAINED

    def _letters(self, cell: str, item: Item) -> str:
        """Several options, from a scanner's `(A,C)` or `1,3`, or a web form's `red, blue`."""
        cell = cell.strip().strip("()")
        by_text = {
            spelled(text): letter for letter, text in zip(item.letters, item.options, strict=True)
        }
        by_code = dict(zip(self.options, item.letters, strict=False))
        parts = [spelled(cell)] if spelled(cell) in by_text else re.split("[,;|]", cell)
        for letters in (by_code, by_text):
            if all(spelled(part) in letters for part in parts):
                return ",".join(letters[spelled(part)] for part in parts)
        return cell

    def _by_text(self, text: str, item: str) -> int:
        """A cell that could mean two options, by their letters or texts, means neither."""
        own = self.bank[item] if self.bank and item in self.bank else None
        options = own.options if own else ()
        meant = {n for n, option in enumerate(options, 1) if spelled(option) == text}
        if own and not meant:
            meant = _numbered_options(text, own)
        code = self._meanings.get(text, UNEXPLAINED)
        if not meant or text in self._no_answer:
            return code
        meant |= {code} if 0 < code <= len(options) else set()
        return meant.pop() if len(meant) == 1 else UNEXPLAINED

    def codes(self, table: Table, items: Mapping[str, str | pl.Series | None]) -> Codes:
        """(rows, columns), for the columns that `items` has the items of. Blanks are settled if
        their meaning is known."""
        if self.by_item:
            codes = np.array([self.meanings(table[c], own) for c, own in items.items()], np.int8).T
        else:
            codes = self.of_columns([table[column] for column in items]).T
        if self.blank and codes.min(initial=0) <= BLANK:
            codes[codes == BLANK] = OMITTED if self.blank == "wrong" else NOT_PRESENTED
        return codes

    def doubt(
        self, roles: Roles, table: Table, items: Mapping[str, str | pl.Series | None], codes: Codes
    ) -> None:
        """Note the first blank that is not explained, and the first cell of each other kind."""
        if codes.min(initial=0) > BLANK:
            return
        columns = list(items)
        unexplained = codes == UNEXPLAINED
        if len(columns) > 2 and 0 < 2 * unexplained.any(axis=1).sum() <= len(table):
            for row in np.flatnonzero(unexplained.all(axis=1))[:1].tolist():
                if len({table.cell(row, column) for column in columns}) > 2:
                    roles.doubt(
                        f"{table.place(row, columns[0])}: {table.cell(row, columns[0])} is no "
                        "answer, nor is the rest of its row. If that is a second header or a "
                        "note, delete it"
                    )
        advised: dict[str, list[tuple[int, str]]] = {}
        for place in np.flatnonzero(unexplained.any(axis=0)).tolist():
            rows = np.flatnonzero(unexplained[:, place])[:1000]
            for text, row in _first_rows(table[columns[place]], rows).items():
                advised.setdefault(advice(text, self.if_an_option, not self.key), []).append(
                    (row, columns[place])
                )
        for what_to_do, cells in advised.items():
            row, column = min(cells, key=lambda cell: cell[0])
            own = items[column]
            expected = self._expected(own[row] if isinstance(own, pl.Series) else own)
            shown, odd = table.cell(row, column), list(dict.fromkeys(c for _, c in cells))
            others = [t for t in dict.fromkeys(table.cell(*c) for c in cells[:99]) if t != shown]
            more = f" Nor is {listing(others, 4)}." if others else ""
            more += f" Such cells are in {listing(odd)}." if len(odd) > 1 else ""
            roles.doubt(
                f"{table.place(row, column)}: {shown} is not {expected}.{more} {what_to_do}"
            )
        if (blanks := codes == BLANK).any():
            row, column_place = divmod(int(blanks.argmax()), len(columns))
            roles.doubt(
                f"{table.place(row, columns[column_place])}: the answer is blank. Give "
                '`blank="wrong"` if the person skipped the item, or `blank="not-presented"` if '
                "they were not shown it, or if it is a rating with no wrong answer"
            )

    def _expected(self, name: str | None) -> str:
        item = self.bank[name] if self.bank and name and name in self.bank else None
        if item and item.id in self.unlettered and item.key:
            return "a number" if item.kind == "number" else f"some of {listing(item.letters, 26)}"
        if self.key and name not in self.unlettered:
            return f"one of the options {listing(self.options, 10)}"
        top = item and known_max_score(item)
        if top == 1:
            return f"{self.lowest} or {self.lowest + 1}"
        return f"a whole score from {self.lowest} to {self.lowest + (top or HIGHEST - 1)}"

    def right(self, items: Sequence[str]) -> Codes:
        """The code of each item's right answer, or `RIGHT` where it has no one right option."""
        if self.key is None:
            return np.full(len(items), RIGHT, np.int8)
        if self.key.bank is None:
            return self._lookup(self.key.for_items(items).right.values())
        keys = map(self.key.right.get, items)
        return np.array([self._meaning(key) if key else RIGHT for key in keys], np.int8)

    def _lookup(self, cells: Iterable[object]) -> Codes:
        texts = ("" if cell is None else spelled(cell) for cell in cells)
        return np.array(list(map(self._meaning, texts)), np.int8)

    def _meaning(self, text: str) -> int:
        if text in self._meanings:
            return self._meanings[text]
        # Several options at once, as a scanner's `(A,C)`, are wrong. `1,2` may be a decimal.
        marked = re.split("[,;|]", text.replace(" ", "").strip("()"))
        several = len(set(marked)) > 1 and set(marked) <= set(self.options)
        return OMITTED if several and not _POSITIVE.fullmatch(text) else UNEXPLAINED


def _numbered_options(text: str, item: Item) -> set[int]:
    """The options, from 1, that a cell such as `1 = Never` names. Its number must be the option's
    place or score, counted from 0 or from 1."""
    if not (cell := _NUMBERED.fullmatch(text)):
        return set()
    number, scores = int(cell[1]), item.scores or range(len(item.options))
    return {
        place + 1
        for place, (option, score) in enumerate(zip(item.options, scores, strict=False))
        if spelled(option) == spelled(cell[2]) and number in (place, place + 1, score, score + 1)
    }


def _is_questionnaire(bank: Bank) -> bool:
    """Graded items without options may be an exam's essays, unless ratings stand beside them."""
    others = [item for item in bank if not item.is_rating]
    rated = {item.section for item in bank if item.is_rating}
    return all(i.section in rated and i.model == "grm" and not i.key for i in others)


def known_max_score(item: Item) -> int | None:
    """None for an item of which the bank knows only the name."""
    return item.max_score if item.has_parameters or item.key or item.scores else None


def advice(text: str, option: str, scored: bool = True) -> str:
    """What to do about a cell. A number that may be credit is never offered `omitted=`, which
    would make it wrong."""
    if scored and _POSITIVE.fullmatch(text) and not _USUAL_CODE.fullmatch(text):
        whole = "For half points, double the item's scores. " * (not text.isdigit())
        return (
            f"{whole}{option}If it means not presented, give it as `missing=`. If it belongs to "
            "no item, pick the items with `items=`"
        )
    if scored and len(text) == 1 and text.isalpha():
        return f"{option}If it is a code for no answer, give it as `omitted=` or `missing=`"
    below = "If the scores start below 0, give the lowest as `coded_from=`. "
    return (
        "If it is a code for no answer, give it as `omitted=` to count it wrong, or as "
        f"`missing=` if the item was not presented or is a rating. {option}"
        f"{below * (scored and text in ('-1', '-2', '-3'))}"
        "If the column is no item, pick the items with `items=`"
    )


def _first_rows(cells: pl.Series, rows: Ints) -> dict[str, int]:
    """The first of these rows with each spelling."""
    pairs = zip(cells.gather(rows).to_list(), rows.tolist(), strict=True)
    return {spelled(cell): row for cell, row in reversed(list(pairs))}


def chosen(codes: Codes) -> Codes:
    """The options' numbers, with 0 for any other answer."""
    return codes * ((codes > 0) & (codes < ZERO))


def _codes(given: object) -> set[str]:
    """One code or several, as in `-4`, `[8, 9]` or `"8,9"`."""
    several = given if isinstance(given, list | tuple | set) else [] if given is None else [given]
    return {spelled(code) for entry in several for code in str(entry).split(",")}
