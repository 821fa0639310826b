"""Shadow tests that are solved less often, for the thousands of tests that fit an exposure control.

An examinee keeps their last shadow test through a set, and for as long as the items' gains are much
what they were. The test still meets the blueprint, and each item is used about as often.
"""

import numpy as np

from cat_engine.adaptive.pool import NONE
from cat_engine.adaptive.rules.content.shadow import Case, Shadow
from cat_engine.adaptive.step import Step
from cat_engine.types import Bools

_ALIKE = 0.99
"""The cosine of the gains then and now, above which a test is kept. An item's rate can then be
0.015 below that in real tests, where it exceeds its cap by as much. At 0.985 that is 0.025."""


class Sparing(Shadow):
    def _solved(self, step: Step, cases: Case) -> Bools:
        gain, free, taken, _ = cases
        first = Step(step.cohort, self.sections[0], step.rows)
        tests = first.memory("last shadow test", np.zeros(len(self.inside), bool))
        gains = first.memory("its gains", np.zeros(len(self.inside)))
        given = np.zeros((len(step), len(self.inside) + 1), bool)
        np.put_along_axis(given, taken, True, axis=1)
        given, test, then = given[:, :NONE], tests[step.rows], gains[step.rows]
        coming = test & free
        holds = (test == coming | given).all(axis=1) & coming[:, step.pool.columns].any(axis=1)
        holds &= ((gain < 0) == (then < 0)).all(axis=1, where=free)  # The same items are withheld.
        now, then = (np.maximum(values, 0) * free for values in (gain, then))
        alike = (now * then).sum(axis=1) ** 2 > _ALIKE**2 * (now**2).sum(1) * (then**2).sum(1)
        current = self._open_set(step, self._most)
        in_set = (coming & (self._set == current[:, None])).any(axis=1) & (current > 0)
        if len(rows := np.flatnonzero(~(holds & (alike | in_set)))):
            anew = step.subset(rows)
            coming[rows] = super()._solved(anew, Case._make(part[rows] for part in cases))
            tests[anew.rows], gains[anew.rows] = coming[rows] | given[rows], gain[rows]
        return np.asarray(coming)
