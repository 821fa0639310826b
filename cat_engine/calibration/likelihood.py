"""The marginal likelihood with its priors, as a function of one array of rows.

The array is (items + groups, width): each item's coordinates, then each group's mean and log SD.
The "slopes" here are those of an event's log-likelihood with respect to its row. Weighted by the
E-step's counts, they add up to the exact gradient (Fisher's identity).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cat_engine.calibration.priors import NormalPrior
from cat_engine.calibration.sample import Sample
from cat_engine.irt.models.coordinates import scale_moves
from cat_engine.irt.models.item_types import SLOPE, TRAITS, ItemTypes
from cat_engine.types import Bools, Floats

_REACH = 5.5  # the nodes run at least this many SDs from each group's mean
_MARGIN = 1.15  # a new grid is this much wider and finer than needed, so that it lasts
_MOST_NODES = 2000
_RIDGE = 0.01  # keeps a step finite where the likelihood is flat


class Point(NamedTuple):
    """The likelihood at one array of rows."""

    rows: Floats
    nodes: Floats
    logs: Floats
    slopes: Floats
    """These two are `Likelihood.tables`."""
    counts: Floats
    """(events, nodes): the E-step's expected counts."""
    log_likelihood: float
    value: float
    """With the log-prior."""
    row_values: Floats
    """(rows,): what an M-step raises, the expected log-likelihood with the log-prior."""
    gradient: Floats
    """(rows, width), of `value`."""
    information: Floats
    """(rows, width, width): the complete-data information, as if θ were observed."""
    row_covariances: Floats
    """Its inverse, with the priors."""
    scale_moves: Floats
    """(2, rows × width): two independent moves of the whole scale, each of one standard error."""

    def covariance_times(self, vector: Floats) -> Floats:
        """A cheap stand-in for the inverse information, applied to a vector shaped like the rows.

        Row by row it is Fisher scoring, as in an M-step. That alone barely moves the scale as a
        whole, which is why EM is slow, so a shift and a stretch of everything are added.
        """
        return np.asarray(np.matvec(self.row_covariances, vector) + self.scale_step(vector))

    def scale_step(self, vector: Floats) -> Floats:
        return (self.scale_moves @ vector.ravel() @ self.scale_moves).reshape(vector.shape)


