"""Over random designs, a live, a resumed, a rescored and a simulated test, and `score`, all report
the same things. A new design key belongs in `random_design`."""

import random
import warnings
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import cat_engine as cat
from cat_engine.adaptive.events import TimedOut
from cat_engine.adaptive.scores import COPIES
from cat_engine.api.conditions import Sampler
from cat_engine.irt import Uncertainty
from cat_engine.simulation.examinees import Block
from tests.adaptive.kit import make_bank

GRADES = {
    "cohorts": [
        {
            "group": str(grade),
            "scales": {
                name: {"scores": [shift - 3, shift, shift + 3], "percentiles": [1, 50, 99]}
                for name in ("a", "b", "c", "composite")
            },
        }
        for grade, shift in ((3, -0.5), (4, 0.5))
    ]
}


UNCERTAIN = {"uncertainty": Uncertainty(0.08, 0.09, 0.15, -0.02, 0.02, -0.05, 0.004, 0.007)}
MIXED = {}
KNOWLEDGE = [{}, MIXED, UNCERTAIN, UNCERTAIN | {"source": "provisional"}]


def with_steps(item, n):
    """Every third item gets partial credit, with disordered steps, and every third is graded."""
    steps = {"gpcm": (item.b + 0.6, item.b - 0.6), "grm": (item.b - 1.5, item.b, item.b + 1.5)}
    if (model := ("", "gpcm", "grm")[n // 3 % 3]) == "":
        return item
    return replace(item, model=model, steps=steps[model], b=None, c=0, options=(), key="")


def random_bank(pick, knowledge):
    sections = ("a", "b", "c")[: pick([1, 1, 2, 3])]
    group = pick(["", "adults"])
    items = make_bank(pick([24, 90]), sections, tryouts=3)
    if knowledge is MIXED:
        items = [with_steps(item, n) if item.scored else item for n, item in enumerate(items)]
    items = [replace(item, **knowledge) if item.scored else item for item in items]
    return cat.Bank(
        replace(item, content=f"{item.section}{n // len(sections) % 2}", reference_group=group)
        for n, item in enumerate(items)
    )


def random_design(pick, bank):
    norms = pick([None, None, GRADES])
    scale = pick([{}, {"slope": 100, "intercept": 500, "min": 300, "max": 700, "step": 10}])
    units = [("theta", -0.4, 0.3), ("percent", 45, 70)]
    units += [("scaled", 460, 540)] * bool(scale) + [("percentile", 30, 60)] * bool(norms)
    unit, low, high = pick(units)
    levels = [{"name": "Low"}, {"name": "Mid", unit: low}, {"name": "High", unit: high}]
    scale = scale | {"levels": pick([levels, levels, "afqt", None])}
    scale["subscores"] = pick([(), "content"])
    cuts = pick([(), (31, 50)])
    stopping = pick(
        [
            {"max_items": 6},
            {"max_items": 8, "min_items": 3, "max_se": 0.6},
            {"max_items": "all"} if len(bank) < 30 else {"total_items": 13},
            {"max_items": 8, "min_items": 2, "rules": [{"rule": "confident", "confidence": 0.8}]},
        ]
    )
    if "rules" in stopping and scale["levels"] is not levels:
        cuts = (31, 50)
    balanced = stopping.get("max_items") != "all" and pick([True, False])
    selection = pick(["max_information", "answer_value", "min_variance", "random"])
    if selection == "answer_value" and "max_se" in stopping:
        stopping = stopping | {"max_se": None, "min_value": 0.03}
    return cat.Design(
        selection=selection,
        exposure=pick(["none", "randomesque", "progressive"]),
        content={"proportions": {"a0": 0.5, "a1": 0.5}} if balanced else {},
        interleave=pick([True, False]),
        borrow=pick([True, False]),
        stopping=stopping,
        scoring={
            "estimator": pick(["eap", "eap", "map", "wle"]),
            "prior_mean": pick([0, 0.5]),
            "prior_sd": pick([1, 1.5]),
            "personal_prior": pick([False, False, True]),
            "unfinished": pick(["guessed", "answered"]) if "min_items" in stopping else "guessed",
            "norms": norms,
        },
        composite={"cuts": cuts, "correlation": pick([0.5, 0.9])},
        scale=scale,
        tryout=pick([None, {"count": 2}]),
    )


def as_multistage(pick, bank, design):
    """Parallel panels for each section, with routes of unequal lengths."""
    panels = []
    for section in bank.sections:
        ids = [bank.ids[position] for position in bank.scored(section)]
        for own in (ids[:8], ids[-8:])[: 1 + (len(ids) >= 16)]:
            routing = pick(["information", "theta", "number_right"])
            cuts = {"information": [], "theta": [0.1], "number_right": [1.5]}[routing]
            parts = [("1", 1, own[:3], cuts), ("2E", 2, own[3:6], []), ("2H", 2, own[6:], [])]
            keys = "name", "stage", "items", "cuts"
            modules = [dict(zip(keys, part, strict=True)) for part in parts]
            panels.append({"routing": routing, "modules": modules})
    kept = {key: getattr(design, key) for key in ("borrow", "scoring", "composite", "scale")}
    stopping = {"max_items": "all", "min_items": design.stopping.min_items}
    return cat.Design(panels=panels, stopping=stopping, **kept)


def simulated_scores(run, person):
    """By id. A tryout item has no simulated answer."""
    given = zip(run.given[person], run.signs[person].clip(0), strict=True)
    return {run.bank.ids[position]: int(score) for position, score in given if position >= 0}


def columns(result):
    """A result under the names of a table of scores."""
    several, whole = len(result.sections) > 1, result.composite
    row = {"level": whole.level, "level_probability": whole.level_probability}
    row |= {f"chance_{decision.cut}": decision.probability for decision in whole.decisions}

    def add(prefix, score):
        low, high = score.scaled_interval or (None, None)
        fields = {"se": score.se, "scaled": score.scaled, "scaled_low": low, "scaled_high": high}
        row.update({prefix + name: value for name, value in fields.items()})

    for name, score in (result.sections | ({"composite": whole} if several else {})).items():
        prefix = f"{name}_" if several else ""
        add(prefix, score)
        row |= {f"{prefix}theta": score.theta, f"{prefix}percentile": score.percentile}
        if score is not whole:
            row |= {f"{prefix}items": score.items, f"{prefix}right": score.correct}
            for part, own in score.subscores.items():
                add(sub := f"{prefix}{part}_subscore_", own)
                row |= {sub[:-1]: own.theta, f"{sub}items": own.items, f"{sub}right": own.correct}
                row[f"{sub}versus_total"] = own.versus_total if own.items else None
    return row


def assert_agrees(row, result):
    """Tables leave out the columns that have no value. `score` integrates on a grid of its own."""
    for name, value in columns(result).items():
        found = row.get(name, row.get(name.removesuffix("right") + "points"))
        found = None if found == "" or found != found else found
        margin = 0.1 if "percentile" in name else 2e-3
        assert found == (pytest.approx(value, abs=margin) if type(value) is float else value), name
    assert {n for n in row if n.startswith("chance_") and row[n] is not None} <= set(
        columns(result)
    )
    if "percent_right" in row:
        assert row["percent_right"] == pytest.approx(result.composite.percent_right, abs=1e-3)


@pytest.mark.parametrize("seed", range(40))
def test_every_way_of_scoring_agrees(seed):
    pick = random.Random(seed).choice
    bank = random_bank(pick, KNOWLEDGE[seed % 4])
    design = random_design(pick, bank)
    design = as_multistage(pick, bank, design) if seed % 5 == 4 else design
    group = {"group": pick(["3", "4"])} if design.scoring.norms else {}
    test = cat.AdaptiveTest(bank, design)
    run = cat.simulate(bank, design, examinees=3, seed=seed, keep="answers", **group)
    with warnings.catch_warnings(action="ignore"):  # The tryout items have no simulated answers.
        responses = run.responses
    groups = {"groups": [group["group"]] * 3} if group else {}
    scored = cat.score(responses, bank, design=design, **groups)
    for person in range(3):
        scores = simulated_scores(run, person)
        live = test.start(seed, examinee=person, **group)
        while item := live.next_item():
            live.answer(item.id, score=scores.get(item.id, 0))
            if len(live.answers()) <= 4 and not (live.over or live.stage.drafts):
                halfway = live.to_json()
        assert set(live.answers()) == set(scores)
        result = live.result()
        assert_agrees(run.frame().row(person, named=True), result)
        assert_agrees(scored.row(person, named=True), result)
        assert test.resume(live.to_json()).result() == result == live.rescore(bank)
        resumed = test.resume(halfway)
        while item := resumed.next_item():
            resumed.answer(item.id, score=scores.get(item.id, 0))
        assert resumed.result() == result
        assert test.assess(scores, seed, examinee=person, **group) == (result, None, seed)

    pulled = test.resume(halfway)
    pulled.withdraw([gone := pulled.next_item().id])
    while item := pulled.next_item():
        pulled.answer(item.id, score=0)
    assert gone not in pulled.answers()
    assert test.resume(pulled.to_json()).result() == pulled.result() == pulled.rescore(bank)

    quitter = test.resume(halfway)
    expected = quitter.result()
    quitter.finish()
    issued = quitter.result()
    assert issued.composite == expected.composite
    assert test.resume(quitter.to_json()).result() == issued == quitter.rescore(bank)


def random_timing(pick, design):
    """Items take 30 seconds on average, so most of these limits cut someone short."""
    timing = {"test_minutes": pick([None, 1.5, 4, 7]), "item_seconds": pick([None, 40, {"a": 25}])}
    if design.panels:
        timing |= {"item_seconds": None, "module_minutes": pick([None, 1.2, [1.5, 0.7]])}
    if not design.interleave:
        timing["section_minutes"] = pick([None, 3, {"a": 1}])
    return timing if any(timing.values()) else {"test_minutes": 3}


@pytest.mark.parametrize("seed", range(20))
def test_a_simulated_clock_agrees_with_a_live_one(seed, monkeypatch):
    monkeypatch.setattr("cat_engine.simulation.arms.COPIES", COPIES)
    pick = random.Random(seed).choice
    items = random_bank(pick, KNOWLEDGE[seed % 4]).items
    enemies = pick([0, 0, 3])  # Each tryout is then the enemy of one scored item.
    groups = {i.id: f"e{n}" for part in (items, items[::-1]) for n, i in enumerate(part[:enemies])}
    bank = cat.Bank(
        replace(i, seconds=20 + 10 * (n % 3), enemy_group=groups.get(i.id, ""))
        for n, i in enumerate(items)
    )
    design = random_design(pick, bank)
    design = as_multistage(pick, bank, design) if seed % 3 == 2 else design
    design = design.but(timing=random_timing(pick, design))
    group = {"group": pick(["3", "4"])} if design.scoring.norms else {}
    with warnings.catch_warnings(action="ignore"):  # Of tryouts that are never given.
        test = cat.AdaptiveTest(bank, design)
        run = cat.simulate(bank, design, examinees=3, seed=seed, keep="answers", **group)
    people = Sampler(bank, seed=seed).people(theta=run.true_theta)
    block, everything = Block(people, bank), np.arange(len(bank))
    seconds, lost = block.seconds(block.rows, everything), 0
    for person in range(3):
        scores = simulated_scores(run, person)
        now = start = datetime(2030, 1, 1, tzinfo=UTC)
        live, confirmed = test.start(seed, examinee=person, **group), set()
        while item := live.next_item(now):
            needed = seconds[person, bank.positions([item.id])[0]]
            left = min(live.status(now).seconds_left.values(), default=np.inf)
            now += timedelta(seconds=min(needed, left))
            if needed < left:
                live.answer(item.id, score=scores.get(item.id, 0), now=now)
                confirmed.add(item.id)
            elif design.panels:  # They guess the rest of the module just in time.
                for rest in live.stage.unanswered:
                    live.mark(rest.id, score=scores[rest.id], now=now - timedelta(microseconds=9))
        assert set(live.answers()) == set(scores)
        assert (now - start).total_seconds() / 60 == pytest.approx(run.minutes[person])
        late = [event for event in live.events if isinstance(event, TimedOut)]
        lost += sum(event.item not in confirmed for event in late)
        if (result := live.result_if_scored(now)) is None:
            assert np.isnan(run.composite[person])
            continue
        assert result.composite.theta == pytest.approx(run.composite[person], abs=1e-7)
        assert_agrees(run.frame().row(person, named=True), result)
        reasons = [run.reason_names[reason] for reason in run.reasons[person]]
        assert reasons == [section.stop_reason for section in result.sections.values()]
    assert run.metrics["timed_out"] == lost / 3
