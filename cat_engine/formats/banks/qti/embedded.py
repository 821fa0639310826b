"""Pictures and formulas inside a question's text.

Each stands in the text as a token until the whole question is known, since a bank keeps a picture
apart from the text, and needs all of an item's text in Markdown once it has one formula.
"""

import json
import re
from urllib.parse import unquote

from cat_engine.errors import InputError
from cat_engine.formats.banks import pictures
from cat_engine.formats.banks.qti.package import Package
from cat_engine.formats.notation import Unsupported

# XML and HTML cannot contain these two characters.
_TOKEN = re.compile("\x02([pf])([0-9a-f]*)\x03")
_PICTURE = re.compile("([*_]*)\x02p([0-9a-f]*)\x03\\1")
_PACKAGE_FILES = re.compile(r"\$IMS[-_]CC[-_]FILE_?BASE\$/?")


def picture_token(path: str, reference: str, alt: str) -> str:
    """`path` is that of the document with the reference, if it is not the question's own."""
    return f"\x02p{json.dumps([path, reference, alt]).encode().hex()}\x03"


def formula_token(latex: str) -> str:
    return f"\x02f{' '.join(latex.split()).encode().hex()}\x03"


def has_token(text: str, kind: str) -> bool:
    return f"\x02{kind}" in text


def as_markdown(text: str) -> str:
    """With all but the formulas escaped, so that it shows as it would in plain text."""
    text = re.sub(r"([\\`*_<>$&|~])", r"\\\1", text)
    text = re.sub(r"(?m)^(\d*)([-+#=.)])", r"\1\\\2", text)
    text = re.sub(r"(?m)^ +", lambda spaces: "\xa0" * len(spaces[0]), text)
    return _TOKEN.sub(lambda token: f"\\({bytes.fromhex(token[2]).decode()}\\)", text)


def without_pictures(text: str) -> tuple[str, list[tuple[str, str, str]]]:
    """The text, and each picture's document, reference and alt text. One that stands amid a line
    leaves a mark in its place."""
    found = [tuple(json.loads(bytes.fromhex(token[2]))) for token in _PICTURE.finditer(text)]
    lines = []
    for line in text.split("\n") if found else [text]:
        parts = _PICTURE.split(line)[::3]
        amid = len(parts) > 1 and parts[0].strip() and parts[-1].strip()
        lines.append(("[picture]" if amid else "").join(parts).strip() if len(parts) > 1 else line)
    return "\n".join(filter(None, lines)), found


def picture_uri(package: Package, path: str, reference: str) -> str:
    """From the package, or from beside an XML file that is not in one."""
    if reference.startswith("data:"):
        return pictures.checked_uri("".join(reference.split()))
    name = unquote(reference.partition("?")[0])
    if package.folder:
        try:
            return package.folder.picture(_PACKAGE_FILES.sub("", name))
        except InputError as error:
            raise Unsupported(f"a picture that cannot be read ({error})") from None
    paths = [package.resolve(path, reference.partition("?")[0])]
    if _PACKAGE_FILES.match(name):  # Canvas keeps these in one of two places.
        paths = [package.resolve("", _PACKAGE_FILES.sub(to, name)) for to in ("web_resources/", "")]
    elif stored := re.search(r"bbcswebdav/.*?(xid-\d+_\d+)$", name):  # Blackboard
        paths = [package.stored.get(stored[1], "")]
    for found in paths:
        if found in package.paths and not found.startswith(("../", "/")):
            if package.size(found) > pictures.MAX_BYTES:
                raise Unsupported(pictures.TOO_LARGE)
            return pictures.data_uri(package.read(found))
    raise Unsupported("a picture that is not in the package (export it again with its files)")
