import json
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cat_engine as cat
from cat_engine.irt import Uncertainty
from cat_engine.linking.constants import score_moments
from simulations import link_errors
from tests.support import random_parameters

pytestmark = pytest.mark.filterwarnings("ignore:some ids mean different items")

ITEMS = random_parameters(90)
slopes, intercepts = st.floats(0.6, 1.6), st.floats(-1, 1)


def form(name, places, A=1.0, B=0.0, ids=None, **fields):
    """Some of the items, on a scale from which A and B lead back to the true one."""
    own = ITEMS[list(places)].rescaled(1 / A, -B / A)
    ids = ids or [f"item{1000 + place}" for place in places]
    rows = zip(ids, own.a, own.b, own.c, strict=True)
    return cat.Bank([cat.Item(str(i), a=a, b=b, c=c, **fields) for i, a, b, c in rows], name)


@cache
def moments(*forms, mean=0.0, sd=1.0):
    """Of number right, from its whole distribution on a fine grid."""
    theta = np.linspace(-7, 7, 281)
    weights, total = np.exp(-(theta**2) / 2), np.zeros(100)
    for places in forms:
        scores = np.zeros((len(theta), 100))
        scores[:, 0] = 1
        for chance in ITEMS[list(places)].probability(mean + sd * theta[:, None]).T[:, :, None]:
            scores = scores * (1 - chance) + np.roll(scores, 1, axis=1) * chance
        total += weights @ scores
    right = np.arange(100)
    centre = np.average(right, weights=total)
    return centre, np.sqrt(np.average((right - centre) ** 2, weights=total))


def equating(new, old, **fields):
    return dict(zip(("mean", "sd", "to_mean", "to_sd"), (*new, *old), strict=True)) | fields


def test_kolen_and_brennan(data):
    folder = data / "kolen-brennan"
    options = {
        "to": folder / "params_Y.csv",
        "scaling": 1.7,
        "quadrature": folder / "quadrature.csv",
        "keep_drifted": True,
    }
    for method, setting, *expected in pl.read_csv(folder / "expected_linking_X_to_Y.csv").rows():
        drop = ["27"] if "dropped" in setting else []
        linking = cat.link(folder / "params_X.csv", method=method, drop=drop, **options)
        assert linking.links[0].chosen == pytest.approx(expected, abs=1e-4)
        assert len(linking.bank) == 60


@given(slopes, intercepts)
def test_every_method_recovers_planted_constants(A, B):
    base = form("base", range(20))
    linking = cat.link(form("new", range(10, 30), A, B), to=base)
    assert np.array(list(linking.links[0].constants.values())) == pytest.approx(
        np.tile([A, B], (4, 1)), abs=1e-6
    )
    assert linking.bank.items[:20] == base.items
    assert linking.bank.parameters.a == pytest.approx(ITEMS.a[:30])
    assert linking.bank.parameters.b == pytest.approx(ITEMS.b[:30], abs=1e-5)


def test_a_chain_of_common_items():
    forms = form("second", range(10, 30), 1.2, 0.3), form("third", range(22, 40), 0.8, -0.5)
    linking = cat.link(*forms, to=form("first", range(20)))
    assert linking.bank.parameters.b == pytest.approx(ITEMS.b[:40], abs=1e-6)


def test_sections_are_separate_scales():
    def both(name, start, verbal, math):
        return cat.Bank(
            [
                *form(name, range(start, start + 20), *verbal, section="verbal"),
                *form(name, range(start + 40, start + 60), *math, section="math"),
            ],
            name,
        )

    links = cat.link(both("new", 10, (1.2, 0.5), (0.8, -0.4)), to=both("base", 0, (), ())).links
    assert [link.section for link in links] == ["verbal", "math"]
    assert [*links[0].chosen, *links[1].chosen] == pytest.approx([1.2, 0.5, 0.8, -0.4])
    with pytest.raises(cat.InputError, match="scale of its own"):
        cat.link(form("new", range(10, 50)), to=both("base", 0, (), ()))


