"""A question's picture as a `data:` URI, so that it is stored with its bank."""

import re
from base64 import b64encode
from collections.abc import Mapping
from functools import cache
from pathlib import Path, PureWindowsPath

from cat_engine.errors import InputError
from cat_engine.formats.notation import Unsupported
from cat_engine.formats.tables.roles import Roles
from cat_engine.formats.tables.table import Table, brief

MAX_BYTES = 2 * 2**20
MAX_BANK_BYTES = 200 * 2**20
"""For all of a bank's pictures, counted once for each item that shows them."""

_STARTS = {
    "png": rb"\x89PNG\r\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"(?s)RIFF....WEBP",
    "svg+xml": rb"(?s)(\xef\xbb\xbf)?\s*(<[?!].*?)?<svg[\s>]",
}
_NOT_WRITTEN = re.compile(
    r"(?i)^(picture|image) ?\d*$|\.(png|jpe?g|gif)$|automatically generated|AI-generated content"
)
"""What programs put in a picture's description when its author has written none."""
TOO_LARGE = f"a picture of more than {MAX_BYTES >> 20} MB (save a smaller copy)"
_OTHER_TYPE = "a picture that is not PNG, JPEG, GIF, WebP or SVG (save it as one of those)"


def data_uri(content: bytes) -> str:
    """The type is told from the content, so that no other file passes for a picture by its name."""
    if len(content) > MAX_BYTES:
        raise Unsupported(TOO_LARGE)
    for kind, start in _STARTS.items():
        if re.match(start, content[:4096]):
            return f"data:image/{kind};base64,{b64encode(content).decode()}"
    raise Unsupported(_OTHER_TYPE)


def checked_uri(uri: str) -> str:
    if not uri.startswith(tuple(f"data:image/{kind}{end}" for kind in _STARTS for end in ";,")):
        raise Unsupported(_OTHER_TYPE)
    if len(uri) > MAX_BYTES * 4 // 3 + 100:
        raise Unsupported(TOO_LARGE)
    return uri


def check_total(name: str, characters: int) -> None:
    if characters * 3 // 4 > MAX_BANK_BYTES:
        raise InputError(f"{name} has more than the limit of {MAX_BANK_BYTES >> 20} MB of pictures")


def with_pictures(
    table: Table, roles: Roles, found: Mapping[int, tuple[bytes, str]], lacking: dict[int, str]
) -> Table:
    """A sheet with its pictures and their alt texts in cells. Faults are added to `lacking`."""
    check_total(table.name, sum(len(content) for content, _ in found.values()) * 4 // 3)
    names = {role: roles.found.get(role) or table.find(role) or role for role in ("picture", "alt")}
    uris, alts = (
        table.text(name).to_list() if name in table.columns else [""] * len(table)
        for name in names.values()
    )
    for position, (content, alt) in found.items():
        try:
            uris[position] = data_uri(content)  # Its author sees this one, whatever the cell names.
        except Unsupported as reason:
            lacking.setdefault(position, str(reason))
        alts[position] = alts[position] or ("" if _NOT_WRITTEN.search(alt) else alt.strip())
    roles.found |= names
    kept = table.select([column for column in table.columns if column not in names.values()])
    return kept.with_columns(dict(zip(names.values(), (uris, alts), strict=True)))


class Folder:
    """The folder of a bank's file. No name in the bank reaches outside it."""

    def __init__(self, bank: Path | None) -> None:
        self.path = bank.resolve().parent if bank and bank.is_file() else None
        self.picture = cache(self._picture)

    def _picture(self, name: str) -> str:
        """An `InputError` says what to do about the cell."""
        try:
            return checked_uri(name) if name.startswith("data:") else data_uri(self._read(name))
        except Unsupported as reason:
            raise InputError(f"{brief(name)} is {reason}") from None

    def _read(self, name: str) -> bytes:
        if self.path is None:
            raise InputError("a table that is no file has no folder, so give a data: URI")
        copy = "copy the picture into the bank's folder, and give its name there"
        given = PureWindowsPath(name)  # Takes both kinds of slash.
        if given.anchor or ":" in name or ".." in given.parts:
            raise InputError(f"{brief(name)} is outside the bank's folder; {copy}")
        try:
            path = self.path.joinpath(*given.parts).resolve()
            if (inside := path.is_relative_to(self.path)) and path.is_file():
                with path.open("rb") as file:
                    return file.read(MAX_BYTES + 1)
        except PermissionError:
            raise InputError(f"there is no permission to read {brief(name)}") from None
        except (OSError, RuntimeError, ValueError):  # No file can have such a name.
            inside = True
        if not inside:
            raise InputError(f"{brief(name)} is a link to outside the bank's folder; {copy}")
        raise InputError(
            f"there is no file {brief(name)} beside the bank; {copy}, with its capitals and ending"
        )
