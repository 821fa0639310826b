"""A second sitting: new questions, the change from the last, and the two scored together."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import cat_engine as cat
from cat_engine.delivery import Flow, progress
from tests.adaptive.kit import make_bank

NOON = datetime(2030, 1, 10, 12, tzinfo=UTC)
BANK = make_bank(120)
[SECTION] = BANK.sections


def offered(bank=BANK, **design):
    settings = {"stopping": {"max_items": 12}, "feedback": {"progress": True}} | design
    return cat.AdaptiveTest(bank, cat.Design(**settings))


def sit(test, theta, after=None, days=0, stop=None):
    """Right on just the items that are easier than `theta`."""
    session = test.start(1, exclude=list(after.answers()) if after else ())
    now = NOON + timedelta(days=days)
    while len(session.answers()) != stop and (item := session.next_item(now)):
        session.answer(item.id, correct=item.b < theta, now=now)
    session.finish(now)
    return session


def said(session, *earlier):
    page = Flow("", earlier=lambda: earlier).page(session, "results")
    return " ".join(page.cards[-1].sentences)


def test_sittings_together_are_the_posterior_of_all_their_answers():
    one = sit(test := offered(), 0.3)
    two = sit(test, 0.5, one)
    issued, nodes = two.result(), np.linspace(-6, 6, 2001)
    weights = np.exp(-(nodes**2) / 2)
    for answer in (*one.answers().values(), *two.answers().values()):
        item = BANK[answer.item]
        right = item.c + (1 - item.c) / (1 + np.exp(item.a * (item.b - nodes)))
        weights *= right if answer.correct else 1 - right
    mean = np.average(nodes, weights=weights)
    sd = np.average((nodes - mean) ** 2, weights=weights) ** 0.5
    assert progress.together([two, one], SECTION) == pytest.approx((mean, sd, 24), abs=1e-3)
    text = said(two, one)
    assert f"All 24 questions of 2 sittings: {mean:+.2f}, likely" in text
    assert f"{one.result().composite.theta:+.2f}. Any change may be" in text
    assert two.result() == issued


@pytest.mark.parametrize(("then", "now", "word"), [(-1.5, 1.5, "risen"), (1.5, -1.5, "fallen")])
def test_a_clear_change_is_told_and_not_averaged_away(then, now, word):
    one = sit(test := offered(), then)
    text = said(sit(test, now, one), one)
    assert f"You have {word}" in text and "sittings" not in text


def test_an_old_sitting_is_compared_but_not_pooled():
    one = sit(test := offered(), 0.3)
    text = said(sit(test, 0.3, one, days=2), one)
    assert "Last time" in text and "sittings" not in text


def test_a_repeated_question_is_owned_up_to_and_counts_the_first_time_only():
    one = sit(test := offered(make_bank(12)), 0)
    two = sit(test, 9, one)
    assert "You had met 12 of these" in said(two, one)
    score = one.result().composite
    assert progress.together([two, one], SECTION) == pytest.approx(
        (score.theta, score.se, 12), 1e-3
    )


def test_only_finished_sittings_on_the_same_scale_are_used_and_only_if_the_design_asks():
    one = sit(test := offered(), 0.3)
    others = offered(make_bank(119)), offered(scoring={"prior_sd": 2})
    unlike = [sit(test, 0.3, stop=5), *(sit(other, 0.3) for other in others)]
    assert "Last time" not in said(one, *unlike)
    assert "Last time" not in said(unlike[0], one)
    assert "Last time" not in said(sit(offered(feedback={}), 0.3, one), one)
    assert "Last time" in said(sit(test, 0.3, one), *unlike, one)
