from dataclasses import replace

import numpy as np
import pytest

import cat_engine as cat
from tests.adaptive.kit import make_bank

GROUPS = {
    "same section": ["t0", "q0", "q2"],
    "tryouts": ["t1", "t2", "t5"],
    "earlier section": ["t4", "q4"],
}
LISTED = ["t2", "t3", "q6"]


def bank_with(groups):
    """Even items and t0 to t3 are verbal; the others are math."""
    group = {item: name for name, items in groups.items() for item in items}
    return cat.Bank(
        replace(
            item,
            enemy_group=group.get(item.id, ""),
            section="math" if item.id in ("t4", "t5") else item.section,
        )
        for item in make_bank(24, ("verbal", "math"), tryouts=6)
    )


def sittings(bank, design, people=60):
    """Each simulated examinee's items, after checking that a resumed live test gives the same."""
    run = cat.simulate(bank, design, examinees=people, keep="answers", workers=1)
    test, found = cat.AdaptiveTest(bank, design), []
    for number, (given, signs) in enumerate(zip(run.given, run.signs, strict=True)):
        answers = {bank.ids[p]: bool(s > 0) for p, s in zip(given, signs, strict=True) if p >= 0}
        session, shown = test.start(seed=0, examinee=number), []
        while item := session.next_item():
            session.answer(item.id, correct=answers[item.id])
            shown.append(item.id)
            session = test.resume(session.to_json()) if number < 5 else session
        assert sorted(shown) == sorted(answers)
        found.append(shown)
    return found, run


@pytest.mark.parametrize(
    "more",
    [
        {"tryout": {"count": 2}},
        {"tryout": {"count": "all"}, "interleave": True},
        {"tryout": {"count": 2}, "stopping": {"max_items": 4, "min_change": 0.2}},
    ],
)
def test_no_test_holds_a_tryout_and_its_enemy_and_no_score_changes(more):
    bank = bank_with(GROUPS)
    plain = {"selection": "random", "stopping": {"max_items": 4}, "content": {"enemies": [LISTED]}}
    design = cat.Design(**plain | more)
    found, run = sittings(bank, design)
    for group in (*GROUPS.values(), LISTED):
        assert max(len(set(group) & set(shown)) for shown in found) == 1
    # With every tryout drawn, t5 always meets an enemy from the earlier section.
    never = {"t5"} if design.tryout.count == "all" else set()
    assert {f"t{n}" for n in range(6)} - set().union(*found) == never
    without = cat.simulate(bank, design.but(tryout=None), examinees=len(found))
    assert np.array_equal(run.theta, without.theta)


def test_a_tryout_cannot_wait_for_an_enemy_in_a_later_section():
    bank = bank_with({"across": ["t0", "q1"]})
    design = cat.Design(selection="random", stopping={"max_items": 3}, tryout={"count": "all"})
    with pytest.warns(UserWarning, match="later section is never given: t0"):
        found, _ = sittings(bank, design, 10)
    assert all("t0" not in shown and "t1" in shown for shown in found)
    found, _ = sittings(bank, design.but(interleave=True), 30)
    for shown in found:
        assert ("q1" in shown) != ("t0" in shown)
        assert "q1" in shown or all(item[0] == "t" for item in shown[shown.index("t0") :])
