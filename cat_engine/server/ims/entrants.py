"""A candidate's settings, from the three places in which the standard carries them."""

from typing import Any

from defusedxml import ElementTree

from cat_engine.adaptive.design import Design
from cat_engine.errors import InputError
from cat_engine.server.bodies import parse_json
from cat_engine.server.ims.requests import SessionRequest, decoded
from cat_engine.server.service import MAX_EXTENDED_TIME, Entrant
from cat_engine.spec import explained


def entrant_of(request: SessionRequest, design: Design) -> Entrant:
    """Keys of `priorData` that are meant for other engines are passed over."""
    given = {
        pair.key: str(pair.value) for pair in request.prior_data if pair.value not in (None, "")
    }
    settings: dict[str, Any] = {}
    timing = design.timing
    timed = timing.test_minutes or timing.section_minutes or timing.item_seconds
    if timed and request.personal_needs_and_preferences:
        settings["extended_time"] = _extended_time(request.personal_needs_and_preferences)
    if design.scoring.norms and request.demographics:
        person = parse_json(decoded(request.demographics, "demographics"))
        person = person.get("demographics", person) if isinstance(person, dict) else None
        settings["birth_date"] = person.get("birthDate") if isinstance(person, dict) else None
    settings |= {k: given[k] for k in ("candidate", "extended_time", "birth_date") if k in given}
    if given.keys() & {"prior_mean", "prior_sd"}:
        settings["prior"] = {
            "mean": given.get("prior_mean", design.scoring.prior_mean),
            "sd": given.get("prior_sd", design.scoring.prior_sd),
        }
    with explained("priorData"):
        return Entrant.model_validate(settings)


def _extended_time(encoded: str) -> str | float:
    """From `additional-testing-time` in Access for All 3.0."""
    name = "personalNeedsAndPreferences"
    try:
        root = ElementTree.fromstring(decoded(encoded, name))
    except (SyntaxError, ValueError, LookupError) as error:
        raise InputError(f"{name} is not valid XML: {error}") from None
    for setting in root.iterfind(".//{*}additional-testing-time/*"):
        if setting.tag.endswith("time-multiplier"):
            return (setting.text or "").strip()
        if setting.tag.endswith("unlimited"):
            return MAX_EXTENDED_TIME
        raise InputError(f"{name}: give additional testing time as a time-multiplier")
    return 1.0
