"""MathML as a line of text, for the elements that one line can show."""

from xml.etree.ElementTree import Element

from cat_engine.formats.notation import Unsupported, grouped, lowered, raised

_MAX_DEPTH = 100
_TOKENS = ("mi", "mn", "mo", "mtext")
_ROWS = ("math", "mrow", "mstyle", "mpadded")
_INVISIBLE = dict.fromkeys(range(0x2061, 0x2065))
"""Function application, times and the like, which MathML marks and nobody sees."""


def mathematics(element: Element, depth: int = 0) -> str:
    name = _name(element)
    if depth > _MAX_DEPTH:
        raise Unsupported("markup that is nested too deeply")
    if (variant := element.get("mathvariant", "normal")) not in ("normal", "italic"):
        raise Unsupported(f"mathematics that text cannot show ({variant[:30]} letters)")
    if name in _TOKENS and not len(element):
        return (element.text or "").translate(_INVISIBLE).strip("" if name == "mtext" else None)
    if any(text and text.strip() for text in (element.text, *(part.tail for part in element))):
        raise Unsupported(f"mathematics that text cannot show (<{name[:30]}>)")
    shown = list(element)[:1] if name == "semantics" else element
    parts = [mathematics(part, depth + 1) for part in shown]
    match name, parts:
        case "mfrac", _ if not element.get("linethickness", "1").strip("0.ptxem% "):
            raise Unsupported("mathematics that text cannot show (a stack without a fraction bar)")
        case "mfrac", [above, below]:
            return f"({grouped(above)}/{grouped(below)})"  # So that 2½ never reads 21/2.
        case "msup", [base, power]:
            return _base(element, base) + raised(power)
        case "msub", [base, index]:
            return _base(element, base) + lowered(index)
        case "msubsup", [base, index, power]:
            return _base(element, base) + lowered(index) + raised(power)
        case "msqrt", _:
            return f"√({''.join(parts)})"
        case "mroot", [base, index]:
            return f"({raised(index)}√({base}))"
        case "mfenced", _ if len(separator := element.get("separators", ",").strip()) < 2:
            return element.get("open", "(") + separator.join(parts) + element.get("close", ")")
        case "mspace", []:
            return " "
        case _ if name in (*_ROWS, "semantics"):
            return "".join(parts)
    raise Unsupported(f"mathematics that text cannot show (<{name[:30]}>)")


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _base(script: Element, text: str) -> str:
    """The base of a power, in brackets unless it is one token or has its own."""
    inner = text[1:-1]
    enclosed = text[:1] + text[-1:] == "()" and "(" not in inner
    return text if _name(script[0]) in _TOKENS or enclosed or not text else grouped(text)
