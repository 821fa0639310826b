"""Fit the bundled banks' exposure parameters: `python item_banks/fit_exposure.py [BANK…]`.

Run it after changing a bundled bank or design, or the keys of a design.
"""

import sys

import cat_engine as cat
from cat_engine.adaptive.plan import Plan
from cat_engine.api import folders
from cat_engine.simulation.exposure import fitted

if __name__ == "__main__":
    for bank in sys.argv[1:] or folders.bundled_banks():
        path = folders.bundled_banks()[bank]
        for name in ("standard", "efficient", "screening"):
            design = cat.load_design(name)
            fit = fitted(Plan(cat.load_bank(bank), design), design).exposure.fit
            path.with_name(f"exposure-{name}.json").write_text(fit.model_dump_json() + "\n")
