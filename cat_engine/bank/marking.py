"""From what a candidate chose or typed to the item's score, and the order of its options.

A choice is text: a letter (`B`), several in order (`A,C`), or a number as it was typed. Its letters
are always the bank's, whatever order the options were shown in.
"""

import hashlib
import math
import re
import unicodedata
from collections.abc import Iterator
from fractions import Fraction
from itertools import groupby

from cat_engine.bank.item import LETTERS, Item
from cat_engine.errors import InputError

MAX_TYPED = 50
"""The most characters in a typed number."""

# NFKC would do more than this, and harm: it turns 10² into 102 and 1½ into 11⁄2.
_SIGNS = str.maketrans(
    dict.fromkeys("−–‐‑－", "-")
    | dict.fromkeys("⁄∕／", "/")
    | {"＋": "+", "．": ".", "，": ",", "’": "'"}
    | {
        glyph: " " + unicodedata.normalize("NFKD", glyph).replace("⁄", "/")
        for glyph in "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
    }
)
_FRACTION = re.compile(r"(?:(\d+) )?(\d+) ?/ ?(\d+)")
_DECIMAL = re.compile(r"(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,3})?")
_GROUPED = re.compile(r"(?!0)(\d{1,3}([ ',.])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?")
_AMBIGUOUS = re.compile(r"(?!0)\d{1,3},\d{3}")

_NAMES_THE_REST = re.compile(
    r"\b(all|none|both|neither|any|either|each) (of )?(the )?(\w+ )?"
    r"(above|below|these|those|them|foregoing|preceding|options|choices|answers)\b"
    r"|^\W*(both|neither|other|(i )?(don.t|do not) know|not sure|not applicable)\W*$",
    re.IGNORECASE,
)
_LETTER = r"(\(?[A-H]\)?|\([a-h]\))"
_NAMES_A_LETTER = re.compile(
    rf"^\W*(?i:both |either |neither |only )?{_LETTER}((,? (?i:and|or|nor|&) |, ?){_LETTER})+"
    r"(?i: only| above| are (correct|right|true))?\W*$"
    r"|\b(?i:options?|choices?|answers?( is)?) \(?[A-H]\b"
)


def can_mark(item: Item) -> bool:
    """Whether the bank says what every choice scores. A key alone cannot give partial credit."""
    return bool(item.scores) or (bool(item.key) and item.max_score == 1)


def read_choice(item: Item, text: str) -> str:
    """The choice in the form that a session logs. An `InputError` is worded for the candidate."""
    if not can_mark(item):
        lacks = "scores for its options" if item.key else "key"
        give = "give its score" if item.max_score > 1 else "say whether the answer was correct"
        raise InputError(f"item {item.id!r} has no {lacks}, so {give}")
    if not isinstance(text, str):
        raise InputError(f"the choice must be text, not {text!r}")
    if item.kind == "number":
        read_number(text)
        return " ".join(text.split())
    return read_letters(text, item.letters or LETTERS, several=item.kind == "several")


def score_of(item: Item, choice: str) -> int:
    """The score of a choice from `read_choice`. Several options are all or nothing, and a number
    is right if |number − key| ≤ tolerance, with no rounding error."""
    if item.kind == "number":
        # By way of its text, a tolerance of 0.3 is 3/10 and not the float just under it.
        tolerance = Fraction(str(item.tolerance or 0))
        return int(abs(read_number(choice) - read_number(item.key)) <= tolerance)
    if item.scores:
        return item.scores[LETTERS.index(choice)]
    return int(choice == key_of(item))


def key_of(item: Item) -> str:
    """The key as a choice."""
    if item.kind == "several":
        return read_letters(item.key, item.letters or LETTERS, several=True)
    return item.key


def read_letters(text: str, letters: str, several: bool = False) -> str:
    """One of these letters or, from `c a`, `A, C`, `a and c` or `AC`, several: `A,C`."""
    typed = text.strip().upper()
    chosen = set(re.sub(r"\sAND\s|[\s,;&+|]", "", typed)) if several else {typed}
    if not chosen or not chosen <= set(letters):
        what = "one or more letters" if several else "a letter"
        raise InputError(f"the choice must be {what} from A to {letters[-1]}, not {text[:40]!r}")
    return ",".join(sorted(chosen))


def read_number(text: str) -> Fraction:
    """The exact value of `-2.5`, `2,5`, `5/2`, `2 1/2`, `2½`, `25e-1` or `1,234.5`.

    A lone point is always a decimal point. A lone comma is one too, unless it could as well mark
    thousands, as in `1,000`: that is refused, whatever the key, so the refusal gives nothing away.
    """
    if len(text.strip()) > MAX_TYPED:
        raise InputError(f"a number can have at most {MAX_TYPED} characters")
    typed = " ".join(text.translate(_SIGNS).split())
    sign = typed[0] if typed.startswith(("-", "+")) else ""
    digits = typed.removeprefix(sign).lstrip()
    if _AMBIGUOUS.fullmatch(digits):
        whole, decimal = (sign + digits.replace(",", mark) for mark in ("", "."))
        raise InputError(f"{typed} can be read in two ways: type {whole} or {decimal}")
    if (size := _size(digits)) is None:
        raise InputError("type a number alone, with no unit, such as 12, -2.5 or 3/4")
    return -size if sign == "-" else size


def _size(digits: str) -> Fraction | None:
    if _DECIMAL.fullmatch(digits):
        return Fraction(digits.replace(",", "."))
    if match := _GROUPED.fullmatch(digits):
        whole, separator, decimals = match.groups("")
        return Fraction(whole.replace(separator, "") + decimals.replace(",", "."))
    if match := _FRACTION.fullmatch(digits):
        whole, above, below = match.groups()
        # In `1 000/3` and `1 250/3` the space may mark thousands, so they are no mixed numbers.
        mixed = int(above[0]) > 0 and int(above) < int(below)
        if int(below) and (mixed or not whole):
            return int(whole or 0) + Fraction(int(above), int(below))
    return None


def option_order(item: Item, seed: int) -> tuple[int, ...]:
    """The options' places in the bank, in the order shown to the candidate with this seed.

    An option such as "All of the above" stays in place, and no other crosses it. If the item's
    text names an option by its letter, as "Both A and B" does, nothing moves. Stored sessions rely
    on this order to show the same page again.
    """
    places = range(len(item.options))
    texts = (item.stem, item.explanation, *item.options)
    if not item.shuffle or any(map(_NAMES_A_LETTER.search, texts)):
        return tuple(places)

    def draw(place: int) -> bytes:
        return hashlib.sha256(f"{seed} {place} {item.id!a}".encode()).digest()

    runs = groupby(places, lambda place: bool(_NAMES_THE_REST.search(item.options[place])))
    return tuple(p for fixed, run in runs for p in (run if fixed else sorted(run, key=draw)))


def question_problems(item: Item) -> Iterator[tuple[str, str]]:
    """What keeps a typed number or several right options from working: each column and message."""
    if item.kind == "number" and item.options:
        yield "option_a", "a question that takes a typed number has no options"
    if item.tolerance and item.kind != "number":
        yield "tolerance", "only a question of the kind 'number' has a tolerance"
    elif not 0 <= (item.tolerance or 0) < math.inf:
        yield "tolerance", f"the tolerance must be 0 or more, not {item.tolerance:g}"
    if item.kind and not item.key:
        yield "key", "the key is missing"
    elif item.kind:
        try:
            read_number(item.key) if item.kind == "number" else key_of(item)
        except InputError as error:
            yield "key", f"the key {item.key!r} cannot be used: {error}"
