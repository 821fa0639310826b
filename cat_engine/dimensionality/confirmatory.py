"""Confirmatory factor models of polychoric correlations, by diagonally weighted least squares.

The plain χ² treats the correlations as independent. The adjusted one is scaled and shifted to have
a χ²'s mean and variance, given how they vary together (Asparouhov and Muthén, 2010).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chndtr, chndtrinc

from cat_engine.bank import Responses
from cat_engine.dimensionality.polychoric import Polychorics
from cat_engine.dimensionality.sensitivity import FactorModel, Sampling, Singles, looked_up
from cat_engine.newton import Quadratic, minimum
from cat_engine.types import Floats, Ints

_ALL_AT_ONCE, _GROUP, _MOST_COMPARED = 2000, 256, 8000  # people, in `_moments`
_GROUP_CELLS = 4_000_000  # people × pairs


@dataclass(frozen=True)
class Indices:
    chi_square: float
    rmsea: float
    rmsea_interval: tuple[float, float]
    """90%."""
    tli: float
    cfi: float


@dataclass(frozen=True, eq=False)
class Fit:
    loadings: Floats
    """(items,): each item's loading on its own factor."""
    standard_errors: Floats
    """(items,): the loadings', by the sandwich that allows for how correlations vary together."""
    correlations: Floats
    """(factors, factors). Guessing distorts these, so pooling is not decided from them."""
    df: int
    rmsr: float
    plain: Indices
    adjusted: Indices
    converged: bool


def confirm(responses: Responses, table: Polychorics, models: Sequence[Ints]) -> list[Fit | None]:
    """Fit each model, given as every item's factor, (items,).

    The fit is None for a model without degrees of freedom.
    """
    sampling, observed = Sampling(responses, table), np.nan_to_num(table.correlations) * table.known
    pairs, people, items = sampling.pairs, sampling.people, len(observed)
    fitted, converged = zip(*(_fit(observed, sampling.precisions, m) for m in models), strict=True)
    bases = [_whitener(model) for model in fitted]
    (null_moments, *moments), variances = _moments(sampling, fitted, bases)
    null = _statistics(observed, pairs, null_moments, sampling)
    fits: list[Fit | None] = []
    for n, model in enumerate(fitted):
        if (df := pairs - len(bases[n])) < 1:
            fits.append(None)
            continue
        residuals = (model.implied - observed) * table.known
        both = zip(_statistics(residuals, df, moments[n], sampling), null, strict=True)
        plain, adjusted = (_indices(own, df, baseline, pairs, people) for own, baseline in both)
        # As in LISREL and lavaan, the mean includes the diagonal's residuals of 0.
        rmsr = float(np.sqrt((residuals**2).sum() / 2 / (pairs + items)))
        estimates = model.pattern.sum(axis=1), np.sqrt(variances[n][:items]), model.correlations
        fits.append(Fit(*estimates, df, rmsr, plain, adjusted, converged[n]))
    return fits


def _fit(observed: Floats, weights: Floats, factor_of: Ints) -> tuple[FactorModel, bool]:
    """The model with the least weighted sum of squared residuals, and whether it converged."""
    items, factors = len(factor_of), int(factor_of.max()) + 1
    members, upper = factor_of[:, None] == np.arange(factors), np.triu_indices(factors, 1)

    def model(x: Floats) -> FactorModel:
        phi = np.eye(factors)
        phi[upper] = phi[upper[::-1]] = x[items:]
        return FactorModel(members * x[:items, None], phi, (np.arange(items), factor_of), weights)

    def misfit(x: Floats) -> Quadratic:
        own = model(x)
        weighted = weights * (residuals := own.implied - observed)
        value = float(np.vdot(weighted, residuals)) / 4
        return value, own.gradient(own.pattern.T @ weighted), own.information()

    # Loadings start at ±0.6, with the signs of their factor's first principal component, so that
    # reversed items start on the right side of 0.
    start = np.zeros(members.shape)
    for factor, own in enumerate(members.T):
        component = np.linalg.eigh(observed[np.ix_(own, own)])[1][:, -1]
        start[own, factor] = np.copysign(0.6, component * np.copysign(1, component.sum()))
    between = np.copysign(0.5, (start.T @ observed @ start)[upper])
    x, converged = minimum(misfit, np.append(start.sum(axis=1), between), 1e-6)
    return model(x), converged


def _whitener(model: FactorModel) -> Singles:
    """The matrix, (rank, parameters), that turns the information into the identity."""
    values, vectors = np.linalg.eigh(model.information())
    kept = values > 1e-10 * values.max()
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])).T, np.float32)


