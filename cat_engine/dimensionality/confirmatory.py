"""Confirmatory factor models of polychoric correlations, by diagonally weighted least squares.

Residuals are measured in standard errors throughout, so no weights appear in the formulas. The
plain χ² treats the correlations as independent. The adjusted one is scaled and shifted to have a
χ²'s mean and variance, given how they vary together (Asparouhov and Muthén, 2010).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csc_array, csr_array
from scipy.special import chndtr, chndtrinc

from cat_engine.bank import Responses
from cat_engine.dimensionality.polychoric import Pairs, Polychorics
from cat_engine.types import Floats, Ints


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


class _Model(NamedTuple):
    loadings: Floats
    correlations: Floats
    residuals: Floats
    """(pairs,), in standard errors."""
    jacobian: "csr_array[np.float64, tuple[int, int]]"
    """(parameters, pairs), in standard errors."""
    converged: bool = False

    @property
    def information(self) -> Floats:
        """J Jᵀ, (parameters, parameters)."""
        return (self.jacobian @ self.jacobian.T).toarray()


def confirm(responses: Responses, table: Polychorics, models: Sequence[Ints]) -> list[Fit | None]:
    """Fit each model, given as every item's factor, (items,).

    The fit is None for a model without degrees of freedom.
    """
    pairs = Pairs(responses, table)
    fitted = [_fit(pairs, factor_of) for factor_of in models]
    bases = [_whitener(model) for model in fitted]
    (null_moments, *moments), variances = _moments(pairs, fitted, bases)
    count, items = len(pairs.observed), len(responses.items)
    null = _statistics(pairs.observed / pairs.errors, count, null_moments, pairs.people)
    fits: list[Fit | None] = []
    for model, basis, own, variance in zip(fitted, bases, moments, variances, strict=True):
        if (df := count - len(basis)) < 1:
            fits.append(None)
            continue
        plain, adjusted = (
            _indices(chi_square, df, baseline, count, pairs.people)
            for chi_square, baseline in zip(
                _statistics(model.residuals, df, own, pairs.people), null, strict=True
            )
        )
        # As in LISREL and lavaan, the mean includes the diagonal's residuals of 0.
        rmsr = float(np.sqrt(((model.residuals * pairs.errors) ** 2).sum() / (count + items)))
        estimates = model.loadings, np.sqrt(variance[:items]), model.correlations
        fits.append(Fit(*estimates, df, rmsr, plain, adjusted, model.converged))
    return fits


def _fit(pairs: Pairs, factor_of: Ints) -> _Model:
    """Minimise Σ ((λᵢ λⱼ φ − rᵢⱼ) / SE)², where φ is the correlation of the two items' factors.

    The parameters are the loadings and then the factors' correlations. `place` is where a pair's φ
    is among them, or 0 for a pair within one factor, whose φ is 1.
    """
    items, factors, count = len(factor_of), int(factor_of.max()) + 1, len(pairs.first)
    upper = np.triu_indices(factors, 1)
    places = np.zeros((factors, factors), np.intp)
    places[upper] = places[upper[::-1]] = items + np.arange(len(upper[0]))
    place = places[factor_of[pairs.first], factor_of[pairs.second]]
    depends_on = np.column_stack([pairs.first, pairs.second, place]).ravel()

    @lru_cache(1)  # SciPy asks for the misfit and the Hessian at a point separately.
    def at(*parameters: float) -> _Model:
        x = np.array(parameters)
        one, other, phi = x[pairs.first], x[pairs.second], np.where(place, x[place], 1)
        slopes = np.array([other * phi, one * phi, one * other * (place > 0)]) / pairs.errors
        entries = slopes.T.ravel(), depends_on, 3 * np.arange(count + 1)
        jacobian = csc_array(entries, shape=(len(x), count)).tocsr()
        residuals = (one * other * phi - pairs.observed) / pairs.errors
        return _Model(x[:items], np.where(places, x[places], 1), residuals, jacobian)

    def misfit(x: Floats) -> tuple[float, Floats]:
        _, _, residuals, jacobian, _ = at(*x)
        return float(residuals @ residuals) / 2, np.asarray(jacobian @ residuals)

    def hessian(x: Floats) -> Floats:
        return at(*x).information

    # A trust region with the Gauss-Newton Hessian is Levenberg and Marquardt's method. On a sparse
    # Jacobian it takes half the time of `least_squares`.
    found = minimize(
        misfit,
        _start(pairs, factor_of),
        method="trust-exact",
        jac=True,
        hess=hessian,
        tol=1e-7 * items * float(np.mean(pairs.errors**-2)),  # Loadings to about six decimals.
        options={"maxiter": 200},
    )
    return at(*found.x)._replace(converged=bool(found.success))


def _start(pairs: Pairs, factor_of: Ints) -> Floats:
    """Loadings of ±0.6, with the signs of each factor's first principal component, so that reversed
    items start on the right side of 0; and the factors' correlations that go with them."""
    observed = np.zeros((len(factor_of),) * 2)
    observed[pairs.first, pairs.second] = observed[pairs.second, pairs.first] = pairs.observed
    pattern = np.zeros((len(factor_of), factor_of.max() + 1))
    for factor in range(pattern.shape[1]):
        own = np.flatnonzero(factor_of == factor)
        component = np.linalg.eigh(observed[np.ix_(own, own)])[1][:, -1]
        pattern[own, factor] = np.copysign(0.6, component * np.copysign(1, component.sum()))
    between = (pattern.T @ observed @ pattern)[np.triu_indices(pattern.shape[1], 1)]
    return np.append(pattern.sum(axis=1), np.copysign(0.5, between))


def _whitener(model: _Model) -> Floats:
    """The matrix, (rank, parameters), that turns the Jacobian's rows into an orthonormal basis."""
    values, vectors = np.linalg.eigh(model.information)
    kept = values > 1e-10 * values.max()
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])).T)


def _moments(
    pairs: Pairs, models: list[_Model], bases: list[Floats]
) -> tuple[Floats, list[Floats]]:
    """tr UΓ and tr (UΓ)², (1 + models, 2), the first row for the model of no correlation;
    and the variances of each model's parameters.

    Γ is the covariance matrix of the correlations, and U projects out what a model can fit.
    Γ has a row for each pair of items, so it is never formed. Both traces are sums over the
    products of two people's deviations. While the people fit in one block every product is taken;
    beyond that, those within random blocks are a sample of them all.
    """
    sums, taken = np.zeros((1 + len(models), 3)), 0
    jacobians = [model.jacobian.astype(np.float32) for model in models]
    variances = [np.zeros(basis.shape[1]) for basis in bases]
    for block in pairs.deviations():
        products = block.T @ block
        absorbed = [
            b.astype(np.float32) @ (j @ block) for j, b in zip(jacobians, bases, strict=True)
        ]
        for variance, basis, part in zip(variances, bases, absorbed, strict=True):
            variance += np.square(basis.T @ part).sum(axis=1)
        for row, left in enumerate([products, *(products - a.T @ a for a in absorbed)]):
            own = left.diagonal().astype(float)
            sums[row] += own.sum(), own @ own, np.square(left).sum(dtype=float) - own @ own
        taken += len(products) * (len(products) - 1)
    people = len(pairs.responses)
    squares = sums[:, 1] + sums[:, 2] * people * (people - 1) / taken
    return np.column_stack([sums[:, 0], squares]), variances


def _statistics(residuals: Floats, df: int, moments: Floats, people: float) -> tuple[float, float]:
    """The plain χ², and the adjusted."""
    plain = float(residuals @ residuals) * (people - 1) / people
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
