import json
import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

from cat_engine.bank import Bank, BankError, Item
from cat_engine.errors import InputError
from cat_engine.irt import Parameters, StepUncertainty, Uncertainty

ITEM = Item("q", b=0.5, stem="?", options=("x", "y"), key="B", attributes={"level": "3"})


@pytest.mark.parametrize(
    ("change", "column"),
    [
        ({"a": 0}, "a"),
        ({"a": float("nan")}, "a"),
        ({"b": None}, "b"),
        ({"b": float("inf")}, "b"),
        ({"c": 1}, "c"),
        ({"c": 0.5, "d": 0.4}, "d"),
        ({"key": "C"}, "key"),
        ({"key": "AB"}, "key"),
        ({"key": ""}, "key"),
        ({"options": ("", "y")}, "option_a"),
        ({"seconds": -1}, "seconds"),
        ({"id": " "}, "id"),
    ],
)
def test_an_impossible_item_is_refused(change, column):
    with pytest.raises(BankError) as refused:
        Bank([replace(ITEM, id="first"), replace(ITEM, **change)])
    assert [(p.position, p.column) for p in refused.value.problems] == [(1, column)]


def test_every_problem_is_listed_at_once():
    with pytest.raises(BankError) as refused:
        Bank([ITEM, replace(ITEM, a=-1, c=2)])
    assert [p.column for p in refused.value.problems] == ["id", "a", "c"]


def test_a_tryout_item_needs_no_parameters():
    assert Bank([Item("new", source="tryout"), ITEM]).scored().tolist() == [1]


def test_a_bank_cannot_be_changed():
    bank = Bank([ITEM])
    with pytest.raises(FrozenInstanceError):
        bank.items = ()
    with pytest.raises(TypeError):
        bank["q"].attributes["level"] = "4"
    with pytest.raises(ValueError, match="read-only"):
        bank.parameters.b[0] = 1


def test_the_fingerprint_follows_values_alone():
    bank = Bank([ITEM])
    assert bank == Bank([replace(ITEM, a=1, b=0.5 + 1e-15)], name="other")
    for change in ({"b": 0.5001}, {"key": "A"}, {"stem": "!"}, {"attributes": {}}):
        assert bank != Bank([replace(ITEM, **change)])


def test_a_bank_survives_json_and_pickling():
    bank = Bank([ITEM, Item("new", source="tryout", seconds=30)], "mine")
    for copy in (Bank.from_json(bank.to_json()), pickle.loads(pickle.dumps(bank))):
        assert (copy.items, copy.name) == (bank.items, "mine")
    with pytest.raises(InputError, match="newer"):
        Bank.from_json(bank.to_json().replace('"version": 1', '"version": 4'))


RATING = Item(
    "r", a=2, model="grm", steps=(-1, 0.5), options=("Never", "At times", "Often"), scores=(2, 1, 0)
)


@pytest.mark.parametrize(
    ("change", "column"),
    [
        ({"a": -1, "steps": (1, 0)}, "a"),
        ({"steps": (0.5, 0.5)}, "b2"),
        ({"steps": (0, 60)}, "b2"),
        ({"steps": ()}, "b1"),
        ({"model": ""}, "model"),
        ({"model": "nominal"}, "model"),
        ({"b": 0}, "b"),
        ({"c": 0.2}, "c"),
        ({"scores": (), "key": "A"}, "score_a"),
        ({"scores": (1, 2, 3)}, "score_a"),
        ({"scores": (0, 2, 2)}, "score_a"),
        ({"scores": (0, 1, 2, 2)}, "score_a"),
        ({"scores": (0, 0.5, 2)}, "score_b"),
        ({"key": "C"}, "key"),
        ({"markup": "html"}, "markup"),
        ({"picture": "map.png", "alt": "A map"}, "picture"),
        ({"uncertainty": Uncertainty(0.1)}, "var_slope"),
        ({"uncertainty": StepUncertainty.of(np.eye(4))}, "var_slope"),
        ({"uncertainty": StepUncertainty.of(2 - np.eye(3))}, "cov_slope_intercept1"),
        ({"attributes": {"b1": "text"}}, "b1"),
        ({"attributes": {"kind": "number"}}, "kind"),
    ],
)
def test_an_impossible_item_with_steps_is_refused(change, column):
    with pytest.raises(BankError) as refused:
        Bank([replace(RATING, **change)])
    assert refused.value.problems[0].column == column


def test_a_mixed_bank_survives_json_and_rescaling():
    own = np.array([[0.04, 0.01, -0.02], [0.01, 0.09, 0.03], [-0.02, 0.03, 0.16]])
    uncertain = replace(RATING, uncertainty=StepUncertainty.of(own, np.eye(2) / 100))
    question = {"explanation": "As y.", "picture": "data:,", "alt": "A map", "shuffle": True}
    items = [
        uncertain,
        replace(ITEM, attributes={"model": "2PL", "kind": "algebra"}, **question),
        Item("essay", model="gpcm", steps=[1, -1, 0]),
        Item("sum", b=0, kind="number", key="2.5", tolerance=0.1, markup="markdown"),
        Item("new", source="tryout", scores=(0, 1, 2, 3, 4)),
    ]
    bank = Bank(items)
    assert Bank.from_json(bank.to_json()).items == pickle.loads(pickle.dumps(bank)).items
    assert Bank.from_json(bank.to_json()).items == bank.items
    assert bank.parameters.max_score.tolist() == [i.max_score for i in bank] == [2, 1, 3, 1, 4]
    assert bank.parameters.has_parameters.tolist() == [True] * 4 + [False]
    assert [item.is_rating for item in bank] == [True, False, False, False, True]
    assert isinstance(Bank([ITEM]).parameters, Parameters)
    moved = uncertain.rescaled(2, 1)
    assert moved.parameter_values == {"a": 1, "b1": -1, "b2": 2}
    change = np.array([[0.5, 0, 0], [-0.5, 1, 0], [-0.5, 0, 1]])
    assert np.allclose(moved.uncertainty.own, change @ own @ change.T)


def test_a_stored_banks_own_columns_keep_the_names_that_fields_took_later():
    own = {"model": "grm", "b1": "0.3", "explanation": "Why", "picture": "data:,", "alt": "x"}
    own |= {"kind": "number", "score_a": "1", "shuffle": "yes", "var_intercept1": "2"}
    record = {"id": "q", "section": "main", "a": 1.0, "b": 0.5, "c": 0.0, "d": 1.0} | own
    saved = {"format": "cat-engine/bank", "version": 1, "name": "old", "scaling": 1}
    bank = Bank.from_json(json.dumps(saved | {"items": [record]}))
    assert bank["q"] == Item("q", b=0.5, attributes=own)
    assert json.loads(bank.to_json()) == saved | {"items": [record]}
    assert bank.fingerprint == "4e45e675aa6639a31512667aed72b278"  # as the first release has it
