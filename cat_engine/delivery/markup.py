"""An item's text as safe HTML or as readable lines. It is Markdown only if the item says so.

The Markdown is CommonMark with tables, less raw HTML, links and images, and with LaTeX between
dollar signs or escaped parentheses. Its libraries are imported on first use, so a test of plain
text never waits for them.
"""

import html
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, tostring

from cat_engine.formats.mathml import mathematics
from cat_engine.formats.notation import Unsupported

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_FORMULAS = ("math_inline", "math_inline_double")
_TAGS = """p br em strong code pre blockquote ul ol li hr h1 h2 h3 h4 h5 h6 table thead tbody tr th
    td math mrow mi mn mo mtext mspace mfrac msqrt mroot msub msup msubsup munder mover munderover
    mtable mtr mtd mstyle mpadded mphantom menclose"""
_ATTRIBUTES = """start display displaystyle scriptlevel mathvariant linethickness stretchy fence
    form accent accentunder largeop movablelimits minsize maxsize lspace rspace width height depth
    notation columnalign columnlines rowlines columnspacing rowspacing linebreak"""


def to_html(text: str, markup: bool, inline: bool = False) -> str:
    """HTML with no script, style or address in it. `inline` is for a label, such as an option."""
    if markup:
        return _markdown_html(text, inline)
    escaped = html.escape(text.strip()).replace("\r\n", "\n")
    if inline or not escaped:
        return escaped.replace("\n", "<br>")
    paragraphs = re.split(r"\n\s*\n", escaped)
    return "".join("<p>{}</p>".format(lines.replace("\n", "<br>")) for lines in paragraphs)


def text_tokens(text: str, inline: bool = False) -> "list[Token]":
    """Parsed Markdown for a terminal, with each formula already turned into text."""
    from markdown_it.token import Token

    if inline:
        line = _parser().parseInline(text)
        tokens = [Token("paragraph_open", "p", 1), *line, Token("paragraph_close", "p", -1)]
    else:
        tokens = _parser().parse(text)
    for part in (part for token in tokens for part in token.children or ()):
        if part.type in _FORMULAS:
            part.type, part.tag, part.content = "text", "", formula_text(part.content.strip())
    return tokens


def formula_text(latex: str) -> str:
    """`((x+1)/2)`, or the LaTeX itself where one line cannot show it, as for a matrix."""
    if (tree := _mathml(latex)) is None:
        return latex
    for part in tree.iter():
        if part.tag == "mo" and part.text in tuple("=≠<>≤≥≈→"):
            part.tag, part.text = "mtext", f" {part.text} "
        elif part.tag == "msup" and len(part) == 2 and "".join(part[1].itertext()) == "∘":
            part[1] = Element("mo")
            part[1].text = "°"
    try:
        return " ".join(mathematics(tree).split())
    except Unsupported:
        return latex


@lru_cache(maxsize=4096)
def _markdown_html(text: str, inline: bool) -> str:
    import nh3

    made = _parser().renderInline(text) if inline else _parser().render(text)
    # LaTeX can ask for a style or a link, and a table's alignment is a style.
    return nh3.clean(made, tags=set(_TAGS.split()), attributes={"*": set(_ATTRIBUTES.split())})


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt
    from mdit_py_plugins.dollarmath import dollarmath_plugin
    from mdit_py_plugins.texmath import texmath_plugin

    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("table")
    parser.disable(["link", "image", "autolink", "reference"])
    blocks = parser.block.ruler.get_active_rules()
    texmath_plugin(parser, delimiters="brackets")
    # As in Pandoc, "from $5 to $10" is no formula.
    dollarmath_plugin(parser, allow_space=False, allow_digits=False, double_inline=True)
    parser.block.ruler.enableOnly(blocks)  # The plugins' own can lose the rest of a formula's line.
    for name in _FORMULAS:
        parser.add_render_rule(name, _formula_html)
    return parser


def _formula_html(renderer: object, tokens: "list[Token]", index: int, *settings: object) -> str:
    latex, own_line = tokens[index].content.strip(), tokens[index].type.endswith("double")
    tree = _mathml(latex, "block" if own_line else "inline")
    return f"<code>{html.escape(latex)}</code>" if tree is None else tostring(tree, "unicode")


def _mathml(latex: str, display: str = "inline") -> Element | None:
    """None if the LaTeX is broken or has a command that the library does not know."""
    from latex2mathml.converter import convert_to_element

    try:
        tree: Element = convert_to_element(latex, display=display)
    except Exception:  # Its errors have no base class of their own.
        return None
    for part in tree.iter():
        if part.tag == "mi" and (part.text == "&" or (part.text or "").startswith("\\")):
            return None
        # The library leaves character references in the text, and its own writer escapes nothing.
        part.text = part.text and html.unescape(part.text)
    for row in list(tree.iter("mrow")):
        row[:] = _spaced(list(row))
    return tree


def _spaced(row: list[Element]) -> Iterator[Element]:
    """The library leaves no room around a function's name, so `a \\sin x` would read asinx."""

    def is_name(part: Element) -> bool:
        base = part[0] if part.tag in ("msub", "msup", "msubsup") and len(part) else part
        return base.tag in ("mi", "mo") and len(base.text or "") > 1

    yield from row[:1]
    for pair in pairwise(row):
        if any(map(is_name, pair)) and all(is_name(part) or part.tag != "mo" for part in pair):
            yield Element("mspace", width="0.17em")
        yield pair[1]
