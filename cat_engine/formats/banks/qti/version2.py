"""QTI 2.x and 3.0, where each item, stimulus and test is a document of its own."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from xml.etree.ElementTree import Element

from cat_engine.errors import InputError
from cat_engine.formats.banks.qti import answers
from cat_engine.formats.banks.qti.answers import Answer, Outcome
from cat_engine.formats.banks.qti.markup import BLANK, Player, is_shown
from cat_engine.formats.banks.qti.package import (
    MAX_DEPTH,
    SPELLED,
    Choice,
    Found,
    Package,
    Question,
    attribute,
    children,
    descendants,
    is_set,
    words,
)
from cat_engine.formats.banks.qti.processing import Processing
from cat_engine.formats.banks.qti.styles import Rule, rules_of
from cat_engine.formats.notation import Unsupported

_PARAMETER = re.compile(r"([abcd])[-_ ]?par(?:a?m|ameter)", re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d*[1-9])?")
"""Text such as 007 or 1/2 may be asked for its spelling."""

Rubrics = tuple[tuple[str, Element], ...]
"""The blocks of text around an item in a test, from the outside in, each with its file's path."""


def questions(package: Package) -> Iterator[Found]:
    """Those of the tests in their order and under their identifiers, and then any others."""
    reader, items = _Reader(package), package.of("assessmentitem")
    uses: dict[str, tuple[list[str], set[Rubrics]]] = {}
    for path, test in package.of("assessmenttest").items():
        for target, name, rubrics in reader.references(path, test, (), 0):
            names, settings = uses.setdefault(target, ([], set()))
            names.append(name)
            settings.add(rubrics)
    for path in uses | items:
        names, settings = uses.get(path, ([], {()}))
        if path not in items:
            yield Found(tuple(names), "a file that is not in the package")
            continue
        try:
            question: Question | str = reader.question(path, items[path], settings)
        except Unsupported as reason:
            question = str(reason)
        yield Found(tuple(filter(None, (*names, items[path].get("identifier"), path))), question)


class _Reader:
    def __init__(self, package: Package) -> None:
        self.package, self._sections_seen = package, set[tuple[str, Rubrics]]()
        stimuli = package.of("assessmentstimulus").items()
        self._stimuli = {root.get("identifier"): path for path, root in stimuli}
        self._stimulus_paths = set(self._stimuli.values())
        # Many items share these.
        self._passage, self._rules = cache(self._render), cache(self._stylesheet)
        self._player = cache(self._new_player)

    def references(
        self, path: str, part: Element, rubrics: Rubrics, depth: int
    ) -> Iterator[tuple[str, str, Rubrics]]:
        """Each item in a part of a test: its path, its identifier there, and the text around it."""
        if depth > MAX_DEPTH:
            raise InputError(f"{self.package.name}, {path}: its sections are nested too deeply")
        blocks = children(part, "rubricblock")
        rubrics += tuple((path, block) for block in blocks if "candidate" in block.get("view", ""))
        for child in part:
            target = self.package.resolve(path, child.get("href", ""))
            if child.tag in ("testpart", "assessmentsection"):
                yield from self.references(path, child, rubrics, depth + 1)
            elif child.tag == "assessmentsectionref" and target in self.package.documents:
                if (target, rubrics) not in self._sections_seen:
                    self._sections_seen.add((target, rubrics))
                    section = self.package.documents[target]
                    yield from self.references(target, section, rubrics, depth + 1)
            elif child.tag in ("assessmentitemref", "assessmentsectionref"):
                yield target, child.get("identifier", target), rubrics

    def question(self, path: str, root: Element, settings: set[Rubrics]) -> Question:
        question = _question(root, self._player(path))
        around = {tuple(self._passage(*block) for block in rubrics) for rubrics in settings} - {()}
        if len(around) > 1:
            raise Unsupported("different passages in different sections")
        passages = list(next(iter(around), ()))
        for reference in root.iter("assessmentstimulusref"):
            target = self.package.resolve(path, reference.get("href", ""))
            if target not in self._stimulus_paths:
                target = self._stimuli.get(reference.get("identifier"), "")
            passages.append(self._included(target))
        return replace(question, passages=tuple(passages))

    def _included(self, path: str) -> str:
        if (root := self.package.documents.get(path)) is None:
            raise Unsupported("a stimulus that is not in the package")
        if descendants(root, "include"):
            raise Unsupported("a stimulus that includes another file")
        return self._passage(path, next(iter(descendants(root, "stimulusbody")), root))

    def _render(self, path: str, element: Element) -> str:
        return self._player(path).text(element)

    def _new_player(self, path: str) -> Player:
        root, resolve = self.package.documents[path], self.package.resolve
        sheets = (resolve(path, e.get("href", "")) for e in root.iter("stylesheet"))
        outcomes = descendants(root, "outcomedeclaration")
        return Player(
            [rule for sheet in dict.fromkeys(sheets) for rule in self._rules(sheet)],
            {outcome.get("identifier", ""): words(outcome, "value") for outcome in outcomes},
            lambda reference: self._included(resolve(path, reference)),
            path,
        )

    def _stylesheet(self, path: str) -> list[Rule]:
        return list(rules_of(self.package.read(path).decode(errors="replace")))


