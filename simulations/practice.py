"""How wide the practice test's 90% intervals are, and whether they hold.

    python -m simulations.practice DATA [--people 1000]

DATA is the folder of reference data. No adult has been measured on these items, so the takers are
assumed: like the reference groups (web volunteers, and twelfth-graders in math), or 1 SD higher,
as graduates may be. Each meets a bank whose difficulties stray by the measured residual.
"""

import argparse
import runpy
from collections import defaultdict
from pathlib import Path

import numpy as np

import cat_engine as cat
from cat_engine.api import folders
from cat_engine.delivery import progress
from cat_engine.irt.estimators import Z_90

HERE = folders.BUNDLED / "practice"
FIRST_BANK = "bee6e8cd446113d5a6e3af0afe8485fe"
FIRST_DESIGN = cat.Design(
    stopping={"max_items": 15},
    exposure={"rule": "randomesque", "best": 25},
    content={"proportions": {"WK": 0.7333, "PC": 0.2667, "AR": 0.5, "MK": 0.5}},
    scoring={"prior_sd": 1.5},
)
FIRST_ORIGINS = {"verbal": 0, "math": (300 - 280) / 36}
"""Today's θ of 0 on the first release's scales, whose math was that of eighth-graders."""
SECTIONS = tuple(FIRST_ORIGINS)


def sit(test, seed, truth, theta, exclude=()):
    session, rng = test.start(seed, exclude=exclude), np.random.default_rng([seed, 2])
    chances = {name: truth.probability(theta[name]) for name in SECTIONS}
    while item := session.next_item():
        chance = chances[item.section][test.bank.positions([item.id]).item()]
        session.answer(item.id, correct=bool(rng.random() < chance))
    return session


def interval(test, name, estimate, se, true):
    """Its width in percentile points, and whether it holds."""
    low, high = test.plan.scale.percentile(name, [estimate - Z_90 * se, estimate + Z_90 * se])
    return high - low, abs(estimate - true) < Z_90 * se


def study(data, people, mean):
    """By test and section: the median width and the coverage. Also the share of people, none of
    whom has changed, who are told after a second sitting that they have."""
    build = runpy.run_path(str(HERE / "build.py"))
    files = HERE / "earlier" / f"{FIRST_BANK}.csv", HERE / "bank.csv"
    old, new = (build["predict"](data, build["read"](path)) for path in files)
    first = cat.AdaptiveTest(folders.earlier_bank("practice", FIRST_BANK), FIRST_DESIGN)
    today = cat.AdaptiveTest("practice", "practice")
    short = cat.AdaptiveTest(today.bank, today.design.but(stopping={"max_items": 15}))
    found, changed = defaultdict(list), []
    for seed in range(people):
        theta = dict(
            zip(SECTIONS, np.random.default_rng([seed, 1]).normal(mean, 1, 2), strict=True)
        )
        truth = new.strayed(seed)
        one = sit(today, seed, truth, theta)
        two = sit(today, people + seed, truth, theta, exclude=list(one.answers()))
        sittings = {
            "first release, 30 questions": (first, sit(first, seed, old.strayed(seed), theta)),
            "cut to 30 questions": (short, sit(short, seed, truth, theta)),
            "one sitting of 40": (today, one),
        }
        for name in SECTIONS:
            for label, (test, session) in sittings.items():
                score = session.result().sections[name]
                true = theta[name] + FIRST_ORIGINS[name] * (test is first)
                found[label, name].append(interval(test, name, score.theta, score.se, true))
            estimate, se, _ = progress.together([two, one], name)
            found["two together", name].append(interval(today, name, estimate, se, theta[name]))
            changed.append(progress.change(*(s.result().sections[name] for s in (one, two))) != 0)
    columns = {key: np.array(rows).T for key, rows in found.items()}
    return {key: (np.median(w), held.mean()) for key, (w, held) in columns.items()}, np.mean(
        changed
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds naep/ and vocabulary/")
    parser.add_argument("--people", type=int, default=1000)
    arguments = parser.parse_args()
    for mean in (0, 1):
        figures, changed = study(arguments.data, arguments.people, mean)
        print(f"Mean θ {mean}: a change is wrongly claimed for {changed:.1%}")
        for (label, name), (width, held) in figures.items():
            print(f"  {name:7}{label:29}median {width:.0f} points, covers {held:.1%}")


if __name__ == "__main__":
    main()
