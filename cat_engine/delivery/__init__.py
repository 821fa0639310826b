"""What a candidate goes through, in the terminal and the browser alike.

    flow       what each step does, and its page    view     where a test in progress stands
    content    what a page holds                    pages    the wording between questions
    questions  a question as it is shown            results  the scores and the review
    markup     Markdown and LaTeX as HTML or text

A front end draws a `Page` and sends back a step. It never sees a key or an item's id.
"""

from cat_engine.delivery.content import BEGIN, DRAFT, LEAVE, Action, Note, Page, Place, Slot
from cat_engine.delivery.flow import Flow
from cat_engine.delivery.questions import Unreadable

__all__ = [
    "BEGIN",
    "DRAFT",
    "LEAVE",
    "Action",
    "Flow",
    "Note",
    "Page",
    "Place",
    "Slot",
    "Unreadable",
]
