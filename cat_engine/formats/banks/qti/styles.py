"""What an element's classes and CSS do to its text. What is not known here is unsupported."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from cat_engine.formats.notation import Unsupported, check_font

_LAYOUT = re.compile(
    r"(?:margin|padding|border|outline|overflow|flex|grid|align|justify|column|page|break|word|"
    r"mso|tab|transition|font|scroll|box|list-style|background|text-decoration|text-underline)"
    r"(?:-.*)?|(?:m(?:in|ax)-)?(?:width|height)|-.*|gap|float|clear|cursor|direction|line-height|"
    r"letter-spacing|text-(?:align.*|indent|rendering|shadow|wrap.*|autospace|justify|size-adjust)|"
    r"caret-color|orphans|widows|hyphens|table-layout|user-select|zoom|z-index|layout-grid-mode"
)
"""Properties that change how text looks, but not what it says."""
_LINES = ("text-decoration", "text-decoration-line")
_OLD = {"face": "font-family", "color": "color", "mathcolor": "color"}
"""Attributes that stand for properties."""
_BORDER = re.compile(r"(?<![\w-])border-(top|bottom)\s*:[^;]*(?:solid|dotted|dashed|double)")
_BORDERS = {"top": "overline", "bottom": "underline"}
_NEUTRAL = ("", "none", "normal", "inherit", "initial", "unset", "baseline", "visible", "static")
_GREYS = re.compile(r"black|white|transparent|windowtext|currentcolor|auto|silver|\w*gr[ae]y|var.*")
_LAYOUT_CLASS = re.compile(
    r"qti-(layout|align|valign|margin|padding|width|height|fullwidth|labels|orientation|choices|"
    r"bordered|well|float|clear|text-indent|input|selections|display|rubric|shared-stimulus|base)"
    r"(-.*)?"
)
_CLASSES = {
    **dict.fromkeys(("qti-hidden", "qti-visually-hidden", "hidden", "sr-only"), "display:none"),
    **dict.fromkeys(("screenreader-only", "hidden-readable"), "display:none"),
    **dict.fromkeys(("qti-underline", "txt-underline", "underline"), "text-decoration:underline"),
    "txt-strike": "text-decoration:line-through",
    "txt-subscript": "vertical-align:sub",
    "txt-superscript": "vertical-align:super",
    "txt-highlight": "font-weight:bold",
    "qti-italic": "font-style:italic",
}
"""The classes that players define themselves: QTI 3's, Canvas's and TAO's."""
_SIMPLE = re.compile(r"\*?([\w-]*)((?:[.#][\w-]+)*)")


class Rule(NamedTuple):
    selector: str
    declarations: str
    tag: str
    """That of the elements which it may apply to, or "" for any."""
    names: frozenset[str]
    """The classes and the id that they must have, as `.class` and `#id`."""
    certain: bool
    """Whether it applies to all of those, wherever they stand."""


def rules_of(stylesheet: str) -> Iterator[Rule]:
    text = re.sub(r"(?s)/\*.*?(\*/|\Z)", "", stylesheet)
    for selectors, body in (block.split("{")[-2:] for block in text.split("}") if "{" in block):
        for selector in map(str.strip, selectors.split(";")[-1].split(",")):
            last = _SIMPLE.match(re.split(r"[\s>+~]", selector)[-1])
            if last and last[0].strip("*") and ":hover" not in selector:
                names = frozenset(re.findall(r"[.#][\w-]+", last[2]))
                yield Rule(selector, body, last[1].lower(), names, last[0] == selector)


def effects(element: Element, rules: list[Rule]) -> dict[str, str]:
    """The properties that bear on what the element says, each with its effect or else ""."""
    if not (rules or element.attrib):
        return {}
    css, classes = [], element.get("class", "").split()
    for name in classes:
        if name.startswith("qti-list-style-type-"):
            css.append("list-style-type:" + name.removeprefix("qti-list-style-type-"))
        elif name in _CLASSES:
            css.append(_CLASSES[name])
        elif name.startswith("qti-") and not _LAYOUT_CLASS.fullmatch(name):
            raise Unsupported(f"a style that text cannot show ({name[:40]})")
    names = {f".{name}" for name in classes} | {f"#{element.get('id')}"}
    for rule in (r for r in rules if r.names <= names and r.tag in ("", element.tag)):
        if rule.certain:
            css.append(rule.declarations)
        elif any(effect for _, effect in _effects(rule.declarations)):
            raise Unsupported(f"a style that text cannot show ({rule.selector[:40]})")
    css += [f"{name}:{element.get(own, '')}" for own, name in _OLD.items() if element.get(own)]
    if element.tag == "span":  # Its border may be a blank to fill in, or a decimal's bar.
        css += [
            f"text-decoration:{_BORDERS[side]}"
            for side in _BORDER.findall(element.get("style", "").lower())
        ]
    css += [element.get("style", ""), "display:none" * (element.get("hidden") is not None)]
    return dict(_effects(";".join(css))) if any(css) else {}


def _effects(css: str) -> Iterator[tuple[str, str]]:
    for declaration in css.lower().replace("!important", "").split(";"):
        name, _, value = (part.strip() for part in declaration.partition(":"))
        if value and (effect := _effect(name, value)) is not None:
            yield name, effect


def _effect(name: str, value: str) -> str | None:
    """None for a property of layout."""
    if "url(" in value:
        raise Unsupported("a picture or other media")
    match name:
        case "display":
            return "hidden" if value == "none" else "block" if value == "block" else ""
        case "list-style-type" | "list-style":
            return value
        case _ if value in _NEUTRAL:
            return ""
        case "visibility":
            return "hidden"
        case "font-weight":
            return "stressed" if re.match("bold|[6-9]00", value) else ""
        case "font-style":
            return "italic"
        case "font-family":
            check_font(value)
        case "color" | "background-color" | "background":
            return "stressed" if _is_coloured(value) else ""
        case _ if name in _LINES and not re.search("through|over", value):
            return "underlined" if "underline" in value else ""
        case "vertical-align" | "mso-text-raise":
            if shift := re.match(r"(-?)[0.]*[1-9]", value):  # Word shifts text by a length.
                return "lowered" if shift[1] else "raised"
            return {"super": "raised", "sub": "lowered"}.get(value, "")
        case "font-size" if re.fullmatch(r"0[a-z%]*", value):
            raise Unsupported("text of no size")
        case "white-space" | "white-space-collapse":
            return "spaced" if value.startswith("pre") else ""
        case "position" if value == "relative":
            pass
        case "opacity" if value == "1":
            pass
        case _ if name in _LINES or not _LAYOUT.fullmatch(name):
            raise Unsupported(f"a style that text cannot show ({name[:30]}: {value[:30]})")
    return None


def _is_coloured(colour: str) -> bool:
    """Pasted text brings along all kinds of near-black and near-white, which stress nothing."""
    if digits := re.match(r"#([0-9a-f]{6}|[0-9a-f]{3})", colour):
        parts = list(
            bytes.fromhex(digits[1] if len(digits[1]) == 6 else re.sub("(.)", r"\1\1", digits[1]))
        )
    elif colour.startswith("rgb"):
        parts = [int(part) for part in re.findall(r"\d{1,3}", colour)[:3]] or [0]
    else:
        return not _GREYS.match(colour)
    return max(parts) - min(parts) > 48
