"""Print the benchmark table: `python -m simulations.benchmarks [MODULE ...]`."""

import compileall
import os
import pkgutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            return (
                f"{seconds / size:,.{0 if seconds / size >= 100 else 1 if size < 1 else 2}f} {unit}"
            )


def main(names):
    compileall.compile_dir(Path(__file__).parents[2] / "cat_engine", quiet=1)  # As pip would.
    found = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    print("| Job | cat-engine | Baseline | Its time | Ratio | Accuracy, notes |")
    print("|---|--:|---|--:|--:|---|")
    for name in names or [name for name in found if name not in ("harness", "__main__")]:
        for row in import_module(f"simulations.benchmarks.{name}").rows():
            ratio = row.baseline_seconds / row.seconds
            times = duration(row.seconds), row.baseline, duration(row.baseline_seconds)
            cells = row.job, *times, f"{float(f'{ratio:.3g}'):,g}×", row.accuracy
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["CAT_ENGINE_HOME"] = home
        main(sys.argv[1:])
