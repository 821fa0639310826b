"""The XML documents of a package, and the questions that are found in them.

A reference is only ever followed to another file of the same package.
"""

import posixpath
import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import BinaryIO
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from cat_engine.errors import InputError
from cat_engine.formats.banks.pictures import Folder
from cat_engine.formats.files import Archive

MAX_XML_BYTES = 2**26
MAX_XML_TAGS = 4_000_000
MAX_DEPTH = 100
SPELLED = "tag as spelled"
"""The attribute in which an interaction keeps its name, for messages."""
_SPEECH = "{http://www.w3.org/2001/10/synthesis}"


@dataclass(frozen=True)
class Choice:
    identifier: str
    text: str
    fixed: bool = False
    """Whether it keeps its place when the others are shuffled."""


@dataclass(frozen=True)
class Question:
    stem: str
    choices: tuple[Choice, ...] = ()
    right: tuple[str, ...] = ()
    """The identifiers of the right choices, or the right number. A rating has none."""
    shuffle: bool = False
    passages: tuple[str, ...] = ()
    kind: str = ""
    scores: tuple[int, ...] = ()
    tolerance: float = 0.0
    points: float = 1
    """What a right answer earns."""
    explanation: str = ""
    path: str = field(default="", compare=False)
    """Of its document."""


@dataclass(frozen=True)
class Found:
    """A question, or what keeps it from being used."""

    names: tuple[str, ...]
    """The identifiers that it goes by, with the one to prefer first."""
    question: Question | str


class Package:
    """A zip file, or one XML file. `documents` are in the order of the manifest."""

    def __init__(self, stream: BinaryIO, name: str, folder: Folder) -> None:
        self.name, is_zip = name, stream.read(2) == b"PK"
        stream.seek(0)
        self._archive = Archive(stream, name) if is_zip else None
        self.folder = None if is_zip else folder
        """Where the pictures of one XML file are."""
        self.documents: dict[str, Element] = {}
        if self._archive is None:
            self.documents[posixpath.basename(name)] = parse(stream.read(MAX_XML_BYTES + 1), name)
            return
        self.paths = {_path(member): member for member in self._archive.sizes}
        for path in self.paths:
            suffix = posixpath.splitext(path)[1].lower()
            if suffix in (".xml", ".qti", ".dat") and not path.startswith("__MACOSX/"):
                xml = self.read(path)
                if suffix != ".dat" or b"<questestinterop" in xml[:500] or b"<POOL" in xml[:500]:
                    self.documents[path] = parse(xml, f"{name}, {path}")
        listed = [
            self.resolve(path, attribute(resource, "href") or attribute(resource, "file"))
            for path, manifest in self.of("manifest").items()
            for resource in manifest.iter("resource")
        ]
        self.documents = {
            p: self.documents[p] for p in listed if p in self.documents
        } | self.documents

    @cached_property
    def stored(self) -> dict[str, str]:
        """The path of each file that Blackboard keeps, by the id at the end of its name."""
        found = (re.search(r".*__(xid-\d+_\d+)\.(?!.*xml$).*", path) for path in self.paths)
        return {named[1]: named[0] for named in reversed(list(found)) if named}

    def of(self, root: str) -> dict[str, Element]:
        """The documents of one kind, by path."""
        return {path: found for path, found in self.documents.items() if found.tag == root}

    def resolve(self, path: str, reference: str) -> str:
        """The path that a reference in the file `path` stands for."""
        return _path(posixpath.join(posixpath.dirname(path), unquote(reference)))

    def read(self, path: str) -> bytes:
        """Nothing, if the package lacks the file."""
        if self._archive is None or path not in self.paths:
            return b""
        _check_size(self.size(path), 0, f"{self.name}, {path}")
        return self._archive.read(self.paths[path])

    def size(self, path: str) -> int:
        return self._archive.sizes[self.paths[path]] if self._archive else 0


def _path(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _check_size(size: int, tags: int, name: str) -> None:
    if size > MAX_XML_BYTES or tags > MAX_XML_TAGS:
        limits = f"{MAX_XML_BYTES >> 20} MB or {MAX_XML_TAGS:,} tags"
        raise InputError(f"{name} is past the limit of {limits} for an XML file")


def parse(xml: bytes, name: str) -> Element:
    """With one tag, `simplechoice`, for 2.x's `simpleChoice` and 3.0's `qti-simple-choice`."""
    _check_size(len(xml), xml.count(b"<"), name)
    try:
        root: Element = fromstring(xml)
    except DefusedXmlException:
        raise InputError(f"{name} declares entities, which are not read") from None
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"{name} is not valid XML: {error}") from None
    for element in root.iter():
        spelled = element.tag
        element.tag = "span" if spelled.startswith(_SPEECH) else _bare(spelled)
        if element.tag.endswith("interaction"):
            element.set(SPELLED, spelled.rpartition("}")[2])
    return root


@lru_cache(maxsize=1024)
def _bare(name: str) -> str:
    return name.rpartition("}")[2].removeprefix("qti-").replace("-", "").lower()


def attribute(element: Element, name: str) -> str:
    return next((value for key, value in element.items() if _bare(key) == name), "")


def is_set(element: Element, name: str) -> bool:
    return attribute(element, name).strip().lower() in ("true", "1", "yes")


def descendants(element: Element, name: str) -> list[Element]:
    return list(element.iter(name))


def children(element: Element, *names: str) -> list[Element]:
    return [child for child in element if child.tag in names]


def words(element: Element, name: str) -> list[str]:
    """The text of each descendant of some kind."""
    return [(found.text or "").strip() for found in element.iter(name)]
