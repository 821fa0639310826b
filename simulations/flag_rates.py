"""How often each of `calibrate`'s flags is raised on sound items, and on planted faults.

    python -m simulations.flag_rates [--replications 20]

People in two groups, half an SD apart, answer four-option 3PL items, or items scored 0 to 4 under
the graded or the partial credit model. Each design is run once with nothing wrong, and once with
one item for each fault. For an item with several scores, the miskey is a reversal.
"""

import argparse
from dataclasses import replace

import numpy as np

import cat_engine as cat
from cat_engine.irt.estimators import as_answers
from simulations.benchmarks.harness import random_bank

FAULTS = {"miskey": 0, "weak": 1, "misfit": 2, "drift": 3, "dif": 4, "dependence": 5}
FAULTS["non-uniform"] = 7
DESIGNS = {
    "one form, 500 × 30": (500, 30, 30, False),
    "one form, 3,000 × 30": (3000, 30, 30, False),
    "booklets, 6,000 × 30 of 90": (6000, 90, 30, False),
    "adaptive, 6,000 × 20 of 150": (6000, 150, 20, True),
    "graded, 750 × 20": (750, 20, 20, False, "grm"),
    "graded, 3,000 × 12": (3000, 12, 12, False, "grm"),
    "partial credit, booklets, 4,000 × 15 of 30": (4000, 30, 15, False, "gpcm"),
}
CHEATS = 0.02  # the share of people who know the hardest fifth of the keys when faults are planted


def answers_to_all(bank, people, faulty, rng):
    """Each person's group and chosen options from 1, of which 1 is the key: (people, items)."""
    focal = rng.random(people) < 0.4
    theta = rng.standard_normal(people) - 0.5 * focal
    items = bank.parameters
    chance = items.probability(theta[:, None])
    if faulty:
        chance[:, 1] = 0.4
        chance[:, 2] = chance[:, 2] * np.where(theta > 1, 0.5, 1)  # it misleads the ablest
        chance[:, 3] = items[3].probability(theta + 0.5)
        chance[:, 4] = items[4].probability(theta - 0.6 * focal)
        chance[:, 7] = items[7].probability(theta * np.where(focal, 0.4, 1))
        chance[: int(people * CHEATS), items.b > np.quantile(items.b, 0.8)] = 1
    right = rng.random(chance.shape) < chance
    if faulty:
        right[:, 5] = np.where(rng.random(people) < 0.4, right[:, 6], right[:, 5])
    choices = np.where(right, 1, rng.integers(2, 5, right.shape)).astype(np.int8)
    if faulty:
        choices[:, 0] = np.array([0, 2, 1, 3, 4])[choices[:, 0]]
    return np.where(focal, "focal", "reference"), choices


def scores_on_all(items, people, faulty, rng):
    """Each person's group and scores, (people, items). Cheats here answer at random."""
    focal = rng.random(people) < 0.4
    theta = np.tile((rng.standard_normal(people) - 0.5 * focal)[:, None], len(items))
    if faulty:
        theta[:, 1] = rng.standard_normal(people)
        theta[:, 2] *= np.where(theta[:, 2] > 1, -0.5, 1)
        theta[:, 3] += 0.5
        theta[:, 4] -= 0.6 * focal
        theta[:, 7] *= np.where(focal, 0.4, 1)
    scores = items.draw(theta, rng.random(theta.shape))
    if faulty:
        scores[:, 0] = 4 - scores[:, 0]
        scores[:, 5] = np.where(rng.random(people) < 0.4, scores[:, 6], scores[:, 5])
        careless = scores[: int(people * CHEATS)]
        careless[:] = rng.integers(5, size=careless.shape)
    return np.where(focal, "focal", "reference"), scores


def in_booklets(people, size, length, rng):
    booklet = rng.integers(6, size=people)[:, None] * size // 6
    return (np.arange(size) - booklet) % size < length


