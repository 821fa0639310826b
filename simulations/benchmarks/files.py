"""Reading banks and responses, and scoring them."""

import csv
import subprocess
import sys
import tempfile
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import cat_engine as cat
from cat_engine.api.folders import bundled_banks
from cat_engine.irt import Scorer
from simulations.benchmarks.harness import Row, mirt_model, random_answers, random_bank, timed

# Peak memory is a property of a whole process, so each is measured in one of its own.
_MEASURED = """
import sys
from cat_engine.cli.app import main
try:
    main(sys.argv[1:])
except SystemExit as stop:
    assert not stop.code
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""
_BY_HAND = """
import sys, numpy as np, polars as pl
from cat_engine.irt import Parameters, Scorer
answers = pl.read_csv(sys.argv[1]).drop("id").cast(pl.Int8).to_numpy(order="c")
Scorer(Parameters.of(*np.load(sys.argv[2]))).estimate(2 * answers - 1)
"""
_DOT = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
_QTI = """<assessmentItem identifier="{item.id}">
<responseDeclaration identifier="R" cardinality="single">
<correctResponse><value>A</value></correctResponse></responseDeclaration>
<itemBody><p>{item.stem}</p><choiceInteraction responseIdentifier="R">
<simpleChoice identifier="A">Yes</simpleChoice><simpleChoice identifier="B">No</simpleChoice>
</choiceInteraction></itemBody></assessmentItem>"""


def command(*arguments):
    """The seconds and peak megabytes of `cat-engine` with these arguments."""
    call = [sys.executable, "-c", _MEASURED, *map(str, arguments)]
    seconds, done = timed(lambda: subprocess.run(call, check=True, capture_output=True, text=True))
    return seconds, int(done.stdout.split()[-1]) / 1024


def scoring_arrays():
    import mirt

    bank = random_bank(55)
    model = mirt_model(bank)
    for people in (1_000, 100_000):
        answers = random_answers(bank, people)[1]
        ours, scores = timed(lambda x=answers: cat.score(x, bank), 7)
        theirs, peer = timed(lambda x=answers: mirt.fscores(model, x, "EAP", n_quadpts=61), 7)
        gap = np.abs(scores["theta"].to_numpy() - peer.theta).max()
        job = f"`cat.score`, EAP, array of {people:,} × 55"
        yield Row(job, ours, "mirt `fscores`, 61 nodes", theirs, f"θ differs by at most {gap:.4f}")


def scoring_files(folder):
    bank, file, out = random_bank(55), folder / "wide.csv", folder / "scores.csv"
    cat.save_bank(bank, folder / "bank.csv")
    np.save(folder / "abc.npy", [bank.parameters.a, bank.parameters.b, bank.parameters.c])
    by_hand = [sys.executable, "-c", _BY_HAND, file, folder / "abc.npy"]
    for people in (10_000, 1_000_000):
        answers = np.vstack([random_answers(bank, 10_000, n)[1] for n in range(people // 10_000)])
        frame = pl.DataFrame(answers, list(bank.ids))
        frame.select(pl.format("p{}", pl.int_range(people)).alias("id"), pl.all()).write_csv(file)
        reading = timed(lambda: pl.read_csv(file).height)[0]
        scoring, direct = timed(lambda x=2 * answers - 1: Scorer(bank.parameters).estimate(x))
        floor = "Polars' `read_csv` + scoring alone", reading + scoring
        ours, scores = timed(lambda: cat.score(file, bank))
        gap = np.abs(scores["theta"].to_numpy() - direct.theta).max()
        note = f"reading {reading:.2f} s, scoring {scoring:.2f} s; θ differs by {gap:.0e}"
        yield Row(f"`cat.score`, CSV of {people:,} × 55", ours, *floor, note)
        ours, peak = command("score", file, "--bank", folder / "bank.csv", "--out", out)
        note = f"with start-up and writing the scores; {peak:.0f} MB"
        job = f"`score --out`, CSV of {people:,} × 55"
        if people == 1_000_000:  # On a small file this would only compare start-up with none.
            yield Row(job, ours, *floor, note)
        process = timed(lambda: subprocess.run(by_hand, check=True))[0]
        yield Row(
            job, ours, "a Python process that reads and scores, and writes nothing", process, note
        )


def long_table(folder, people=100_000, length=30, items=2_000):
    bank, file, rng = random_bank(items), folder / "long.csv", np.random.default_rng(2)
    cat.save_bank(bank, folder / "pool.csv")
    given = (rng.integers(items, size=(people, 1)) + 61 * np.arange(length)) % items + 1
    table = {"id": np.arange(people).repeat(length), "item": given.ravel()}
    pl.DataFrame(table | {"response": rng.integers(2, size=given.size)}).write_csv(file)
    reading = timed(lambda: pl.read_csv(file, infer_schema=False).height)[0]
    ours, responses = timed(lambda: cat.load_responses(file))
    peak = command("score", file, "--bank", folder / "pool.csv", "--out", folder / "s.csv")[1]
    job = f"`cat.load_responses`, long CSV of {people:,} × {length} of {items:,}"
    note = f"{responses.signs.nnz:,} answers; `score` peaks at {peak:.0f} MB"
    yield Row(job, ours, "Polars' `read_csv`, as text", reading, note)


def ratings(folder, people=200_000, items=55):
    file, rng = folder / "ratings.csv", np.random.default_rng(3)
    pl.DataFrame(rng.integers(1, 6, (people, items), np.int8)).write_csv(file)
    reading = timed(lambda: pl.read_csv(file).height)[0]
    ours = timed(lambda: cat.load_responses(file, coded_from=1, reverse="column_0:column_9"))[0]
    job = f"`cat.load_responses`, CSV of {people:,} × {items} ratings, ten reversed"
    yield Row(job, ours, "Polars' `read_csv`", reading)


def banks(folder):
    for items, kinds in ((500, ("csv", "xlsx")), (100_000, ("csv", "parquet", "xlsx"))):
        building, bank = timed(lambda count=items: random_bank(count))
        floor = "building the bank from arrays", building
        for file in (folder / f"bank.{kind}" for kind in kinds):
            cat.save_bank(bank, file)
            ours, loaded = timed(lambda path=file: cat.load_bank(path))
            job = f"`cat.load_bank`, {items:,} items, {file.suffix}"
            yield Row(job, ours, *floor, "the same bank" if loaded == bank else "ANOTHER BANK")
        ours, findings = timed(lambda: cat.check_bank(folder / "bank.csv"))
        yield Row(f"`cat.check_bank`, {items:,} items", ours, *floor, f"{len(findings)} findings")
    plain = timed(lambda: [dict.fromkeys(cat.Item.__slots__) for _ in bank])[0]
    yield Row(f"Building a bank of {items:,} items", building, "as many dicts of 27 keys", plain)
    ours, bank = timed(lambda: cat.load_bank("practice"), 9)
    lines = bundled_banks()["practice"].read_text("utf-8").splitlines(keepends=True)
    reading = timed(lambda: list(csv.DictReader(lines)), 9)[0]
    yield Row(f"`cat.load_bank`, `practice`, {len(bank)} items", ours, "`csv.DictReader`", reading)


def questions(folder, items=3_000):
    """The same questions as a CSV file, as a workbook with pictures, and as a QTI package."""
    question = {"b": 0, "options": ("Yes", "No"), "key": "A"}
    plain = [cat.Item(f"q{n}", stem=f"Is it {n}?", **question) for n in range(items)]
    cat.save_bank(cat.Bank(plain), folder / "questions.csv")
    floor = "the questions from CSV", timed(lambda: cat.load_bank(folder / "questions.csv"))[0]
    pictured = cat.Bank(replace(item, picture=_DOT, alt="A dot") for item in plain)
    cat.save_bank(pictured, folder / "pictures.xlsx")
    with zipfile.ZipFile(folder / "qti.zip", "w", zipfile.ZIP_DEFLATED) as package:
        for item in plain:
            package.writestr(f"{item.id}.xml", _QTI.format(item=item))
    for file, what in (("pictures.xlsx", "pictures in an .xlsx"), ("qti.zip", "QTI items")):
        with warnings.catch_warnings(action="ignore"):  # The QTI items have no parameters.
            ours, bank = timed(lambda name=file: cat.load_bank(folder / name))
        yield Row(f"`cat.load_bank`, {len(bank):,} {what}", ours, *floor)


def rows():
    yield from scoring_arrays()
    with tempfile.TemporaryDirectory() as folder:
        for part in (scoring_files, long_table, ratings, banks, questions):
            yield from part(Path(folder))
