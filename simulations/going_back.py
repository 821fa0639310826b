"""What going back costs: the length at which a multistage test is as reliable as an adaptive one.

    python -m simulations.going_back [BANK ...]

Both keep the bank's strands in proportion. Without exposure control the adaptive test is set
against one panel; with its cap of a third, against three parallel ones.
"""

import sys

import numpy as np

import cat_engine as cat

LENGTHS = (26, 32, 38, 46, 56)


def reliability(bank, design, examinees):
    return cat.simulate(bank, design, examinees=examinees, keep="summary").metrics["reliability"]


def matching_length(bank, adaptive, shape, panels, examinees, lengths=LENGTHS):
    """The reliabilities of the adaptive test and of panels of the first length, and the length at
    which panels match it. That is None if none of the lengths, or of the bank's items, will do."""
    target, found = reliability(bank, adaptive, examinees), []
    for length in lengths:
        try:
            built = cat.assemble_panels(bank, shape, design=adaptive, length=length, panels=panels)
        except cat.InputError:
            break
        found.append(reliability(bank, built.design, examinees))
        if found[-1] >= target:  # Information, 1 / (1 - reliability), is nearly linear in length.
            information = 1 / (1 - np.array([target, *found]))
            return (
                target,
                found[0],
                np.interp(information[0], information[1:], lengths[: len(found)]),
            )
    return target, found[0], None


def main(banks, examinees=50_000):
    capped = cat.load_design("standard").but(tryout=None)
    print("| Bank | Exposure | Adaptive, 26 items | Shape | Multistage, 26 | Items to match |")
    print("|---|---|--:|---|--:|--:|")
    for bank in map(cat.load_bank, banks):
        for words, design, panels in (("Any", capped.but(exposure="none"), 1), ("1/3", capped, 3)):
            for shape in ("1-2", "1-3-3"):
                target, same, length = matching_length(bank, design, shape, panels, examinees)
                needed = f"{length:.0f}" if length else "out of reach"
                print(f"| {bank.name} | {words} | {target:.3f} | {shape} | {same:.3f} | {needed} |")


if __name__ == "__main__":
    main(sys.argv[1:] or ["asvab-like"])
