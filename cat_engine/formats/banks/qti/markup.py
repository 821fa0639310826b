"""A question's HTML as the text that a player would show before it is answered.

Only what is listed here is shown. Any other element makes the item unsupported.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from string import ascii_lowercase
from xml.etree.ElementTree import Element

from cat_engine.formats.banks.qti.embedded import formula_token, picture_token
from cat_engine.formats.banks.qti.package import MAX_DEPTH, attribute, children, descendants
from cat_engine.formats.banks.qti.styles import Rule, effects
from cat_engine.formats.mathml import mathematics
from cat_engine.formats.notation import Unsupported, italic, lowered, raised, stressed, underlined

# Markup's own newlines and runs of spaces are one space. These stand for the ones that show, and
# neither XML nor HTML can contain them.
_BREAK, _SPACE = "\x1e", "\x1f"
_BLOCKS = {
    *("p", "div", "blockquote", "prompt", "br", "hr", "h1", "h2", "h3", "h4", "h5", "h6", "pre"),
    *("dl", "dt", "dd", "li", "section", "article", "aside", "header", "footer", "address"),
    *("center", "caption", "figure", "figcaption", "rubricblock", "feedbackblock"),
}
_INLINE = {
    *("itembody", "stimulusbody", "contentbody", "choiceinteraction", "simplechoice", "body"),
    *("span", "abbr", "acronym", "cite", "code", "tt", "kbd", "samp", "var", "small", "big"),
    *("font", "label", "bdi", "wbr", "nobr", "a", "q", "td", "th", "feedbackinline", "o:p"),
    *("ruby", "rb", "rt"),
}
_TAGS = {
    **dict.fromkeys(("b", "strong", "mark"), "stressed"),
    **dict.fromkeys(("i", "em", "dfn"), "italic"),
    **{"u": "underlined", "ins": "underlined", "sup": "raised", "sub": "lowered"},
}
_MARKS = {mark.__name__: mark for mark in (raised, lowered, underlined, stressed, italic)}
_AROUND = {"q": ("“", "”"), "rt": ("(", ")")}
_MEDIA = {"img", "object", "svg", "picture", "audio", "video", "iframe", "embed", "canvas"}
_LATEX = re.compile(r"\\\((.{1,999}?)\\\)|\\\[(.{1,999}?)\\\]|\$\$([^$\s][^$]{0,999})\$\$")
BLANK = "____"
"""Where a number is to be typed."""
_ROMAN = "i ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx"
_NUMBERING = {"a": "lower-alpha", "A": "upper-alpha", "i": "lower-roman", "I": "upper-roman"}


@dataclass(frozen=True)
class Player:
    """What decides how one document's markup shows."""

    rules: list[Rule] = field(default_factory=list)
    outcomes: dict[str, list[str]] = field(default_factory=dict)
    """Each outcome's values before any answer, which decide what feedback is on show."""
    include: Callable[[str], str] | None = None
    """The text of another file in the package."""
    path: str = ""

    def text(self, element: Element) -> str:
        """Without the choices inside it."""
        lines = (" ".join(line.split()) for line in _guarded(self._shown(element, 0)).split("\0"))
        text = "\n".join(filter(None, (line.replace("\1", " ").rstrip() for line in lines)))
        if descendants(element, "code") or descendants(element, "pre"):
            return text
        return _LATEX.sub(lambda found: formula_token("".join(found.groups(""))), text)

    def feedback(self, element: Element) -> str:
        """Its text once it is shown."""
        inner = Element("div")
        inner.text = element.text
        inner.extend(element)
        return self.text(inner)

    def _shown(self, element: Element, depth: int, spaced: bool = False) -> str:
        name = element.tag
        if self._is_withheld(element, name) or (name == "simplechoice" and depth):
            return ""
        style = effects(element, self.rules)
        does = {*style.values(), _TAGS.get(name)}
        if "hidden" in does:
            if any(inner.tag.endswith(("interaction", "choice")) for inner in element.iter()):
                raise Unsupported("a hidden choice")
            return ""
        if depth > MAX_DEPTH:
            raise Unsupported("markup that is nested too deeply")
        text = self._content(
            element, name, style, depth, spaced or name == "pre" or "spaced" in does
        )
        for effect in filter(does.__contains__, _MARKS):
            text = _BREAK.join(map(_MARKS[effect], text.split(_BREAK)))
        return _BREAK + text + _BREAK if name in _BLOCKS or "block" in does else text

    def _content(
        self, element: Element, name: str, style: dict[str, str], depth: int, spaced: bool
    ) -> str:
        if name == "math":
            text = mathematics(element)
            if any(any(effects(part, []).values()) for part in element.iterfind(".//*")):
                raise Unsupported("mathematics that text cannot show (a part with its own style)")
            return text
        if name == "include" and self.include:
            return _BREAK + literal(self.include(element.get("href", ""))) + _BREAK
        if name in ("ol", "ul"):
            return self._list(element, style, depth)
        if name == "table":
            return self._table(element, depth)
        if name == "textentryinteraction":
            return BLANK
        if name in _MEDIA:
            return self._picture(element, name)
        if name == "a" and element.get("href"):
            raise Unsupported("a link")
        if name not in _BLOCKS and name not in _INLINE and name not in _TAGS:
            raise Unsupported(f"markup that text cannot show (<{name[:30]}>)")
        own = literal if spaced else str
        inner = (self._shown(part, depth + 1, spaced) + own(part.tail or "") for part in element)
        before, after = _AROUND.get(name, ("", ""))
        return before + own(element.text or "") + "".join(inner) + after

    def _picture(self, element: Element, name: str) -> str:
        if "equation" in element.get("class", ""):  # Canvas keeps its LaTeX beside the picture.
            if latex := element.get("data-equation-content"):
                return formula_token(latex)
            raise Unsupported("an equation as a picture")
        if name == "img":
            return picture_token(self.path, element.get("src", ""), element.get("alt", ""))
        if name == "object" and element.get("type", "").startswith("image/"):
            return picture_token(self.path, element.get("data", ""), "".join(element.itertext()))
        raise Unsupported("sound, video or other media")

    def _is_withheld(self, element: Element, name: str) -> bool:
        if name in ("feedbackinline", "feedbackblock"):
            return not is_shown(element, self.outcomes)
        if name == "rubricblock":
            return "candidate" not in element.get("view", "")
        if name in ("link", "script"):  # Canvas puts its institution's theme into every question.
            return "//instructure-uploads" in element.get("href", "") + element.get("src", "")
        return name in ("rp", "stylesheet", "cataloginfo")

    def _list(self, element: Element, style: dict[str, str], depth: int) -> str:
        numbering = style.get("list-style-type") or style.get("list-style")
        if numbering is None:
            numbering = _NUMBERING.get(element.get("type", ""), "decimal")
            numbering = numbering if element.tag == "ol" else "disc"
        if element.get("reversed") is not None or _has_loose_text(element):
            raise Unsupported("a list that text cannot show")
        lines, number = [], _whole(element.get("start", "1"))
        for part in element:
            text = self._shown(part, depth + 1).strip()
            if part.tag == "li" and text:
                number = _whole(part.get("value", str(number)))
                text, number = f"{_marker(numbering, number)} {text}", number + 1
            lines.append(text)
        return _BREAK + _BREAK.join(lines) + _BREAK

    def _table(self, table: Element, depth: int) -> str:
        """A line for each row, with bars between its cells."""
        groups = [table, *children(table, "thead", "tbody", "tfoot")]
        rows = [row for part in table for row in (part if part in groups else [part])]
        lines = []
        for row in rows:
            if row.tag in ("col", "colgroup") or "hidden" in effects(row, self.rules).values():
                continue
            parts = list(row) if row.tag == "tr" else [row]
            cells = [self._shown(cell, depth + 1).strip() for cell in parts]
            spans = {cell.get(span, "1") for cell in parts for span in ("colspan", "rowspan")}
            if spans - {"1"} or (len(cells) > 1 and any(_BREAK in cell for cell in cells)):
                raise Unsupported("a table with merged cells, or several lines in a cell")
            if row.tag == "tr" and any(map(_has_loose_text, (row, *groups))):
                raise Unsupported("a table with text outside its cells")
            lines.append(" | ".join(cells))
        return _BREAK + _BREAK.join(lines) + _BREAK


