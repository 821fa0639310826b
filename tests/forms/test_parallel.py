from collections import Counter
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cat_engine as cat
from cat_engine.blueprint import Blueprint, constraint_model
from cat_engine.forms import ParallelRecipe
from tests.blueprint.science import LENGTH, science_bank, science_content
from tests.support import random_parameters

THETAS = np.array([-1.0, 0.0, 1.0])


@pytest.fixture(scope="module")
def bank():
    return cat.load_bank("asvab-like")


def parameters(bank, ids, section):
    return bank.parameters[bank.positions(i for i in ids if bank[i].section == section)]


def test_forms_are_apart_alike_and_better_than_the_banks_average(bank):
    recipe = ParallelRecipe(forms=5, counts={"WK": 10, "PC": 5, "AR": 8, "MK": 7})
    forms = recipe.all(bank)
    assert forms == recipe.all(bank)
    assert {form.contents(bank) for form in forms} == {"10 WK, 5 PC, 8 AR, 7 MK"}
    assert len({item for form in forms for item in form.items}) == 150
    for section in bank.sections:
        parts = [parameters(bank, form.items, section) for form in forms]
        information = np.array([part.test_information(THETAS) for part in parts])
        average = 15 * parameters(bank, bank.ids, section).information(THETAS[:, None]).mean(axis=1)
        assert (np.ptp(information, axis=0) < 0.03 * information.mean(axis=0)).all()
        assert (information > 1.1 * average).all()
        expected = [part.probability(THETAS[:, None]).sum(axis=1) for part in parts]
        assert np.ptp(expected, axis=0).max() < 0.75


def test_information_goes_where_it_is_asked_for(bank):
    low, high = (ParallelRecipe(length=20, thetas=[t]).all(bank)[0] for t in (-1.5, 1.5))
    assert max(bank[i].b for i in low.items) < 0 < min(bank[i].b for i in high.items)


def test_every_form_meets_the_blueprint_and_shares_only_required_items():
    bank = cat.load_bank("practice")
    content = Blueprint(
        counts=[{"where": {"content": "PC"}, "min": 4}, {"where": {"b": {"above": 1}}, "max": 5}],
        required=["WK001"],
        excluded={"b": {"below": -2}},
        test_seconds=1100,
    )
    forms = ParallelRecipe(forms=4, counts={"verbal": 15, "math": 15}, content=content).all(bank)
    uses = Counter(item for form in forms for item in form.items)
    assert uses.pop("WK001") == 4 and set(uses.values()) == {1}
    for form in forms:
        items = [bank[item] for item in form.items]
        assert len({item.enemy_group or item.id for item in items}) == 30
        assert sum(item.content == "PC" for item in items) >= 4
        assert sum(item.b > 1 for item in items) <= 5 and min(item.b for item in items) >= -2
        assert sum(item.seconds for item in items) <= 1100


@pytest.mark.filterwarnings("ignore:the forms differ")
@settings(max_examples=10)
@given(st.integers(0, 99), st.integers(1, 3), st.sampled_from([None, 2]))
def test_sets_stay_whole_and_together(seed, forms, taken):
    plain = cat.Bank.from_parameters(random_parameters(60, seed))
    bank = cat.Bank(replace(i, attributes={"unit": str(n % 20)}) for n, i in enumerate(plain))
    content = Blueprint(sets={"by": "unit", "items": taken})
    built = ParallelRecipe(forms=forms, counts={"main": 12}, content=content).all(bank)
    assert len({item for form in built for item in form.items}) == 12 * forms
    for form in built:
        runs = groupby(bank[item].attributes["unit"] for item in form.items)
        assert {len(list(run)) for _, run in runs} == {taken or 3}


@pytest.mark.filterwarnings("ignore:content")
def test_the_science_pools_overlapping_constraints(data):
    bank, content = science_bank(data), Blueprint(**science_content(data))
    # Five items of objective 3, at most four of standard 3: only SC00421 is one and not the other.
    with pytest.raises(cat.InputError, match=r"(?s)C7.*C18.*C19.*no item on two forms"):
        ParallelRecipe(forms=2, counts={"main": LENGTH}, content=content).all(bank)
    content = content.but(required=(*content.required, "SC00421"))
    model = constraint_model(content, bank, {"main": bank.scored()}, {"main": LENGTH})
    forms = ParallelRecipe(forms=3, counts={"main": LENGTH}, content=content).all(bank)
    assert not any(model.violations(form.positions(bank)) for form in forms)
    assert set(forms[0].items) & set(forms[1].items) == set(content.required)


def test_a_constraint_that_only_weak_items_meet_is_met():
    plain = cat.Bank.from_parameters(random_parameters(700))
    bank = cat.Bank(replace(i, a=0.1, content="weak") if int(i.id) < 5 else i for i in plain)
    content = Blueprint(counts=[{"where": {"content": "weak"}, "min": 2}])
    for form in ParallelRecipe(counts={"main": 10}, content=content).all(bank):
        assert "2 weak" in form.contents(bank)


def test_too_many_forms_are_refused_with_what_conflicts(bank):
    content = Blueprint(counts=[{"where": {"content": "PC"}, "min": 20}])
    with pytest.raises(cat.InputError, match=r"(?s)no 4 forms.*content = PC.*no item on two forms"):
        ParallelRecipe(forms=4, counts={"verbal": 30}, content=content).all(bank)
    with pytest.raises(cat.InputError, match="4 forms with 20 PC items: it can give 17"):
        ParallelRecipe(forms=4, counts={"PC": 20}).all(bank)


def test_a_small_bank_shrinks_the_default_and_a_poor_match_is_reported():
    bank = cat.Bank.from_parameters(cat.Parameters.of([0.5, 2.5], [0, 0]))
    with pytest.warns(UserWarning) as caught:
        assert [len(form) for form in ParallelRecipe().all(bank)] == [1, 1]
    assert "using 1" in str(caught[0].message) and "differ by" in str(caught[1].message)
