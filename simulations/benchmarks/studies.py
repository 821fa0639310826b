"""`simulate` and `compare`: how they scale, and their memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cat_engine as cat
from simulations.benchmarks.harness import Row, random_bank, timed

NAEP = Path(__file__).parents[3] / "shared" / "data" / "naep" / "grade12_bank.csv"
PLAIN = {"stopping": {"max_items": 20}}
# `getrusage` would count the parent's peak too, so this asks Linux for the child's own.
PEAK = r"""
import atexit, re, sys
from cat_engine.cli.app import main
atexit.register(lambda: print(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1]))
main(sys.argv[1:])
"""


def command(*arguments):
    """The seconds and peak megabytes of a first run, with nothing fitted yet."""
    with tempfile.TemporaryDirectory() as home:
        start = time.perf_counter()
        out = subprocess.check_output(
            [sys.executable, "-c", PEAK, *map(str, arguments)],
            env=os.environ | {"CAT_ENGINE_HOME": home},
            stderr=subprocess.DEVNULL,
        )
        return time.perf_counter() - start, int(out.split()[-1]) >> 10


def on_two_cores(job, bank, design, people):
    (one, first), (two, second) = (
        timed(lambda n=n: cat.simulate(bank, design, examinees=people, workers=n), 1)
        for n in (1, 2)
    )
    same = "identical" if first.frame().equals(second.frame()) else "DIFFERENT"
    return Row(f"{job}, two workers", two, "one worker", one, f"{people / two:,.0f}/s; {same}")


def rows():
    plain = cat.Design(**PLAIN)
    shadow = cat.Design(sections=["math"], **PLAIN, content={"test_seconds": 1100})
    yield on_two_cores("2,000 shadow tests", "asvab-like", shadow, 2000)

    imports = [sys.executable, "-c", "import numpy, polars, pydantic, scipy.special, typer, rich"]
    floor, _ = timed(lambda: subprocess.run(imports, check=True))
    with tempfile.TemporaryDirectory() as folder:
        new = Path(folder) / "500 new items.csv"
        cat.save_bank(random_bank(500, seed=5), new)
        jobs = [("compare", name) for name in ("asvab-like", new, *[NAEP] * NAEP.exists())]
        for verb, name, *need in [*jobs, ("design", "asvab-like", "--reliability", 0.95)]:
            seconds, memory = command(verb, "--bank", name, *need)
            job = f"`{verb}` on {Path(name).stem}, first run"
            yield Row(job, seconds, "importing its libraries", floor, f"{memory} MB")

        run = "simulate", "--out", Path(folder) / "out.csv", "--examinees"
        (small, _), (seconds, memory) = command(*run, 100_000), command(*run, 1_000_000)
    yield Row(
        "`simulate --out`, a million", seconds, "ten runs of 100,000", 10 * small, f"{memory} MB"
    )

    def swept(count):
        sweep = {
            "stopping.max_items": [5, 10],
            "scoring.prior_mean": [k / 1000 for k in range(count // 2)],
        }
        return cat.compare(
            bank=large, designs=[plain], forms=[], cuts=[], sweep=sweep, examinees=200
        )

    large = random_bank(5000)
    (few, _), (many, _) = (timed(lambda n=n: swept(n), 1) for n in (20, 200))
    yield Row("A sweep of 200 designs on 5,000 items", many, "ten sweeps of 20", 10 * few)

    running, comparison = timed(cat.compare, 1)
    drawing, html = timed(comparison.report, 1)
    yield Row("The study's report", drawing, "running it", running, f"{len(html) >> 10} kB")