def is_shown(feedback: Element, outcomes: Mapping[str, object]) -> bool:
    values = outcomes.get(attribute(feedback, "outcomeidentifier"))
    named = isinstance(values, list | frozenset) and feedback.get("identifier") in values
    return named != (attribute(feedback, "showhide") == "hide")


def literal(text: str) -> str:
    """Text whose line breaks and spaces are to stay as they are."""
    return text.expandtabs(4).replace("\n", _BREAK).replace(" ", _SPACE)


def _guarded(text: str) -> str:
    """Python takes _BREAK and _SPACE for white space, so swap them before spaces are merged."""
    return text.replace(_BREAK, "\0").replace(_SPACE, "\1").replace("\xa0", "\1")


def _has_loose_text(element: Element) -> bool:
    return any(text and text.strip() for text in (element.text, *(part.tail for part in element)))


def _whole(text: str) -> int:
    if not re.fullmatch(r"-?\d{1,9}", text.strip()):
        raise Unsupported("a list that text cannot show")
    return int(text)


def _marker(numbering: str, number: int) -> str:
    case, _, system = numbering.partition("-")
    marks = {
        "alpha": list(ascii_lowercase),
        "latin": list(ascii_lowercase),
        "roman": _ROMAN.split(),
    }
    if system in marks and 0 < number <= len(marks[system]):
        mark = marks[system][number - 1]
        return (mark.upper() if case == "upper" else mark) + "."
    simple = {
        "decimal": f"{number}.",
        "none": "",
        **dict.fromkeys(("disc", "circle", "square"), "•"),
    }
    if numbering not in simple:
        raise Unsupported("a list that text cannot show")
    return simple[numbering]