@dataclass(frozen=True, eq=False)
class Likelihood:
    sample: Sample
    types: ItemTypes
    prior: NormalPrior
    free: Bools
    """(rows, width): the values that are estimated each by itself."""
    shared_slope: Bools
    """(items,): those for which one slope is estimated."""
    spreads: Floats | None = None
    """Roots of the items' posterior covariances, to average log-likelihoods over."""
    exact: bool = False
    """E-steps are in double precision, however large the sample."""

    @cached_property
    def movable(self) -> Bools:
        """(rows, width): the values that are estimated, by themselves or in common."""
        movable = self.free.copy()
        movable[: self.sample.items, SLOPE] |= self.shared_slope
        return movable

    def populations(self, rows: Floats) -> tuple[Floats, Floats]:
        """Each group's mean and SD."""
        return rows[self.sample.items :, 0], np.exp(rows[self.sample.items :, 1])

    def tables(self, rows: Floats, nodes: Floats) -> tuple[Floats, Floats]:
        """Each event's log-probability, (events, nodes), and its slopes, (events, width, nodes)."""
        mean, sd = (values[:, None] for values in self.populations(rows))
        z = (nodes - mean) / sd
        density = np.log((nodes[1] - nodes[0]) / (sd * np.sqrt(2 * np.pi))) - z * z / 2
        groups = [(density, z / sd, z * z - 1)]
        if self.sample.person_priors:
            groups += [(z, -np.ones_like(z) / sd, -z), (-z * z / 2, z / sd, z * z)]
        more = len(groups) * len(z)
        logs, slopes = self.types.tables(rows[: self.sample.items] + self._tries, nodes, more)
        logs[-more:], slopes[-more:, 0], slopes[-more:, 1] = np.hstack(groups)
        return logs, slopes

    @cached_property
    def _tries(self) -> Floats:
        """The steps from the items' rows at which log-likelihoods are averaged. Two on each axis
        are exact for cubics, and a rule that is not symmetric is biased. Gaps need no axes of their
        own: unlike slopes and guessing, they teach the priors nothing."""
        if self.spreads is None:
            return np.zeros((1, 1, 1))
        axes = np.moveaxis(self.spreads, -1, 0)[TRAITS]
        axes = axes[axes.any(axis=(1, 2))]
        return np.asarray(np.sqrt(len(axes)) * np.concatenate([axes, -axes]))

    def by_row(self, by_event: Floats) -> Floats:
        """Add each item's events together, and each group's."""
        sample = self.sample
        groups = by_event[sample.answer_events :]
        groups = groups.reshape(-1, len(sample.groups), *groups.shape[1:]).sum(axis=0)
        return np.concatenate([sample.by_item(by_event), groups])

    def abilities(self, point: Point) -> tuple[Floats, Floats]:
        """Each person's posterior mean and SD."""
        powers = np.column_stack([point.nodes, point.nodes**2])
        mean, square = self.sample.means(point.logs, powers).T.copy()
        return mean, np.sqrt(np.maximum(square - mean**2, 1e-12))

    def gradient(self, counts: Floats, slopes: Floats) -> Floats:
        """Of the log-likelihood alone, (rows, width)."""
        return self.by_row(np.matvec(slopes, counts))

    def at(self, rows: Floats, nodes: Floats) -> Point:
        """The E-step."""
        logs, slopes = self.tables(rows, nodes)
        counts, log_likelihood = self.sample.expected_counts(logs, self.exact)
        log_prior, pull = self.log_prior(rows)
        values = log_likelihood + log_prior.sum(), log_prior + self.by_row(np.vecdot(counts, logs))
        gradient = (self.gradient(counts, slopes) + pull) * self.movable
        fisher = self._information(rows, counts, logs, slopes)
        steps = self._row_covariances(fisher), self._scale_moves(rows, fisher)
        tables = logs, slopes, counts
        return Point(rows, nodes, *tables, log_likelihood, *values, gradient, fisher, *steps)

    def em_step(self, point: Point, rounds: int = 2) -> Floats:
        """The M-step's change to the rows, plus a step of the whole scale.

        It takes a few rounds of Fisher scoring, and shortens the step of any row that loses.
        """
        rows, best, counts = point.rows, point.row_values, point.counts
        step = shortened(np.matvec(point.row_covariances, point.gradient), 1.0)
        for left in reversed(range(rounds)):
            tried = rows + step
            logs, slopes = self.tables(tried, point.nodes)
            log_prior, pull = self.log_prior(tried)
            value = log_prior + self.by_row(np.vecdot(counts, logs))
            gained = (value >= best)[:, None]
            rows, best = np.where(gained, tried, rows), np.maximum(best, value)
            if left:
                covariances = self._row_covariances(self._information(tried, counts, logs, slopes))
                scoring = np.matvec(covariances, self.gradient(counts, slopes) + pull)
                step = np.where(gained, shortened(scoring, 1.0), step / 3)
        return rows - point.rows + point.scale_step(point.gradient)

    def log_prior(self, rows: Floats) -> tuple[Floats, Floats]:
        """Of each row, (rows,), and its gradient, (rows, width)."""
        offset = (rows - self.prior.mean) * self.movable
        pull = -np.matvec(self.prior.precision, offset)
        return (offset * pull).sum(axis=1) / 2, pull

    def _information(self, rows: Floats, counts: Floats, logs: Floats, slopes: Floats) -> Floats:
        sample, person_priors = self.sample, self.sample.person_priors
        items, answers = sample.items, slice(sample.answer_events)
        expected = np.zeros_like(counts)
        expected[answers] = sample.by_item(counts)[sample.item_of] * np.exp(logs[answers])
        fisher = self.by_row((slopes * expected[:, None]) @ slopes.mT)
        people = sample.by_group(counts).sum(axis=1)
        mean_precision = np.mean(1 / person_priors.variance) if person_priors else 1.0
        fisher[items:, 0, 0] = people * mean_precision / self.populations(rows)[1] ** 2
        fisher[items:, 1, 1] = people * (1 + mean_precision)
        return fisher

    def _row_covariances(self, fisher: Floats) -> Floats:
        ridge = _RIDGE * np.eye(fisher.shape[1])
        return inverse(fisher + self.prior.precision + ridge, self.free)

    def _scale_moves(self, rows: Floats, fisher: Floats) -> Floats:
        """Shifting or stretching every item and group together leaves the likelihood unchanged. So
        the scale is determined only by the values that are held fixed, and by the priors."""
        items, moves = self.sample.items, scale_moves(rows)
        moves[:, items:] = 0
        moves[0, items:, 0], moves[1, items:, 0], moves[1, items:, 1] = 1, rows[items:, 0], 1
        moved, held = moves * self.movable, moves * ~self.movable
        precision = _quadratic(held, fisher) + _quadratic(moved, self.prior.precision)
        root = np.linalg.cholesky(precision + _RIDGE * np.eye(2))
        return np.asarray(np.linalg.inv(root) @ moved.reshape(2, -1))

    def nodes_for(self, rows: Floats, nodes: Floats | None = None) -> Floats:
        """Even nodes that integrate the narrowest posterior: the given ones, if they still do.

        On a normal curve with SD s, a sum over nodes h apart errs by about exp(-2π² s² / h²).
        """
        items = rows[: self.sample.items]
        mean, sd = self.populations(rows)
        low, high = (mean - _REACH * sd).min(), (mean + _REACH * sd).max()
        table = self.types.information(items, np.linspace(low, high, 31)[4:-4])
        most = self.sample.most_information(table)
        person_priors = self.sample.person_priors
        narrowest = sd.min() * np.sqrt(person_priors.variance.min() if person_priors else 1)
        # Close or disordered steps act together as one curve, which is steeper than their slope.
        together = 2.8 * np.sqrt(table[self.types.ordinal].max(initial=0))
        steepest = max(np.abs(items[:, SLOPE]).max(), together, 3 / sd.min())
        spacing = min(1.4 / np.sqrt(most + narrowest**-2), 1.6 / steepest)
        spacing = max(spacing, (high - low) / _MOST_NODES)
        if nodes is not None and nodes[0] <= low and high <= nodes[-1]:  # noqa: SIM102
            if nodes[1] - nodes[0] <= spacing:
                return nodes
        reach = (high - low) / 2 * _MARGIN
        count = int(2 * reach * _MARGIN / spacing) + 2
        return np.asarray((low + high) / 2 + np.linspace(-reach, reach, count))


def shortened(step: Floats, limit: float, axis: int | None = 1) -> Floats:
    """With no value beyond the limit: row by row, or with `axis=None` as a whole."""
    return np.asarray(step * limit / np.maximum(np.abs(step).max(axis, keepdims=True), limit))


def masked(blocks: Floats, free: Bools) -> Floats:
    """A matrix for each row, made the identity in the lines and columns that are not free."""
    return np.where(free[:, :, None] & free[:, None, :], blocks, np.eye(free.shape[1]))


def inverse(blocks: Floats, free: Bools) -> Floats:
    """Of a matrix for each row, in the lines and columns that are free, with 0 in the others."""
    return np.asarray(np.linalg.inv(masked(blocks, free)) * (free[:, :, None] & free[:, None, :]))


def _quadratic(moves: Floats, blocks: Floats) -> Floats:
    return np.asarray(moves.reshape(2, -1) @ np.matvec(blocks, moves).reshape(2, -1).T)
