"""Keys as people type them: an option's letter, text or number, several options, or a number."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from cat_engine.bank import LETTERS
from cat_engine.bank.marking import read_number
from cat_engine.errors import InputError
from cat_engine.formats.tables.table import brief

Options = tuple[str, ...]

_LETTERED = re.compile(r"(?i)(?:option|choice|answer)?[ _]?\(?([a-z])[.)]?")
_BETWEEN = re.compile(r"(?i)\s?(?:[,;|&+\n]|\band\b)+\s?")
_PLUS_OR_MINUS = re.compile(r"±|\+ ?/? ?[-−]")


def single_keys(keys: Sequence[str], options: Sequence[Options]) -> Iterator[tuple[str, str]]:
    """Each key's letter, and what is wrong with it, if anything.

    A key C may be the text of option A. The rest of the column shows which is meant.
    """
    rows = list(zip(keys, options, strict=True))
    filled = [(key, texts) for key, texts in rows if key]
    if all(_letter(key, texts) for key, texts in filled):
        yield from ((key and _letter(key, texts), "") for key, texts in rows)
        return
    in_numbers = all(re.fullmatch("[1-9][0-9]?", key) for key, _ in filled)
    in_texts = not in_numbers and all(with_text(key, texts) for key, texts in filled)
    # One mistyped letter does not put all the others in doubt.
    any_text = any(with_text(key, texts) and not _letter(key, texts) for key, texts in filled)
    for key, texts in rows:
        letter = "" if in_texts else _letter(key, texts) or several_keys(key, texts, False)
        meant = {letter} - {""} | (with_text(key, texts) if any_text else set())
        if in_numbers and key and int(key) <= len(texts or LETTERS):
            meant.add(LETTERS[int(key) - 1])
        if len(meant) == 1:
            yield meant.pop(), ""
        elif meant:
            choices = " or ".join(sorted(meant))
            yield key, f"the key {key!r} could be {choices}; give every key as its letter"
        elif key and not texts:
            yield key, f"there are no options, and {brief(key)} is not a number to type"
        else:
            yield key, ""


def several_keys(key: str, options: Options, in_any_way: bool) -> str:
    """`A,C` from `a, c`, `A and C` or `AC`, or else "". `in_any_way` allows `1;3` or texts."""
    parts = [part.strip() for part in _BETWEEN.split(key[:2000]) if part.strip()]
    run = key.replace(" ", "")
    if len(parts) == 1 and run.isalpha() and run.isupper() and list(run) == sorted(set(run)):
        parts = list(run)
    if len(parts) < 2 or not options:
        return ""
    places = {str(n): letter for n, letter in enumerate(LETTERS[: len(options)], 1)}
    readings = [[_letter(part, options) for part in parts]]
    if in_any_way and not all(readings[0]):
        readings.append(["".join(with_text(part, options)) for part in parts])
        readings.append([places.get(part, "") for part in parts])
    meant = {",".join(sorted(set(r))) for r in readings if all(len(one) == 1 for one in r)}
    return meant.pop() if len(meant) == 1 else ""


def number_key(key: str) -> tuple[str, str]:
    """The number and the tolerance of `9.8 ± 0.1`."""
    number, *tolerance = _PLUS_OR_MINUS.split(key, maxsplit=1)
    return number.strip(), "".join(tolerance).strip()


def is_number(key: str) -> bool:
    with suppress(InputError):
        return read_number(number_key(key)[0]) is not None
    return False


def tolerance_of(text: str, key: str) -> float:
    """From `0.1`, `±0,1` or `5%`, which is of the key."""
    amount = _PLUS_OR_MINUS.sub("", text).strip()
    try:
        value = read_number(amount.removesuffix("%"))
        return float(value * abs(read_number(key)) / 100 if amount.endswith("%") else value)
    except (InputError, OverflowError):
        raise InputError(f"{brief(text)} is not a tolerance such as 0.05 or 2%") from None


def _letter(key: str, options: Options) -> str:
    """The letter of `b`, `B)`, `(b)` or `Option B`, if there is such an option, or else ""."""
    if len(key) > 1 and (found := _LETTERED.fullmatch(key)) and key not in options:
        key = found[1]
    return (
        key.upper() if len(key) == 1 and key.upper() in (LETTERS[: len(options)] or LETTERS) else ""
    )


def with_text(key: str, options: Options) -> set[str]:
    """The letters of the options with this text. A spreadsheet turns a typed True into TRUE."""
    lettered = list(zip(LETTERS, options, strict=False)) if key else []
    exact = {letter for letter, text in lettered if text == key}
    return exact or {letter for letter, text in lettered if text.casefold() == key.casefold()}
