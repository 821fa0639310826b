"""The three banks on which catR's results were recorded, read without the product's readers."""

import csv
from functools import cache

import numpy as np

from cat_engine.bank import Bank, Item

BANKS = {
    "fatigue": "promis/fatigue_bank.csv",
    "cat_pav": "cat-pav/bank.csv",
    "naep_science": "naep/grade8_science_bank.csv",
}


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@cache
def real_bank(data, name):
    return Bank(map(_item, rows(data / BANKS[name])), name)


def patterns(data, name):
    """Each person's scores, in the bank's order."""
    ids = real_bank(data, name).ids
    people = rows(data / f"expected/{name}_patterns.csv")
    return {row["id"]: np.array([int(row[item]) for item in ids]) for row in people}


def _item(row):
    def numbered(letter):
        return [float(row[name]) for k in range(1, 5) if row.get(name := f"{letter}{k}")]

    a, model = float(row["a"]) * float(row["scaling"]), row["model"].lower()
    if model == "3pl":
        return Item(row["id"], a=a, b=float(row["b"]), c=float(row["c"]))
    steps = numbered("b") or [float(row["b"]) - d for d in numbered("d")]
    return Item(row["id"], content=row.get("content", ""), a=a, model=model, steps=steps)
