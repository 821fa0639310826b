"""Scores for a table of answers, as sessions with the same answers would get them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cat_engine.bank import Bank, Responses
from cat_engine.irt import Estimate, Estimator, Prior, Scorer
from cat_engine.irt.estimators import answered, highest_total, total_score
from cat_engine.scoring.composite import Joint, Moments
from cat_engine.scoring.scale import Scale
from cat_engine.scoring.scores import Scores
from cat_engine.threads import one_blas_thread, side_by_side
from cat_engine.types import Answers, Floats, Ints, Progress

_BLOCK = 512  # People whose posteriors stay in a core's cache.
_STRIDE = 2**13  # People that a thread takes at a time.
_SHORTEST = 64


class SectionsScorer:
    """Scores blocks of answers to the items at these bank positions, in each of a scale's sections.

    `length` is the most items that one person answers in a section. A `prior` of arrays is
    personal: it replaces the population's prior, and its correlation too.
    """

    def __init__(
        self,
        scale: Scale,
        positions: Sequence[Ints],
        prior: Prior,
        estimator: Estimator = "eap",
        length: int | None = None,
    ) -> None:
        self.scale, self.prior, self.estimator = scale, prior, estimator
        self._personal = bool(np.ndim(prior.mean) or np.ndim(prior.sd))
        finest = (
            scale.composite.finest(float(prior.arrays()[1].min())) if len(positions) > 1 else 1.0
        )
        self.scorers = [Scorer(scale.bank.parameters[p], prior, length, finest) for p in positions]
        self._positions = positions
        self._whole_test = [0] * len(positions)
        if scale.fixed:
            on_test = map(np.intersect1d, positions, map(scale.positions, scale.sections))
            self._whole_test = [scale.bank.parameters.max_score[p].sum() for p in on_test]

    @cached_property
    def joint(self) -> Joint:
        nodes = [scorer.grid.nodes for scorer in self.scorers]
        population = None if self._personal else self.prior
        errors = [scorer.grid.scale_error for scorer in self.scorers]
        return Joint(nodes, self.scale.shares, self.scale.composite.correlation, population, errors)

    def scores(self, parts: Sequence[Answers], prior: Prior | None = None) -> Scores:
        """From each section's answers. `prior` is these people's part of a personal one."""
        jointly = self.estimator == "eap" and len(parts) > 1 and not self._personal
        above = np.empty((parts[0].shape[0], 0))
        if jointly or len(self.scale.cut_scores):
            sections, composite, above = self._from_posteriors(parts, prior)
        if not jointly:
            pairs = zip(self.scorers, parts, strict=True)
            each = [scorer.estimate(part, self.estimator, prior) for scorer, part in pairs]
            sections = Estimate(*map(np.column_stack, zip(*each, strict=True)))
            composite = Moments(sections.theta[:, 0], sections.se[:, 0], np.zeros(len(above)))
            if len(parts) > 1:
                composite = self.joint.of_estimates(sections.theta, sections.se)
        items, right = counts(parts)
        subscores = self.subscores(parts, sections.theta)
        # Where everyone is given every item, one that has no answer was not reached.
        whole = np.maximum(out_of := self.out_of(parts), self._whole_test)
        scores = self.scale.scores(
            sections, composite, above, items, right, subscores, out_of, whole
        )
        return scores.without(items == 0)

    def out_of(self, parts: Sequence[Answers]) -> Ints:
        """The highest summed score on the items answered, (people, sections)."""
        pairs = zip(self.scorers, parts, strict=True)
        return np.column_stack([highest_total(part, own.items.max_score) for own, part in pairs])

    def subscores(self, parts: Sequence[Answers], theta: Floats) -> list[NDArray[np.void]]:
        """Each section's, given its estimates, (people, sections)."""
        found = []
        for k, subscorer in enumerate(self.scale.subscorers):
            _, own, given = np.intersect1d(subscorer.positions, self._positions[k], True, True)
            part = parts[k][:, given]
            answers = np.zeros((len(theta), len(subscorer.positions)), np.int8)
            answers[:, own] = part if isinstance(part, np.ndarray) else part.toarray()
            found.append(subscorer.scores(answers, theta[:, k]))
        return found

    def _from_posteriors(
        self, parts: Sequence[Answers], prior: Prior | None
    ) -> tuple[Estimate, Moments, Floats]:
        """Each section's EAP, the composite's posterior, and its probability above each cut."""
        people, cuts = parts[0].shape[0], self.scale.cut_scores
        theta, se = np.empty((2, people, len(parts)))
        moments, above = np.empty((3, people)), np.empty((people, len(cuts)))
        for start in range(0, people, _BLOCK):
            rows, posteriors = slice(start, start + _BLOCK), []
            for k, scorer in enumerate(self.scorers):
                posteriors.append(scorer.posterior(parts[k][rows], prior and prior.part(rows)))
                _, theta[rows, k], se[rows, k] = scorer.grid.moments(posteriors[k])
            moments[:, rows] = self.joint.moments(posteriors)
            above[rows] = self.joint.probability_above(posteriors, cuts)
        return Estimate(theta, se, np.zeros(theta.shape, bool)), Moments(*moments), above


