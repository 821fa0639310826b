"""The banks and designs that ship with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
# A wheel holds the folder inside the package; a checkout holds it beside the package.
FOLDER = next(p for root in (_PACKAGE, _PACKAGE.parent) if (p := root / "item_banks").is_dir())


def banks() -> dict[str, Path]:
    return {path.parent.name: path for path in sorted(FOLDER.glob("*/bank.csv"))}


def designs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("designs/*.toml"))}
