"""Whether two items with one id ask the same question, and two banks the same questions.

A name or an id proves nothing: this week's `quiz.csv` has the name and the ids of last week's.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from cat_engine.bank import Bank, Item


class Likeness(IntEnum):
    OTHER = 0
    """A number, a sign or a negation has changed, or much of the text, or a picture and its alt."""
    UNSURE = 1
    """Reworded, or without text to go by. Only the user can say that it is the same."""
    SAME = 2
    """At most typos were mended. Parameters may differ, and so may the key of an unchanged text."""


class Comparison(NamedTuple):
    likeness: Likeness
    reason: str = ""
    """Why they may not be the same, for a message."""


_LEAST_SHARED_TEXT = 0.8
"""By `difflib`'s ratio. With less, a question has been replaced rather than reworded."""

_TYPOGRAPHY = str.maketrans("−–—‘’“”", "---''\"\"")
# Punctuation, but not the same marks in .5, 3:4, n! or x-y.
_PUNCTUATION = re.compile(r"""[?"]|[.,:;](?!\S)|(?<=[^\W\d]{2})(?:[!'.,:;]|-(?=[^\W\d]{2}))""")
_TOKEN = re.compile(r"\d+|[^\W\d_]+|\S")
_NEGATING_PREFIXES = ("a", "ab", "anti", "dis", "il", "im", "in", "ir", "non", "un")
_DECISIVE_WORD = re.compile(
    "no|not|never|none|nor|neither|nothing|nobody|cannot|without|except|least|false"
    "|plus|minus|times|negative|positive|zero|one|two|three|five|nine|twelve|half|twice"
    "|first|second|third|(?:thir|four|for(?=ty)|fif|six|seven|eigh?t?|nine?)(?:teen|ty)?(?:th)?"
    "|(?:ten|eleven|twelf|twenty|hundred|thousand|million|billion)(?:th)?s?",
    re.IGNORECASE,
)
"""English numbers, signs and negations. In any language, a changed word is at best `UNSURE`."""


def compare_banks(given: Bank, other: Bank) -> Comparison:
    """The same if most of the smaller one's questions are in both, and no id stands for two."""
    shared = {}
    for item in (item for item in given if item.id in other):
        shared[item.id] = compare_items(item, other[item.id])
        if shared[item.id] == Likeness.OTHER:
            return Comparison(Likeness.OTHER, f"item {item.id!r} is another question")
    most = min(len(given), len(other)) // 2 + 1
    if len(shared) < most:
        return Comparison(Likeness.OTHER, "most of its items are not in this bank")
    unsure = [item_id for item_id, likeness in shared.items() if likeness == Likeness.UNSURE]
    if reworded := [item_id for item_id in unsure if has_text(given[item_id])]:
        return Comparison(Likeness.UNSURE, f"item {reworded[0]!r} is worded differently")
    if len(shared) - len(unsure) < most:
        return Comparison(Likeness.UNSURE, "its items have no text to compare")
    return Comparison(Likeness.SAME)


def compare_items(given: Item, other: Item) -> Likeness:
    """A changed text is never taken for a typo if the key has changed too.

    So a word that only looks like a typo, such as Iran for Iraq, cannot change anyone's marks.
    """
    old, new = _texts(given), _texts(other)
    if given.kind != other.kind:
        return Likeness.OTHER
    if given.picture != other.picture:  # The same picture saved again has other bytes.
        alike = given.picture and other.picture and (old, given.alt) == (new, other.alt)
        return Likeness.UNSURE if alike else Likeness.OTHER
    if old == new:
        known = given.has_parameters and given.parameter_values == other.parameter_values
        same = has_text(given) or (known and marked_alike(given, other))
        return Likeness.SAME if same else Likeness.UNSURE
    if len(old) != len(new):
        return Likeness.OTHER
    likeness = min(map(_compare_texts, old, new))
    if likeness == Likeness.SAME and marked_alike(given, other):
        return likeness
    shared = SequenceMatcher(None, "\n".join(old), "\n".join(new), autojunk=False)
    close = likeness and (likeness == Likeness.SAME or shared.ratio() >= _LEAST_SHARED_TEXT)
    return Likeness.UNSURE if close else Likeness.OTHER