def _moments(
    sampling: Sampling, models: Sequence[FactorModel], bases: list[Singles]
) -> tuple[Floats, list[Floats]]:
    """tr UΓ and tr (UΓ)², (1 + models, 2), the first row for the model of no correlation;
    and the variances of each model's parameters.

    Γ is the covariance matrix of the correlations in standard errors, and U projects out what a
    model can fit. Γ has a row for each pair of items, so it is never formed. The first trace is the
    sum of each person's squared deviations. The second adds the squared products of two people's,
    for which in a large sample those within random groups stand.
    """
    standard = sampling.weighted(np.sqrt(sampling.precisions))
    squared, gradients = standard**2 / np.float32(2), [model.moved_by(sampling) for model in models]
    people = len(sampling.responses)
    size = max(
        min(people if people <= _ALL_AT_ONCE else _GROUP, _GROUP_CELLS // sampling.pairs), 32
    )
    variances = [np.zeros(basis.shape[1]) for basis in bases]
    trace, squares, crossed, share = np.zeros((4, 1 + len(models)))
    compared = 0
    for got, roots in sampling.blocks():
        absorbed = [
            basis @ (move(got) * roots) for basis, move in zip(bases, gradients, strict=True)
        ]
        for variance, basis, part in zip(variances, bases, absorbed, strict=True):
            variance += np.square(basis.T @ part).sum(axis=1, dtype=float)
        absorbed.insert(0, np.zeros((0, len(roots)), np.float32))
        whole = looked_up(squared, got).sum(axis=0, dtype=float) * roots**2
        own = whole - [np.square(part).sum(axis=0) for part in absorbed]
        trace += own.sum(axis=1)
        squares += (own**2).sum(axis=1)
        for group in np.array_split(np.arange(len(roots)), -(-len(roots) // size)):
            if (compared := compared + len(group)) > _MOST_COMPARED:
                break
            products = _products(standard, got.take(group, axis=2), roots[group])
            for row, part in enumerate(part[:, group] for part in absorbed):
                left = products - part.T @ part
                np.fill_diagonal(left, 0)
                crossed[row] += np.square(left).sum(dtype=float)
            share += own[:, group].sum(axis=1) ** 2 - (own[:, group] ** 2).sum(axis=1)
    # Two people's squared product goes with the product of their squares, which is known for all.
    crossed *= (trace**2 - squares) / np.maximum(share, 1e-300)
    return np.column_stack([trace, squares + crossed]), variances


def _products(tables: Singles, got: Singles, roots: Singles) -> Singles:
    """Of each two people's deviations over all the pairs of items, (people, people)."""
    items, scores, people = got.shape
    deviations, end = np.empty((items * (items - 1) // 2, people), np.float32), 0
    for item in range(1, items):  # With the items before it, which stays in the cache.
        terms = tables[:item, :, item].reshape(-1, scores) @ (got[item] * roots)
        own = deviations[end : (end := end + item)]
        np.einsum("isp,isp->ip", terms.reshape(item, scores, people), got[:item], out=own)
    return deviations.T @ deviations


def _statistics(
    residuals: Floats, df: int, moments: Floats, sampling: Sampling
) -> tuple[float, float]:
    """The plain χ², and the adjusted."""
    plain = float(np.vdot(sampling.precisions, residuals**2)) / 2 * (1 - 1 / sampling.people)
    return plain, max(df + float(np.sqrt(df / moments[1]) * (plain - moments[0])), 0.0)


def _indices(chi_square: float, df: int, null: float, null_df: int, people: float) -> Indices:
    excess, scale = max(chi_square - df, 0.0), df * (people - 1)
    low, high = (float(np.sqrt(_noncentrality(chi_square, df, p) / scale)) for p in (0.95, 0.05))
    # Where the items hardly correlate, there is nothing for a model to improve on.
    related = null > null_df
    return Indices(
        chi_square,
        rmsea=float(np.sqrt(excess / scale)),
        rmsea_interval=(low, high),
        tli=1 - (chi_square / df - 1) / (null / null_df - 1) if related else np.nan,
        cfi=1 - excess / max(null - null_df, excess) if related else np.nan,
    )


def _noncentrality(chi_square: float, df: int, below: float) -> float:
    """The noncentrality at which this share of the distribution lies below the χ²."""
    return float(chndtrinc(chi_square, df, below)) if chndtr(chi_square, df, 0) > below else 0.0