@pytest.mark.parametrize("prefix", ["", "It"])
def test_numbered_items_are_not_taken_for_common_ones(prefix):
    ids = [f"{prefix}{number}" for number in range(1, 21)]
    new, base = form("new", range(10, 30), 1.1, 0.2, ids), form("base", range(20), ids=ids)
    with pytest.raises(cat.InputError, match="simply number their items"):
        cat.link(new, to=base)
    with pytest.warns(UserWarning, match="check that they are the same"):
        cat.link(new, to=base, common="id")
    mapping = dict(zip(ids[:10], ids[10:], strict=True))
    for common in (mapping, pl.DataFrame({"new": ids[:10], "base": ids[10:]})):
        linking = cat.link(new, to=base, common=common)
        assert linking.bank.parameters.b == pytest.approx(ITEMS.b[:30])
        assert linking.renamed["new"][ids[-1]] == f"new:{ids[-1]}" == linking.bank.ids[-1]
        assert (
            linking.renamed["new"][ids[0]] == linking.renamed["base"][ids[10]] == f"base:{ids[10]}"
        )
        with pytest.raises(cat.InputError):  # Either bank's old answers: whose cannot be known.
            cat.score(pl.DataFrame(dict.fromkeys(ids, (0, 1))), linking.bank)


def test_an_accent_is_the_same_text_however_it_is_stored():
    base, new = (
        form("base", range(20), stem="Caf\u00e9?"),
        form("new", range(10, 30), stem="Cafe\u0301?"),
    )
    assert len(cat.link(new, to=base).bank) == 30


def test_equal_ids_of_other_items_are_refused():
    base = form("base", range(20), stem="One?")
    with pytest.raises(cat.InputError, match="different text"):
        cat.link(form("new", range(10, 30), stem="Other?"), to=base)
    with pytest.raises(cat.InputError, match="may be different items"):
        cat.link(form("new", range(30, 50), ids=base.ids), to=base)
    with pytest.raises(cat.InputError, match="`equating=`"):
        cat.link(form("new", range(30, 50)), to=base)


@pytest.mark.parametrize("in_base", [False, True])
def test_a_column_of_base_ids_or_of_shared_labels(in_base):
    def labelled(bank, labels):
        items = (replace(i, attributes={"twin": n}) for i, n in zip(bank, labels, strict=True))
        return cat.Bank(items, bank.name)

    base = form("base", range(20))
    labels = [f"anchor {n}" for n in range(10)] if in_base else list(base.ids[10:])
    new = labelled(form("new", range(10, 30), 1.3, 0.1, range(1, 21)), labels + [""] * 10)
    base = labelled(base, [""] * 10 + labels) if in_base else base
    assert cat.link(new, to=base, common="twin").links[0].chosen == pytest.approx((1.3, 0.1))


def test_a_drifted_item_is_named_and_can_be_dropped():
    items = list(form("new", range(10, 30)))
    items[3] = replace(items[3], b=items[3].b + 1)
    new, base = cat.Bank(items), form("base", range(20))
    assert [c.new for c in cat.link(new, to=base).links[0].common if c.drifted] == ["item1013"]
    linking = cat.link(new, to=base, drop=["item1013"])
    assert linking.links[0].chosen == pytest.approx((1, 0), abs=1e-6)
    assert len(linking.bank) == 30
    with pytest.raises(cat.InputError, match="not common: item1025"):
        cat.link(new, to=base, drop=["item1025"])


def test_common_items_listed_with_commas():
    new = form("new", range(60), 1.2, 0.5)
    with pytest.warns(UserWarning, match="Answer files need these ids"):
        (link,) = cat.link(new, to=form("base", range(60)), common=", ".join(new.ids[:50])).links
    assert [item.new for item in link.common] == list(new.ids[:50])
    assert link.chosen == pytest.approx((1.2, 0.5), abs=1e-4)


def test_what_describes_the_scale_moves_with_the_items():
    base = form("base", range(20), reference_group="recruits")
    base = cat.Bank([*base, cat.Item("item1029", source="tryout", stem="Kept?")])
    errors = {"se_a": "0.2", "se_b": "0.2"}
    new = form("new", range(10, 30), 2, 0, reference_group="pupils", attributes=errors)
    pooled = cat.link(new, to=base).bank
    assert pooled.reference_group("main") == "recruits"
    assert pooled["item1025"].attributes == {"se_a": "0.1", "se_b": "0.4"}
    assert (pooled["item1029"].stem, pooled["item1029"].b) == ("Kept?", pytest.approx(ITEMS.b[29]))


def test_score_moments_match_the_whole_distribution():
    assert score_moments([ITEMS[:30], ITEMS[30:60]]) == pytest.approx(
        moments(range(30), range(30, 60)), abs=2e-3
    )


@given(slopes, intercepts)
def test_divgi_recovers_planted_constants(A, B):
    stated = [equating(moments(range(30, 60)), moments(range(30)))]
    linking = cat.link(
        form("new", range(30, 60), A, B), to=form("base", range(30)), equating=stated
    )
    assert linking.links[0].chosen == pytest.approx((A, B), abs=0.002)


