"""QTI packages, with parameters from their usage data.

    package     the documents of a package    markup    HTML as text
    version1    QTI 1.2                       styles    what classes and CSS do to it
    version2    QTI 2.x and 3.0               embedded  the pictures and formulas in it
    processing  their rules for scoring       answers   keys and scores, from such rules

Whatever an item of ours cannot show or score makes a question unsupported.
"""

import hashlib
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

from cat_engine.bank.item import LETTERS, OPTION_COLUMNS, QUESTION_COLUMNS, SCORE_COLUMNS, TRYOUT
from cat_engine.bank.review import PICTURE_NAME
from cat_engine.errors import InputError, listing
from cat_engine.formats.banks.imported import Imported, none_usable
from cat_engine.formats.banks.pictures import Folder
from cat_engine.formats.banks.qti import embedded, version1, version2
from cat_engine.formats.banks.qti.package import Choice, Found, Package, Question, parse
from cat_engine.formats.files import MAX_UNPACKED_BYTES
from cat_engine.formats.notation import Unsupported
from cat_engine.formats.tables.records import from_python

CHOICE_IDS = "choice_ids"
"""The attribute of a shuffled item that gives its options' own identifiers, from A on."""
POINTS = "points"
"""The attribute that gives what a right answer earns in a player, if not 1."""

_OTHER_FORMATS = {
    "quiz": "Moodle XML, or a Canvas quiz's settings",
    "pool": "a Blackboard pool in its old format",
    "manifest": "only a package's manifest",
    "workbook": "an Excel workbook in XML",
}


def read_qti(stream: BinaryIO, name: str, folder: Folder) -> Imported:
    """A zip package, or one XML file."""
    package, statistics = Package(stream, name, folder), dict[str, dict[str, str]]()
    for path, root in package.of("usagedata").items():
        version2.note_statistics(root, statistics, f"{name}, {path}")
    rows, unsupported, size = [], {}, 0
    for names, question in _identified(
        [*version2.questions(package), *version1.questions(package)]
    ):
        parameters = next((statistics[n] for n in names if n in statistics), {})
        try:
            rows.append(_row(package, names[0], question, parameters))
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
    if bare := [row["id"] for row in rows if "picture" in row and not row["alt"]]:
        cure = "convert the bank to a spreadsheet, and say in its column `alt` what each shows"
        warnings.warn(
            f"{name} has no alt text for the pictures of {listing(bare)}; {cure}", stacklevel=2
        )
    table = from_python([{k: v for k, v in row.items() if v or k == "stem"} for row in rows], name)
    return Imported(
        table, unsupported, roles={r: r for r in QUESTION_COLUMNS if r in table.columns}
    )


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


def _row(
    package: Package, item: str, question: Question | str, parameters: dict[str, str]
) -> dict[str, str]:
    if isinstance(question, str):
        raise Unsupported(question)
    choices = _shuffled(item, question.choices) if question.shuffle else question.choices
    identifiers = [choice.identifier for choice in choices]
    if not all(choice.text.strip() for choice in choices):
        raise Unsupported("a blank option")
    # 0 and 1 are what programs write for a parameter that a model lacks.
    if not re.fullmatch(r"[01](\.0*)?", parameters.get("d", "1")):
        raise Unsupported("a D-Param, whose meaning differs between programs")
    letters = dict(zip(identifiers, LETTERS, strict=False))
    scores = dict(zip(question.choices, map(str, question.scores), strict=False))
    shuffled = question.shuffle and bool(choices)
    return {
        "id": item,
        **_shown(package, question, choices),
        "key": ",".join(sorted(letters.get(right, right) for right in question.right)),
        **{name: scores.get(c, "") for name, c in zip(SCORE_COLUMNS, choices, strict=False)},
        "kind": question.kind,
        "tolerance": repr(question.tolerance) * bool(question.tolerance),
        # A bank cannot say which options keep their places, so those items keep one order.
        "shuffle": "yes" * (shuffled and not any(choice.fixed for choice in choices)),
        CHOICE_IDS: " ".join(identifiers) * shuffled,
        POINTS: f"{question.points:.12g}" * (question.points != 1),
        **({k: value for k, value in parameters.items() if k != "d"} or {"source": TRYOUT}),
    }


def _shown(package: Package, question: Question, choices: tuple[Choice, ...]) -> dict[str, str]:
    """The cells of the question's text, and of its one picture."""
    cells = {column: choice.text for column, choice in zip(OPTION_COLUMNS, choices, strict=False)}
    if any(embedded.has_token(text, "p") for text in cells.values()):
        raise Unsupported("a picture as an option")
    stem, own = embedded.without_pictures(question.stem)
    passage, shared = embedded.without_pictures("\n".join(filter(None, question.passages)))
    explanation, unshown = embedded.without_pictures(question.explanation)
    explanation += "\n[Left out: a picture]" * bool(unshown)
    cells = {"stem": stem, "passage": passage, **cells, "explanation": explanation}
    if any(embedded.has_token(text, "f") for text in cells.values()):
        cells = {name: embedded.as_markdown(text) for name, text in cells.items()}
        cells["markup"] = "markdown"
    if len(found := own + shared) > 1:
        raise Unsupported("more than one picture")
    for path, reference, alt in found:
        cells["picture"] = embedded.picture_uri(package, path or question.path, reference)
        # Editors fill in the file's name if the author says nothing.
        cells["alt"] = "" if PICTURE_NAME.search(alt.strip()) else " ".join(alt.split())
    return cells


def _shuffled(item: str, choices: tuple[Choice, ...]) -> tuple[Choice, ...]:
    """The bank's own order, which printed forms keep. Authors who count on shuffling put the key
    first.
    It comes from a hash, so no release of Python or NumPy can change it.
    """
    free = [place for place, choice in enumerate(choices) if not choice.fixed]
    order = iter(
        sorted(free, key=lambda place: hashlib.sha256(f"{item} {place}".encode()).digest())
    )
    return tuple(choice if choice.fixed else choices[next(order)] for choice in choices)


def _not_qti(package: Package) -> InputError:
    roots = {root.tag for root in package.documents.values()}
    what = next((what for root, what in _OTHER_FORMATS.items() if root in roots), "")
    if not what or "questestinterop" in roots:
        return InputError(f"{package.name} has no QTI questions")
    return InputError(f"{package.name} has no QTI questions: it is {what}")
