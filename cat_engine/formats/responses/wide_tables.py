"""Tables with a row for each person: which column is which item, and the marking of them all."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np
import polars as pl

from cat_engine.bank import Responses
from cat_engine.errors import InputError, listing
from cat_engine.formats.responses import columns
from cat_engine.formats.responses.answer_strings import StringSplitter, string_column
from cat_engine.formats.responses.keys import Key, spelled
from cat_engine.formats.responses.long_tables import NAME_THE_ROLES, RESPONSES
from cat_engine.formats.responses.marking import (
    BLANK,
    OMITTED,
    RIGHT,
    UNEXPLAINED,
    ZERO,
    Codes,
    Marker,
    chosen,
)
from cat_engine.formats.responses.rules import PART, Rules
from cat_engine.formats.responses.scores import Places, Scoring, place_of
from cat_engine.formats.responses.sheet import Sheet, check_people
from cat_engine.formats.tables import Roles, Table, option, pick, plain
from cat_engine.formats.tables.roles import numbered
from cat_engine.formats.tables.table import brief

_TOTALS = {"total", "totalscore", "score", "rawscore", "sum"}
_NOBODY = re.compile(r"(answer)?key|(points|marks)possible|max(imum)?(points|marks|score)")


class WideTable:
    """Made from a file's first rows, which settle how all are read."""

    def __init__(self, roles: Roles, rules: Rules) -> None:
        self.roles, self.rules, table = roles, rules, roles.table
        check_people(table.name, table.file_rows)
        self.splitter = self._splitter()
        columns.find_ids(roles, rules)
        self.picked = bool(given := rules.reading.get("items"))
        names = list(self.splitter.columns) if self.splitter else roles.unused
        names = pick(given, names, table.name) if given else names
        self.facts = columns.find_facts(roles, rules, {*rules.known, *(names if given else ())})
        self.skipped: list[str] = []
        self.items: Mapping[str, str]
        """The item of each column of answers."""
        if self.splitter:
            self.items = self._by_place([self.splitter.columns[name] for name in names], names)
        else:
            unused = set(roles.unused)
            names = [name for name in names if name in unused]
            self.items = self._by_name(names) if table.has_header else self._by_place(names, names)
        self.key_row: int | None = None
        self.marker = self._marker()
        self._check_order()
        self.places: Places = {}
        if roles.doubts and self.items:
            self._codes(roles.table)
        roles.settle()

    @property
    def code_columns(self) -> list[str]:
        """Those that can be read as small integers."""
        if self.splitter or self.marker.by_item:
            return []
        cells = self.roles.table.select(list(self.items)).frame
        digits = cells.select(pl.all().str.contains(r"^(-?\d\d?)?$").all()).row(0)
        return list(compress(self.items, digits))

    def read(self, tables: Iterable[Table], from_file: bool) -> Sheet:
        roles, marker, blank = self.roles, self.marker, self.marker.blank
        items, about = tuple(self.items.values()), columns.people_columns(roles)
        scoring, people, blocks = Scoring(items, self.rules, marker), [], []
        # Without ids, a row of blanks may be someone who was shown nothing, and holds their place.
        keep_empty = not from_file or ("id" not in about and blank == "not-presented")
        if self.key_row:
            tables = (table.filter(table.rows != self.key_row) for table in tables)
        for batch in tables:
            table = batch if keep_empty else batch.without_empty_rows()
            if len(table) < len(batch) and "id" not in about and blank:
                warnings.warn(f"{table.name} has empty rows, which count as nobody", stacklevel=2)
            table = self.splitter.split(table) if self.splitter else table
            blocks.append(codes := self._codes(table))
            if blank == "wrong" and "id" in about:  # Such a row may only be a note.
                message = "{} answered nothing, so every item counts as wrong"
                table.warn(codes.max(axis=1) == OMITTED, about["id"], message)
            people.append(table.select(list(dict.fromkeys(about.values()))))
            check_people(table.name, sum(map(len, people)))
        scoring.settle(roles, self.places, ((codes, None) for codes in blocks))
        roles.settle()
        choices = np.concatenate(list(map(chosen, blocks))) if marker.key else None
        for n, codes in enumerate(blocks):  # In place, as the answers may fill the memory.
            blocks[n] = scoring.answers(codes)
        answers = Responses(
            items,
            np.concatenate(blocks),
            choices=choices,
            options=marker.options,
            reversed_from=scoring.reversed_from,
        )
        self._announce(scoring.notes)
        return Sheet(answers, Table.joined(people), about)

    def _codes(self, table: Table) -> Codes:
        """Refuses a batch with any doubt, in one message that has all that is unclear so far."""
        roles, codes = self.roles, self.marker.codes(table, self.items)
        if codes.max(initial=0) > RIGHT:
            for (column, item), cells in zip(self.items.items(), codes.T, strict=True):
                for code in np.flatnonzero(np.bincount(cells[cells > RIGHT])).tolist():
                    if (item, code) not in self.places:
                        self.places[item, code] = place_of(
                            table, int((cells == code).argmax()), column
                        )
        self.marker.doubt(roles, table, self.items, codes)
        if roles.doubts and self.places:
            scoring = Scoring(list(self.items.values()), self.rules, self.marker)
            scoring.settle(roles, self.places, [(codes, None)])
        roles.settle()
        return codes

    def _splitter(self) -> StringSplitter | None:
        """For answer strings, which `roles` then has split into columns."""
        roles, table = self.roles, self.roles.table
        if roles.is_open("answers") and (usual := string_column(table)) in roles.unused:
            roles.take("answers", usual or "")
        if "answers" not in roles.found:
            return None
        splitter = StringSplitter(table, roles.found["answers"])
        roles.table = splitter.split(table)
        if splitter.id_column:
            roles.take("id", splitter.id_column)
        elif not table.has_header and roles.is_open("id") and "1" in roles.unused:
            roles.take("id", "1")
        return splitter

    def _marker(self) -> Marker:
        """A first row may be nobody's: a scanner's KEY, or a gradebook's Points Possible."""
        table, rules = self.roles.table, self.rules
        first = table.filter(table.rows == table.rows[0])
        others = (c for c in table.columns if c not in self.items and table[c].dtype == pl.String)
        labels = {c: text for c in others if _NOBODY.fullmatch(text := plain(first.text(c)[0]))}
        ids = self.roles.found.get("id")
        # Someone may have the surname Key.
        label = next((c for c in labels if labels[c] != "key" or c == ids), None)
        if label is None or not self.items or len(table) == 1:
            return rules.marker(self.roles, self.items)
        cells = {item: first.text(column)[0] for column, item in self.items.items()}
        scores = set(map(spelled, cells.values())) <= {"0", "1"}
        if "key" in labels[label] and not (rules.key or rules.bank_has_keys or scores):
            self.rules = replace(rules, key=Key.of(cells))
        marker = self.rules.marker(self.roles, self.items)
        codes = marker.codes(first, self.items)  # An item may be worth several points.
        if ((codes == marker.right(list(cells))) | (codes > RIGHT)).all():
            self.key_row = int(first.rows[0])
        elif not (scores and labels[label] == "key"):
            message = "{} seems to be no person, yet does not have every answer right; correct "
            first.refuse(np.array([True]), label, message + "or delete that row")
        return marker

    def _by_place(self, answers: Sequence[str], numbers: Sequence[str]) -> dict[str, str]:
        """For columns without names. The characters of strings keep their `numbers`."""
        items = self.rules.by_place(len(answers))
        if self.splitter and not (self.rules.form or self.rules.known):
            items = numbers
        if len(items) != len(answers):
            raise InputError(
                f"{self.roles.table.name} does not name its items, so it needs an answer to each "
                f"of the {len(items):,} items in order, not {len(answers):,}. "
                f"{option('id', '1')} names a first column of ids, and `items=` picks the "
                "answers by number, as in 2:41"
            )
        return dict(zip(answers, items, strict=True))

    def _by_name(self, names: Sequence[str]) -> dict[str, str]:
        if not names:
            self.roles.settle()
            raise InputError(f"{self.roles.table.name} has no columns of answers")
        matched = self.rules.matches(names)
        if matched is not None:
            self._check_unmatched([name for name in names if name not in matched], matched)
            items = {name: matched[name] for name in names if name in matched}
        else:
            items = {name: name for name in (names if self.picked else self._likely_items(names))}
        if twice := [item for item, count in Counter(items.values()).items() if count > 1]:
            table = self.roles.table
            raise InputError(f"{table.name} has two columns for the item {listing(twice)}")
        return items

    def _check_unmatched(self, names: Sequence[str], matched: Mapping[str, str]) -> None:
        """A column of answers to no known item is a doubt, since a misspelled id would otherwise
        shorten the test unseen."""
        if matched and names and not self.picked:
            marker = self.rules.marker(Roles(self.roles.table, None, ()), matched)
            unsure: list[str] = []
            top = max(item.max_score for item in self.rules.bank) if self.rules.bank else 1
            top += top > 1
            for name in (name for name in names if plain(name) not in columns.ABOUT_PEOPLE):
                codes = marker.meanings(self.roles.table[name])
                odd = (codes == UNEXPLAINED) | (codes > ZERO + top)
                like_answers = ((codes > BLANK) & ~odd).sum() > odd.sum()
                like_answers |= marker.by_text and bool(numbered([name]))
                like_answers &= plain(name) not in _TOTALS
                (unsure if like_answers else self.skipped).append(name)
            names = unsure
        if names:
            new = ". To calibrate a new item, add it to the bank with the source tryout"
            self.roles.doubt(
                f"no item has the id {listing(map(brief, names))}. Columns are matched to the "
                f"items {listing(self.rules.known, 3)} by id"
                + (f"; {self._leaving_out(names, list(matched))}" if matched else self._long_hint())
                + new * bool(matched and self.rules.bank)
            )

    def _likely_items(self, names: Sequence[str]) -> list[str]:
        """With no list of items to go by: all but remarks, totals and the columns in doubt."""
        table, marker = self.roles.table, self.rules.plain_marker(self.rules.key)
        series = numbered(names)
        in_series = {name for members in series.values() for name in members}
        mostly_numbered = len(in_series) > min(2, len(names) - len(in_series))
        kept, unsure = list[str](), list[str]()
        cells = dict(zip(names, marker.of_columns([table[name] for name in names]), strict=True))
        for name, codes in cells.items():
            odd, fitting = (codes == UNEXPLAINED).any(), (codes > BLANK).any()
            stray, personal = name not in in_series, plain(name) in columns.ABOUT_PEOPLE
            if personal or plain(name) in _TOTALS:
                odd |= (codes > RIGHT).any()
            words = odd and not fitting and table.text(name).str.contains(r"\p{L}{2}").any()
            if personal and odd:
                continue
            if words or (odd and plain(name) in _TOTALS):
                self.skipped.append(name)
            elif personal or plain(name) in RESPONSES or (stray and mostly_numbered):
                (unsure if odd or fitting else self.skipped).append(name)
            else:
                kept.append(name)
        if kept and not mostly_numbered:
            self._doubt_facts(marker, max(cells[name].max() for name in kept))
        if rivals := _parts_of_questions(kept):
            kept = []
            choices = " or ".join(f'`items="{pattern}"`' for pattern in rivals)
            self.roles.doubt(f"each question has several columns; pick one kind with {choices}")
        if unsure:
            advice = self._leaving_out(unsure, kept) + self._long_hint()
            self.roles.doubt(f"{listing(map(brief, unsure), 20)} may or may not be items; {advice}")
        elif not kept and not rivals:
            self.roles.doubt(
                f"none of {listing(map(brief, names))} holds scores, or options of a "
                f"`key=`{self._long_hint()}"
            )
        return kept

    def _doubt_facts(self, marker: Marker, highest: int) -> None:
        """A questionnaire may have ratings called `weight` and `frequency`."""
        for role, column in self.facts.items():
            codes = marker.meanings(self.roles.table[column])
            if RIGHT < codes.max() <= highest and UNEXPLAINED not in codes:
                self.roles.doubt(
                    f"{brief(column)} has scores like the items'; give {option(role, 'none')} if "
                    f"it is an item, or else {option(role, column)}"
                )

    def _leaving_out(self, unsure: Sequence[str], items: Sequence[str]) -> str:
        """How to leave these columns out, with a range of the items if one picks just those."""
        example = "`items=`"
        with suppress(InputError, IndexError):
            if pick(span := f"{items[0]}:{items[-1]}", self.roles.unused, "") == list(items):
                example = f'`items="{span}"`'
        ignore = f'`ignore="{",".join(unsure)}"`' if len(unsure) <= 8 else "`ignore=`"
        advice = f"pick the items with {example}, or leave the others out with {ignore}"
        if group := next((name for name in unsure if plain(name) == "group"), None):
            advice += f', or give `groups="{group}"`'
        return advice

    def _long_hint(self) -> str:
        """Only a table with repeats in its first columns can have a row for each answer."""
        table, ids = self.roles.table, self.roles.found.get("id")
        if len(table.columns) > 12 or (ids is not None and table.text(ids).is_unique().all()):
            return ""
        if len(max(numbered(table.columns).values(), key=len, default=())) > 1:
            return ""
        return f". If each row is one answer, give {NAME_THE_ROLES}"

    def _check_order(self) -> None:
        """A key without ids follows the columns, so their names must not say otherwise."""
        key, names = self.rules.key, list(self.items)
        if not key or not key.in_order or self.splitter or not self.roles.table.has_header:
            return
        places = {item: n for n, item in enumerate(self.rules.form or self.rules.known)}
        orders = [list(numbers.values()) for numbers in numbered(names).values()]
        orders.append([places[item] for item in self.items.values() if item in places])
        if any(order != sorted(order) for order in orders):
            self.roles.doubt(
                f"the key names no items, and the columns {listing(names, 4)} are not in the "
                "items' own order; give `key=` a table of item and key"
            )

    def _announce(self, scores: Sequence[str]) -> None:
        roles, table, ids = self.roles, self.roles.table, self.roles.found.get("id")
        if self.skipped:
            advice = "; if it names the people, give it as the id column" if ids is None else ""
            message = f"{table.name}: ignoring the column {listing(self.skipped)}{advice}"
            warnings.warn(message, stacklevel=2)
        key_row = f"row {self.key_row} is a key, and no person" if self.key_row else ""
        notes, items = [self.marker.summary, *scores, key_row], list(self.items.values())
        if self.splitter:
            roles.table = self.splitter.without_answers(table)
            roles.announce(*notes, **{"items, in order": items})
        else:
            renamed = {} if items == list(self.items) else {"as": items}
            roles.announce(*notes, items=list(self.items), **renamed)


def _parts_of_questions(names: Sequence[str]) -> list[str]:
    """Patterns such as `Q* Key` and `Q* Marks`, if the same questions have a column of each."""
    alike: dict[frozenset[int], list[tuple[str, str]]] = {}
    for around, series in numbered(names).items():
        if len(series) > 1:
            alike.setdefault(frozenset(series.values()), []).append(around)
    patterns = []
    for numbers, kinds in alike.items():
        starts = Counter(start for start, _ in kinds)
        suffixed = any(starts[start] > 1 and len(plain(end)) > 2 for start, end in kinds)
        if len(kinds) > 1 and (suffixed or any(map(PART.fullmatch, map(plain, starts)))):
            patterns += [
                f"{start}*{end}"
                if end or starts[start] == 1
                else f"{start}{min(numbers)}:{start}{max(numbers)}"
                for start, end in kinds
            ]
    return patterns
