"""The tests that these tests serve, and a page as a candidate uses it."""

import base64
import re
from importlib.resources import files
from urllib.parse import urljoin

from lxml import html

import cat_engine as cat

CREDENTIAL = "a-credential-that-is-only-for-tests"
SCRIPT = """<img src=x onerror="window.ran=1"><script>window.ran=1</script>"""
TRIANGLE = """<svg xmlns="http://www.w3.org/2000/svg" width="280" height="170"
font-family="sans-serif">
<path d="M50 140h200L50 20z" fill="#dbe8fb" stroke="#17212e" stroke-width="2"/>
<path d="M50 124h16v16" fill="none" stroke="#17212e"/>
<text x="4" y="88">6 cm</text><text x="130" y="162">10 cm</text>{}</svg>"""
SHOWN = {"result": True, "review": True}


def picture(more=""):
    return "data:image/svg+xml;base64," + base64.b64encode(TRIANGLE.format(more).encode()).decode()


def whole(name, items, **settings):
    design = cat.load_design("whole-bank").but(**settings)
    return cat.AdaptiveTest(
        cat.Bank([cat.Item(**item, source="tryout") for item in items], name), design
    )


def quiz():
    """A question of each kind."""
    items = [
        {
            "id": "secret-planet",
            "stem": "Which planet is nearest to the Sun?",
            "options": ("Mercury", "Venus", "Mars", "Earth"),
            "key": "A",
            "shuffle": True,
            "explanation": "Its year is only 88 days long.",
        },
        {
            "id": "secret-area",
            "stem": "The area of a triangle is $\\frac{1}{2}bh$. What is **this** one's, in cm²?",
            "markup": "markdown",
            "kind": "number",
            "key": "30",
            "picture": picture(),
            "alt": "A right triangle, 10 cm wide and 6 cm high",
        },
        {
            "id": "secret-primes",
            "passage": "A prime has exactly two divisors.",
            "stem": "Which of these are prime?",
            "kind": "several",
            "options": ("2", "9", "11", "15"),
            "key": "A,C",
        },
    ]
    return whole("Science", items, feedback=SHOWN, timing={"test_minutes": 20, "allow_pause": True})


def plain(name="plain", word="Is it", questions=3, **settings):
    items = [
        {"id": f"q{n}", "stem": f"{word} {n * len(word)}?", "options": ("yes", "no"), "key": "A"}
        for n in range(1, questions + 1)
    ]
    return whole(name, items, **settings)


def hostile():
    """With a script wherever a bank has text."""
    texts = dict.fromkeys(("stem", "passage", "alt", "explanation", "section"), SCRIPT)
    item = {**texts, "options": (SCRIPT, "[a](javascript:window.ran=1)"), "key": "A"}
    item["picture"] = picture("<script>window.ran=1</script>")
    formula = (
        SCRIPT + r" $\href{javascript:window.ran=1}{x}$ $\text{<script>window.ran=1</script>}$"
    )
    items = [{**item, "id": "a"}, {**item, "id": "b", "markup": "markdown", "stem": formula}]
    return whole(SCRIPT, items, feedback=SHOWN)


def modules():
    """Three questions, and then two easy or two hard ones."""
    items = [
        cat.Item(
            f"m{n}",
            content=("Sums", "Products")[n % 2],
            a=1.5,
            b=b,
            stem=f"What is {n} + {n}?",
            options=(f"{2 * n}", f"{2 * n + 1}"),
            key="A",
        )
        for n, b in enumerate((0, 0.1, -0.1, -1, -1.1, 1, 1.1), 1)
    ]
    parts = [
        {"name": "1", "stage": 1, "items": ["m1", "m2", "m3"], "cuts": [1.5]},
        {"name": "2E", "stage": 2, "items": ["m4", "m5"]},
        {"name": "2H", "stage": 2, "items": ["m6", "m7"]},
    ]
    design = cat.Design(
        name="panel",
        panels=[{"routing": "number_right", "modules": parts}],
        timing={"module_minutes": 10},
        scale={"slope": 100, "intercept": 500, "min": 200, "max": 800, "subscores": ["content"]},
        feedback=SHOWN,
    )
    return cat.AdaptiveTest(cat.Bank(items, "modules"), design)


def mood():
    rating = {"options": ("Never", "Sometimes", "Often"), "scores": (0, 1, 2), "model": "grm"}
    items = [
        cat.Item(f"r{n}", stem=f"I tire by {n} o'clock.", a=2, steps=(-1, 1), **rating)
        for n in (3, 4)
    ]
    design = cat.Design(name="all", stopping={"max_items": 2}, feedback={"result": True})
    return cat.AdaptiveTest(cat.Bank(items, "mood"), design)


class Tab:
    """A page that is used by its roles and labels, and waits for what each action leads to."""

    AXE = (files("axe_playwright_python") / "axe.min.js").read_text(encoding="utf-8")

    def __init__(self, page):
        self._page = page

    @property
    def page(self):
        """In front, since Chromium draws a tab behind others only once a second."""
        self._page.bring_to_front()
        return self._page

    def press(self, label, then=None):
        self.page.get_by_role("button", name=re.compile(f"^{label}")).click()
        return self.shows(then) if then else self

    def choose(self, *texts):
        for text in texts:
            self.page.locator("label.option").filter(
                has=self.page.get_by_text(text, exact=True)
            ).click()
        return self

    def shows(self, text):
        self.page.get_by_text(text).first.wait_for()
        return self

    def begin(self):
        self.press("Continue", "How it works").press("Confirm", "Nothing starts")
        return self.press("Begin", "Question 1 of")

    def chosen(self):
        return self.page.locator("label:has(:checked) .text").all_inner_texts()

    def check(self):
        """axe-core finds nothing, and nothing makes the page scroll sideways."""
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(self.AXE)
        found = self.page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")
        faults = [(v["id"], v["nodes"][0]["html"]) for v in found["violations"]]
        assert found["passes"] and not faults, faults
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return self


class Client:
    """A browser without JavaScript, reduced to the forms that it would send."""

    def __init__(self, http, store):
        self.http, self.store = http, store

    def invite(self, name="Ann", **terms):
        return cat.invite(self.store, {"name": [name]}, **terms).links[name]

    def press(self, reply, label, *chosen):
        """Send the form of the page in `reply` that has this button."""
        [button, *_] = html.fromstring(reply.text).xpath(
            "//button[starts-with(., $label)]", label=label
        )
        form = next(button.iterancestors("form"))
        fields = {name: value for name, value in form.form_values() if name != "reply"}
        fields |= {"reply": list(chosen)} | (
            {button.get("name"): button.get("value")} if button.get("name") else {}
        )
        return self.http.post(urljoin(str(reply.url), form.action or ""), data=fields)

    def begin(self, link):
        page = self.http.get(link)
        for label in ("Continue", "Confirm", "Begin"):
            page = self.press(page, label)
        return page

    def finish(self, link):
        page = self.begin(link)
        for _ in range(3):
            page = self.press(page, "Confirm", "A")
        return page

    def sign_in(self):
        return self.http.post("/organiser/sign-in", data={"credential": CREDENTIAL})


def words(reply):
    return " ".join(html.fromstring(reply.text).body.text_content().split())
