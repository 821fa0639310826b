"""Tables with a row for each answer. Time and memory follow the answers, not people × items."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from cat_engine.bank import Responses
from cat_engine.errors import InputError, listing
from cat_engine.formats.banks.columns import ITEM_IDS
from cat_engine.formats.responses import columns
from cat_engine.formats.responses.marking import BLANK, RIGHT, UNEXPLAINED, Codes, Marker, chosen
from cat_engine.formats.responses.rules import Rules
from cat_engine.formats.responses.scores import Places, Scoring, place_of
from cat_engine.formats.responses.sheet import Sheet, check_people, one_spelling
from cat_engine.formats.tables import Roles, Table, pick
from cat_engine.formats.tables.header import is_value
from cat_engine.formats.tables.table import brief
from cat_engine.types import Answers, Ints

RESPONSES = ("response", "resp", "answer", "correct", "score", "choice")
NAME_THE_ROLES = '`columns="id=…,item=…,response=…"`'
_ITEMS = (*ITEM_IDS, "question")


def is_long(roles: Roles, rules: Rules) -> bool:
    """Whether a column names the item of each row."""
    if "response" in roles.found or "item" in roles.found:
        return True
    items = [c for c in roles.usual(*_ITEMS) if c not in rules.known and roles.is_open("item")]
    if not items or roles.usual(*RESPONSES):
        return bool(items)
    cells = roles.table.text(items[0])  # It may be an item that is called `item`.
    if len(roles.unused) > 3 and cells.is_unique().all() and cells.is_in(rules.known).all():
        raise InputError(
            f"{roles.table.name} has a row for each item. If its columns are people, transpose it; "
            f"if its rows are answers, give {NAME_THE_ROLES}"
        )
    return cells.n_unique() > 5 or not all(map(is_value, cells.unique()))


class LongTable:
    """Made from a file's first rows, which settle how all are read."""

    def __init__(self, roles: Roles, rules: Rules) -> None:
        self.roles, self.rules = roles, rules
        if rules.key and rules.key.in_order:
            raise InputError(f"{roles.table.name} is a long table, so its key must name each item")
        roles.find("item", *ITEM_IDS)
        self.item = roles.require("item", "question")
        self.id = self._ids()
        columns.find_facts(roles, rules, set())
        self.response, self.marker = self._responses()
        roles.settle()

    @property
    def code_columns(self) -> list[str]:
        """Those that can be read as small integers."""
        digits = self.roles.table[self.response].str.contains(r"^(-?\d\d?)?$").all()
        return [self.response] if digits and not self.marker.by_item else []

    def _ids(self) -> str:
        """Here the ids decide whose each answer is, so columns that part the rows differently
        are a doubt, and so is one that only numbers the rows."""
        roles, table = self.roles, self.roles.table
        if "id" in roles.found:
            return roles.found["id"]
        usual = roles.usual("id", *columns.PERSON_IDS)
        columns.find_ids(roles, self.rules)
        ids = roles.require("id")
        cells = table.text(ids)
        rivals = [c for c in usual if c != ids and not _part_alike(cells, table.text(c))]
        numbers = cells.cast(pl.Int64, strict=False)
        counts_rows = len(table) > 3 and not numbers.has_nulls() and (numbers.diff() > 0).all()
        if not rivals and counts_rows and table[self.item].n_unique() > 1:
            rivals = [c for c in roles.unused if c not in roles.usual(*RESPONSES)]
        if rivals:
            roles.choose("id", [ids or "(row names)", *rivals])
        return ids

    def _responses(self) -> tuple[str, Marker]:
        """Of several columns with usual names, those that cannot be marked are passed over."""
        roles, table = self.roles, self.roles.table
        usual = roles.usual(*RESPONSES) if roles.is_open("response") else []
        if len(usual) > 1:
            usual = [column for column in usual if self._can_be_marked(column)] or usual
            if len(usual) > 1:
                roles.choose("response", usual)
        column = roles.take("response", usual[0]) if usual else roles.require("response")
        return column, self.rules.marker(roles, {column: self._items_of(table)})

    def _can_be_marked(self, column: str) -> bool:
        """Letters cannot without a key, nor scores with one. Numbers may be partial credit."""
        table = self.roles.table
        items = self._items_of(table)
        marker = self.rules.marker(Roles(table, None, ()), {column: items})
        odd = table.text(column).filter(marker.meanings(table[column], items) == UNEXPLAINED)
        if marker.key:
            return 2 * len(odd) < len(table) and not (odd == "0").any()
        return bool(2 * odd.str.contains(r"\p{L}").sum() < len(table))

    def _items_of(self, table: Table) -> pl.Series | None:
        """The bank's id for each row, which the texts of options need."""
        if not self.rules.known:
            return None
        names = table.text(self.item)
        return names.replace(self.rules.matches(names.unique().to_list()) or {})

    def read(self, tables: Iterable[Table], from_file: bool) -> Sheet:
        """Of each batch only numbers are kept, and one row for each run of a person's."""
        about, names = columns.people_columns(self.roles), _Numbering()
        people, lengths, places, codes, unclear = [], [], [], [], []
        for batch in tables:
            table = batch.without_empty_rows()
            person, length = _runs(table.select(list(dict.fromkeys(about.values()))))
            people.append(person)
            lengths.append(length)
            places.append(names.places(table, self.item))
            answered = self._items_of(table) if self.marker.by_item else None
            codes.append(self.marker.codes(table, {self.response: answered})[:, 0])
            if codes[-1].min(initial=0) <= BLANK or codes[-1].max(initial=0) > RIGHT:
                unclear.append(_first_unclear(table, places[-1], codes[-1]))
        everyone, place = self._one_row_each(Table.joined(people))
        check_people(everyone.name, len(everyone))
        item_of = self._picked(Table.joined(names.first_rows))
        items = {item: n for n, item in enumerate(dict.fromkeys(item_of.values()))}
        row = place.repeat(np.concatenate(lengths))
        column, code = np.concatenate(places), np.concatenate(codes)
        if len(items) < len(names.numbers):
            renumbered = [items[item_of[n]] if n in item_of else -1 for n in names.numbers]
            wanted = (column := np.array(renumbered, np.int32)[column]) >= 0
            row, column, code = row[wanted], column[wanted], code[wanted]
        ids, marker = tuple(items), self.marker
        scoring = Scoring(ids, self.rules, marker)
        odd = self._doubt_cells(Table.joined(unclear), item_of) if unclear else {}
        scoring.settle(self.roles, odd, [(code, column)])
        self.roles.settle()
        answers = self._matrix(scoring.answers(code, column), row, column, everyone, ids)
        choices = self._matrix(chosen(code), row, column, everyone, ids) if marker.key else None
        left_out = len(names.numbers) - len(item_of)
        some = f"{len(ids):,} of {len(ids) + left_out:,} items" if left_out else ""
        self.roles.announce("a row for each answer", some, marker.summary, *scoring.notes)
        responses = Responses(
            ids,
            answers,
            choices=choices,
            options=marker.options,
            reversed_from=scoring.reversed_from,
        )
        return Sheet(responses, everyone, about)

    def _one_row_each(self, people: Table) -> tuple[Table, Ints]:
        """Each person's first row, and each row's place among those."""
        people, lengths = _runs(people)  # A run may go on in the next batch.
        # Each spelling is looked into once, since a file in order of items has no runs.
        spelt, spelling = _distinct(people, people.text(self.id, blank=False))
        ids = one_spelling(spelt, self.id, self.rules.reading.get("respelled"))
        message = "a spreadsheet has rounded the id {}, which may now stand for several people"
        spelt.refuse(ids.str.contains(r"^\d[.,]\d{1,5}E\+\d\d$").to_numpy(), self.id, message)
        firsts, person = _distinct(spelt, ids)
        place = person[spelling]
        for column in (c for c in people.columns if c != self.id and len(firsts) < len(people)):
            differs = (people.text(column) != firsts.text(column).gather(place)).to_numpy()
            people.refuse(differs, column, "{} differs from the same person's earlier rows")
        return firsts, place.repeat(lengths)

    def _picked(self, first_rows: Table) -> dict[str, str]:
        """The item of each name that is to be read, given the first row with each name."""
        rules, names = self.rules, first_rows.text(self.item).to_list()
        if (item_of := rules.matches(names)) is None:
            spellings = one_spelling(first_rows, self.item, rules.reading.get("respelled"))
            item_of = dict(zip(names, spellings, strict=True))
        if given := rules.reading.get("items"):  # A range runs through the names as they sort.
            in_order = sorted(
                names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name)
            )
            picked = {item_of.get(n, n) for n in pick(given, in_order, first_rows.name, "item")}
            names = [name for name in names if item_of.get(name, name) in picked]
            item_of = rules.matches(names) or item_of
        if unmatched := [name for name in names if name not in item_of]:
            raise InputError(
                f"{first_rows.name}: no item has the id {listing(map(brief, unmatched))}; "
                "`items=` picks those to read"
            )
        return {name: item_of[name] for name in names}

    def _doubt_cells(self, table: Table, item_of: dict[str, str]) -> Places:
        """Note the cells that are not explained. Returns the places of the scores above 1."""
        table = table.filter(table.text(self.item).is_in(list(item_of)).to_numpy())
        items = {self.response: self._items_of(table)}
        codes = self.marker.codes(table, items)
        self.marker.doubt(self.roles, table, items, codes)
        cells = list(enumerate(zip(table.text(self.item), codes[:, 0].tolist(), strict=True)))
        return {
            (item_of[name], code): place_of(table, position, self.response)
            for position, (name, code) in reversed(cells)
            if code > RIGHT
        }

    def _matrix(
        self, values: Codes, rows: Ints, places: Ints, people: Table, items: Sequence[str]
    ) -> Answers:
        """(people, items), from a value for each answer."""
        from scipy.sparse import csr_array

        shape = len(people), len(items)
        matrix: csr_array[np.int8, tuple[int, int]]
        if (rows[1:] >= rows[:-1]).all():  # Already person by person, as most files are.
            starts = np.searchsorted(rows, np.arange(len(people) + 1, dtype=np.int32))
            matrix = csr_array((values, places.copy(), starts.astype(np.int32)), shape=shape)
            matrix.sum_duplicates()
        else:
            matrix = csr_array((values, (rows, places)), shape=shape)
        if matrix.nnz < len(values):
            cells, counts = np.unique(
                np.ravel_multi_index((rows, places), shape), return_counts=True
            )
            row, column = divmod(int(cells[counts.argmax()]), len(items))
            who = people.cell(row, self.id)
            raise InputError(
                f"{people.name}: {who} answers the item {items[column]} twice; delete one row"
            )
        matrix.eliminate_zeros()
        return matrix