def counts(parts: Sequence[Answers]) -> tuple[Ints, Ints]:
    """The items answered and the summed score, each (people, sections)."""
    items = np.column_stack([answered(part).astype(np.int32) for part in parts])
    return items, np.column_stack([total_score(part) for part in parts])


def score_responses(
    responses: Responses,
    scale: Scale,
    prior: Prior,
    estimator: Estimator = "eap",
    progress: Progress | None = None,
) -> Scores:
    """Everyone's scores. Tryout items, and those of sections not on the scale, are left out."""
    people = len(responses)
    prior.arrays(people)
    in_bank = scale.bank.positions(responses.items)
    each = (_section(responses.answers, in_bank, scale.bank, name) for name in scale.sections)
    positions, parts = zip(*each, strict=True)
    scorers, blocks = {}, []
    for length, rows in _blocks(parts):
        if length not in scorers:
            scorers[length] = SectionsScorer(scale, positions, prior, estimator, length)
        blocks.append((scorers[length], rows))

    def score(block: tuple[SectionsScorer, slice | Ints]) -> tuple[slice | Ints, Scores]:
        scorer, rows = block
        return rows, scorer.scores([part[rows] for part in parts], prior.part(rows))

    scored = []
    with one_blas_thread():
        for block in side_by_side(score, blocks, fewest=2):
            scored.append(block)
            if progress:
                progress(len(scored), len(blocks))
    return scored[0][1] if len(scored) == 1 else Scores.gathered(scored, people)


def _section(answers: Any, positions: Ints, bank: Bank, section: str) -> tuple[Ints, Answers]:
    """The bank positions of a section's items, and the answers to them."""
    held = bank.scored(section)
    columns = np.flatnonzero(np.bincount(held, minlength=len(bank))[positions])
    if len(columns) < len(positions):
        answers = answers[:, columns]
    if isinstance(answers, np.ndarray):
        return positions[columns], answers
    # Which items a long table names depends on who is in it, and the grid must not.
    places = np.searchsorted(held, positions[columns]).astype(answers.indices.dtype)
    spread = (answers.data, places[answers.indices], answers.indptr)
    return held, type(answers)(spread, shape=(answers.shape[0], len(held)))


def _blocks(parts: Sequence[Answers]) -> Iterator[tuple[int | None, slice | Ints]]:
    """Blocks of rows, each with the most items that its people answered, or None for all.

    In a long table each person's own count picks the grid, so that one long test neither slows
    the others down nor changes their last digits.
    """
    people = parts[0].shape[0]
    if isinstance(parts[0], np.ndarray) or not people:
        yield from ((None, slice(at, at + _STRIDE)) for at in range(0, max(people, 1), _STRIDE))
        return
    most = np.max([answered(part) for part in parts], axis=0, initial=_SHORTEST)
    lengths = 2 ** np.ceil(np.log2(most)).astype(int)
    for length in np.unique(lengths).tolist():
        rows = np.flatnonzero(lengths == length)
        yield from ((length, rows[at : at + _STRIDE]) for at in range(0, len(rows), _STRIDE))