def _question(root: Element, player: Player) -> Question:
    interactions = [e for e in root.iter() if e.tag.endswith("interaction")]
    kinds = sorted({_spoken(interaction) for interaction in interactions})
    if kinds not in (["choice"], ["text entry"]) or len(interactions) > 1:
        what = f"{len(interactions)} × " * (len(kinds) == 1 < len(interactions)) + ", ".join(kinds)
        raise Unsupported(f"an interaction other than one choice or number ({what or 'none'})")
    if descendants(root, "templatedeclaration"):
        raise Unsupported("a template with variables")
    if is_set(root, "adaptive"):
        raise Unsupported("several attempts that change the question")
    [interaction], typed = interactions, kinds == ["text entry"]
    name = attribute(interaction, "responseidentifier")
    declared = [e for e in root.iter("responsedeclaration") if e.get("identifier") == name]
    if not declared:
        raise Unsupported("no single right answer")
    processing = Processing(root, declared[0], typed)
    choices = tuple(
        Choice(choice.get("identifier", ""), player.text(choice), is_set(choice, "fixed"))
        for choice in interaction.iter("simplechoice")
    )
    stem = "".join(map(player.text, descendants(root, "itembody")[:1])).removesuffix(f"\n{BLANK}")
    question = Question(stem, choices, tuple(processing.correct), is_set(interaction, "shuffle"))
    inline = (e for e in root.iter() if e.tag in ("feedbackblock", "feedbackinline"))
    later = [e for e in inline if not is_shown(e, player.outcomes)] + children(
        root, "modalfeedback"
    )
    text_of = answers.feedback_reader(player.feedback)

    def scorer(answer: Answer) -> Outcome:
        outcomes = processing.outcomes(answer)
        shown = (feedback for feedback in later if is_shown(feedback, outcomes))
        return Outcome(float(outcomes["SCORE"]), tuple(map(text_of, shown)))

    if typed:
        numeric = attribute(declared[0], "basetype") in ("float", "integer")
        texts = (*processing.correct, *processing.mapped)
        if not numeric and not (texts and all(map(_PLAIN_NUMBER.fullmatch, texts))):
            raise Unsupported("a typed answer that is not a number")
        return answers.typed_number(question, scorer, processing.limits())
    if declared[0].get("cardinality") != "single" and attribute(interaction, "maxchoices") != "1":
        rewarded = tuple(choice for choice, points in processing.mapped.items() if points > 0)
        return answers.several_choices(replace(question, right=question.right or rewarded), scorer)
    try:
        return answers.one_choice(question, scorer, may_be_rating=not question.right)
    except Unsupported:  # Whatever its rules do, a declared right answer is the key.
        return answers.one_choice(question, lambda a: Outcome(float(processing.declared_score(a))))


def _spoken(interaction: Element) -> str:
    """`textEntryInteraction` is `text entry`."""
    name = interaction.get(SPELLED, "").removeprefix("qti-")[: -len("interaction")][:40]
    return re.sub("(?=[A-Z])|-", " ", name).strip().lower()


def note_statistics(root: Element, statistics: dict[str, dict[str, str]], name: str) -> None:
    """Add the parameters in a usage data document, by item and letter."""
    for statistic in root.iter("ordinarystatistic"):
        if not (parameter := _PARAMETER.fullmatch(statistic.get("name", ""))):
            continue
        value = "".join(words(statistic, "value")[:1])
        for target in statistic.iter("targetobject"):
            item, letter = target.get("identifier", ""), parameter[1].lower()
            if statistics.setdefault(item, {}).setdefault(letter, value) != value:
                raise InputError(f"{name}: the item {item} has two values of {parameter[0]}")
