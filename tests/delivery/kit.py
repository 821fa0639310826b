"""Small banks of each kind of question, and a candidate who keeps nothing but the page."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import cat_engine as cat
from cat_engine.delivery import Flow
from tests.adaptive.kit import make_bank

OPTIONS = ("two", "four", "seven", "nine")
KINDS = [
    cat.Item("one", stem="Even square?", options=OPTIONS, key="B", explanation="2 × 2 is 4."),
    cat.Item("several", stem="Primes?", options=OPTIONS, key="A,C", kind="several"),
    cat.Item("number", stem="Half of 3?", key="1.5", kind="number", tolerance=0.01),
    cat.Item("partial", stem="Nearest 8.4?", options=OPTIONS, key="D", scores=(0, 0, 1, 2)),
]


def quiz(**fields):
    return cat.Bank(replace(item, source="tryout", **fields) for item in KINDS)


def whole(bank, **design):
    settings = {"selection": "in_order", "stopping": {"max_items": "all"}}
    return cat.AdaptiveTest(bank, cat.Design(**settings, tryout={"count": "all"}, **design))


def ratings(size=9):
    text = {"stem": "I feel tired.", "options": ("Never", "Often", "Always"), "scores": (0, 1, 2)}
    return cat.Bank(
        cat.Item(f"q{n}", a=2.0, model="grm", steps=(n / 9 - 1, n / 9 + 0.5), **text)
        for n in range(size)
    )


def multistage(bank=None, **design):
    """Three items, and then three easy ones or, after two right, three hard ones."""
    ids = [f"q{n}" for n in range(9)]
    modules = [
        {"name": "router", "stage": 1, "items": ids[:3], "cuts": [2]},
        {"name": "easy", "stage": 2, "items": ids[3:6]},
        {"name": "hard", "stage": 2, "items": ids[6:]},
    ]
    panel = {"routing": "number_right", "modules": modules}
    return cat.AdaptiveTest(bank or make_bank(9), cat.Design(panels=[panel], **design))


class Visitor:
    """As over HTTP: the session is rebuilt from its JSON for every request."""

    def __init__(self, test, seed=1, **settings):
        self.test, self.saved = test, test.start(seed).to_json()
        self.flow = Flow("Answer.", **{"review": True, **settings})
        self.now, self.seen = datetime(2030, 1, 1, tzinfo=UTC), []
        self.get()

    @property
    def session(self):
        return self.test.resume(self.saved)

    @property
    def choices(self):
        return [answer.choice for answer in self.session.answers().values()]

    def change(self, call):
        session = self.session
        try:
            return call(session)
        finally:
            self.saved = session.to_json()

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)

    def get(self, step=""):
        self.step, self.page = step, self.change(lambda s: self.flow.page(s, step, self.now))
        self.seen.append(self.page)
        return self.page

    def press(self, word=0, reply=None, on=None):
        """A button by its place or a command by its word, on this page or one from before."""
        page = on or self.page
        step = (page.commands if isinstance(word, str) else page.buttons)[word].step
        return self.send(step, reply, page)

    def send(self, step, reply=None, on=None):
        at = (on or self.page).at
        return self.get(self.change(lambda s: self.flow.act(s, step, at, reply, self.now)))

    def begin(self):
        while self.page.kind != "question":
            self.press()
        return self

    def letters(self, *texts):
        return ",".join(letter for letter, text in self.page.options.items() if text in texts)
