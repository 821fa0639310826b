"""Simulating a test once for all who have answered alike.

Unless a rule draws at random, the same answers lead to the same item and the same posterior. Ten
thousand people have at most 2, 4, 8... different records after 1, 2, 3... right-or-wrong answers,
so over a test of 20 items there is a third as much to work out. Each such record is a branch.
"""

from collections.abc import Callable
from itertools import chain
from typing import NoReturn, cast

import numpy as np

from cat_engine.adaptive.cohort import Cohort
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.pool import NONE
from cat_engine.adaptive.rules.base import Exposure
from cat_engine.adaptive.state import DONE
from cat_engine.adaptive.step import Step
from cat_engine.irt import Prior
from cat_engine.scoring.scale import Scale
from cat_engine.types import Ints, Keys

Answer = Callable[[Ints, Ints], Ints]
"""The scores of these examinees on the items at these positions in the bank."""

BRANCHING_BLOCK = 25_000
"""Examinees. The more in a block, the more they share, and the less two threads wait for Python."""
_WORTH_IT = 0.85  # With more branches than this for each examinee, little is left to share.


class _DrawError(Exception):
    """A rule wanted a random draw, which examinees on one branch would not share."""


class _NoKeys:
    def __init__(self, size: int) -> None:
        self._size = size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, rows: object) -> NoReturn:
        raise _DrawError


def may_branch(plan: Plan) -> bool:
    """Every exposure control draws, and a user's rule might, unseen, from its own generator."""
    rules = [plan.design.selection, *chain(*plan.stop_rules)]
    ours = all(type(rule).__module__.startswith("cat_engine.") for rule in rules)
    return ours and type(plan.design.exposure) is Exposure


def branched(
    plan: Plan, keys: Keys, answer: Answer, prior: Prior | None, scale: Scale
) -> Cohort | None:
    """A cohort of examinees who begin alike, after as many answers as it pays to share; or None if
    a rule draws at random."""
    try:
        cohort = Cohort(plan, cast(Keys, _NoKeys(len(keys))), prior, scale=scale)
        branch, count = np.zeros(len(keys), np.intp), 1  # Branch k is held in the cohort's row k.
        while count < _WORTH_IT * len(keys) and (cohort.current[:count] != DONE).any():
            for section in plan.scored:
                count = _grow(cohort, section, branch, count, answer)
    except _DrawError:
        return None
    cohort.copy_rows(branch, 0)
    cohort.keys = keys
    return cohort


def _grow(cohort: Cohort, section: int, branch: Ints, count: int, answer: Answer) -> int:
    """Give an item on each branch that is in this section, and fork those whose examinees answer
    differently. Updates `branch`, and returns how many there now are."""
    if not len(rows := np.flatnonzero(cohort.current[:count] == section)):
        return count
    step, items = Step(cohort, section, rows), np.full(count, NONE)
    items[rows] = cohort.select(step)
    if not len(asked := np.flatnonzero(items.take(branch) != NONE)):
        return count
    own = branch.take(asked)
    scores = answer(asked, step.positions.take(items).take(own))
    width = int(scores.max()) + 1
    forks = own * width + scores
    rows_of = np.bincount(forks)  # First each fork's examinees, and below its row.
    rows, scores = np.divmod(taken := np.flatnonzero(rows_of != 0), width)
    # A branch's lowest score keeps its row, and the others get new ones.
    new = np.flatnonzero(rows[1:] == rows[:-1]) + 1
    cohort.copy_rows(rows[new], count)
    items, rows[new] = items[rows], count + np.arange(len(new))
    rows_of[taken] = rows
    branch[asked] = rows_of.take(forks)
    order = rows.argsort(kind="stable")
    cohort.observe(Step(cohort, section, rows := rows[order]), items[order], scores[order])
    cohort.check_stopping(Step(cohort, section, rows))
    return count + len(new)
