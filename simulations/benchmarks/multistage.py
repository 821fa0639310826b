"""Assembling and simulating multistage tests."""

import cat_engine as cat
from simulations.benchmarks.harness import Row, random_bank, timed

LENGTH = 30


def rows():
    adaptive = cat.Design(stopping={"max_items": LENGTH})
    for items, panels in ((500, 1), (500, 5), (5_000, 1)):
        yield assembling(random_bank(items), adaptive, panels)
    bank = random_bank(500)
    for routing in ("theta", "information"):
        design = cat.assemble_panels(bank, design=adaptive, routing=routing).design
        yield simulating(bank, design, adaptive, routing, 100_000)


def assembling(bank, base, panels):
    ours, built = timed(lambda: cat.assemble_panels(bank, design=base, panels=panels))
    forms = 1 + 2 * panels
    floor, _ = timed(lambda: cat.assemble(bank, "parallel", forms=forms, length=LENGTH), repeats=1)
    job = f"Assemble {panels} 1-3-3 panel{'s' * (panels > 1)} of {LENGTH} from {len(bank):,} items"
    accuracy = f"reliability {built.trial.metrics['reliability']:.3f}"
    return Row(job, ours, f"our {forms} parallel forms", floor, accuracy)


def simulating(bank, design, adaptive, routing, people):
    def run(own):
        return cat.simulate(bank, own, examinees=people, keep="summary", workers=1).metrics["rmse"]

    (ours, rmse), (floor, least) = timed(lambda: run(design)), timed(lambda: run(adaptive))
    job = f"Simulate {people:,} 1-3-3 tests of {LENGTH}, routed by {routing}, one core"
    return Row(job, ours, "our maximum information", floor, f"RMSE {rmse:.3f} against {least:.3f}")
