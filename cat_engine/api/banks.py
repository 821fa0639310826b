"""Banks from names, files and data frames."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

from cat_engine.api import bundled
from cat_engine.bank import MAX_ITEMS, Bank
from cat_engine.formats.banks import bank_frame, draft_bank
from cat_engine.formats.files import PathLike, replacing
from cat_engine.formats.reading import is_path, read_table
from cat_engine.formats.writing import write_table

BankSource: TypeAlias = Any


def load_bank(
    source: BankSource,
    scaling: float | None = None,
    *,
    encoding: str | None = None,
    skip_unsupported: bool = False,
) -> Bank:
    if isinstance(source, Bank):
        return source
    name = Path(source).stem if is_path(source) else "bank"
    path = bundled.banks().get(source, source) if isinstance(source, str) else source
    return draft_bank(read_table(path, encoding, MAX_ITEMS), scaling).bank(name)


def save_bank(bank: Bank, path: PathLike, inputs: Iterable[object] = ()) -> None:
    if Path(path).suffix.lower() == ".json":
        with replacing(path, inputs) as temporary:
            temporary.write_text(bank.to_json(), "utf-8")
    else:
        write_table(bank_frame(bank), path, inputs)
