"""Loading, checking, describing, converting and saving banks.

A live session loads its bank from here, so the table readers are imported only when needed.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from cat_engine.api import folders
from cat_engine.bank import Bank, Item
from cat_engine.bank.item import SCORE_COLUMNS
from cat_engine.bank.review import Finding, Strand, precision, strands
from cat_engine.errors import InputError, listing
from cat_engine.formats.files import PathLike, check_output, replacing, split_sheet
from cat_engine.report.bank import bank_page, findings_text, items_text, summary_text
from cat_engine.report.text import Text
from cat_engine.types import TableSource

if TYPE_CHECKING:
    import polars as pl

BankSource: TypeAlias = Bank | TableSource
"""A `Bank`, a bundled bank's name, another program's file, or a table with a row for each item."""


def load_bank(
    source: BankSource,
    scaling: float | None = None,
    *,
    columns: str | Mapping[str, str] | None = None,
    units: str | Sequence[float] | None = None,
    encoding: str | None = None,
    model: str | None = None,
    attributes: TableSource | None = None,
    skip_unsupported: bool = False,
) -> Bank:
    """Read and validate a bank.

    Args:
        source: A bundled bank's name, a file or a table. A `Bank` is returned as it is.
        scaling: The constant that multiplies the slopes, 1 or 1.7, if the source does not say.
            A Rasch bank in logits is on 1.
        columns: The table's own names by role, as in `"id=CO_ITEM,b=NU_PARAM_B"` or a dict.
            `c=none` says that it has no such column.
        units: The slope and intercept of a scale, intercept + slope × θ, in whose points the
            difficulties are given. Slopes are then for one point.
        encoding: A text file's encoding, if it is not to be detected.
        model: `"gpcm"`, `"pcm"` or `"grm"`, for items with steps, if the source does not say.
        attributes: A second table about the same items, matched by id.
        skip_unsupported: Leave out, with a warning, the items that need a model or a display that
            cat-engine lacks, and the rows whose parameters, key or options cannot be used.

    Returns:
        The bank, with its slopes on scaling 1 and its difficulties on θ.

    Raises:
        InputError: If the source cannot be read, its scaling or a column's role is in doubt, or an
            item is invalid or unsupported. The message names the row and the column.
    """
    if isinstance(source, Bank):
        return source
    plain = all(given is None for given in (scaling, units, attributes, model))
    if plain and isinstance(source, str) and source in folders.bundled_banks():
        if isinstance(columns, str):  # Those that it shares with an answer file come as a dict.
            raise InputError(f"the bundled bank {source} has no columns to name")
        return folders.bundled_bank(source)
    from cat_engine.formats.banks.reading import BankReading, read_bank

    reading = BankReading(scaling, columns, units, encoding, skip_unsupported, attributes, model)
    return read_bank(_located(source), reading)


def _located(source: TableSource) -> TableSource:
    """The source, with a bundled bank's file in place of its name."""
    if not isinstance(source, str | os.PathLike):
        return source
    bundled = folders.bundled_banks()
    path = bundled.get(str(source), source)
    if not os.path.exists(split_sheet(path)[0]):  # noqa: PTH110 (Path.exists raises for a long name)
        raise InputError(f"{source} is neither a file nor a bundled bank ({listing(bundled)})")
    return path


def save_bank(bank: Bank, path: PathLike, inputs: Iterable[object] = ()) -> None:
    """Write a bank on scaling 1, whole or not at all.

    Args:
        bank: The bank.
        path: A file that ends in .csv, .tsv, .xlsx, .parquet or .json, or `-` for standard output.
        inputs: Files that must not be overwritten.

    Raises:
        InputError: If the path cannot be written, has another extension or is one of `inputs`.
    """
    from cat_engine.formats.banks.writing import write_bank

    write_bank(bank, path, inputs)


def new_bank(path: PathLike) -> None:
    """Write a starter spreadsheet for one's own questions."""
    from cat_engine.formats.banks.writing import write_examples

    if Path(path).exists():
        raise InputError(f"{path} is there already; choose a new name")
    write_examples(path)


