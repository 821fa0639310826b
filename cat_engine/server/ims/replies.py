"""What the engine sends back, in the standard's forms. Its identifiers are XML names (NCNames)."""

import re
from collections.abc import Iterator
from typing import Any

from cat_engine.adaptive.events import status_of
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.result import Score
from cat_engine.adaptive.session import Session
from cat_engine.errors import InputError, listing
from cat_engine.report.results import account, cut_chances

# NameStartChar and NameChar in XML 1.0, fifth edition.
_FIRST = (
    r"A-Z_a-z\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u200c\u200d\u2070-\u218f"
    r"\u2c00-\u2fef\u3001-\ud7ff\uf900-\ufdcf\ufdf0-\ufffd\U00010000-\U000effff"
)
_LATER = _FIRST + r"\-.0-9\xb7\u0300-\u036f\u203f\u2040"
_NAME, _UNFIT = re.compile(f"[{_FIRST}][{_LATER}]*"), re.compile(f"[^{_LATER}]")


def item_identifiers(plan: Plan) -> list[str]:
    return [item.id for item in plan.design.givable(plan.bank)]


def require_xml_names(ids: list[str]) -> None:
    """Renaming an item here would only send the platform an id that it does not know."""
    if unfit := [repr(item_id) for item_id in ids if not _NAME.fullmatch(item_id)]:
        raise InputError(
            f"the item ids {listing(unfit)} are not XML names: change them in the bank to begin "
            "with a letter or _, and hold only letters, digits and _ - ."
        )


def outcome_identifier(name: str) -> str:
    return _UNFIT.sub("_", name)


PREFIX = "/ims/cat/v1p0"
Json = dict[str, Any]

_MINOR_CODES = {
    401: "unauthorisedrequest",
    403: "forbidden",
    404: "unknownobject",
    500: "internal_server_error",
    503: "server_busy",
}


def status_info(status: int, message: str) -> Json:
    minor = {
        "imsx_codeMinorFieldName": "cat-engine",
        "imsx_codeMinorFieldValue": _MINOR_CODES.get(status, "invaliddata"),
    }
    return {
        "imsx_codeMajor": "unsupported" if status == 405 else "failure",
        "imsx_severity": "error",
        "imsx_description": message,
        "imsx_codeMinor": {"imsx_codeMinorField": [minor]},
    }


def stage(session: Session) -> Json:
    """The next item, or those of a module that have no result yet.

    At the end the list is empty, as the standard's prose asks and clients expect, though its schema
    does not allow it. Clients stop posting without a `sessionState`.
    """
    items = [item.id for item in session.stage.unanswered or session.stage.items]
    return {
        "nextItems": {"itemIdentifiers": items, "stageLength": len(items)},
        "sessionState": f"step-{len(session.answers())}",
    }


def assessment_result(section_id: str, session: Session) -> Json:
    outcomes = [_outcome(name, value) for name, value in _variables(session) if value is not None]
    datestamp = session.events[-1].at.isoformat(timespec="milliseconds")
    result = {"identifier": section_id, "datestamp": datestamp, "outcomeVariables": outcomes}
    return {"testResult": result}


Variables = Iterator[tuple[str, float | bool | str | None]]


def _variables(session: Session) -> Variables:
    """Each section's running estimate, and at the end the result issued."""
    if not session.over:
        latest = {e.section: e for e in session.answers().values() if e.theta is not None}
        for name, event in latest.items():
            yield f"INTERIM_THETA.{name}", event.theta
            yield f"INTERIM_SE.{name}", event.se
        return
    yield "STATUS", status_of(session.events)
    if (result := session.result_if_scored()) is None:
        return
    overall = result.composite
    yield from _score("", overall)
    for name, section in result.sections.items():
        yield from _score(f".{name}", section)
        for area, part in section.subscores.items():
            yield from _score(f".{name}.{area}", part)
            yield f"VERSUS_TOTAL.{name}.{area}", part.versus_total if part.items else None
    for key in ("level", "level_probability", "percent_right", "category"):
        yield key.upper(), getattr(overall, key)
    yield "MESSAGE", overall.message or None
    yield from ((f"REACHED.{decision.cut}", decision.passed) for decision in overall.decisions)
    yield from ((f"CUT_CHANCE.{cut}", chance) for cut, chance in cut_chances(overall).items())
    for key in ("finished", "predicted", "provisional", "decisions_only"):
        yield key.upper(), getattr(result, key)
    yield "WORDS", "\n".join(account(session, result).lines())


def _score(suffix: str, score: Score) -> Variables:
    low, high = score.scaled_interval or (None, None)
    values = {"THETA": score.theta, "SE": score.se, "PERCENTILE": score.percentile}
    values |= {"SCALED": score.scaled, "SCALED_LOW": low, "SCALED_HIGH": high}
    yield from ((key + suffix, value) for key, value in values.items())
    yield f"REFERENCE_GROUP{suffix}", score.reference_group or None


def _outcome(name: str, value: float | bool | str) -> Json:
    kind = "boolean" if isinstance(value, bool) else "string" if isinstance(value, str) else "float"
    text = value if isinstance(value, str) else str(value).lower()
    return {
        "identifier": outcome_identifier(name),
        "cardinality": "single",
        "baseType": kind,
        "value": [{"baseType": kind, "value": text}],
    }
