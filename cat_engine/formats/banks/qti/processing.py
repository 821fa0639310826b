"""The response processing of QTI 2.x and 3.0, for an item with one response."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any
from xml.etree.ElementTree import Element

from cat_engine.formats.banks.qti.answers import UNREAD, Answer, number
from cat_engine.formats.banks.qti.package import (
    MAX_DEPTH,
    attribute,
    children,
    descendants,
    words,
)
from cat_engine.formats.notation import Unsupported

Value = Any
"""A `Fraction`, a truth value, a frozenset of one identifier or several, or None."""

_OPERATORS: dict[str, Callable[..., Value]] = {
    "match": operator.eq,
    "stringmatch": operator.eq,
    "not": operator.not_,
    "member": operator.le,
    "contains": operator.ge,
    "multiple": lambda *parts: frozenset().union(*parts),
    "sum": lambda *parts: sum(parts),
    "product": lambda *parts: math.prod(parts),
    "subtract": operator.sub,
    "divide": operator.truediv,
    "max": lambda *parts: max(parts),
    "min": lambda *parts: min(parts),
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}


class Processing:
    """An item's rules, which say what an answer earns and which feedback it gets."""

    def __init__(self, root: Element, declared: Element, typed: bool) -> None:
        self._declared, self._typed = declared, typed
        self._rules = next(iter(children(root, "responseprocessing")), Element("none"))
        self.correct = [v for e in children(declared, "correctresponse") for v in words(e, "value")]
        self._mapping = next(iter(children(declared, "mapping")), Element("none"))
        self.mapped = {
            attribute(entry, "mapkey"): number(attribute(entry, "mappedvalue")) or 0
            for entry in children(self._mapping, "mapentry")
        }
        self._defaults: dict[str, Value] = {}
        for outcome in children(root, "outcomedeclaration"):
            numeric, values = _is_numeric(outcome), words(outcome, "value")
            default = self._value(values or ["0"] * numeric, numeric)
            self._defaults[outcome.get("identifier", "")] = default

    def limits(self) -> list[Fraction]:
        """The numbers at which a typed answer's points could change."""
        texts = (*self.correct, *self.mapped, *words(self._rules, "basevalue"))
        named = [value for value in map(number, texts) if value is not None][:99]
        tests = descendants(self._rules, "equal")[:99]
        return [*named, *(end for test in tests for value in named for end in _range(test, value))]

    def outcomes(self, answer: Answer) -> dict[str, Value]:
        """Each outcome's value after an answer. SCORE is always there."""
        values = self._defaults | {self._declared.get("identifier", ""): answer}
        template = attribute(self._rules, "template").rpartition("/")[2].lower()
        setters = descendants(self._rules, "setoutcomevalue")
        try:
            self._run(self._rules, values, 0)
        except (TypeError, ValueError, ArithmeticError):  # Values of kinds that do not go together.
            raise Unsupported(UNREAD) from None
        if not any(setter.get("identifier") == "SCORE" for setter in setters):
            values["SCORE"] = self.declared_score(answer, template.startswith("match_correct"))
        if not isinstance(values.get("SCORE") or 0, int | Fraction):
            raise Unsupported(UNREAD)
        return values | {"SCORE": values.get("SCORE") or 0}

    def declared_score(self, answer: Answer, matching: bool = False) -> Fraction | int:
        """By the mapping if there is one, as the standard's two templates have it."""
        right = answer == self._value(self.correct, self._typed)
        if matching:
            return int(right)
        full = self._defaults.get("MAXSCORE")
        return (
            self._map(answer)
            if self.mapped
            else right * (full if isinstance(full, Fraction) and full > 0 else 1)
        )

    def _value(self, texts: list[str], numeric: bool) -> Value:
        return (number(texts[0]) if numeric else frozenset(texts)) if texts else None

    def _map(self, answer: Answer) -> Fraction | int:
        default, low, high = (
            number(attribute(self._mapping, name))
            for name in ("defaultvalue", "lowerbound", "upperbound")
        )
        if isinstance(answer, Fraction):
            points = [
                next((p for k, p in self.mapped.items() if number(k) == answer), default or 0)
            ]
        else:
            points = [self.mapped.get(choice, default or 0) for choice in answer]
        total = sum(points) if low is None else max(low, sum(points))
        return total if high is None else min(high, total)

    def _run(self, rules: Element | list[Element], values: dict[str, Value], depth: int) -> bool:
        """Returns whether to go on."""
        for rule in rules:
            match rule.tag if depth < MAX_DEPTH else "":
                case "setoutcomevalue" if len(rule) == 1:
                    values[rule.get("identifier", "")] = self._of(rule[0], values, depth)
                case "responsecondition":
                    for branch in rule:
                        test, *rest = [None, *branch] if branch.tag == "responseelse" else branch
                        if test is None or self._of(test, values, depth):
                            if not self._run([r for r in rest if r is not None], values, depth + 1):
                                return False
                            break
                case "exitresponse":
                    return False
                case _:
                    raise Unsupported(UNREAD)
        return True

    def _of(self, element: Element, values: dict[str, Value], depth: int) -> Value:
        """An expression's value. As in the standard, most have none if a part has none."""
        name = element.tag if depth < MAX_DEPTH else ""
        parts = [self._of(part, values, depth + 1) for part in element] if name else []
        match name:
            case "variable":
                return values.get(element.get("identifier", ""))
            case "basevalue":
                text, base = (element.text or "").strip(), attribute(element, "basetype")
                numeric = _is_numeric(element) or (self._typed and base == "string")
                return text == "true" if base == "boolean" else self._value([text], numeric)
            case "correct":
                return self._value(self.correct, self._typed)
            case "mapresponse":
                return self._map(values[self._declared.get("identifier", "")])
            case "isnull":
                return parts == [None]
            case "and" | "or":
                return (all if name == "and" else any)(parts)
            case "null":
                return None
            case "equal" if None not in parts:
                first, second = parts
                low, high = _range(element, first)
                if (
                    attribute(element, "tolerancemode") == "relative"
                    and element[0].tag == "variable"
                ):
                    # Authors mean a share of the key, whichever of the two they put first.
                    (low, high), second = _range(element, second), first
                return low <= second <= high
        if name not in _OPERATORS and name != "equal":
            raise Unsupported(UNREAD)
        if name == "multiple":
            parts = [part for part in parts if part is not None]
        result = None if None in parts else _OPERATORS[name](*parts)
        if isinstance(result, Fraction) and max(abs(result.numerator), result.denominator) > 1e200:
            raise Unsupported(UNREAD)
        return result


def _is_numeric(element: Element) -> bool:
    return attribute(element, "basetype") in ("float", "integer")


def _range(test: Element, value: Fraction) -> tuple[Fraction, Fraction]:
    """What `equal` takes for a value. A relative tolerance is a percentage."""
    mode = attribute(test, "tolerancemode")
    if mode in ("", "exact"):
        return value, value
    amounts = [n for n in map(number, attribute(test, "tolerance").split()) if n is not None]
    if not amounts:
        raise Unsupported(UNREAD)
    unit = abs(value) / 100 if mode == "relative" else Fraction(1)
    return value - amounts[0] * unit, value + amounts[-1] * unit
