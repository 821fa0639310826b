"""Predict the `practice` bank's parameters from its ratings, and print the fit.

    python item_banks/practice/build.py DATA [--coverage]

DATA is the folder of reference data. Columns a, b, c and scaling of bank.csv are rewritten in
place. README.md gives the method. Slopes are on scaling 1 until they are written.
"""

import argparse
import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from wordfreq import zipf_frequency

from cat_engine import calibrate
from cat_engine.irt import Parameters, Scorer

HERE = Path(__file__).parent
BANK = HERE / "bank.csv"
SCALING = 1.7  # a logistic curve of slope 1.7 is close to the normal ogive

# Assumptions that the anchors cannot test.
VERBAL_GUESSING = 1 / 4
PC_SLOPE_RATIO = 1.27 / 1.54  # mean PC slope over mean WK slope in the CAT-ASVAB form 5 pools
EXTRAPOLATION_ERROR = 0.5  # the SD of an extrapolated change in b, as a share of that change

# Means and SDs on NAEP's 0 to 500 mathematics scale. README.md gives the sources.
ANCHOR_SCALE = 280, 36
TWELFTH_GRADE = 300, 36

RAREST_ZIPF = 1.0  # where wordfreq's list ends; it gives 0 for anything rarer


class Regression(NamedTuple):
    """Measured difficulty on an intercept, the rating and any further predictors."""

    weights: np.ndarray
    anchors: int
    lowest: float
    highest: float
    """The range of the anchors' ratings."""
    correlation: float
    residual: float
    """The correlation and root-mean-square error of leave-one-out predictions."""

    @classmethod
    def fit(cls, b, rating, *others):
        x = np.column_stack([np.ones(len(b)), rating, *others])
        inverse = np.linalg.pinv(x)
        weights = inverse @ b
        missed = (b - x @ weights) / (1 - np.diag(x @ inverse))
        correlation = np.corrcoef(b - missed, b)[0, 1]
        residual = np.sqrt(np.mean(missed**2))
        return cls(weights, len(b), min(rating), max(rating), correlation, residual)

    def difficulty(self, rating, *others):
        return self.weights @ [1, rating, *others]

    def error(self, rating):
        """The SD of a true difficulty around its prediction."""
        beyond = max(self.lowest - rating, rating - self.highest, 0)
        return np.hypot(self.residual, EXTRAPOLATION_ERROR * self.weights[1] * beyond)


class Model(NamedTuple):
    """How one kind of item gets its parameters."""

    regression: Regression
    a: float
    c: float


class Prediction(NamedTuple):
    """The bank's items in order, before their slopes are flattened."""

    items: Parameters
    residual: np.ndarray
    """The measured error of each b."""
    error: np.ndarray
    """The same, with the allowance for extrapolation."""

    def flattened(self):
        """Each item's curve averaged over its possible true difficulties."""
        a, b, c = self.items.a, self.items.b, self.items.c
        return Parameters.of(a / np.hypot(1, a * self.error / SCALING), b, c)

    def strayed(self, seed, widened=False):
        spread = self.error if widened else self.residual
        b = np.random.default_rng(seed).normal(self.items.b, spread)
        return Parameters.of(self.items.a, b, self.items.c)


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def ratings(name, ids):
    rated = {row["id"]: row for row in read(HERE / f"{name}_anchor_ratings.csv")}
    return column([rated[i] for i in ids], "rating")


def zipf(word):
    return max(zipf_frequency(word, "en"), RAREST_ZIPF)


def fit_2pl(right):
    """Slopes and difficulties by marginal maximum likelihood, with θ standard normal."""
    result = calibrate(right, model="2pl", priors=False, standard_errors=False)
    if not (result.converged and all(item.scored for item in result.bank)):
        raise RuntimeError("the 2PL could not be fitted to every anchor")
    return result.bank.parameters.a, result.bank.parameters.b


def math_model(data):
    anchors = read(data / "naep" / "math_anchor_parameters.csv")
    texts = {row["id"]: row for row in read(data / "naep" / "math_anchor_items.csv")}
    four_options = [row for row in anchors if not texts[row["id"]]["option_e"]]
    rating = ratings("math", [row["id"] for row in anchors])
    (origin, unit), (mean, sd) = ANCHOR_SCALE, TWELFTH_GRADE
    return Model(
        Regression.fit((origin + unit * column(anchors, "b") - mean) / sd, rating),
        a=np.median(column(anchors, "a") * column(anchors, "scaling")) * sd / unit,
        c=np.median(column(four_options, "c")),
    )


