"""Moodle's Aiken format: a question, a line for each option as `A. text`, and `ANSWER: B`."""

import re
from dataclasses import replace

import numpy as np

from cat_engine.bank.item import LETTERS, OPTION_COLUMNS
from cat_engine.errors import InputError
from cat_engine.formats.tables import Table, from_python

AIKEN = re.compile(r"(?m)^\s*A[.)] .*\n(?:.*\n){1,60}?(?i:answer) ?: *[A-Za-z] *$")
GIFT = re.compile(
    r"(?m)(^::.*::|\?\s*\{|\{\s*$)[^}]{0,2000}([=~#][^}]{0,2000}|\b(T|F|TRUE|FALSE))\}"
)
"""Moodle's other text format, which is not read."""

_OPTION = re.compile(r"([A-Z])[.)]\s+(.*)")
_ANSWER = re.compile(r"(?i)answer ?:\s*(.*)")


def read_aiken(text: str, name: str) -> Table:
    rows, starts, stem, options = [], list[int](), list[str](), list[str]()
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        option, answer = _OPTION.fullmatch(line), _ANSWER.fullmatch(line)
        if answer and options:
            lettered = dict(zip(OPTION_COLUMNS, options, strict=False))
            rows.append({"stem": "\n".join(stem), **lettered, "key": answer[1]})
            stem, options = [], []
        elif stem and option and option[1] == LETTERS[len(options) :][:1]:
            options.append(option[2])
        elif line and (options or answer):
            expected = "the next option or `ANSWER:`" if options else "an option such as `A. Yes`"
            raise InputError(f"{name}, line {number}: {expected} should come here")
        elif line:
            starts += [number] * (not stem)
            stem.append(line)
    if stem:
        raise InputError(f"{name}, line {starts[-1]}: the question has no line `ANSWER:`")
    return replace(from_python(rows, name), rows=np.array(starts))
