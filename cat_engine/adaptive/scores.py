"""A cohort's final scores, and the score of a test that was not finished."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

from cat_engine import draws
from cat_engine.adaptive.cohort import Cohort, block_size
from cat_engine.adaptive.design import MAX_LENGTH
from cat_engine.adaptive.pool import NONE
from cat_engine.adaptive.state import DONE, LENGTH, OPEN, QUIT, TIME, SectionState, rounded
from cat_engine.adaptive.step import Step
from cat_engine.irt import Estimate, Estimator, Scorer
from cat_engine.irt.estimators import as_answers
from cat_engine.scoring.composite import Moments
from cat_engine.scoring.scale import Scale
from cat_engine.scoring.scores import Scores
from cat_engine.types import Bools, Floats, Ints

UNFINISHED = (OPEN, TIME, QUIT)
COPIES = 1024
_COULD_BE = 0.05


def final_scores(cohort: Cohort, scale: Scale | None = None) -> Scores:
    """The scores from the answers given: on the cohort's scale, or on one with other cuts."""
    scale = scale or cohort.scale
    sections, composite, above = _estimates(cohort, scale)
    items, right = _counts(cohort)
    subscores = _subscores(cohort, scale, sections.theta)
    scores = scale.scores(sections, composite, above, items, right, subscores, _out_of(cohort))
    return scores.without(items == 0)