def verbal_models(data):
    """The models of Word Knowledge and Paragraph Comprehension."""
    anchors = read(data / "vocabulary" / "items.csv")
    ids = [row["item"] for row in anchors]
    scored = read(data / "vocabulary" / "scored.csv")
    a, b = fit_2pl(np.column_stack([column(scored, i) for i in ids]))
    rating = ratings("vocabulary", ids)
    rarer = [
        min(zipf(row[f"word{bit + 1}"]) for bit in range(5) if int(row["key_mask"]) >> bit & 1)
        for row in anchors
    ]
    return (
        Model(Regression.fit(b, rating, rarer), np.median(a), VERBAL_GUESSING),
        Model(Regression.fit(b, rating), np.median(a) * PC_SLOPE_RATIO, VERBAL_GUESSING),
    )


@cache
def models(data):
    words, paragraphs = verbal_models(data)
    return {"WK": words, "PC": paragraphs, "math": math_model(data)}


def predict(data, rows):
    table = []
    for row in rows:
        regression, a, c = models(Path(data))[
            "math" if row["section"] == "math" else row["content"]
        ]
        rating = float(row["rating"])
        others = [zipf(row["word"])] if row["content"] == "WK" else []
        b = regression.difficulty(rating, *others)
        table.append((a, b, c, regression.residual, regression.error(rating)))
    a, b, c, residual, error = np.array(table).T
    return Prediction(Parameters.of(a, b, c), residual, error)


def true_bank(data, seed, widened=False):
    """`Parameters` that the items of bank.csv, in its order, might really have.

    Slopes are unflattened, and difficulties stray by the measured residual. With `widened` they
    stray further where they are extrapolated.
    """
    return predict(data, read(BANK)).strayed(seed, widened)


def rebuilt(data):
    """The rows of bank.csv with their parameters predicted afresh."""
    rows = read(BANK)
    items = predict(data, rows).flattened()
    return [
        row | {"a": f"{a / SCALING:.3f}", "b": f"{b:.3f}", "c": f"{c:.3f}", "scaling": str(SCALING)}
        for row, a, b, c in zip(rows, items.a, items.b, items.c, strict=True)
    ]


def sit(scorer, truth, theta, rng, length):
    """EAP estimates from tests of maximum information on the scorer's items."""
    signs = np.zeros((len(theta), len(truth)), np.int8)
    people, estimate = np.arange(len(theta)), np.zeros(len(theta))
    for _ in range(length):
        information = scorer.items.information(estimate[:, None])
        chosen = np.where(signs == 0, information, -1).argmax(axis=1)
        right = rng.random(len(theta)) < truth[chosen].probability(theta)
        signs[people, chosen] = np.where(right, 1, -1)
        estimate, se, _ = scorer.estimate(signs)
    return estimate, se


def coverage(data, section, *, banks=200, people=500, length=15, widened=False, flatten=True):
    """For each true bank: how often EAP ± 1.645 SD holds the true θ, the mean SD and the RMSE."""
    rows = read(BANK)
    prediction = predict(data, rows)
    part = np.array([row["section"] == section for row in rows])
    believed = prediction.flattened() if flatten else prediction.items
    scorer = Scorer(believed[part], length=length)
    results = []
    for seed in range(banks):
        rng = np.random.default_rng([seed, 1])
        theta = rng.normal(size=people)
        estimate, se = sit(scorer, prediction.strayed(seed, widened)[part], theta, rng, length)
        miss = np.abs(estimate - theta)
        results.append((np.mean(miss < ndtri(0.95) * se), se.mean(), np.sqrt(np.mean(miss**2))))
    return np.array(results).T


def print_fit(data):
    for name, (fit, a, c) in models(data).items():
        terms = zip(fit.weights, ("", " rating", " Zipf"), strict=False)
        print(
            f"{name}: b = {' '.join(f'{weight:+.3f}{term}' for weight, term in terms)}\n"
            f"  {fit.anchors} anchors rated {fit.lowest} to {fit.highest}; "
            f"leave-one-out r {fit.correlation:.3f}, residual {fit.residual:.3f}\n"
            f"  a {a / SCALING:.3f} on scaling {SCALING} before flattening, c {c:.3f}"
        )


def print_coverage(data):
    cases = {
        "measured residual": {},
        "wider where extrapolated": {"widened": True},
        "slopes not flattened": {"flatten": False},
    }
    for section in ("verbal", "math"):
        for name, options in cases.items():
            covered, se, rmse = coverage(data, section, **options)
            low, high = np.quantile(covered, [0.05, 0.95])
            print(
                f"{section}, {name}: 90% intervals cover {covered.mean():.1%} "
                f"({low:.1%} to {high:.1%} in nine banks of ten); "
                f"SE {se.mean():.3f}, RMSE {rmse.mean():.3f}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds naep/ and vocabulary/")
    parser.add_argument("--coverage", action="store_true", help="also simulate adaptive tests")
    arguments = parser.parse_args()
    try:
        rows = rebuilt(arguments.data)
    except FileNotFoundError as error:
        parser.error(f"{error.filename} is missing")
    with BANK.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    print_fit(arguments.data)
    if arguments.coverage:
        print_coverage(arguments.data)


if __name__ == "__main__":
    main()
