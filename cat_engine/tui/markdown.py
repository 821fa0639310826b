"""An item's Markdown, drawn by Rich. It is imported only when an item has some."""

import io

from rich.console import Console
from rich.markdown import Markdown

from cat_engine.delivery.markup import text_tokens
from cat_engine.errors import printable


def drawn(text: str, inline: bool = False, starred: bool = False) -> Markdown:
    markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    markdown.parsed = text_tokens(text, inline)
    for token in markdown.parsed:
        for part in (token, *(token.children or ())):
            if part.type == "softbreak":  # As in a browser, a new line in a cell is kept.
                part.type = "hardbreak"
            elif starred and part.tag in ("em", "strong"):
                part.type, part.tag, part.content = "text", "", "*"
            part.content = printable(part.content)
    return markdown


def as_lines(text: str, inline: bool = False) -> str:
    """With no styles, so emphasis keeps its stars: a question may turn on one word."""
    console = Console(file=(out := io.StringIO()), width=10_000, color_system=None)
    console.print(drawn(text, inline, starred=True))
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines()).strip("\n")
