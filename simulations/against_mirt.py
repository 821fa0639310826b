"""Calibration beside R mirt 1.46.1 on real partial-credit, rating and two-group data.

    python -m simulations.against_mirt [--data ../shared/data]

The folder holds the answers and, in `expected/`, mirt's fits. Neither is part of the project.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import polars as pl

import cat_engine as cat

GUESSED = ["M032166", "M032721", "M032626", "M032595", "M032673"]
MOMENTS = ("mean", "variance", "se_mean", "se_variance")
SETTINGS = {
    "anxiety_mirt_grm": {"model": "grm"},
    "bfi_A_unreversed_mirt_grm": {"model": "grm"},
    "bfi_N_mirt_gpcm": {"model": "gpcm"},
    "bfi_N_mirt_grm": {"model": "grm"},
    "bfi_N_mirt_grm_two_groups": {"model": "grm"},
    "kolen_brennan_mirt_2pl_two_groups": {"model": "2pl"},
    "science_attitudes_mirt_gpcm": {"model": "gpcm"},
    "science_attitudes_mirt_grm": {"model": "grm"},
    "science_attitudes_mirt_pcm": {"model": "pcm"},
    "timss_aus_twn_mirt_2pl_gpcm": {"model": "gpcm"},
    "timss_aus_twn_mirt_2pl_gpcm_two_groups": {"model": "gpcm"},
    "timss_aus_twn_mirt_3pl_gpcm": {
        "model": "3pl+gpcm",
        "multiple_choice": GUESSED,
        "priors": cat.Priors(None, None, (-1.4, 0.5)),
    },
    "timss_aus_twn_mirt_pcm": {"model": "pcm"},
}


def two_forms(folder):
    """Kolen and Brennan's forms as one table. Every third item is common."""
    forms = []
    for form in "YX":
        table = pl.read_csv(folder / f"responses_{form}.csv")
        table.columns = [f"{form if n % 3 else 'C'}{n}" for n in range(1, 37)]
        forms.append(table.with_columns(group=pl.lit(form)))
    return pl.concat(forms, how="diagonal")


def compare(name, data):
    """Pairs of ours and mirt's: the log-likelihood, the number of parameters, and the estimates
    and standard errors of the items and of the groups' means and variances."""
    theirs = json.loads((data / "expected" / "mirt_fits.json").read_text())[name]
    expected = pl.read_csv(data / "expected" / f"{name}.csv")
    ids, groups = expected["id"].to_list(), [group["group"] for group in theirs["groups"]]
    if name.startswith("kolen"):
        table = two_forms(data / "kolen-brennan")
    else:
        table = pl.read_csv(data / theirs["responses"])
    scores = table[ids].to_numpy()
    responses = cat.Responses(
        tuple(ids),
        np.nan_to_num(np.where(scores == 0, -1, scores)).astype(np.int8),
        groups=table["group"].to_numpy() if len(groups) > 1 else np.full(len(table), "all"),
    )
    settings = {"priors": False, "reference_group": groups[0]} | SETTINGS[name]
    result = cat.calibrate(responses, **settings)
    fit, found = result.sections["main"].fit, result.frame()
    found = found.with_columns(
        pl.coalesce(pl.col(f"^{kind}b1?$")).alias(f"{kind}b1") for kind in ("", "se_")
    )
    names = [column for column in expected.columns if column[0] in "abc"]
    values, errors = (
        [table[[kind + n for n in names]].cast(float).to_numpy() for table in (found, expected)]
        for kind in ("", "se_")
    )
    moments, spreads = (
        np.array([own[g] for g in groups]) for own in (fit.populations, fit.population_errors)
    )
    spreads[:, 1] *= 2 * moments[:, 1]  # mirt gives variances
    moments[:, 1] **= 2
    stated = np.hsplit(
        np.array([[g.get(name, np.nan) for name in MOMENTS] for g in theirs["groups"]]), 2
    )
    return {
        "converged": result.converged,
        "log_likelihood": (fit.log_likelihood, theirs["log_likelihood"]),
        "parameters": (fit.free_parameters, theirs["parameters"]),
        "values": tuple(map(np.append, values, (moments, stated[0]))),
        "errors": tuple(map(np.append, errors, (spreads, stated[1]))),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    data = parser.parse_args().data
    print("| Fit | Log-likelihood | Less mirt's | Largest gap: estimates | Standard errors |")
    print("|---|--:|--:|--:|--:|")
    for name in SETTINGS:
        found = compare(name, data)
        ours, theirs = found["log_likelihood"]
        gap = np.nanmax(abs(np.subtract(*found["values"])))
        errors = np.nanmax(abs(np.divide(*found["errors"]) - 1))
        cells = (
            f"{ours:,.3f}",
            f"{ours - theirs:+.4f}",
            f"{gap:.4f}",
            f"{errors:.2%}",
        )
        print(f"| {name.replace('_mirt', '')} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