def test_divgi_along_the_papers_chain():
    """8A is in standard scores, 6X and 7X are equated as one, and 5X shares their constants."""
    places = {n: range(15 * i, 15 * i + 15) for i, n in enumerate(["8A", "5X", "6X", "7X", "6E"])}
    planted = {"6E": (0.75, 0.4), "5X": (0.91, -0.2), "6X": (0.91, -0.2), "7X": (0.91, -0.2)}
    mean, sd = moments(places["8A"])
    middle = moments(places["6X"], places["7X"])
    stated = [
        equating(moments(places["6E"]), middle, form="6E", to="6X/7X"),
        equating(middle, (3 * mean + 20, 3 * sd), form="6X/7X", to="8A", also="5X")
        | {"to_slope": 3, "to_intercept": 20},
    ]
    forms = [form(name, places[name], *own, ids=range(1, 16)) for name, own in planted.items()]
    base = form("8A", places["8A"], ids=range(1, 16))
    linking = cat.link(*forms, to=base, equating=pl.DataFrame(stated))
    for link in linking.links:
        assert link.chosen == pytest.approx(planted[link.form], abs=0.002)
    assert len(linking.bank) == 75


def test_divgi_from_an_equating_in_another_population():
    group = {"mean": 0.2, "sd": 0.95}
    stated = [equating(moments(range(30, 60), **group), moments(range(30), **group))]
    linking = cat.link(
        form("new", range(30, 60), 0.9, 0.3), to=form("base", range(30)), equating=stated
    )
    assert linking.links[0].chosen == pytest.approx((0.9, 0.3), abs=0.01)
    # What is left is the linear equating's error, for the constants reproduce its moments.
    A, B = linking.links[0].chosen
    reproduced = moments(range(30, 60), mean=0.3 - 0.9 * B / A, sd=0.9 / A)
    assert reproduced == pytest.approx(linking.links[0].moments, abs=1e-4)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"mean": 50, "sd": 10}, "no A and B"),
        ({"mean": 15, "sd": 5, "to_mean": 50, "to_sd": 10}, "to_slope"),
        ({"mean": 15, "sd": 0}, "sd"),
        ({"mean": 15, "sd": 5, "to_mean": 15}, "both"),
        ({"mean": 15, "sd": 5, "base_mean": 15}, "has no 'base_mean'"),
        ({"mean": 15, "sd": 5, "form": "other"}, "no new form"),
        (equating((15, 5), (15, 5), to="new"), "no chain"),
    ],
)
def test_an_impossible_equating_is_refused(row, message):
    with pytest.raises(cat.InputError, match=message):
        cat.link(form("new", range(30, 60)), to=form("base", range(30)), equating=[row])


def test_the_command(cli, tmp_path):
    new, base, out, report = (tmp_path / n for n in ("x.csv", "y.xlsx", "out.csv", "r.html"))
    cat.save_bank(form("x", range(10, 30), 1.25, -0.5), new)
    cat.save_bank(form("y", range(20)), base)
    ran = cli("link", new, "--to", base, "--out", out, "--report", report)
    assert "Warning" not in ran.err
    assert ran.out.count("1.2500  -0.5000") == 4
    assert cat.load_bank(out).parameters.b == pytest.approx(ITEMS.b[:30])
    assert report.read_text("utf-8").count("<img") == 2
    printed = json.loads(cli("link", new, "--to", base, "--method", "haebara", "--json").out)
    assert (printed["links"][0]["method"], printed["links"][0]["A"]) == (
        "haebara",
        pytest.approx(1.25),
    )
    assert cli("link", new, "--to", base, "--out", "-").out.count("\n") == 31
    assert "is an input" in cli("link", new, "--to", base, "--out", base).err


def test_the_frame_has_each_methods_constants():
    linking = cat.link(form("new", range(10, 30), 1.25, -0.5), to=form("base", range(20)))
    frame = linking.frame()
    assert frame["A", "B"].to_numpy() == pytest.approx(np.tile([1.25, -0.5], (4, 1)))
    assert frame.filter("applied")["form", "method"].rows() == [("new", "stocking-lord")]


@pytest.mark.parametrize("leaked", [1, 2, 3])
def test_leaked_items_are_let_go_and_named(leaked):
    rng = np.random.default_rng(leaked)
    moved = -1.5 * (np.arange(20) < leaked) + rng.normal(0, 0.05, 20)
    pairs = zip(form("new", range(10, 30)), moved, strict=True)
    new, base = cat.Bank(replace(i, b=i.b + by) for i, by in pairs), form("base", range(20))
    linking = cat.link(new, to=base)
    assert linking.links[0].chosen == pytest.approx((1, 0), abs=0.05)
    assert [c.new for c in linking.links[0].common if not c.used] == list(new.ids[:leaked])
    assert any("left out of the constants: item1010" in str(part) for part in linking.text())
    assert cat.link(new, to=base, keep_drifted=True).links[0].chosen.B > 0.05


