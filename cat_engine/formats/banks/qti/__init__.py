"""QTI packages of single-choice items, with parameters from their usage data.

    package   the documents of a package      markup  HTML as text
    version1  QTI 1.2                         styles  what classes and CSS do to it
    version2  QTI 2.x and 3.0

Whatever plain text cannot show makes an item unsupported.
"""

import hashlib
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

from cat_engine.bank.item import LETTERS, OPTION_COLUMNS, TRYOUT
from cat_engine.errors import InputError, listing
from cat_engine.formats.banks.imported import Imported, none_usable
from cat_engine.formats.banks.qti import version1, version2
from cat_engine.formats.banks.qti.package import Choice, Found, Package, Question, kind, parse
from cat_engine.formats.files import MAX_UNPACKED_BYTES
from cat_engine.formats.notation import Unsupported
from cat_engine.formats.tables.records import from_python

CHOICE_IDS = "choice_ids"
"""The attribute of a shuffled item that gives its options' own identifiers, from A on."""

_OTHER_FORMATS = {
    "quiz": "Moodle XML, or a Canvas quiz's settings",
    "pool": "a Blackboard pool in its old format",
    "manifest": "only a package's manifest",
    "workbook": "an Excel workbook in XML",
}


def read_qti(stream: BinaryIO, name: str) -> Imported:
    """A zip package, or one XML file."""
    package, statistics = Package(stream, name), dict[str, dict[str, str]]()
    for path, root in package.of("usagedata").items():
        version2.note_statistics(root, statistics, f"{name}, {path}")
    rows, unsupported, size = [], {}, 0
    for names, question in _identified(
        [*version2.questions(package), *version1.questions(package)]
    ):
        parameters = next((statistics[n] for n in names if n in statistics), {})
        try:
            rows.append(_row(names[0], question, parameters))
        except Unsupported as reason:
            unsupported[names[0]] = str(reason)
        else:
            if (size := size + sum(map(len, rows[-1].values()))) > MAX_UNPACKED_BYTES:
                raise InputError(f"{name} has more than {MAX_UNPACKED_BYTES >> 20:,} MB of text")
    if not rows:
        raise none_usable(name, unsupported) if unsupported else _not_qti(package)
    if tryouts := [row["id"] for row in rows if "source" in row]:
        message = f"{name} has no parameters for {listing(tryouts, 3)}, which become tryout items"
        warnings.warn(message, stacklevel=2)
    return Imported(from_python(rows, name), unsupported)


def usage_parameters(xml: bytes, name: str) -> dict[str, dict[str, float]]:
    """The parameters `a` to `d` in a usage data document, by item, as far as it has them."""
    found: dict[str, dict[str, str]] = {}
    version2.note_statistics(parse(xml, name), found, name)
    try:
        return {item: {k: float(v) for k, v in values.items()} for item, values in found.items()}
    except ValueError:
        raise InputError(f"{name} has a parameter that is not a number") from None


def _identified(questions: list[Found]) -> Iterator[tuple[list[str], Question | str]]:
    """Each question once, with those of its identifiers that no other question has."""
    distinct: dict[tuple[str, Question | str], Found] = {}
    for found in questions:
        # A quiz and a bank may both hold it.
        distinct.setdefault((found.names[0], found.question), found)
    users = Counter(name for found in distinct.values() for name in set(found.names))
    for found in distinct.values():
        yield (
            [name for name in found.names if users[name] == 1] or [found.names[-1]],
            found.question,
        )


def _row(item: str, question: Question | str, parameters: dict[str, str]) -> dict[str, str]:
    if isinstance(question, str):
        raise Unsupported(question)
    choices = _shuffled(item, question.choices) if question.shuffle else question.choices
    identifiers = [choice.identifier for choice in choices]
    if not 2 <= len(choices) <= len(LETTERS):
        raise Unsupported(f"fewer than 2 or more than {len(LETTERS)} options")
    if identifiers.count(question.right) != 1:
        raise Unsupported("a right answer that is not one of its options")
    if not all(choice.text.strip() for choice in choices):
        raise Unsupported("a blank option")
    # 0 and 1 are what programs write for a parameter that a model lacks.
    if not re.fullmatch(r"[01](\.0*)?", parameters.get("d", "1")):
        raise Unsupported("a D-Param, whose meaning differs between programs")
    return {
        "id": item,
        "stem": question.stem,
        "passage": "\n".join(filter(None, question.passages)),
        **{column: choice.text for column, choice in zip(OPTION_COLUMNS, choices, strict=False)},
        "key": LETTERS[identifiers.index(question.right)],
        **({CHOICE_IDS: " ".join(identifiers)} if question.shuffle else {}),
        **({k: value for k, value in parameters.items() if k != "d"} or {"source": TRYOUT}),
    }


def _shuffled(item: str, choices: tuple[Choice, ...]) -> tuple[Choice, ...]:
    """One order for good, since a bank has one. Authors who count on shuffling put the key first.

    It comes from a hash, so no release of Python or NumPy can change it.
    """
    free = [place for place, choice in enumerate(choices) if not choice.fixed]
    order = iter(
        sorted(free, key=lambda place: hashlib.sha256(f"{item} {place}".encode()).digest())
    )
    return tuple(choice if choice.fixed else choices[next(order)] for choice in choices)


def _not_qti(package: Package) -> InputError:
    roots = {kind(root) for root in package.documents.values()}
    what = next((what for root, what in _OTHER_FORMATS.items() if root in roots), "")
    if not what or "questestinterop" in roots:
        return InputError(f"{package.name} has no QTI questions")
    return InputError(f"{package.name} has no QTI questions: it is {what}")
