"""What platforms send. Real ones stray from the schema, so only what is used is checked."""

import base64
import json
import math
from typing import Annotated, Any

from defusedxml import ElementTree
from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from cat_engine.adaptive.design import Design
from cat_engine.bank import Item
from cat_engine.errors import InputError, listing
from cat_engine.server.bodies import parse_json
from cat_engine.server.service import MAX_EXTENDED_TIME, CandidateSettings
from cat_engine.spec import explained

POINTS = "points"
"""The attribute with an item's full marks on the platform."""
_ROUNDING = 0.005
"""As a share of full marks: a third may come as 0.33."""


def decoded(text: str, name: str) -> bytes:
    """Base64 in either alphabet, with or without padding and line breaks."""
    bare = "".join(text.split()).rstrip("=")
    try:
        return base64.b64decode(bare + "=" * (-len(bare) % 4), b"-_", validate=True)
    except ValueError:
        raise InputError(f"{name} is not base64") from None


def _listed(value: Any) -> Any:
    """PHP writes a list with gaps in it as an object."""
    keyed = isinstance(value, dict) and all(key.isdigit() for key in value)
    return list(value.values()) if keyed else value


Listed = BeforeValidator(_listed)
Scalar = str | int | float | bool


class _Sent(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, sent: Any) -> Any:
        if isinstance(sent, dict):
            return {key: value for key, value in sent.items() if value is not None}
        return {} if sent == [] else sent  # PHP writes an empty object as [].


class SectionRequest(_Sent):
    section_configuration: str = Field(description="Base64 of JSON: `bank` and `design`.")
    qti_usagedata: str = ""
    qti_metadata: dict[str, Any] | list[Any] | str = ""

    def as_stored(self) -> str:
        """The metadata is not used, and clients send it in forms that a reply may not take."""
        sent = self.model_dump(by_alias=True, exclude={"qti_metadata"}, exclude_defaults=True)
        return json.dumps(sent)


class Pair(_Sent):
    key: str
    value: Scalar | None = None


class SessionRequest(_Sent):
    personal_needs_and_preferences: str = ""
    demographics: str = ""
    prior_data: Annotated[list[Pair], Listed] = []


class Value(_Sent):
    value: Scalar | None = Field(None, validation_alias=AliasChoices("value", "valueString"))


class Outcome(_Sent):
    identifier: str
    value: list[Value] = Field([], validation_alias=AliasChoices("value", "values"))
    normal_maximum: float | None = None

    def number(self) -> float | None:
        given = str(self.value[0].value).strip().lower() if len(self.value) == 1 else ""
        try:
            return float({"true": "1", "false": "0"}.get(given, given))
        except ValueError:
            return None


class ItemResult(_Sent):
    identifier: str
    session_status: str = "final"
    outcome_variables: Annotated[list[Outcome], Listed] = []

    @property
    def is_final(self) -> bool:
        return self.session_status.lower() == "final"

    def score(self, item: Item) -> int | None:
        """`SCORE` as one of the item's scores, or None for a rating that was left blank.

        Anything between two scores would have to be guessed at, so it is refused.
        """
        outcomes = {outcome.identifier.upper(): outcome for outcome in self.outcome_variables}
        given = outcomes.get("SCORE")
        if given is None or (points := given.number()) is None:
            if item.is_rating and given and all(v.value in (None, "") for v in given.value):
                return None
            raise InputError(f"item {item.id!r} needs a number as its outcome SCORE")
        stated = outcomes["MAXSCORE"].number() if "MAXSCORE" in outcomes else None
        full, most = stated or given.normal_maximum or _full_marks(item), item.max_score
        allowed = [full * score / most for score in range(most + 1)]
        if item.is_rating and full == most + 1 > 2:  # Its options count from 1, and a blank is 0.
            if points == 0:
                return None
            allowed = list(range(1, most + 2))
        elif not item.is_rating and -full < points < 0:  # A penalty for a wrong answer.
            return 0
        for score, value in enumerate(allowed):
            if full > 0 and abs(points - value) <= _ROUNDING * full < math.inf:
                return score
        raise InputError(
            f"the SCORE of item {item.id!r} must be one of {listing(f'{v:g}' for v in allowed)}, "
            f"not {points:g}; other full marks go in MAXSCORE or in the bank's column `points`"
        )


def _full_marks(item: Item) -> float:
    """TAO sends `SCORE` alone, so the bank has to say what a whole answer is worth there."""
    given = [value for name, value in item.attributes.items() if name.lower() == POINTS]
    try:
        return float(given[0].replace(",", ".")) if given else item.max_score
    except ValueError:
        raise InputError(f"the `points` of item {item.id!r} are not a number") from None


class AssessmentResult(_Sent):
    item_result: Annotated[list[ItemResult], Listed] = []


class ResultsRequest(_Sent):
    """`sessionState` passes through the client, so it is never read."""

    assessment_result: AssessmentResult


def settings_of(request: SessionRequest, design: Design) -> CandidateSettings:
    """A candidate's settings, from the three places in which the standard carries them.

    Keys of `priorData` that are meant for other engines are passed over.
    """
    given = {
        pair.key: str(pair.value) for pair in request.prior_data if pair.value not in (None, "")
    }
    settings: dict[str, Any] = {}
    if design.timing.limited and request.personal_needs_and_preferences:
        settings["extended_time"] = _extended_time(request.personal_needs_and_preferences)
    if design.scoring.norms and request.demographics:
        person = parse_json(decoded(request.demographics, "demographics"))
        person = person.get("demographics", person) if isinstance(person, dict) else None
        settings["birth_date"] = person.get("birthDate") if isinstance(person, dict) else None
    keys = "candidate", "extended_time", "birth_date", "test_date", "group", "avoid_seen"
    settings |= {key: given[key] for key in keys if key in given}
    settings["exclude"] = given.get("exclude", "").replace(",", " ").split()
    if given.keys() & {"prior_mean", "prior_sd"}:
        settings["prior"] = {
            "mean": given.get("prior_mean", design.scoring.prior_mean),
            "sd": given.get("prior_sd", design.scoring.prior_sd),
        }
    with explained("priorData"):
        return CandidateSettings.model_validate(settings)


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
