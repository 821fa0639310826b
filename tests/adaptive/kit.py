"""Banks and drivers for the engine's tests."""

from dataclasses import replace

import numpy as np

from cat_engine import draws
from cat_engine.adaptive.cohort import Cohort
from cat_engine.adaptive.design import Design
from cat_engine.api.designs import AdaptiveTest
from cat_engine.bank import Bank, Item
from cat_engine.scoring.composite import correlated_abilities
from cat_engine.simulation.answering import model_answers
from tests.support import random_parameters


def make_bank(size=120, sections=("main",), copies=1, tryouts=0):
    """Four-option items whose key is A. With `copies`, every item has identical twins."""
    items = Bank.from_parameters(random_parameters(size)).items * copies
    text = {"stem": "?", "options": ("w", "x", "y", "z"), "key": "A"}
    scored = [
        replace(item, id=f"q{n}", section=sections[n % size % len(sections)], **text)
        for n, item in enumerate(items)
    ]
    new = [Item(f"t{n}", sections[0], source="tryout", **text) for n in range(tryouts)]
    return Bank(scored + new)


def mixed_bank(size=120, sections=("main",)):
    """3PL, partial credit and graded items in turn, without text. Steps come in any number, and
    lie so far apart that many items have several peaks of information."""
    rng, items = np.random.default_rng(3), []
    for n in range(size):
        a, model = rng.uniform(1, 3), ("", "gpcm", "grm")[n % 3]
        steps = rng.uniform(-3, 3, rng.integers(2, 5))
        own = {"a": a, "steps": steps} if model == "gpcm" else {"a": a, "steps": np.sort(steps)}
        own = own if model else {"a": 1.5 * a, "b": steps[0], "c": 0.15}
        items.append(
            Item(f"q{n}", sections[n % len(sections)], "xy"[n // 6 % 2], model=model, **own)
        )
    return Bank(items)


def make_test(bank=None, **design):
    design.setdefault("stopping", {"max_items": 10})
    return AdaptiveTest(bank or make_bank(), Design(**design))


def run(test, people=300, seed=5, prior=None, theta=None):
    """A finished cohort and its true abilities. `people` is a count or a range."""
    keys = draws.keys(seed, np.arange(people) if isinstance(people, int) else people)
    if theta is None:
        theta = correlated_abilities(keys, len(test.plan.pools), 0.8)
    cohort = Cohort(test.plan.for_prior(prior), keys, prior)
    cohort.run(model_answers(test.bank.parameters, theta))
    return cohort, theta


def history(cohort, row):
    """One examinee's answers by item id, section by section."""
    return {
        state.pool.ids[item]: bool(right)
        for state in cohort.states
        for item, right in zip(state.given[row], state.scores[row], strict=True)
        if item >= 0
    }


def sit(session, correct=lambda item: len(item.id) % 2 == 0, limit=None, now=None):
    """Answer until the end or a limit, and return the items' ids."""
    shown = []
    while len(shown) != limit and (item := session.next_item(now)):
        session.answer(item.id, correct=correct(item), now=now)
        shown.append(item.id)
    return shown
