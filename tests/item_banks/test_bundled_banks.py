"""The bundled banks are well made, and their scripts reproduce them."""

import csv
import re
import runpy
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from cat_engine.bank import Bank, Item

BUNDLED = Path(__file__).parents[2] / "item_banks"
LEAST = {"WK": 210, "PC": 70, "AR": 130, "MK": 130}


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def as_item(row):
    record = row | {name: float(row[name]) for name in ("a", "b", "c", "seconds")}
    record["a"] *= float(record.pop("scaling"))
    return Item.from_record(record)


def options(row):
    return [row[f"option_{letter}"] for letter in "abcd"]


@pytest.fixture(scope="module")
def rows():
    return read(BUNDLED / "practice" / "bank.csv")


@pytest.fixture(params=LEAST)
def strand(request, rows):
    return [row for row in rows if row["content"] == request.param]


@pytest.fixture(scope="module")
def build():
    return SimpleNamespace(**runpy.run_path(str(BUNDLED / "practice" / "build.py")))


def test_every_strand_has_enough_items(rows):
    counts = Counter(row["content"] for row in rows)
    assert counts.keys() == LEAST.keys()
    assert all(counts[content] >= least for content, least in LEAST.items())


def test_the_items_make_a_valid_bank(rows):
    bank = Bank(map(as_item, rows))
    assert bank.sections == ("verbal", "math")
    assert {item.source for item in bank} == {"predicted"}
    assert all(bank.reference_group(section) for section in bank.sections)
    assert len({(item.section, item.reference_group) for item in bank}) == 2


def test_items_are_complete(rows):
    for row in rows:
        assert len(set(options(row)) - {""}) == 4, row["id"]
        assert bool(row["passage"]) == (row["content"] == "PC"), row["id"]
        assert bool(row["word"]) == (row["content"] == "WK"), row["id"]
        assert 1 <= float(row["rating"]) <= 10, row["id"]


def test_every_item_is_explained_without_naming_a_letter(rows):
    for row in rows:
        assert 20 < len(row["explanation"]) < 240, row["id"]
        assert not re.search(r"(?i:option|choice|answer) [A-D]\b|\([A-D]\)", row["explanation"])
        assert row["word"] in row["explanation"].lower(), row["id"]


def test_nothing_hangs_on_a_tiny_character(rows):
    """A terminal draws ² and ³ legibly, but not a longer exponent or a subscript."""
    tiny = re.compile("[¹\u2070-\u209f]|[²³]{2}")
    assert [row["id"] for row in rows if tiny.search(" ".join(row.values()))] == []


def test_nothing_is_asked_twice(rows):
    # Different passages may share a question such as "What is the main idea?".
    asked = Counter((row["passage"] or row["stem"]).casefold() for row in rows)
    asked.update(row["word"] for row in rows if row["word"])
    assert [text for text, count in asked.items() if count > 1] == []


def test_enemy_groups_hold_two_or_three_items(rows):
    sizes = Counter(row["enemy_group"] for row in rows if row["enemy_group"])
    assert set(sizes.values()) <= {2, 3}


def test_position_does_not_give_the_key_away(strand):
    keys = Counter(row["key"] for row in strand)
    assert all(0.22 < keys[letter] / len(strand) < 0.28 for letter in "ABCD")


@pytest.mark.parametrize("pick", [min, max])
def test_length_does_not_give_the_key_away(strand, pick):
    """Always choosing the shortest option, or the longest, does about as well as chance."""
    chances = []
    for row in strand:
        lengths = np.array([len(option) for option in options(row)])
        chosen = lengths == pick(lengths)
        chances.append(chosen["ABCD".index(row["key"])] / chosen.sum())
    assert 0.15 < np.mean(chances) < 0.33


@pytest.mark.parametrize(
    ("name", "anchors", "column"),
    [("math", "naep/math_anchor_items.csv", "id"), ("vocabulary", "vocabulary/items.csv", "item")],
)
def test_every_anchor_is_rated(data, name, anchors, column):
    rated = read(BUNDLED / "practice" / f"{name}_anchor_ratings.csv")
    assert sorted(row["id"] for row in rated) == sorted(row[column] for row in read(data / anchors))


def run_copy(name, tmp_path, *arguments):
    """Run a bank's script in a copy of its folder, and return the bank that it writes."""
    copy = shutil.copytree(BUNDLED / name, tmp_path / name)
    blank = [row | dict.fromkeys("abc", "") for row in read(copy / "bank.csv")]
    with (copy / "bank.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(blank[0]))
        writer.writeheader()
        writer.writerows(blank)
    subprocess.run([sys.executable, copy / "build.py", *arguments], check=True)
    return read(copy / "bank.csv")


def test_build_reproduces_the_practice_bank(data, rows, tmp_path):
    """The anchors' fit stops at a tolerance, so a last digit may round the other way."""
    for built, row in zip(run_copy("practice", tmp_path, data), rows, strict=True):
        numbers = {name: pytest.approx(float(row[name]), abs=0.0011) for name in "abc"}
        assert built | {name: float(built[name]) for name in "abc"} == row | numbers


def test_build_reproduces_the_asvab_like_bank(tmp_path):
    assert run_copy("asvab-like", tmp_path) == read(BUNDLED / "asvab-like" / "bank.csv")


def test_the_2pl_fit_matches_mirt(build, data):
    patterns = np.loadtxt(
        data / "lsat" / "lsat7_patterns.csv", delimiter=",", skiprows=1, dtype=int
    )
    a, b = build.fit_2pl(np.repeat(patterns[:, :5], patterns[:, 5], axis=0).astype(float))
    expected = read(data / "expected" / "lsat7_mirt_2pl.csv")
    assert a == pytest.approx(build.column(expected, "a"), abs=0.005)
    assert b == pytest.approx(build.column(expected, "b"), abs=0.005)


def test_predictions_follow_measured_difficulty(build, data):
    assert all(model.regression.correlation > 0.7 for model in build.models(data).values())


def test_a_true_bank_strays_by_the_residual(build, data, rows):
    truth = build.true_bank(data, seed=1)
    assert np.array_equal(truth.b, build.true_bank(data, seed=1).b)
    assert np.std(truth.b - build.column(rows, "b")) == pytest.approx(0.53, abs=0.05)
    assert (truth.a > build.column(rows, "a") * build.column(rows, "scaling")).all()


@pytest.mark.parametrize("section", ["verbal", "math"])
def test_intervals_cover_when_difficulties_stray(build, data, section):
    covered, _, _ = build.coverage(data, section, banks=30, people=150)
    assert 0.87 < covered.mean() < 0.93