def marked_alike(given: Item, other: Item) -> bool:
    """Whether every answer gets the same score from both."""
    first, second = ((i.key, i.tolerance, i.scores, i.max_score) for i in (given, other))
    return first == second


def counterparts(ids: Iterable[str], given: Bank, other: Bank, namesakes: bool) -> Iterator[str]:
    """The ids of the items of `other` that someone who knew these of `given` would recognise.

    A doubt counts as a match, since this is for keeping items back. Items without text are known
    by their parameters, or by their ids if the banks are `namesakes`.
    """
    for item in (given[item_id] for item_id in ids):
        if item.id in other and _recognised(item, other[item.id], namesakes):
            yield item.id
        wording = _wording(item)
        if wording in _by_wording(given) and wording in _by_wording(other):
            yield _by_wording(other)[wording]


def has_text(item: Item) -> bool:
    """Options alone do not count: they may be just the letters of an answer sheet."""
    return bool(item.stem or item.passage or item.picture)


def _recognised(item: Item, other: Item, namesakes: bool) -> bool:
    if (likeness := compare_items(item, other)) != Likeness.OTHER:
        return likeness == Likeness.SAME or namesakes or has_text(item)
    kept = len(set(item.options) & set(other.options))  # A distractor added or replaced.
    return has_text(item) and _wording(item)[:3] == _wording(other)[:3] and kept > 1


def _wording(item: Item) -> tuple[str, ...]:
    return item.picture, item.passage, item.stem, *sorted(item.options)


@lru_cache(maxsize=16)
def _by_wording(bank: Bank) -> dict[tuple[str, ...], str]:
    """The ids of the items that their words alone tell from the bank's others."""
    worded = {item.id: _wording(item) for item in bank if has_text(item)}
    counts = Counter(worded.values())
    return {wording: item_id for item_id, wording in worded.items() if counts[wording] == 1}


def _texts(item: Item) -> tuple[str, ...]:
    return item.passage, item.stem, *item.options


def _compare_texts(old: str, new: str) -> Likeness:
    before, after = _tokens(old), _tokens(new)
    removed, added = set(before).difference(after), set(after).difference(before)
    if _decisive(before) != _decisive(after) or _negate(removed, added) or _negate(added, removed):
        return Likeness.OTHER
    mended = len(before) == len(after) and all(map(_same_but_for_a_typo, before, after))
    return Likeness.SAME if mended else Likeness.UNSURE


def _tokens(text: str) -> list[str]:
    text = unicodedata.normalize("NFC", text).translate(_TYPOGRAPHY).replace("n't", " not")
    return _TOKEN.findall(_PUNCTUATION.sub(" ", text))


def _decisive(tokens: list[str]) -> list[str]:
    """The numbers, signs and negations, in order."""
    return [t.lower() for t in tokens if not t.isalpha() or _DECISIVE_WORD.fullmatch(t)]


def _negate(words: set[str], others: set[str]) -> bool:
    """Whether one of `words` is the opposite of one of `others`, as unlikely is of likely."""
    opposites = {prefix + word.lower() for word in others for prefix in _NEGATING_PREFIXES}
    return any(word.lower() in opposites for word in words)


def _same_but_for_a_typo(old: str, new: str) -> bool:
    """A capital, two letters swapped, or one letter added, dropped or replaced after the first.

    Short words and those in capitals are likely to be variables, units or abbreviations.
    """
    if old == new:
        return True
    if min(len(old), len(new)) < 3 or not (old[1:].islower() and new[1:].islower()):
        return False
    old, new = sorted((old.lower(), new.lower()), key=len)
    start = next((n for n, letter in enumerate(old) if letter != new[n]), len(old))
    a, b = old[start:], new[start:]
    swapped = a == b[:2][::-1] + b[2:]
    return swapped or (start > 0 and len(new) > 3 and b[1:] in (a, a[1:]))
