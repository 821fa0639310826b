"""Opening users' files and archives, and writing ours whole or not at all."""

import io
import os
import re
import secrets
import shutil
import zipfile
import zlib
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
MAX_UNPACKED_BYTES = 2**30
MAX_MEMBERS = 600_000

_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "cp932", "cp949", "gb18030"),
    *("cp1251", "cp1252", "cp1254", "cp1255", "cp1256"),
)
"""Unicode, and what Windows saves text in. Each one more is a rival for cp1252 files with few
accents, but for cp1254: where that scores best by chance, chardet answers cp1252."""
_FOR_PROSE = (*_ENCODINGS, "cp1250", "cp1253", "big5")
"""It takes sentences to tell these from cp1252: a list with Muñoz in it looks Polish."""
_SAMPLE = 2**23
"""The bytes that the encoding is told from."""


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
def decoded(
    stream: BinaryIO, name: str, encoding: str | None, prose: bool = False
) -> Iterator[TextIO]:
    """The stream as text, without a byte-order mark and with every line end as a newline.

    `prose` is whether any words in it are likely to be sentences, and not people's names.
    """
    if not encoding:
        import chardet

        # One byte more than it reads tells chardet that the last character may be cut short.
        found = chardet.detect(
            stream.read(_SAMPLE + 1),
            max_bytes=_SAMPLE,
            include_encodings=_FOR_PROSE if prose else _ENCODINGS,
        )
        encoding = (found["encoding"] or "ascii").replace("ascii", "utf-8")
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
        raise InputError(f"{name} is not {encoding} text; give its own as `encoding=`") from None
    finally:
        text.close()


def read_text(path: PathLike, encoding: str | None = None, prose: bool = False) -> str:
    """A whole file's text, in the encoding that is given or else detected."""
    stream = open_binary(path, MAX_TEXT_BYTES)
    with stream, decoded(stream, str(path), encoding, prose) as text:
        return text.read()


def split_sheet(path: PathLike) -> tuple[Path, str | None]:
    """`book.xlsx#Items` as a file and the name of its sheet."""
    named = re.fullmatch(r"(?is)(.*?\.xls[xm]?)#(.*)", os.fspath(path))
    return (Path(named[1]), named[2]) if named else (Path(path), None)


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


class Archive:
    """A zip file, read in memory and within limits. Nothing is ever extracted to disk."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self.name = name
        try:
            self._zip = zipfile.ZipFile(stream)
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
            raise InputError(f"{name} is damaged, or not what its name says") from None
        members = self._zip.infolist()
        self.sizes = {member.filename: member.file_size for member in members}
        if len(members) > MAX_MEMBERS or sum(m.file_size for m in members) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{name} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20:,} MB "
                f"or {MAX_MEMBERS:,} files"
            )
        if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
            raise InputError(f"{name} is compressed in an unusual way; pack it as an ordinary zip")

    def read(self, member: str) -> bytes:
        """No more than its declared size is unpacked, and a file that lied fails its checksum."""
        try:
            with self._zip.open(member) as file:
                return file.read(self.sizes[member] + 1)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError, OSError):
            raise InputError(f"{self.name}: {member} is damaged or needs a password") from None