def convert_bank(
    source: BankSource,
    out: PathLike,
    constraints: TableSource | None = None,
    design_out: PathLike | None = None,
    *,
    encoding: str | None = None,
    attributes: TableSource | None = None,
    skip_unsupported: bool = False,
    **reading: Any,
) -> Bank:
    """Save any bank in one of our formats, and TestDesign's `constraints` as a design file.

    Either both files are written or neither is. The keyword arguments are those of `load_bank`.
    """
    from cat_engine.formats.tables import check_table_output

    inputs = (source, attributes, constraints, *folders.bundled_banks().values())
    if (constraints is None) != (design_out is None):
        raise InputError("`constraints=` and `design_out=` go together")
    if design_out is not None and Path(design_out).suffix != ".toml":
        raise InputError(f"cannot write {design_out}: a design's name ends in .toml")
    check_table_output(out, inputs)
    check_output(design_out, inputs)
    bank = load_bank(
        source,
        encoding=encoding,
        attributes=attributes,
        skip_unsupported=skip_unsupported,
        **reading,
    )
    with ExitStack() as stack:
        if design_out is not None:
            from cat_engine.formats.banks.testdesign import constraints_as_design

            design = constraints_as_design(constraints, bank, encoding, skip_unsupported)
            stack.enter_context(replacing(design_out)).write_text(design, "utf-8")
        save_bank(bank, out)
    return bank


class Findings(list[Finding]):
    """What `check_bank` found: a list of `Finding`, with the errors first."""

    def frame(self) -> "pl.DataFrame":
        """The findings as a table.

        Returns:
            A row for each finding, and a column for each of its attributes.
        """
        import polars as pl

        schema = dict.fromkeys(Finding._fields, str) | {"row": int}
        return pl.DataFrame(list(self), schema, orient="row")

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain values.

        Returns:
            Under `findings`, a dict for each.
        """
        return {"findings": [finding._asdict() for finding in self]}

    def text(self) -> Text:
        """What `bank check` prints.

        Returns:
            A line for each finding, and a count of errors and warnings.
        """
        return findings_text(self)


def check_bank(
    source: BankSource,
    scaling: float | None = None,
    *,
    columns: str | Mapping[str, str] | None = None,
    units: str | Sequence[float] | None = None,
    encoding: str | None = None,
    model: str | None = None,
    skip_unsupported: bool = False,
) -> Findings:
    """Find every problem of a bank at once.

    Args:
        source: A bank, a bundled bank's name, a file or a table.
        scaling: The constant that multiplies the slopes, 1 or 1.7, if the source does not say.
        columns: The table's own names by role, as for `load_bank`.
        units: The slope and intercept of the difficulties' scale, as for `load_bank`.
        encoding: A text file's encoding, if it is not to be detected.
        model: The model of items with steps, as for `load_bank`.
        skip_unsupported: Give only a warning for each item that `load_bank` would then leave out.

    Returns:
        A list of the errors that keep it from loading or its questions from being taken, and then
        of warnings. It is empty if there are none.

    Raises:
        InputError: If the source cannot be read as a table of items at all.
    """
    from cat_engine.formats.banks.reading import BankReading, find_faults
    from cat_engine.formats.banks.writing import bank_frame

    table = bank_frame(source) if isinstance(source, Bank) else _located(source)
    reading = BankReading(scaling, columns, units, encoding, skip_unsupported, model=model)
    return Findings(find_faults(table, reading))


def _without_key(item: Item) -> dict[str, Any]:
    """An explanation gives the key away too, and so do the scores of a question's options."""
    hidden = {"explanation", *(() if item.is_rating else SCORE_COLUMNS)}
    return {name: v for name, v in item.record().items() if name not in hidden} | {"key": None}


@dataclass(frozen=True)
class BankSummary:
    """What `bank show` says of a bank: its strands, and its precision along θ."""

    bank: Bank
    list_items: bool = False

    def frame(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(strands(self.bank), list(Strand._fields), orient="row")

    def to_dict(self) -> dict[str, Any]:
        bank = self.bank
        summary: dict[str, Any] = {
            "name": bank.name,
            "fingerprint": bank.fingerprint,
            "strands": [strand._asdict() for strand in strands(bank)],
            "precision": {name: curve._asdict() for name, curve in precision(bank).items()},
        }
        if self.list_items:
            summary["items"] = [_without_key(item) for item in bank]
        return summary

    def text(self) -> Text:
        return items_text(self.bank) if self.list_items else summary_text(self.bank)

    def report(self) -> str:
        return bank_page(self.bank)
