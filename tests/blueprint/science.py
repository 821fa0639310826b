"""TestDesign's science pool, read without the product's converters so as to check the engine."""

import csv
import re

from cat_engine.bank import Bank, Item

LENGTH = 30


def _table(folder, name):
    with (folder / "science-pool" / f"{name}_science_1000.csv").open() as file:
        return list(csv.DictReader(file))


def science_bank(folder):
    """The 3PL items."""
    pairs = zip(_table(folder, "itempool"), _table(folder, "itemattrib"), strict=True)
    return Bank(
        Item(about.pop("ID"), "main", "", *(float(row[f"PAR{k}"]) for k in "123"), attributes=about)
        for row, about in pairs
        if row["MODEL"] == "3PL"
    )


def science_content(folder):
    """Every constraint but the order, C32."""
    content = {"counts": [], "enemies": [], "all_or_none": [], "required": [], "excluded": []}
    lists = {"Enemy": "enemies", "AllOrNone": "all_or_none"}
    for row in _table(folder, "constraints"):
        where, kind = _condition(row["CONDITION"]), row["TYPE"]
        if kind == "Number":
            limits = {"min": int(row["LB"]), "max": int(row["UB"])}
            content["counts"].append({"name": row["CONSTRAINT_ID"], "where": where, **limits})
        elif kind in lists:
            content[lists[kind]].append(where["id"])
        elif kind == "Include":
            content["required"] += where["id"]
        elif kind == "Exclude":
            content["excluded"].append(where)
    return content


def _condition(text):
    where = {}
    for column, sign, value in re.findall(r"(\w+) (==|%in%|>=|<) ([^&]+)", text):
        if sign in (">=", "<"):
            where[column] = {"min" if sign == ">=" else "below": float(value)}
        else:
            where[column.replace("ID", "id")] = re.findall(r"\w+", value.removeprefix("c("))
    return where
