"""Answer keys: from a bank, a table, a list or a string such as `ABDC`."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cat_engine.bank import LETTERS, Bank, Item
from cat_engine.errors import InputError, listing
from cat_engine.formats.banks.columns import ITEM_IDS, KEYS
from cat_engine.formats.responses.answer_strings import StringSplitter, string_column
from cat_engine.formats.tables import Columns, Roles, option, read_table
from cat_engine.formats.tables.spellings import BLANKS
from cat_engine.formats.tables.table import UNNAMED, brief

_USUAL_OPTIONS = 5
_MAX_OPTIONS = 100


def spelled(code: object) -> str:
    """An answer or a code as it is compared: `b ` is `B`, and `01` and `1.0` are `1`."""
    text = str(code).strip().upper().replace("−", "-")
    # SPSS writes 0 as `.00`.
    if whole := re.fullmatch(r"([+-]?\d{1,9})([.,]0*)?(E\+?0+)?|[.,]0+", text):
        return str(int(whole[1] or 0))
    return text


def is_lettered(item: Item) -> bool:
    """Whether an answer is one option, which the bank can mark."""
    return not item.kind and bool(item.key or item.scores)


class Key(NamedTuple):
    right: dict[str, str]
    """By item id; or by number from 1, for a key that only lists the options in order."""
    options: tuple[str, ...]
    in_order: bool = False
    bank: Bank | None = None
    """The bank that it came from, which has the options' texts."""

    @classmethod
    def of(cls, right: Mapping[Any, Any], in_order: bool = False, options: int = 0) -> "Key":
        keys = {str(item): spelled(option) for item, option in right.items() if option is not None}
        keys = {item: option for item, option in keys.items() if option not in BLANKS}
        if in_order and len(keys) < len(right):
            raise InputError("the key has a blank in it")
        if not keys:
            raise InputError("the key has no answers in it")
        if len(set(keys.values())) > _MAX_OPTIONS:
            raise InputError(f"the key has more than {_MAX_OPTIONS} different options")
        return cls(keys, _options(set(keys.values()), options), in_order)

    @classmethod
    def of_bank(cls, bank: Bank) -> "Key":
        right = {item.id: item.key for item in bank if item.key and is_lettered(item)}
        most = max(len(item.options or item.scores) for item in bank)
        return cls(right, _options({"A", *right.values()}, most), bank=bank)

    def in_numbers(self, first: int) -> "Key":
        """With `first` for A and so on, as many scanners write the options."""
        numbers = {option: str(n) for n, option in enumerate(self.options, first)}
        right = {item: numbers[option] for item, option in self.right.items()}
        return self._replace(right=right, options=tuple(numbers.values()))

    def for_items(self, items: Sequence[str]) -> "Key":
        """The key by id, for exactly these items."""
        if self.in_order and len(self.right) != len(items):
            raise InputError(f"the key has {len(self.right)} answers for {len(items)} items")
        right = dict(zip(items, self.right.values(), strict=True)) if self.in_order else self.right
        if lacking := [item for item in items if item not in right]:
            raise InputError(f"there is no key for {listing(map(repr, lacking))}")
        return Key({item: right[item] for item in items}, self.options)


def _options(keys: set[str], count: int) -> tuple[str, ...]:
    """A to E or 1 to 5, and further if a key is. Anything else in a file must be explained."""
    digits = [str(n) for n in range("0" not in keys, 10)]
    for run in (list(LETTERS), digits):
        if keys <= set(run) and keys not in ({"T", "F"}, {"Y", "N"}):
            return tuple(run[: max(count or _USUAL_OPTIONS, *(run.index(k) + 1 for k in keys))])
    return tuple(sorted(keys))


def read_key(source: Any, encoding: str | None = None, columns: Columns = None) -> Key:
    """A table of item and key, one row of options under the items, a list, or `ABDC`."""
    if isinstance(source, Bank):
        return Key.of_bank(source)
    if isinstance(source, Mapping) and not any(isinstance(v, list) for v in source.values()):
        return Key.of(source)
    typed = isinstance(source, str) and not os.path.exists(source)  # noqa: PTH110 (may be too long)
    if typed and re.fullmatch(r"[A-Ja-j\d]+|\w(\s*[, ]\s*\w)*", source.strip()):
        return _listed(re.findall(r"\w", source))
    roles = Roles(read_table(source, encoding, of_items=True), columns, ("item", "key"))
    if roles.find("key", *KEYS) is None and len(roles.table) == 1:
        return _from_row(roles)
    return _from_columns(roles)


def _listed(options: Sequence[str]) -> Key:
    return Key.of(dict(enumerate(options, 1)), in_order=True)


def _from_row(roles: Roles) -> Key:
    table, columns = roles.table, [column for column in roles.unused if column != "id"]
    if strings := string_column(table):
        splitter = StringSplitter(table, strings)
        table, columns = splitter.split(table), list(splitter.columns.values())
    options = [table.text(column)[0] for column in columns]
    if strings or not table.has_header:
        roles.announce("in the items' order", keys=[strings] if strings else columns)
        return _listed(options)
    roles.announce(keys=columns)
    return Key.of(dict(zip(columns, options, strict=True)))


def _from_columns(roles: Roles) -> Key:
    table, last = roles.table, roles.table.columns[-1]
    # Without a header, the first row may have been taken for one, as `Q1,A` would be.
    header_is_a_key = table.has_header and "key" not in roles.found and last != "x"
    header_is_a_key &= len(last) == 1 and len(table.columns) <= 2
    if len(table.columns) == 2 and (header_is_a_key or not table.has_header):
        roles.take("item", next(c for c in table.columns if c != roles.found.get("key")))
    ids = _item_column(roles)
    if len(roles.unused) == 1:
        roles.take("key", roles.unused[0])
    key = roles.require("key")
    if ids is None and roles.is_open("item"):
        for column in (c for c in roles.unused if table.text(c).is_unique().all()):
            roles.doubt(
                f"{brief(column)} may name the items; give {option('item', column)}, or "
                f"{option('item', 'none')} if the keys are in the order of the answers"
            )
    roles.settle()
    first = [table.columns] if header_is_a_key else []
    if ids is None:
        roles.announce("in the items' order")
        return _listed([*(row[-1] for row in first), *table.text(key, blank=False)])
    items = table.text(ids, blank=False)
    table.refuse(~items.is_first_distinct().to_numpy(), ids, "the item {} has two keys")
    pairs = [*((row[0], row[-1]) for row in first), *zip(items, table.text(key), strict=True)]
    counted = ids == UNNAMED and all(item == str(n) for n, (item, _) in enumerate(pairs, 1))
    roles.announce()
    return Key.of(dict(pairs), in_order=counted)


def _item_column(roles: Roles) -> str | None:
    """`question` is only a last resort, since beside an id it holds the text."""
    for names in (("id", *ITEM_IDS), ("question",)):
        if roles.find("item", *names) is not None:
            break
    if roles.is_open("item") and roles.table.id_column() == UNNAMED:
        roles.take("item", UNNAMED)
    return roles.found.get("item")
