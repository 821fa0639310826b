"""Assembling the panels of a multistage test."""

from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import cat_engine as cat
from cat_engine.errors import InputError
from tests.adaptive.kit import make_bank

BANK = cat.Bank(
    replace(item, content="xy"[n // 2 % 3 == 0], seconds=20 + n % 7 * 10, enemy_group=f"e{n % 90}")
    for n, item in enumerate(make_bank(160, ("a", "b")))
)


def whole_routes(assembly):
    """By section, the items on each whole route."""
    bank, routes = assembly.bank, assembly.design.routes(assembly.bank)
    return [
        [[bank.items[p] for p in r.earlier + r.items] for r in own if r.is_whole]
        for own in routes.values()
    ]


def module_shares(routes):
    shares = Counter()
    for route, share in routes.items():
        shares.update(dict.fromkeys(route.split(" > "), share))
    return shares


def test_every_route_of_every_parallel_panel_meets_the_blueprint():
    content = {"proportions": {"x": 0.5, "y": 0.5}, "required": ["q0"], "test_seconds": 560}
    base = cat.Design(stopping={"max_items": 6}, content=content)
    assembly = cat.assemble_panels(BANK, "1-2-2", design=base, panels=2)
    a, b = whole_routes(assembly)
    assert len(a) == len(b) == 8
    for first, second in product(a, b):
        items = first + second
        assert Counter((i.section, i.content) for i in items) == dict.fromkeys(
            product("ab", "xy"), 3
        )
        assert len({i.enemy_group for i in items}) == 12 and BANK["q0"] in items
        assert sum(i.seconds for i in items) <= 560
    held = Counter(assembly.frame()["id"])
    assert [item for item, count in held.items() if count > 1] == ["q0"]
    information = [BANK.parameters[BANK.positions(i.id for i in r)].test_information(0) for r in b]
    assert np.mean(information[:4]) == pytest.approx(np.mean(information[4:]), rel=0.1)


@pytest.mark.parametrize(("routing", "margin"), [("theta", 0.025), ("number_right", 0.08)])
def test_cuts_share_people_as_asked_in_a_population_unlike_ours(routing, margin):
    bank = cat.Bank(item.rescaled(2, 3) for item in make_bank(120))
    base = cat.Design(stopping={"max_items": 24}, scoring={"prior_mean": 3, "prior_sd": 2})
    shares = [[20, 50, 30], [0.25, 0.5, 0.25]]
    assembly = cat.assemble_panels(bank, design=base, routing=routing, shares=shares)
    routes = assembly.trial.performance.routes["main"]
    expected = {"1": 1, "2E": 0.2, "2M": 0.5, "2H": 0.3, "3E": 0.25, "3M": 0.5, "3H": 0.25}
    assert module_shares(routes) == pytest.approx(expected, abs=margin)
    assert not {"1 > 2E > 3H", "1 > 2H > 3E"} & set(routes)
    form = cat.assemble(bank, "best", length=24, design=base).forms[0]
    tests = form, base
    fixed, adaptive = (
        cat.simulate(bank, t, scale=base if t is form else None).metrics["rmse"] for t in tests
    )
    assert adaptive < assembly.trial.metrics["rmse"] < fixed


def test_a_passage_stays_whole_in_one_module():
    bank = cat.Bank(replace(item, passage=f"p{n // 2}") for n, item in enumerate(make_bank(40)))
    base = cat.Design(stopping={"max_items": 8}, content={"sets": {}})
    for module in cat.assemble_panels(bank, "1-2", design=base).design.panels[0].modules:
        passages = [bank[item].passage for item in module.items]
        assert passages[::2] == passages[1::2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"length": 80}, "of length 40 would take 92 items of section 'a', which has 80"),
        ({"length": 4}, "leave a stage of 1-3-3 empty"),
        ({"shape": "2-2"}, "starts with one module"),
        ({"shares": [1, 1]}, "shares needs lists of 3 and 3"),
        ({"shares": [1, 1, 1], "routing": "information"}, "cannot meet shares"),
        ({"shares": [[8, 1, 1], [1, 1, 8]]}, "80% of people can go only to 3E or 3M"),
        ({"design": "efficient"}, "varies in length"),
        (
            {
                "design": cat.Design(
                    sections=["a"], stopping={"max_items": 15}, content={"proportions": {"y": 1}}
                )
            },
            "(?s)no 1-3-3 panel can meet.*no item in two modules",
        ),
    ],
)
def test_an_impossible_panel_is_refused_with_the_cause(settings, message):
    with pytest.raises(InputError, match=message):
        cat.assemble_panels(BANK, **settings)


def test_the_command_saves_a_design_that_compare_takes_beside_its_own_panels(cli, tmp_path):
    bank, design, report = (tmp_path / name for name in ("bank.json", "panel.toml", "panel.html"))
    cat.save_bank(make_bank(60), bank)
    options = "--bank", bank, "--length", 12, "--shares", "30%,70%", "--report", report
    ran = cli("assemble", "1-2", *options, "--out", design)
    assert ran.code == 0 and "2H" in ran.out and "<img" in report.read_text()
    assert "--forms does not apply" in cli("assemble", "1-2", "--forms", 2).err
    base = cat.Design(stopping={"max_items": 12})
    panels = [{"shape": "1-2", "shares": [30, 70], "name": "again"}]
    study = cat.compare(bank=bank, forms=[], designs=[base, design], panels=panels, examinees=4000)
    saved, again = study.test("1-2 multistage"), study.test("again")
    assert saved.routes == again.routes and saved.metrics["rmse"] == again.metrics["rmse"]
    assert saved.routes["main"]["1 > 2E"] == pytest.approx(0.3, abs=0.03)
    assert "Who takes each route" in study.report()


def test_what_the_base_design_asks_for_is_kept_or_named():
    base = cat.Design(
        stopping={"max_items": 8, "min_items": 4},
        scoring={"unfinished": "answered"},
        timing={"item_seconds": 30, "test_minutes": 9},
        exposure={"rule": "sympson_hetter", "max_rate": 0.25},
    )
    with pytest.warns(UserWarning, match="item_seconds.*takes 4 parallel panels"):
        design = cat.assemble_panels(make_bank(30), "1-2", design=base).design
    assert (design.stopping.min_items, design.scoring, design.timing.test_minutes) == (
        4,
        base.scoring,
        9,
    )
