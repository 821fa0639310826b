"""The test line by line, for screen readers and pipes.

Commands are whole words, since any single letter may be an option. From a pipe, pages that only
wait for Enter are passed over, so that each line answers one question.
"""

import shutil
import sys
import textwrap
from collections.abc import Iterator
from functools import partial

from cat_engine.delivery import LEAVE, Page
from cat_engine.delivery.pages import duration
from cat_engine.errors import InputError, printable
from cat_engine.tui.proctor import WORKING, Proctor

HOW_TO_ANSWER = "Type your answer and press Enter, or type help."
_MAX_TRIES = 20  # Bad replies in a row, before giving up on an endless pipe such as `yes`.


def run(proctor: Proctor) -> None:
    """Until the test is closed. The end of input raises `EOFError`."""
    waits = sys.stdin.isatty()
    while not proctor.closed:
        page = proctor.page
        if waits or page.kind != "sample":
            _say("", *lines(page), *_clocks(proctor))
        if page.kind in ("question", "menu") or (
            waits and (page.kind != "results" or page.commands)
        ):
            _ask(proctor)
        else:
            proctor.confirm()


def lines(page: Page) -> Iterator[str]:
    words = partial(_words, markup=page.markup)
    yield from filter(None, (str(page.place or ""), page.remark, page.title, *page.paragraphs))
    for card in page.cards:
        yield from ("", *card.lines())
        if card.path:
            yield f"Score after each answer: {', '.join(map(card.label, card.path))}."
    yield from map(words, filter(None, (page.passage, page.stem)))
    yield from (f"{label}: {text}" for label, text in page.points)
    yield from filter(None, [page.hint])
    for key, text in page.options.items():
        note = f"  ({page.notes[key].text})" if key in page.notes else ""
        yield f"  {key}. {words(text, inline=True)}{note}"
    if page.kind == "question" and page.chosen:
        yield f"Your answer so far: {page.chosen}"
    if any(slot.current and slot.flagged for slot in page.slots):
        yield "You have flagged this question."
    if page.explanation:
        yield f"Explanation: {words(page.explanation)}"
    if page.footnote:
        yield from ("", page.footnote) if page.cards else (page.footnote,)


def _words(text: str, markup: bool, inline: bool = False) -> str:
    if not markup:
        return text
    from cat_engine.tui.markdown import as_lines

    return as_lines(text, inline)


def _ask(proctor: Proctor) -> None:
    """Read replies until one of them does something."""
    page = proctor.page
    prompt, usual = _prompt(page, proctor.button)
    commands = {"quit": LEAVE} | {word: action.step for word, action in page.commands.items()}
    jumps = {f"go {slot.number}": slot.step for slot in page.slots}
    for _ in range(_MAX_TRIES):
        reply = " ".join(input(prompt).lower().split())
        if not sys.stdin.isatty():
            print()
        if proctor.is_slow(reply):
            _say(WORKING)
        if step := (commands | jumps).get(reply):
            return proctor.take(step)
        if _is_reply(page, reply):
            proctor.confirm(reply)
            if not (problem := proctor.page.problem):
                return None
            proctor.chosen = page.chosen
            _say(problem)
        proctor.tick()
        if proctor.page != page:
            return None
        if reply == "repeat":
            _say(*lines(page))
        elif reply == "time":
            _say(*_clocks(proctor) or ["No clock is running."])
        else:
            words = ["repeat", "time", *commands, *[f"go 1 to go {len(jumps)}"] * bool(jumps)]
            _say(f"{usual}, or type one of: {', '.join(words)}.")
    raise InputError(f"stopped after {_MAX_TRIES} replies in a row that were not among the choices")


def _is_reply(page: Page, reply: str) -> bool:
    if page.kind == "menu" or not page.entry:
        return not reply or (page.kind == "menu" and reply in page.options)
    if not reply:  # It passes over the sample, and on to a module's next question.
        return page.kind == "sample" or bool(page.slots)
    if page.entry == "one":
        return reply.upper() in page.options
    return reply not in ("help", "repeat", "time")


def _prompt(page: Page, button: str) -> tuple[str, str]:
    """What is asked for, and the same as help."""
    if not page.entry:
        does = "continue" if page.kind == "review" else button.lower()
        again = ", or type again for another sitting" * ("again" in page.commands)
        return f"Press Enter to {does}{again}: ", "Press Enter alone"
    if page.entry == "number":
        return "Your number: ", "Type a number"
    first, *_, last = page.options
    if page.entry == "several":
        return f"Answer any of {first} to {last}: ", f"Type letters, such as {first} {last}"
    verb = "Choose" if page.kind == "menu" else "Answer"
    return f"{verb} {first} to {last}: ", f"Type {first} to {last}"


def _clocks(proctor: Proctor) -> list[str]:
    return [f"Time left for this {name}: {duration(s)}." for name, s in proctor.clocks().items()]


def _say(*texts: str) -> None:
    text = printable("\n".join(texts))
    if sys.stdout.isatty():  # A terminal would break lines in the middle of words.
        width = shutil.get_terminal_size().columns
        text = "\n".join(textwrap.fill(line, width) for line in text.split("\n"))
    print(text, flush=True)