def scored_sample(design, faulty, seed):
    """Partial credit items have their steps in any order, which is no fault."""
    people, size, length, _, model = design
    rng = np.random.default_rng(seed)
    steps = rng.normal(0, 0.4, (size, 1)) + np.linspace(-1.5, 1.5, 4)
    slopes = rng.uniform(1.2, 3.5, size)
    steps[:8], slopes[:8] = steps[:8] - steps[:8].mean(axis=1, keepdims=True), 2
    if model == "gpcm":
        steps, slopes = rng.permuted(steps, axis=1) / 2, slopes / 3
    rows = enumerate(zip(slopes, steps, strict=True), 1)
    bank = cat.Bank(cat.Item(str(n), a=a, model=model, steps=own) for n, (a, own) in rows)
    groups, scores = scores_on_all(bank.parameters, people, faulty, rng)
    answers = as_answers(scores, in_booklets(people, size, length, rng))
    return bank, cat.Responses(bank.ids, answers, groups=groups)


def sample(design, faulty, seed):
    """A bank whose first eight items are of middling difficulty, and responses to it."""
    if design[4:]:
        return scored_sample(design, faulty, seed)
    people, size, length, adaptive = design
    rng = np.random.default_rng(seed)
    drawn = random_bank(size, seed).items
    bank = cat.Bank(replace(i, a=1.7, b=0.0, c=0.2) if n < 8 else i for n, i in enumerate(drawn))
    groups, choices = answers_to_all(bank, people, faulty, rng)
    if adaptive:
        test = cat.Design(stopping={"max_items": length}, exposure={"rule": "randomesque"})
        run = cat.simulate(bank, test, responses=(choices == 1).astype(np.int8), keep="answers")
        shown = np.zeros(choices.shape, bool)
        shown[:, bank.positions(run.responses.items)] = run.responses.dense() != 0
        choices *= shown
    else:
        choices *= in_booklets(people, size, length, rng)
    signs = np.where(choices == 1, 1, -np.sign(choices)).astype(np.int8)
    return bank, cat.Responses(
        bank.ids, signs, groups=groups, choices=choices, options=tuple("ABCD")
    )


def flagged(bank, responses):
    """The items flagged by kind, and each person's misfit. Drift is against the true bank."""
    model = bank.items[0].model or "3pl"
    fitted = cat.calibrate(responses, model=model, standard_errors=False).sections["main"]
    checked = cat.diagnose(responses, bank).sections["main"]
    flags = [*fitted.flags, *(flag for flag in checked.flags if flag.kind == "drift")]
    kinds = [("non-uniform" if "non-uniform" in f.text else f.kind, f.item) for f in flags]
    kinds = [("miskey" if kind == "reversed" else kind, item) for kind, item in kinds]
    found = {kind: {int(item) - 1 for own, item in kinds if own == kind} for kind in FAULTS}
    # A flat item may instead be refused an estimate.
    found["weak"] |= set(np.flatnonzero(~fitted.fit.usable & (fitted.fit.answers >= 100)))
    return found, np.isin(np.arange(len(responses)), fitted.diagnostics.misfitting)


def rates(design, seeds):
    """For each kind of flag, the false-alarm rate per item (or person) and the power."""
    sound, planted = ([flagged(*sample(design, f, seed)) for seed in seeds] for f in (False, True))
    table = {
        kind: (
            np.mean([len(found[kind]) for found, _ in sound]) / design[1],
            np.mean([item in found[kind] for found, _ in planted]),
        )
        for kind, item in FAULTS.items()
    }
    cheats = [misfit[: int(design[0] * CHEATS)] for _, misfit in planted]
    return table | {"person": (np.mean([misfit for _, misfit in sound]), np.mean(cheats))}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replications", type=int, default=20)
    parser.add_argument("--only", default="", help="the designs whose names hold this")
    arguments = parser.parse_args()
    seeds = range(arguments.replications)
    print("| False alarms / power |", " | ".join([*FAULTS, "person"]), "|\n|---|" + "--:|" * 8)
    for name, design in DESIGNS.items():
        if arguments.only not in name:
            continue
        cells = (f"{alarms:.1%} / {power:.0%}" for alarms, power in rates(design, seeds).values())
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
