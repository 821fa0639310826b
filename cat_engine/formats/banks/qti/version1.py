"""QTI 1.2, as Canvas and Blackboard export it: many items in one document, with HTML as text."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cache
from html import escape
from operator import add, eq, ge, gt, le, lt, sub
from xml.etree.ElementTree import Element

from lxml import etree

from cat_engine.errors import InputError
from cat_engine.formats.banks.qti import answers
from cat_engine.formats.banks.qti.answers import UNREAD, Answer, Outcome, number
from cat_engine.formats.banks.qti.markup import Player
from cat_engine.formats.banks.qti.package import (
    MAX_DEPTH,
    Choice,
    Found,
    Package,
    Question,
    children,
    descendants,
    is_set,
    words,
)
from cat_engine.formats.notation import Unsupported

_ONE_CHOICE = ("", "multiple choice", "true false", "true/false", "either/or")
_SEVERAL = ("multiple answers", "multiple answer", "multiple response")
_NUMBER = ("numerical", "numeric")
_TEXT_ONLY = ("text only", "presentation only")
_FLOWS = {
    *("presentation", "presentation_material", "flow", "flow_mat", "flow_label", "rubric"),
    *("response_lid", "render_choice", "response_label", "material"),
    *("response_str", "response_num", "render_fib", "itemfeedback", "solution", "solutionmaterial"),
}
_RESPONSES = {
    "response_str": "text entry",
    "response_xy": "hot spot",
    "render_hotspot": "hot spot",
    "render_slider": "slider",
    "response_grp": "matching",
}
_TEXT_TYPES = ("text/html", "text/xhtml", "html", "smart_text", "text/plain", "plain_text", "text")
_ACTIONS: dict[str, Callable[[float, float], float]] = {
    "set": lambda _, new: new,
    "add": add,
    "subtract": sub,
}
_COMPARISONS = {"varequal": eq, "vargt": gt, "vargte": ge, "varlt": lt, "varlte": le}
_HTML = etree.HTMLParser(remove_comments=True, remove_pis=True, huge_tree=True)
_FOR_CANDIDATES = ("all", "candidate")


def questions(package: Package) -> Iterator[Found]:
    quizzes: dict[str, tuple[str, Element]] = {}
    for path, root in package.of("questestinterop").items():
        # A Canvas course has each quiz twice: in full, and cut down to what any system can read.
        name = next((e.get("ident") for e in children(root, "assessment")), None) or path
        if name in quizzes and not path.endswith(".qti") and not quizzes[name][0].endswith(".qti"):
            name = path
        if name not in quizzes or path.endswith(".qti"):
            quizzes[name] = path, root
    reader = _Reader(package, [root for _, root in quizzes.values()])
    for path, root in quizzes.values():
        yield from reader.walk(path, root, (), False, 0)


class _Reader:
    def __init__(self, package: Package, roots: list[Element]) -> None:
        self.name = package.name
        self._settings = {quiz.get("identifier"): quiz for quiz in package.of("quiz").values()}
        parts = [e for root in roots for e in root.iter() if _name(e) or e.get("sourcebank_ref")]
        self._named = {name: part for part in parts if (name := _name(part))}
        self._stimuli = set(map(_stimulus, parts))
        self._drawn_under = {_drawn(e): _stimulus(e) for e in parts if _drawn(e) and _stimulus(e)}
        """The stimulus under which a quiz shows a bank's questions, by the bank or the question."""
        copies = ((e, _metadata(e).get("assessment_question_identifierref")) for e in parts)
        self._copied = {source for copy, source in copies if source and source != _name(copy)}
        """A Canvas quiz has its own copy of each question that it took from a bank."""
        self._passage = cache(_text)

    def walk(
        self, path: str, part: Element, around: tuple[Element, ...], shuffle: bool, depth: int
    ) -> Iterator[Found]:
        """`around` is the text that the quiz and its sections show above these questions."""
        if depth > MAX_DEPTH:
            raise InputError(f"{self.name}, {path}: its sections are nested too deeply")
        if part.tag == "assessment" and (quiz := self._settings.get(_name(part))) is not None:
            shuffle = words(quiz, "shuffle_answers")[:1] == ["true"]
            around += tuple(children(quiz, "description"))
        is_bank = part.tag == "objectbank" or _metadata(part).get("bbmd_assessmenttype") == "Pool"
        if not is_bank:
            around += tuple(children(part, "presentation_material", "rubric"))
        around += self._stimulus_of(part)
        preceding: list[Element] = []
        asked = False
        for place, child in enumerate(part, 1):
            if child.tag in ("assessment", "section", "objectbank"):
                yield from self.walk(path, child, (*around, *preceding), shuffle, depth + 1)
                asked = True
            elif _name(child) and _name(child) in (self._copied if is_bank else ()):
                continue
            elif _name(child) and _name(child) in self._stimuli:
                preceding = []
            elif child.tag == "item" and _type(child) in _TEXT_ONLY and not is_bank:
                # No question names it as its own, so it stands above those that follow it.
                preceding, asked = [*([] if asked else preceding), child], False
            elif child.tag == "item":
                names = _name(child), f"{path}#{_name(child) or place}"
                question = self._question(child, (*around, *preceding), shuffle, path)
                yield Found(tuple(filter(None, names)), question)
                asked = True
            else:
                yield from self._references(child)

    def _stimulus_of(self, element: Element) -> tuple[Element, ...]:
        name = _stimulus(element) or self._drawn_under.get(_name(element))
        return (self._named.get(name, Element("missing")),) if name else ()

    def _references(self, element: Element) -> Iterator[Found]:
        """The questions that a quiz draws from a bank are read where that bank is."""
        banks = [*words(element, "sourcebank_ref"), element.get("sourcebank_ref", "")]
        items = [element.get("linkrefid", "")] if element.tag in ("itemref", "sectionref") else []
        for name in filter(None, banks + items):
            if name not in self._named:
                yield Found((name,), "questions from a bank that is not in the package")

    def _question(
        self, item: Element, around: tuple[Element, ...], shuffle: bool, path: str
    ) -> Question | str:
        around += self._stimulus_of(item)
        try:
            question = _question(item)
            passages = tuple(map(self._passage, dict.fromkeys(around)))
        except Unsupported as reason:
            return str(reason)
        shuffle = question.shuffle or (shuffle and _type(item) != "true false")
        return replace(question, passages=passages, shuffle=shuffle, path=path)


