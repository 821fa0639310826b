"""What the user says about a response file, and what follows from it for items and marking."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypedDict, get_args

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from cat_engine.bank import Bank
from cat_engine.errors import InputError, listing
from cat_engine.formats.responses.keys import Key, spelled
from cat_engine.formats.responses.marking import (
    BLANK,
    HIGHEST,
    RIGHT,
    UNEXPLAINED,
    ZERO,
    Blank,
    Marker,
    known_max_score,
)
from cat_engine.formats.tables import Columns, Names, Roles, pick, plain
from cat_engine.formats.tables.roles import numbered
from cat_engine.types import TableSource

AnswersAre = Literal["scores", "options"]
Respelled = Literal["same", "different"]

_NUMBER = re.compile(r"(?:item|it|i|q|question|v|x)?[\W_]*0*(\d{1,7})", re.IGNORECASE)
PART = re.compile(r"\w*(key|points|marks?|score|correct|resp|response|answer|time)")
"""What a scanner or a quiz program has a column of for each question."""
_SAMPLE_ROWS = 2000


class Reading(TypedDict, total=False):
    """How to read responses: keyword arguments of every call that takes them.

    Attributes:
        columns: Columns by role, as in `"id=Student,response=score"` or a dict. The roles are
            `id`, `weight`, `freq`, `group`, `birth_date` and `test_date`; `item` and `response` in
            a long table; `answers` for answer strings; and `item` and `key` in the key's table.
            `weight=none` says that no column has that role.
        items: The columns of items, or a long table's items: names, ranges such as `"q1:q40"` and
            patterns such as `"Q* Marks"`, in a list or with commas between them.
        key: The right options: a table of item and key, a dict, a list, `"ABDC"` or a bank.
        answers_are: `"scores"` or `"options"`, for answers such as TRUE that could be either.
        blank: What a blank means, `"wrong"` or `"not-presented"`. Needed if there are blanks.
        omitted: A code, or several, that counts as wrong.
        missing: A code, or several, for an item that was not presented.
        coded_from: What the file has for the lowest score, such as 1 for ratings from 1 to 5.
            Needed if no answer is 0, unless the bank leaves no doubt.
        coded_to: What the file has for the highest score. Needed without a bank, if a score such
            as 9 could be a code.
        reverse: The items whose scores run the other way, given as `items` are.
        respelled: `"same"` or `"different"`, for a long table's ids and items, or for groups, that
            differ only in case, spaces or leading zeros. Needed if there are any.
        id_column: The column of people's ids, if it is not `id`.
        weights: Sampling weights: a column's name, or a value for each person.
        frequencies: How many people each row stands for: a column's name, or the values.
        groups: Each person's group: a column's name, or the values.
        ignore: Columns to leave unused, given as `items` are.
        encoding: A text file's encoding, if it is not to be detected.
    """

    columns: Columns
    items: Names
    key: Bank | TableSource | None
    answers_are: AnswersAre | None
    blank: Blank | None
    omitted: str | float | Sequence[str | float] | None
    missing: str | float | Sequence[str | float] | None
    coded_from: int | None
    coded_to: int | None
    reverse: Names
    respelled: Respelled | None
    id_column: str | None
    weights: str | ArrayLike | None
    frequencies: str | ArrayLike | None
    groups: str | ArrayLike | None
    ignore: Names
    encoding: str | None


@dataclass(frozen=True)
class Rules:
    """A `Reading` with its key read, and the items that the answers must belong to."""

    reading: Reading
    bank: Bank | None = None
    form: Sequence[str] = ()
    """The items in the order that numbered columns follow, if not the bank's."""
    key: Key | None = None
    named: dict[str, str] = field(default_factory=dict)
    """The columns that arguments such as `weights=` name, by argument."""
    weighted: bool = False
    """Whether a column of weights would change the result."""

    def __post_init__(self) -> None:
        for name, kind in ("answers_are", AnswersAre), ("blank", Blank), ("respelled", Respelled):
            if (given := self.reading.get(name)) not in (None, *get_args(kind)):
                raise InputError(f"`{name}=` is {' or '.join(get_args(kind))}, not {given!r}")
        ends = low, high = self.reading.get("coded_from"), self.reading.get("coded_to")
        if not all(end is None or isinstance(end, int | np.integer) for end in ends):
            raise InputError("`coded_from=` and `coded_to=` take whole numbers")
        if high is not None and not 0 < high - (low or 0) < HIGHEST:
            raise InputError(f"`coded_to=` must be 1 to {HIGHEST - 1} above the lowest score")
        said = self.reading.get("answers_are")
        if said == "scores" and self.key:
            raise InputError('`key=` marks options, so it cannot go with `answers_are="scores"`')
        if said == "options" and not self.key and not self.bank_has_keys:
            raise InputError("options need `key=`, or a bank with keys, to be marked by")

    @property
    def known(self) -> Sequence[str]:
        """The ids that items may have, or none if any will do."""
        if self.bank:
            return self.bank.ids
        return list(self.key.right) if self.key and not self.key.in_order else ()

    @property
    def bank_has_keys(self) -> bool:
        return self.bank is not None and any(item.key or item.scores for item in self.bank)

    def by_place(self, count: int) -> Sequence[str]:
        """The items that columns without names stand for."""
        return self.form or self.known or [str(n) for n in range(1, count + 1)]

    def matches(self, names: Sequence[str]) -> dict[str, str] | None:
        """The item that each name stands for, where one does, or None if any name will do.

        A name is an id, perhaps in another case or as R rewrites it. Failing that, names such as
        Q1 to Q30 count through the form, or through items that are numbered from 1.
        """
        if not (known := self.known):
            return None
        if found := _by_id(names, known):
            return found
        numbers = {name: int(n[1]) for name in names if (n := _NUMBER.fullmatch(name))}
        picked, series = bool(self.reading.get("items")), numbered(names)
        counting = all(item == str(n) for n, item in enumerate(known, 1))
        order = self.form or (known if counting else ())
        if picked and len(series) == 1:  # Such as `Q 1 Marks`.
            [((start, _), numbers)] = series.items()
            ids = {plain(item): item for item in known}
            found = {c: ids[i] for c, n in numbers.items() if (i := plain(f"{start}{n}")) in ids}
            if found:
                return found
            own = [list(ones.values()) for ones in numbered(known).values()]
            if PART.fullmatch(plain(start)) and own == [list(range(1, len(known) + 1))]:
                order = order or known  # `Points7` is then the score on q7.
        if picked and counting and not self.form:
            return {name: str(n) for name, n in numbers.items() if 1 <= n <= len(known)}
        if sorted(numbers.values()) != list(range(1, len(order) + 1)):
            return {}
        return {name: order[number - 1] for name, number in numbers.items()}

    def plain_marker(self, key: Key | None) -> Marker:
        return Marker(key, self.bank, self.reading)

    def marker(self, roles: Roles, items: Mapping[str, str | pl.Series | None]) -> Marker:
        """For scores, or for options. `items` has each column of answers with its item, or with
        the item of each row."""
        marker = self._likeliest_marker(roles, items)
        if self.bank and not self.reading.get("answers_are"):
            self._doubt_numbers(roles, items, marker, self.bank)
        return marker

    def _doubt_numbers(
        self, roles: Roles, items: Mapping[str, str | pl.Series | None], marker: Marker, bank: Bank
    ) -> None:
        """Numbers that would be marked differently as scores and as what the person chose."""
        if marker.key:
            scored, unsure = self.plain_marker(None), []
            numbers = (item for item in marker.unlettered.values() if item.kind == "number")
            typed = {item.id for item in numbers if spelled(item.key) not in ("0", "1")}
            for column, own in items.items() if typed else ():
                cells = roles.table[column]
                names = own if isinstance(own, pl.Series) else pl.Series([own] * len(cells))
                for name in typed & set(names.unique()):
                    codes = scored.meanings(cells.filter(names == name))
                    binary = np.isin(codes, (ZERO, RIGHT)).sum() > 0.9 * (codes != BLANK).sum()
                    unsure += [name] * bool(binary)
            if unsure:
                roles.doubt(
                    f"the answers to {listing(sorted(unsure))} are 0 and 1, like scores, among "
                    'options. If people typed those numbers, give `answers_are="options"`'
                )
        else:
            read = {i for i in items.values() if isinstance(i, str)} or set(bank.ids)
            ratings = (item for item in bank if item.is_rating and item.id in read)
            rescored = [i.id for i in ratings if i.scores != tuple(range(len(i.scores)))]
            # Reversing just those items comes to the same.
            if rescored and rescored != pick(self.reading.get("reverse"), bank.ids, "", "item"):
                roles.doubt(
                    f"the bank reverses or rescores the options of {listing(rescored)}. Give "
                    '`answers_are="options"` if the numbers are the options as people chose them, '
                    'or `answers_are="scores"` if they are scored already, as exported and '
                    "simulated ones are"
                )

    def _likeliest_marker(
        self, roles: Roles, items: Mapping[str, str | pl.Series | None]
    ) -> Marker:
        """The one that explains most of the first rows."""
        said, key = self.reading.get("answers_are"), self.key
        if key is None and said != "scores" and self.bank and self.bank_has_keys:
            key = Key.of_bank(self.bank)
        keyed = self.plain_marker(key)
        if key is None or key.bank is None:
            return keyed
        scored, table, bank = self.plain_marker(None), roles.table, key.bank
        samples = [
            (table[c].head(_SAMPLE_ROWS), i.head(_SAMPLE_ROWS) if isinstance(i, pl.Series) else i)
            for c, i in items.items()
        ]

        def unexplained(marker: Marker) -> int:
            return sum(int((marker.meanings(*s) == UNEXPLAINED).sum()) for s in samples)

        # Scores may count from 1, but a 2 beside right-or-wrong items is likelier an option.
        top = max(max(known_max_score(item) or HIGHEST, len(item.scores) - 1) for item in bank)
        top += top > 1
        too_high = sum(int((scored.meanings(cells) > ZERO + top).sum()) for cells, _ in samples)
        as_scores, as_letters = unexplained(scored) + too_high, unexplained(keyed)
        if said is None:
            keyed.if_an_option = scored.if_an_option = (
                'If it is an option\'s text or number, give `answers_are="options"`. '
            )
        if not as_letters and said is None:
            return keyed if as_scores or self.key else scored
        keyed.by_text = True
        as_texts = unexplained(keyed)
        first = self.reading.get("coded_from")
        by_number = self.plain_marker(key.in_numbers(1 if first is None else first))
        if said and not any(item.key for item in bank) and unexplained(scored) < as_texts:
            scored.by_place = True  # From 0 or from 1, which the whole file will show.
            return scored
        if said and unexplained(by_number) < min(as_texts, as_letters):
            return by_number
        if said is None and self.key is None and as_scores <= as_texts:
            answered = any((scored.meanings(cells) > BLANK).any() for cells, _ in samples)
            if not as_texts and answered:
                roles.doubt(
                    "the answers could be scores, or the texts of the options that were chosen; "
                    'give `answers_are="scores"` or `answers_are="options"`'
                )
            return scored
        # A number may be an option's place as well as its text, so numbers alone do not decide.
        in_words = any(
            not spelled(cell).isdigit()
            for cells, item in samples
            for cell in cells.filter(
                (keyed.meanings(cells, item) > 0) & (keyed.meanings(cells) == UNEXPLAINED)
            ).unique()
        )
        keyed.by_text = in_words or (said is not None and as_texts < as_letters)
        return keyed if keyed.by_text or said or self.key or as_letters < as_scores else scored


def _by_id(names: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    exact, loose = set(known), dict[str, list[str]]()
    if not exact.issuperset(names):
        for item in known:
            loose.setdefault(_loosely(item), []).append(item)
    close = {name: [name] if name in exact else loose.get(_loosely(name), []) for name in names}
    return {name: items[0] for name, items in close.items() if len(items) == 1}


def _loosely(name: str) -> str:
    return re.sub(r"^x(?=\d)", "", re.sub(r"[\W_]", ".", name.casefold()))