def test_standard_errors_match_how_the_constants_vary():
    found = link_errors.study(500, 0, 24)
    # They are about a sixth too large, and 24 replications know an SD to about a tenth.
    assert 0.9 < np.linalg.norm(found["stated SE"]) / np.linalg.norm(found["SD"]) < 1.45
    assert found["let go, leaked / sound"][1] < 0.03


@pytest.mark.filterwarnings("error")
def test_rasch_items_keep_their_unit_and_the_error_of_b_is_that_of_a_mean():
    b, noise = np.linspace(-2, 2, 12), np.random.default_rng(0).normal(0, 0.08, 12)
    new, base = (
        cat.Bank.from_parameters(cat.Parameters.of(1, own)) for own in (b + noise, b + 0.4)
    )
    (link,) = cat.link(new, to=base, common="id").links
    assert {found.A for found in link.constants.values()} == {1}
    assert link.standard_errors["mean-mean"] == pytest.approx((0, noise.std(ddof=1) / np.sqrt(12)))


def test_an_items_covariance_is_carried_with_the_links_error():
    own, rng = np.diag([0.04, 0.02, 0.1]), np.random.default_rng(0)
    base = form("base", range(20), uncertainty=Uncertainty.of(own, np.eye(2) / 1000))
    new = form("new", range(10, 30), 2, 0, uncertainty=Uncertainty.of(own, np.eye(2) / 200))
    exact = cat.link(new, to=base)
    carried = exact.bank["item1025"].uncertainty
    assert carried.own == pytest.approx(np.diag([0.01, 0.02, 0.1]), abs=1e-6)
    assert carried.scale == pytest.approx(np.eye(2) / 1000, abs=1e-8)
    errors = np.sqrt([4 / 200 + 4 / 1000, 4 / 200 + 1 / 1000])
    assert exact.links[0].standard_errors["haebara"] == pytest.approx(errors)
    noisy = cat.link(cat.Bank(replace(i, b=i.b + rng.normal(0, 0.05)) for i in new), to=base)
    added = noisy.bank["item1025"].uncertainty.var_origin - 1 / 1000
    assert added == pytest.approx(noisy.links[0].error.constants[1, 1], rel=0.2) and added > 1e-4
    assert noisy.bank.items[:20] == base.items


def test_each_table_takes_the_column_names_that_it_has(cli, tmp_path):
    new, base, pairs = (tmp_path / f"{name}.csv" for name in ("new", "base", "pairs"))
    own = ITEMS[10:30].rescaled(1, -0.5)
    codes = [f"code{n}" for n in range(100, 120)]
    pl.DataFrame({"Ref": codes, "a": own.a, "Hardness": own.b, "c": own.c}).write_csv(new)
    cat.save_bank(form("base", range(20)), base)
    pl.DataFrame({"Ours": codes[:10], "Theirs": form("", range(10, 20)).ids}).write_csv(pairs)
    command = "link", new, "--to", base, "--common", pairs, "--scaling", "1", "--columns"
    columns = "id=Ref,b=Hardness,new=Ours,base=Theirs"
    assert cli(*command, columns).out.count("1.0000  0.5000") == 4
    assert "none of the tables with c=Guess" in cli(*command, f"{columns},c=Guess").err


@pytest.mark.filterwarnings("ignore:the link of new rests on only 2")
def test_two_common_items_give_every_method_an_error():
    new = form("new", range(18, 30), 1.2, 0.3, uncertainty=Uncertainty.of(np.eye(3) / 50))
    linking = cat.link(new, to=form("base", range(20)), method="mean-sigma")
    assert np.isfinite(linking.frame()["se_A", "se_B"].to_numpy()).all()
    assert np.isfinite(linking.bank["item1025"].uncertainty).all()


@pytest.mark.parametrize("reported", [{}, {"scale_slope": "100", "scale_intercept": "500"}])
def test_the_pool_reports_on_the_base_s_scale_and_never_on_a_form_s(reported):
    own = {"scale_slope": "10", "scale_intercept": "200"}
    base = cat.Bank([cat.Item(f"q{n}", b=n / 2, attributes=reported) for n in range(5)])
    new = cat.Bank([cat.Item(f"q{n}", b=n / 2 - 1, attributes=own) for n in range(7)], "new")
    pooled = cat.link(new, to=base, common="id").bank
    assert [dict(item.attributes) for item in pooled] == [reported] * 7
