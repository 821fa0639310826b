import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cat_engine as cat
from cat_engine.forms import EstRecipe
from cat_engine.forms.est import target_thetas
from tests.support import random_parameters


@pytest.fixture(scope="module")
def bank():
    return cat.load_bank("asvab-like")


def chance(item, theta):
    """Divgi's equation 1."""
    return item.c + (1 - item.c) / (1 + math.exp(item.a * (item.b - theta)))


def information(item, theta):
    """Divgi's equation 9."""
    p, slope = chance(item, theta), (chance(item, theta + 1e-6) - chance(item, theta - 1e-6)) / 2e-6
    return slope**2 / (p * (1 - p))


def test_the_default_targets_are_divgis():
    assert target_thetas((31, 50)).tolist() == [-0.5, 0]


@pytest.mark.parametrize(("overlength", "verbal", "maths"), [(False, 35, 30), (True, 55, 45)])
def test_forms_follow_the_paper_step_by_step(bank, overlength, verbal, maths):
    a, b = EstRecipe(overlength=overlength).both(bank)
    assert len(a) == len(b) == verbal + maths
    for strands, part in ((["WK"], slice(verbal)), (["AR", "MK"], slice(verbal, None))):
        pool = [item for item in bank if item.content in strands]
        pool.sort(key=lambda item: -information(item, -0.5) - information(item, 0))
        on_a, on_b = a.items[part], b.items[part]
        pairs = [(pool[2 * n].id, pool[2 * n + 1].id) for n in range(len(on_a))]
        assert all((x in on_a and y in on_b) or (x in on_b and y in on_a) for x, y in pairs)
        assert 0.2 < sum(x in on_a for x, _ in pairs) / len(pairs) < 0.8
        for ids in (on_a, on_b):
            groups = [tuple(100 * chance(bank[i], t) // 5 for t in (-0.5, 0)) for i in ids]
            assert groups == sorted(groups, reverse=True)


def test_the_final_forms_are_within_the_overlength_ones():
    bank = cat.load_bank("practice")
    for final, long in zip(
        EstRecipe().both(bank), EstRecipe(overlength=True).both(bank), strict=True
    ):
        assert set(final.items) < set(long.items)


def test_the_seed_changes_the_deal_but_not_the_items(bank):
    (a, b), (c, d) = EstRecipe().both(bank), EstRecipe(seed=1).both(bank)
    assert (a, b) == EstRecipe().both(bank)
    assert a != c and {*a.items, *b.items} == {*c.items, *d.items}


def test_options(bank):
    assert EstRecipe(counts={"verbal": 6}, strands=["PC"]).build(bank).contents(bank) == "6 PC"
    assert EstRecipe(length=13).build(bank).contents(bank).startswith("7 WK")
    assert len(EstRecipe(counts={"math": 9}, overlength=True).build(bank)) == 14
    high = EstRecipe(percentiles=[93], length=20).build(bank)
    assert all(abs(bank[item].b - 1.48) < 0.6 for item in high.items)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"counts": {"verbal": 69}}, "need 138 items of verbal .* only 136"),
        ({"counts": {"verbal": 50}, "overlength": True}, "need 150"),
        ({"counts": {"WK": 5}}, "no section"),
        ({"counts": {"math": 5}, "strands": ["WK"]}, "no section"),
        ({"strands": ["GS"]}, "no strand 'GS'"),
        ({"length": 1}, "without items"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(bank, settings, message):
    with pytest.raises(cat.InputError, match=message):
        EstRecipe(**settings).both(bank)


@pytest.mark.parametrize("method", ["est", "best", "fixed", "parallel"])
def test_a_form_has_counts_or_a_length(bank, method):
    with pytest.raises(cat.InputError, match="either counts or a length"):
        cat.assemble(bank, method, length=9, counts={"math": 5})


def test_the_default_shrinks_to_a_small_bank_and_says_so():
    with pytest.warns(UserWarning, match="65 items, so each has 42"):
        a, b = EstRecipe().both(cat.Bank.from_parameters(random_parameters(85)))
    assert len({*a.items, *b.items}) == 84
    with pytest.raises(cat.InputError, match="need 2 items"):
        EstRecipe().both(cat.Bank.from_parameters(random_parameters(1)))


@pytest.mark.filterwarnings("ignore:the bank is too small")
@given(st.lists(st.sampled_from(["", *"uvwxyz"]), min_size=2, max_size=30), st.integers(0, 9))
def test_the_forms_are_equally_long_and_free_of_enemies(groups, seed):
    plain = cat.Bank.from_parameters(random_parameters(len(groups), seed))
    bank = cat.Bank(replace(i, enemy_group=g) for i, g in zip(plain, groups, strict=True))
    a, b = EstRecipe(seed=seed).both(bank)
    assert len(a) == len(b) and not set(a.items) & set(b.items)
    for form in (a, b):
        assert len({bank[item].enemy_group or item for item in form.items}) == len(form)
