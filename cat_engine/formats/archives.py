"""Zip files, read in memory and within limits. Nothing is ever extracted to disk."""

import zipfile
import zlib
from typing import BinaryIO

from cat_engine.errors import InputError

MAX_UNPACKED_BYTES = 2**30
MAX_MEMBERS = 600_000


class Archive:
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
