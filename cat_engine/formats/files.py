"""Opening users' files, and writing ours whole or not at all."""

import io
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, TypeAlias

from cat_engine.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

STDOUT = "-"
MAX_BYTES = 8 * 2**30
MAX_TEXT_BYTES = 2**29
"""For a file that is held in memory whole."""

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # The first that fits is taken.
_BLOCK = 2**20


def open_binary(path: PathLike, limit: int = MAX_BYTES) -> BinaryIO:
    """A stream that can be read twice, even from a pipe."""
    try:
        stream: BinaryIO = Path(path).open("rb")  # noqa: SIM115 (the caller closes it)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not Path(path).is_file():
        limit = min(limit, MAX_TEXT_BYTES)
        with stream as pipe:
            stream = io.BytesIO(pipe.read(limit + 1))
    if stream.seek(0, os.SEEK_END) > limit:
        stream.close()
        raise InputError(f"{path} is larger than the limit of {limit >> 20:,} MB")
    stream.seek(0)
    return stream


@contextmanager
def decoded(stream: BinaryIO, name: str, encoding: str | None = None) -> Iterator[TextIO]:
    """The stream as text, without a byte-order mark and with every line end as a newline."""
    encoding = encoding or _encoding(stream)
    try:
        text = io.TextIOWrapper(stream, encoding)
    except LookupError:
        raise InputError(f"there is no encoding {encoding!r}") from None
    try:
        text.seek(0)
        if text.read(1) != "\ufeff":
            text.seek(0)
        yield text
    except UnicodeError:
        raise InputError(f"{name} is not {encoding} text; name its own with --encoding") from None
    finally:
        text.close()


def _encoding(stream: BinaryIO) -> str:
    """The first lines that are not ASCII decide, so a huge file is never held whole."""
    blocks = iter(lambda: stream.read(_BLOCK) + stream.readline(), b"")
    if (sample := next((block for block in blocks if not block.isascii()), None)) is None:
        return "UTF-8"
    from charset_normalizer import from_bytes

    sample += b"\0" * (len(sample) % 2)  # In UTF-16 a line's end has a second byte.
    fitting = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=float("inf"))
    return min((match.encoding for match in fitting), key=_ENCODINGS.index, default="UTF-8")


def read_text(path: PathLike, encoding: str | None = None) -> str:
    """A file in UTF-8, UTF-16 or Windows-1252, or in the encoding given."""
    with open_binary(path, MAX_TEXT_BYTES) as stream, decoded(stream, str(path), encoding) as text:
        return text.read()


def split_sheet(path: PathLike) -> tuple[Path, str | None]:
    """`book.xlsx#Items` as a file and the name of its sheet."""
    file, mark, sheet = os.fspath(path).partition(".xlsx#")
    return (Path(f"{file}.xlsx"), sheet) if mark else (Path(path), None)


def check_output(path: PathLike | None, inputs: Iterable[object] = ()) -> None:
    """Refuse a path that cannot be written, or that is one of the paths among `inputs`."""
    if path is None or str(path) == STDOUT:
        return
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is a folder or a device, not a file")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {Path(path).parent}")
    if not all(os.access(p, os.W_OK) for p in (target, target.parent) if p.exists()):
        raise InputError(f"cannot write {path}: permission denied")
    sources = (split_sheet(p)[0] for p in inputs if isinstance(p, str | os.PathLike))
    # Unlike `Path.exists`, this is False for text that is too long to be a path, such as a key.
    if target.exists() and any(os.path.exists(p) and target.samefile(p) for p in sources):  # noqa: PTH110
        raise InputError(f"{path} is an input; write the result to another file")


@contextmanager
def replacing(path: PathLike, inputs: Iterable[object] = ()) -> Iterator[Path]:
    """Yield a temporary file with the same extension, which becomes `path` if all goes well."""
    if str(path) == STDOUT:
        raise InputError("this output needs a file name, not -")
    check_output(path, inputs)
    target = Path(path).resolve()
    temporary = target.with_name(f".{secrets.token_hex(8)}{Path(path).suffix}")
    try:
        temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