def _name(element: Element) -> str:
    if element.tag not in ("item", "section", "assessment", "objectbank"):
        return ""
    return element.get("ident") or _metadata(element).get("bbmd_asi_object_id", "")


def _stimulus(element: Element) -> str:
    key = "parent_stimulus_item_ident"
    return element.get(key) or _metadata(element).get(key, "")


def _drawn(element: Element) -> str:
    """The question or the bank that a part of a quiz draws on."""
    banks = [w for e in children(element, "selection_ordering") for w in words(e, "sourcebank_ref")]
    return element.get("item_ref") or element.get("sourcebank_ref") or "".join(banks[:1])


def _metadata(element: Element) -> dict[str, str]:
    """Canvas has pairs of label and entry, and Blackboard an element for each."""
    found = {}
    for part in element:
        for field in part.iter() if part.tag.endswith("metadata") else ():
            if field.tag == "qtimetadatafield":
                found["".join(words(field, "fieldlabel"))] = "".join(words(field, "fieldentry"))
            elif not len(field):
                found[field.tag] = (field.text or "").strip()
    return found


def _type(item: Element) -> str:
    """The question's type in the exporting program's words, or "" if it does not say."""
    found = _metadata(item)
    name = (
        found.get("question_type") or found.get("bbmd_questiontype") or found.get("cc_profile", "")
    )
    return re.sub(r"^cc\.|\.v\dp\d$|_question$", "", name.lower()).replace("_", " ")[:40]