def completed_scores(cohort: Cohort, copies: int = COPIES, scale: Scale | None = None) -> Scores:
    """The scores expected if each examinee had guessed whatever was left of their test.

    Copies of them first carry on as well as they have done so far, to find how many items were
    left. Other copies then guess that many. No ability does worse than a guess, so nobody gains by
    stopping. Standard errors and subscores rest on the real answers alone.

    Everyone has the same `COPIES` copies, so the same answers always get the same score. With
    fewer, an examinee's key picks which of them, so that the errors of the shortcut average out.
    """
    scale = scale or cohort.scale
    each = [_is_guessed(cohort, state) for state in cohort.scored]
    if not any(map(np.count_nonzero, each)):
        return final_scores(cohort, scale)
    guessed = np.column_stack(each)
    sections, whole, above = _estimates(cohort, scale)
    items, right = _counts(cohort)
    out_of = _out_of(cohort)
    whole_test, unfinished = out_of.astype(float), np.asarray(guessed.any(axis=1))
    own = np.column_stack([state.theta for state in cohort.scored])
    subscores = _subscores(cohort, scale, np.where(unfinished[:, None], own, sections.theta))
    sections.se[unfinished] = np.column_stack([state.se for state in cohort.scored])[unfinished]
    whole.sd[unfinished], whole.skew[unfinished] = rounded(cohort.composite().sd)[unfinished], 0
    everyone, size = np.flatnonzero(unfinished), max(1, block_size(cohort.plan) // copies)
    for start in range(0, len(everyone), size):
        rows = everyone[start : start + size]
        guessers = _guessers(cohort, rows, guessed[rows], copies)
        expected, composite, chances = _estimates(guessers, scale)
        found = expected.theta, expected.at_bound, composite.mean, chances, _out_of(guessers)
        targets = sections.theta, sections.at_bound, whole.mean, above, whole_test
        for target, values in zip(targets, found, strict=True):
            target[rows] = rounded(
                values.reshape(copies, len(rows), *values.shape[1:]).mean(axis=0)
            )
    of_all = whole_test if scale.fixed else None
    scores = scale.scores(sections, whole, above, items, right, subscores, out_of, of_all)
    return scores.without(whole_test == 0)


def _is_guessed(cohort: Cohort, state: SectionState) -> Bools:
    unfinished: Bools = reduce(np.logical_or, (state.reason == reason for reason in UNFINISHED))
    if np.count_nonzero(unfinished):
        unfinished &= cohort.plan.guesses_rest(state.pool.name, state.count)
    return unfinished


def _guessers(cohort: Cohort, rows: Ints, guessed: Bools, copies: int) -> Cohort:
    """So many copies of these rows, who have guessed what was left of their `guessed` sections."""
    batch = (cohort.keys[rows] % np.uint64(max(1, COPIES // copies))).astype(np.intp)
    count = max(1, copies // 4)
    trying = batch * count + np.arange(count)[:, None]
    numbers = np.vstack([trying, trying + max(count, COPIES // 4)])
    lengths = _lengths_if_continued(cohort, rows, guessed, numbers)
    guessers = _copies(cohort, rows, batch * copies + np.arange(copies)[:, None])
    for section, own in zip(cohort.plan.scored, lengths.T, strict=True):
        _guess_up_to(guessers, section, np.resize(own, guessers.size))
    return guessers


def _copies(cohort: Cohort, of: Ints, numbers: Ints) -> Cohort:
    """Some rows many times over, with their answers, but every section open. `numbers`,
    (copies, rows), give each copy new draws."""
    plan, original = cohort.plan, np.resize(of, numbers.size)
    prior = cohort.states[0].prior.part(original) if plan.design.scoring.personal_prior else None
    copies = Cohort(plan.without_solver, draws.keys(0, numbers.ravel()), prior, scale=cohort.scale)
    for section, state in enumerate(cohort.states):
        for place in range(state.count[of].max()):
            rows = np.flatnonzero(state.count[original] > place)
            items, scores = (own[original[rows], place] for own in (state.given, state.scores))
            copies.observe(Step(copies, section, rows), items.astype(np.intp), scores)
    copies.take_after(cohort, original)
    return copies


def _lengths_if_continued(cohort: Cohort, rows: Ints, guessed: Bools, numbers: Ints) -> Ints:
    """(copies, scored sections): the lengths that the `guessed` sections would have reached.

    Abilities are drawn from the posterior. But the prior hides the very weakest, whose tests may be
    longer and end lower than that of anyone it expects. So while someone's answers could be mere
    guesses, the length is at least that of a test guessed to its end.
    """
    plan = cohort.plan
    if not any(plan.stop_rules):
        return np.where(guessed, [plan.pools[s].length - cohort.dropped[s] for s in plan.scored], 0)
    copies, half = _copies(cohort, rows, numbers), numbers.size // 2  # The second half guess.
    guessed = np.tile(guessed, (len(numbers), 1))
    for state, carries_on in zip(copies.scored, guessed.T, strict=True):
        state.reason[~carries_on] = LENGTH
    turns = np.where(guessed, _counts(copies)[0] * plan.design.interleave, MAX_LENGTH)
    first = np.take(plan.scored, turns.argmin(axis=1))
    copies.current[:] = np.where(guessed.any(axis=1), first, DONE)
    luck = draws.uniform(copies.keys[:, None], draws.Purpose.ABILITY, range(len(plan.scored) + 1))
    theta = copies.joint.draw([state.weights for state in copies.scored], luck)
    ratio = np.column_stack([state.guessing_likelihood() for state in copies.scored])[half:]
    if any(rule.ends_test for rules in plan.stop_rules for rule in rules):
        ratio = ratio.prod(axis=1, keepdims=True)  # All the answers decide such a test's length.

    def respond(step: Step, places: Ints) -> Ints:
        items, luck = step.items[places], step.uniform(draws.Purpose.ANSWER)[:, 0]
        own = theta[step.view, plan.scored.index(step.section)]
        return np.where(step.rows < half, items.draw(own, luck), items.guess(luck))

    copies.run(respond)
    trying, guessing = np.split(_counts(copies)[0], 2)
    # All the copies while the ratio is at least _COULD_BE, and fewer in proportion below it.
    could_be = luck[half:, 1:] * _COULD_BE < ratio
    return np.where(could_be, np.maximum(trying, guessing), trying)


def _guess_up_to(cohort: Cohort, section: int, lengths: Ints) -> None:
    step = Step(cohort, section, cohort.everyone)
    while len(step := step.subset(step.count < lengths[step.view])):
        items = cohort.select_plainly(step)
        step, items = step.subset(items != NONE), items[items != NONE]
        luck = step.uniform(draws.Purpose.ANSWER)[:, 0]
        cohort.observe(step, items, step.items[items].guess(luck))
        step = Step(cohort, section, step.rows)


def _estimates(cohort: Cohort, scale: Scale) -> tuple[Estimate, Moments, Floats]:
    """The sections' estimates, the composite's, and its probability of being above each cut."""
    estimator = cohort.plan.design.scoring.estimator
    each = (_estimate(state, estimator) for state in cohort.scored)
    sections = Estimate(*map(np.column_stack, zip(*each, strict=True)))
    if estimator == "eap":
        composite = cohort.composite()
    else:
        composite = cohort.joint.of_estimates(sections.theta, sections.se)
    above = rounded(cohort.probability_above(scale.cut_scores))
    return sections, Moments(*map(rounded, composite)), above


def _estimate(state: SectionState, estimator: Estimator) -> Estimate:
    if estimator == "eap":
        return Estimate(state.theta, state.se, np.zeros(len(state.theta), bool))
    pool = state.pool
    scorer = pool.table(None, "scorer", lambda: Scorer(pool.items, pool.prior, pool.length))
    order = state.theta.argsort()  # Neighbours were given few items between them, which is quick.
    found = scorer.estimate(_answers(state)[order], estimator, state.prior.part(order))
    back = order.argsort()
    return Estimate(rounded(found.theta[back]), found.se[back].round(7), found.at_bound[back])


def _subscores(cohort: Cohort, scale: Scale, theta: Floats) -> list[NDArray[np.void]]:
    each = zip(scale.subscorers, cohort.scored, theta.T, strict=False)
    return [subscorer.scores(_answers(state), own) for subscorer, state, own in each]


def _answers(state: SectionState) -> NDArray[np.int8]:
    """(examinees, the pool's items), coded as in `Responses`."""
    answers = np.zeros((len(state.count), len(state.pool.ids) + 1), np.int8)
    np.put_along_axis(answers, state.given, as_answers(state.scores), axis=1)
    return answers[:, :-1]  # NONE landed in the last.


def _counts(cohort: Cohort) -> tuple[Ints, Ints]:
    """The items answered and the summed score, each (examinees, sections)."""
    items = np.column_stack([state.count for state in cohort.scored]).astype(np.int32)
    return items, np.column_stack([s.scores.sum(axis=1, dtype=np.int32) for s in cohort.scored])


def _out_of(cohort: Cohort) -> Ints:
    """The highest summed score on the items answered, (examinees, sections)."""
    each = (
        state.pool.max_score.take(state.given).sum(axis=1)
        if state.pool.max_score.max() > 1
        else state.count
        for state in cohort.scored
    )
    return np.column_stack([*each]).astype(np.int32)
