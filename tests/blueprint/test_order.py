import numpy as np
import pytest

import cat_engine as cat

LEVELS = ["10", "9", "b", "A", "", "9.0"]
BANK = cat.Bank(
    cat.Item(f"q{n}", b=b, attributes={"level": LEVELS[n % 6]})
    for n, b in enumerate(np.random.default_rng(1).normal(size=60))
)


def design(**more):
    return cat.Design(**{"stopping": {"max_items": 12}, "content": {"order": "level"}} | more)


@pytest.mark.parametrize("right", [0, 1])
def test_items_come_in_the_order_of_a_column(right):
    session, ranks = cat.AdaptiveTest(BANK, design()).start(seed=1), []
    while item := session.next_item():
        ranks.append(
            {"9": 0, "9.0": 0, "10": 1, "A": 2, "b": 3}.get(item.attributes.get("level"), 4)
        )
        session.answer(item.id, score=right)
    assert len(ranks) == 12 and len(set(ranks)) > 2 and ranks == sorted(ranks)


@pytest.mark.parametrize(
    "more",
    [
        {"start": {"items": ["q1"]}},
        {"stopping": {"max_items": 12, "max_se": 0.3}},
    ],
)
def test_what_would_break_the_order_is_refused(more):
    with pytest.raises(cat.InputError, match="`order`"):
        cat.AdaptiveTest(BANK, design(**more))