def _question(item: Element) -> Question:
    named = _type(item)
    boxes = {e.get("fibtype", "").lower() for e in item.iter("render_fib")}
    typed = named in _NUMBER or bool(descendants(item, "response_num"))
    typed |= not named and bool(boxes & {"decimal", "integer", "scientific"})
    found = [_RESPONSES[e.tag] for e in item.iter() if e.tag in _RESPONSES]
    found = [name for name in found if not (typed and name == "text entry")]
    if named not in (known := (*_ONE_CHOICE, *_SEVERAL, *_NUMBER)) or found:
        raise Unsupported(f"the question type {found[0] if named in known else named}")
    kinds = ("response_str", "response_num") * typed
    responses = [e for e in item.iter() if e.tag in ("response_lid", *kinds)]
    if len(responses) != 1:
        raise Unsupported(f"an interaction other than one choice ({len(responses)} choices)")
    if _metadata(item).get("bbmd_partialcredit") == "true":
        raise Unsupported("partial credit")
    [response] = responses
    feedback = {e.get("ident"): e for e in children(item, "itemfeedback")}
    text_of = answers.feedback_reader(_text)

    def scorer(answer: Answer) -> Outcome:
        points, shown = _score(item, response, answer)
        return Outcome(points, tuple(text_of(feedback[n]) for n in shown if n in feedback))

    if typed:
        tests = (e for e in item.iter() if e.tag in _COMPARISONS)
        limits = (limit for e in tests if (limit := number(e.text or "")) is not None)
        question = answers.typed_number(Question(_text(item)), scorer, limits)
    else:
        question = _choice(item, response, scorer)
    # Canvas scores every question out of 100.
    possible = number(_metadata(item).get("points_possible", ""))
    return replace(
        question, points=float(possible or (question.points != 100 and question.points) or 1)
    )


def _choice(item: Element, response: Element, scorer: answers.Scorer) -> Question:
    choices = tuple(
        Choice(label.get("ident", ""), _text(label), label.get("rshuffle", "").lower() == "no")
        for label in response.iter("response_label")
    )
    if _type(item) == "either/or":  # Blackboard stores `yes_no.true` for Yes.
        choices = tuple(replace(choice, text=_either(choice.text)) for choice in choices)
    shuffle = any(is_set(e, "shuffle") for e in response.iter("render_choice"))
    question = Question(_text(item), choices, (), shuffle)
    if response.get("rcardinality", "Single").lower() == "single":
        return answers.one_choice(question, scorer)
    # The right ones are those that some condition asks for, outside any `not`.
    for rule in item.iter("respcondition"):
        negated = {test for part in rule.iter("not") for test in part.iter()}
        asked = [(e.text or "").strip() for e in rule.iter("varequal") if e not in negated]
        if asked and children(rule, "setvar") and scorer(frozenset(asked)).points > 0:
            return answers.several_choices(replace(question, right=tuple(asked)), scorer)
    raise Unsupported("no single right answer")


def _either(text: str) -> str:
    found = re.fullmatch(r"([a-z]+)_([a-z]+)\.(true|false)", text)
    return found[1 + (found[3] == "false")].capitalize() if found else text


def _score(item: Element, response: Element, chosen: Answer) -> tuple[float, list[str]]:
    """The points for an answer by the item's own conditions, and the feedback that it gets."""
    score, shown = 0.0, list[str]()
    for rule in item.iter("respcondition"):
        changes, conditions = children(rule, "setvar"), children(rule, "conditionvar")
        links = [link.get("linkrefid", "") for link in children(rule, "displayfeedback")]
        try:
            holds = all(_holds(c, response.get("ident", ""), chosen, 0) for c in conditions)
        except Unsupported:
            if changes:
                raise
            continue
        shown += links * holds
        if changes and holds:
            for change in changes:
                text, action = (change.text or "0").strip(), change.get("action", "Set").lower()
                text = {"SCORE.max": "1", "SCORE.min": "0"}.get(text, text)
                if action not in _ACTIONS or not re.fullmatch(r"[-+]?\d*\.?\d+", text):
                    raise Unsupported(UNREAD)
                if "incorrect" not in change.get("varname", "").lower():  # Brightspace counts both.
                    score = _ACTIONS[action](score, float(text))
            if not is_set(rule, "continue"):
                break
    return score, shown


