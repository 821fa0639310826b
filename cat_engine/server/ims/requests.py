"""What platforms send. Real ones stray from the schema, so only what is used is checked."""

import base64
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from cat_engine.errors import InputError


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
        return {} if sent == [] else sent  # PHP again: an empty object.


class SectionRequest(_Sent):
    section_configuration: str = Field(description="Base64 of JSON: `bank` and `design`.")
    qti_usagedata: str = ""
    qti_metadata: dict[str, Any] | list[Any] | str = ""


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

    def correct(self) -> bool:
        """Full marks or none. Anything between would have to be guessed at, so it is refused."""
        outcomes = {outcome.identifier.upper(): outcome for outcome in self.outcome_variables}
        if "SCORE" not in outcomes or (score := outcomes["SCORE"].number()) is None:
            raise InputError(f"item {self.identifier!r} needs a number as its outcome SCORE")
        stated = outcomes["MAXSCORE"].number() if "MAXSCORE" in outcomes else None
        full = stated or outcomes["SCORE"].normal_maximum or 1
        if score not in (0, full) or score < 0:
            raise InputError(
                f"item {self.identifier!r} is right or wrong: its SCORE must be 0 or {full:g}, "
                f"not {score:g}"
            )
        return score == full


class AssessmentResult(_Sent):
    item_result: Annotated[list[ItemResult], Listed] = []


class ResultsRequest(_Sent):
    """`sessionState` passes through the client, so it is never read."""

    assessment_result: AssessmentResult
