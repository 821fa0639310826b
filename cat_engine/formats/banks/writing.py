"""A bank as a file, and the examples that `bank new` writes to be typed over."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from cat_engine.bank import TRYOUT, Bank
from cat_engine.bank.item import OPTION_COLUMNS, QUESTION_COLUMNS, SCORE_COLUMNS, STEP_COLUMNS
from cat_engine.formats.files import PathLike, replacing
from cat_engine.formats.tables import write_table

_AFTER_PARAMETERS = (
    *("scaling", "stem", "passage", *OPTION_COLUMNS, *SCORE_COLUMNS),
    *("key", *QUESTION_COLUMNS, "seconds", "enemy_group", "source", "reference_group"),
)
_PASSAGE = "The ferry leaves at nine, unless there is fog. On Monday it left at noon."
_EXAMPLES = {
    "id": ["Q1", "Q2", "Q3"],
    "content": ["fractions", "words", "reading"],
    "stem": ["What is 1/4 + 1/4?", "What is the opposite of SCARCE?", "What happened on Monday?"],
    "passage": [None, None, _PASSAGE],
    "option_a": ["1/8", "rare", "There was fog."],
    "option_b": ["1/2", "timid", "The ferry left early."],
    "option_c": ["2/8", "plentiful", "The ferry did not sail."],
    "option_d": ["1/16", None, "The ferry left at nine."],
    "key": ["B", "C", "A"],
    "explanation": ["Two quarters make a half.", None, None],
    **{name: [None] * 3 for name in ("tolerance", "picture", "alt", "shuffle")},
    "source": [TRYOUT] * 3,
}


def write_bank(bank: Bank, path: PathLike, inputs: Iterable[object] = ()) -> None:
    if Path(path).suffix.lower() == ".json":
        with replacing(path, inputs) as temporary:
            temporary.write_text(bank.to_json(), "utf-8")
    else:
        write_table(bank_frame(bank), path, inputs)


def write_examples(path: PathLike) -> None:
    write_table(pl.DataFrame(_EXAMPLES, dict.fromkeys(_EXAMPLES, pl.String)), path)


def bank_frame(bank: Bank) -> pl.DataFrame:
    """The bank as a table on scaling 1, without the columns that no item uses."""
    records = [item.record() | {"scaling": 1} for item in bank]
    used = dict.fromkeys(name for record in records for name in record)
    # A bank's own column `model`, of 3PL and the like, keeps its place among the attributes.
    model = ["model"] * any(item.model for item in bank)
    order = ("id", "section", "content", *model, *"abcd", *STEP_COLUMNS, *_AFTER_PARAMETERS)
    names = dict.fromkeys([*(name for name in order if name in used), *used])
    last = sorted(names, key=lambda name: name.startswith(("var_", "cov_")))
    cells = ((name, [row.get(name) for row in records]) for name in last)
    return pl.DataFrame(pl.Series(name, values, strict=False) for name, values in cells)
