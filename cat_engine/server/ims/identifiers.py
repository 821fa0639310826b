"""The standard's identifiers are XML names without a colon (NCNames)."""

import re

from cat_engine.adaptive.plan import Plan
from cat_engine.api.sessions import givable
from cat_engine.errors import InputError, listing

# NameStartChar and NameChar in XML 1.0, fifth edition.
_FIRST = (
    r"A-Z_a-z\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u200c\u200d\u2070-\u218f"
    r"\u2c00-\u2fef\u3001-\ud7ff\uf900-\ufdcf\ufdf0-\ufffd\U00010000-\U000effff"
)
_LATER = _FIRST + r"\-.0-9\xb7\u0300-\u036f\u203f\u2040"
_NAME, _UNFIT = re.compile(f"[{_FIRST}][{_LATER}]*"), re.compile(f"[^{_LATER}]")


def item_identifiers(plan: Plan) -> list[str]:
    return [item.id for item in givable(plan.bank, plan.design)]


def require_xml_names(ids: list[str]) -> None:
    """Renaming an item here would only send the platform an id that it does not know."""
    if unfit := [repr(item_id) for item_id in ids if not _NAME.fullmatch(item_id)]:
        raise InputError(
            f"the item ids {listing(unfit)} are not XML names: change them in the bank to begin "
            "with a letter or _, and hold only letters, digits and _ - ."
        )


def outcome_identifier(name: str) -> str:
    return _UNFIT.sub("_", name)
