"""A session saved on an earlier version of a bundled bank carries on."""

import json
from pathlib import Path

import pytest

import cat_engine as cat
from cat_engine.api import folders

# Written by the first release, paused on its 19th question.
SAVED = Path(__file__).with_name("practice-session.json").read_text("utf-8")


def test_a_released_practice_session_ends_as_the_release_ended_it():
    test = cat.AdaptiveTest("practice", "practice")
    session = test.resume(SAVED)
    assert session.plan.bank.fingerprint != test.bank.fingerprint
    session.unpause()
    for number in range(18, 30):
        item = session.next_item()
        session.answer(item.id, choice=item.key if number % 3 else "A")
    verbal, math = test.resume(session.to_json()).result().sections.values()
    assert session.over
    assert (verbal.theta, math.theta) == pytest.approx((0.1127831, 0.2850960), abs=1e-6)
    assert math.reference_group == "US eighth-grade pupils in NAEP"


def test_each_earlier_bank_is_filed_under_its_fingerprint():
    paths = list(folders.BUNDLED.glob("*/earlier/*.csv"))
    found = [folders.earlier_bank(path.parent.parent.name, path.stem) for path in paths]
    assert paths and [bank.fingerprint for bank in found] == [path.stem for path in paths]


@pytest.mark.parametrize(
    ("bank", "change"), [("asvab-like", {}), ("practice", {"bank": "../bank"})]
)
def test_no_other_bank_is_taken_for_it(bank, change):
    with pytest.raises(cat.InputError, match="has changed since this session began"):
        cat.AdaptiveTest(bank).resume(json.dumps(json.loads(SAVED) | change))
