"""A sentence or two on what a comparison shows. A difference is claimed only when it exceeds
twice its Monte Carlo error."""

from collections.abc import Sequence

import numpy as np

from cat_engine.simulation.performance import Performance

CLOSE = 0.003
"""Reliabilities this near are the same for practical purposes."""
_FEWEST = 100


def verdict(tests: Sequence[Performance]) -> str:
    """Of the tests that measure what the first design does."""
    first = next((test for test in tests if test.adaptive), tests[0])
    alike = [test for test in tests if test.target.matches(first.target)]
    if first.examinees < _FEWEST:
        return f"A verdict needs at least {_FEWEST} examinees."
    if any(np.isnan(test.errors["reliability"]) for test in alike):
        best = min(alike, key=lambda test: test.metrics["rmse"])
        return f"{_named(best)} has the least error, an RMSE of {best.metrics['rmse']:.3f}."
    forms = [test for test in alike if not test.adaptive]
    standard = max(forms or alike, key=_reliability)
    designs = [test for test in alike if test.adaptive and test is not standard]
    rivals = designs or [test for test in alike if test.name != standard.name]
    if not rivals:
        return (
            f"{_named(standard)} has a reliability of {_reliability(standard):.3f} "
            f"with {_cost(standard)}."
        )
    equals = [test for test in rivals if _precision(test, standard) >= 0]
    best = min(equals, key=_burden) if equals else max(rivals, key=_reliability)
    sentences = [_on_precision(*((best, standard) if equals or forms else (standard, best)))]
    if forms and designs and first.target.cuts:
        paper = min(forms, key=_as_screener)
        sound = [test for test in designs if 1 not in _decisions(test, paper)]
        sentences.append(_on_decisions(min(sound or [best], key=_burden), paper))
    return "\n".join(sentences)


def _on_precision(test: Performance, standard: Performance) -> str:
    words = {1: "more reliable than", 0: "about as reliable as", -1: "less reliable than"}
    return (
        f"For scores, {_named(test)} is {words[_precision(test, standard)]} {_named(standard)} "
        f"({_reliability(test):.3f} against {_reliability(standard):.3f}). {_costs(test, standard)}"
    )


def _on_decisions(test: Performance, form: Performance) -> str:
    signs = _decisions(test, form)
    where = "" if len(set(signs)) == 1 else " at some cuts"
    if 1 in signs:
        words = f"more wrong decisions{where} than"
    elif -1 in signs:
        words = f"fewer wrong decisions{where} than"
    else:
        words = "about as many wrong decisions as"
    return f"For pass or fail, {_named(test)} makes {words} {_named(form)}. {_costs(test, form)}"


def _sign(gap: float, error: float, least: float = 0.0) -> int:
    return int(np.sign(gap)) if abs(gap) > max(2 * error, least) else 0


def _precision(test: Performance, standard: Performance) -> int:
    return _sign(*test.difference(standard, "reliability"), least=CLOSE)


def _decisions(test: Performance, form: Performance) -> list[int]:
    return [_sign(*test.difference(form, f"wrong_{cut:g}")) for cut in test.target.cuts]


def _reliability(test: Performance) -> float:
    return test.metrics["reliability"]


def _burden(test: Performance) -> tuple[float, float]:
    return test.metrics["items"], -_reliability(test)


def _as_screener(form: Performance) -> tuple[float, bool, float]:
    """The shortest form as it is scored on paper, and of several the one that decides best."""
    wrong = sum(form.metrics[f"wrong_{cut:g}"] for cut in form.target.cuts)
    return form.metrics["items"], form.scoring != "number right", wrong


def _named(test: Performance) -> str:
    return f'"{test.name}"' + ("" if test.adaptive else f" by {test.scored_by}")


def _costs(test: Performance, other: Performance) -> str:
    if _cost(test) == _cost(other):
        return f"Both take {_cost(test)}."
    return f"It takes {_cost(test)}, against {_cost(other)}."


def _cost(test: Performance) -> str:
    items, minutes = test.metrics["items"], test.metrics["minutes"]
    count = f"{items:.0f} item" + ("" if round(items) == 1 else "s")
    return count if np.isnan(minutes) else f"{count} ({minutes:.0f} min)"