def _holds(condition: Element, response: str, chosen: Answer, depth: int) -> bool:
    parts = (_holds(part, response, chosen, depth + 1) for part in condition)
    match condition.tag if depth < MAX_DEPTH else "":
        case "conditionvar" | "and":
            return all(parts)
        case "or":
            return any(parts)
        case "not":
            return not any(parts)
        case "other" | "unanswered" as name:
            return name == "other"
        case test if test in _COMPARISONS and isinstance(chosen, Fraction):
            limit = number(condition.text or "")
            return limit is not None and bool(_COMPARISONS[test](chosen, limit))
        case "varequal" if not isinstance(chosen, Fraction):
            own = condition.get("respident", response) == response
            return own and (condition.text or "").strip() in chosen
    raise Unsupported(UNREAD)


def _text(element: Element) -> str:
    """What an item, a choice or a passage shows, without the choices inside it."""
    if element.tag == "missing":
        raise Unsupported("a stimulus that is not in the package")
    html = (element.text or "") if element.tag == "description" else _html(element, 0)
    if re.search("[\ud800-\udfff]|&#(x0*1?[0-8bcef]|0*([0-8]|1[124-9]|2\\d|3[01]));", html):
        raise Unsupported("a control character")
    html = re.sub(r"(?i)</?(html|body)\b[^<>]*>", "", html)  # What follows their end would be lost.
    return Player().text(etree.fromstring(f"<body>{html}</body>", _HTML).find("body"))


def _html(element: Element, depth: int) -> str:
    name, text = element.tag, element.text or ""
    if depth > MAX_DEPTH:
        raise Unsupported("markup that is nested too deeply")
    if name == "item":
        above = escape(element.get("instructions", ""))
        return above + "".join(
            _html(e, depth + 1) for e in children(element, "rubric", "presentation")
        )
    if name in ("qticomment", "altmaterial") or (name == "response_label" and depth):
        return ""
    if name == "rubric" and element.get("view", "all").lower() not in _FOR_CANDIDATES:
        return ""
    if name in _FLOWS or name == "mat_extension":
        inner = "".join(_html(part, depth + 1) + escape(part.tail or "") for part in element)
        return f"<div>{escape(text)}{inner}</div>"
    if name == "matbreak":
        return "<br>"
    if name in ("matimage", "mataudio", "matvideo", "matapplet", "matapplication"):
        if not (text.strip() or element.get("uri") or element.get("entityref")):
            return ""  # Blackboard leaves a place for a file in every question.
        if name != "matimage":
            raise Unsupported("sound, video or other media")
        source = element.get("uri") or f"data:{element.get('imagtype', 'image/jpeg')};base64,{text}"
        return f'<img src="{escape(source)}" alt="{escape(element.get("label", ""))}">'
    if name not in ("mattext", "matemtext", "mat_formattedtext") or len(element):
        raise Unsupported(f"markup that text cannot show (<{name[:30]}>)")
    if element.get("uri") or element.get("entityref"):
        raise Unsupported("a link")
    style = (element.get("texttype") or element.get("type") or "text/plain").lower()
    if style not in _TEXT_TYPES:
        raise Unsupported(f"text of the type {style[:30]}")
    text = text if style.endswith(("html", "smart_text")) else escape(text)
    text = text if style.endswith("html") else text.strip().replace("\n", "<br>")
    return f"<b>{text}</b>" if name == "matemtext" else text
