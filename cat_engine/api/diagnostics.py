"""A calibration's diagnostics as plain values."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cat_engine.calibration import Fit
from cat_engine.calibration.diagnostics import Diagnostics
from cat_engine.calibration.diagnostics.dif import Dif
from cat_engine.calibration.diagnostics.flags import dependent_pairs
from cat_engine.report.calibration import Record


def item_statistics(fit: Fit, found: Diagnostics | None) -> Iterator[tuple[str, Record]]:
    """Each item's id and statistics."""
    blank = [None] * len(fit.status)
    columns = _columns(found) if found else {"proportion": blank, "correlation": blank}
    for j, item in enumerate(fit.responses.items):
        yield item, {name: values[j] for name, values in columns.items()}


def section_statistics(found: Diagnostics) -> Record:
    """What is found of a section as a whole, and of its people."""
    responses, people, pairs, dif = found.fit.responses, found.people, found.pairs, found.dif
    rankings = found.rankings and {
        "models": [ranking._asdict() for ranking in found.rankings.models],
        "between": found.rankings.between,
    }
    return {
        "item_fit_test": found.item_fit_name,
        "reliability": {k: np.asarray(v).tolist() for k, v in found.reliability._asdict().items()},
        "alpha": found.alpha and found.alpha._asdict(),
        "dif": dif and {"reference": dif.reference, "matched_on": dif.matched_on},
        "rankings": rankings,
        "dependent_pairs": [
            {
                "items": [responses.items[pairs.first[k]], responses.items[pairs.second[k]]],
                "q3": float(pairs.q3[k]),
            }
            for k in dependent_pairs(pairs)
        ],
        "misfitting_share": found.misfit_share,
        "misfitting_people": [
            {"id": str(found.ids[i]), "theta": float(people.theta[i]), "fit": float(people.fit[i])}
            for i in found.misfitting
        ],
    }


def _columns(found: Diagnostics) -> dict[str, list[Any]]:
    test, drift = found.item_fit, found.drift
    arrays = found.classical.right._asdict() | found.mean_squares._asdict()
    arrays |= {"fit": test.statistic, "fit_df": test.df, "fit_p": test.p, "fit_size": test.size}
    if (highest := found.fit.max_score).max() > 1:
        arrays["mean"] = found.classical.right.proportion * highest
        for score, counts in enumerate(found.classical.counts):
            arrays[f"n_{score}"] = np.where(score <= highest, counts, np.nan)
    if np.isfinite(drift.p).any():
        arrays |= {"drift_gap": found.gap, "drift_p": drift.p, "drift_size": drift.size}
    columns = {name: values.tolist() for name, values in arrays.items()}
    if found.dif:
        columns |= _dif_columns(found.dif)
    if found.classical.options is not None:
        columns["options"] = [_options(found, j) for j in range(len(found.fit.status))]
    return columns


def _dif_columns(dif: Dif) -> dict[str, list[Any]]:
    """Those of the focal group that differs most and, if there are several, a list of them all."""
    arrays = {
        "group": np.broadcast_to(np.array(dif.focal)[:, None], dif.mh.delta.shape),
        **dif.mh._asdict(),
        "p": dif.mh.p,
        "class": dif.mh.ets_class,
        "slope_chi_square": dif.curves.slope**2,
        "slope_p": dif.curves.slope_p,
    }
    items = [
        [dict(zip(arrays, values, strict=True)) for values in zip(*item, strict=True)]
        for item in zip(*(values.T.tolist() for values in arrays.values()), strict=True)
    ]
    most = [groups[place] for groups, place in zip(items, dif.most, strict=True)]
    columns = {f"dif_{k}": [own[k] if own["class"] else None for own in most] for k in arrays}
    if len(dif.focal) > 1:
        columns["dif"] = [[own for own in groups if own["class"]] for groups in items]
    return columns


def _options(found: Diagnostics, item: int) -> list[Record]:
    shares, key = found.classical.options, found.classical.key
    assert shares is not None and key is not None
    rows = zip(shares.proportion[item].tolist(), shares.correlation[item].tolist(), strict=True)
    return [
        {"option": label, "key": bool(k == key[item]), "proportion": share, "correlation": r}
        for k, (label, (share, r)) in enumerate(zip(found.fit.responses.options, rows, strict=True))
        if share > 0
    ]