class _Numbering:
    """Numbers the texts of a column in order of appearance, through all of a file's batches.
    Each spelling is cleaned once, however many cells have it."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.first_rows: list[Table] = []
        """With each spelling."""
        self._spellings = pl.Enum([])
        self._of_spelling = np.zeros(0, np.int32)

    def places(self, table: Table, column: str) -> Ints:
        cells = table[column] if table[column].dtype == pl.String else table.text(column)
        known = cells.cast(self._spellings, strict=False)
        places = known.to_physical().fill_null(0).to_numpy().astype(np.int32)
        if known.has_nulls():
            unknown = known.is_null().to_numpy()
            cells = cells.filter(unknown)
            is_first = cells.is_first_distinct().to_numpy()
            self.first_rows.append(table.select([column]).filter(unknown).filter(is_first))
            names = self.first_rows[-1].text(column, blank=False).to_list()
            numbers = [self.numbers.setdefault(name, len(self.numbers)) for name in names]
            self._spellings = pl.Enum(
                pl.concat([self._spellings.categories, cells.filter(is_first)])
            )
            self._of_spelling = np.append(self._of_spelling, np.array(numbers, np.int32))
            places[unknown] = cells.cast(self._spellings).to_physical().to_numpy()
        return places if len(self._of_spelling) == len(self.numbers) else self._of_spelling[places]


def _runs(people: Table) -> tuple[Table, Ints]:
    """The first of each run of equal rows, and its length. A person's rows mostly stand together,
    so this leaves few to look up."""
    starts = np.zeros(len(people), bool)
    starts[:1] = True
    for cells in people.frame:
        starts[1:] |= cells[1:].ne_missing(cells[:-1]).to_numpy()
    return people.filter(starts), np.diff(np.flatnonzero(starts), append=len(starts))


def _distinct(table: Table, texts: pl.Series) -> tuple[Table, Ints]:
    """The first row with each of these texts, and each row's place among those."""
    if (is_first := texts.is_first_distinct()).all():
        return table, np.arange(len(table), dtype=np.int32)
    places = texts.cast(pl.Enum(texts.filter(is_first))).to_physical()
    return table.filter(is_first.to_numpy()), places.to_numpy().astype(np.int32)


def _first_unclear(table: Table, places: Ints, codes: Codes) -> Table:
    """Each item's first blank, first unexplained answer and first of each score above 1, which
    matter if it is picked."""
    rows = np.flatnonzero((codes <= BLANK) | (codes > RIGHT))
    firsts = rows[np.unique(256 * places[rows] + codes[rows], return_index=True)[1]]
    return table.filter(np.isin(np.arange(len(table)), firsts))


def _part_alike(first: pl.Series, second: pl.Series) -> bool:
    """Whether two columns put the same rows together."""
    pairs = pl.DataFrame({"first": first, "second": second})
    return first.n_unique() == second.n_unique() == pairs.n_unique()
