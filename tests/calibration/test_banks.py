from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtri

import cat_engine as cat
from simulations.recalibration import replicate
from tests.calibration.kit import answers, as_responses
from tests.support import random_parameters

ITEMS = random_parameters(24)
TEXT = {"stem": "?", "options": ("x", "y"), "key": "A", "attributes": {"topic": "tides"}}


def bank_of(source, tryouts=0):
    items = [replace(i, source=source, **TEXT) for i in cat.Bank.from_parameters(ITEMS)]
    return cat.Bank(
        [cat.Item(i.id, source="tryout", **TEXT) for i in items[:tryouts]] + items[tryouts:]
    )


def test_tryout_items_join_the_anchors_scale():
    bank = bank_of("calibrated", tryouts=6)
    result = cat.calibrate(as_responses(answers(ITEMS, 5000, mean=0.8, sd=1.2)), bank)
    section = result.sections["main"]
    assert section.scale.startswith("18 items were held fixed")
    assert section.fit.populations["all"] == pytest.approx((0.8, 1.2), abs=0.06)
    assert result.bank.items[6:] == bank.items[6:]
    assert result.bank.parameters.b[:6] == pytest.approx(ITEMS.b[:6], abs=0.35)
    new = result.bank["1"]
    assert (new.source, new.stem, new.key) == ("calibrated", "?", "A")
    assert new.attributes.keys() == {"topic", "n", "se_a", "se_b", "se_c"}
    assert new.attributes["n"] == "5000"


def test_predictions_keep_the_scale_and_few_answers_calibrate_nothing():
    bank, signs = bank_of("predicted"), answers(ITEMS, 3000, mean=-0.7)
    signs[8:, 0], signs[:, 1] = 0, -signs[:, 1]
    result = cat.calibrate(as_responses(signs), bank)
    assert result.sections["main"].fit.populations["all"] == pytest.approx((-0.7, 1), abs=0.2)
    assert result.bank["1"] == bank["1"] and result.flags["1"] == ["too few answers"]
    assert (result.bank["2"].source, result.bank["2"].b) == ("tryout", None)
    assert {item.source for item in result.bank.items[2:]} == {"calibrated"}


def test_a_second_calibration_builds_on_the_first():
    first = cat.calibrate(as_responses(answers(ITEMS, 4000))).bank
    later = as_responses(answers(ITEMS, 150, seed=2))
    assert cat.calibrate(later, first, anchors=first.ids).bank == first
    second = cat.calibrate(later, first).bank
    assert second.parameters.b == pytest.approx(first.parameters.b, abs=0.15)
    assert second["3"].attributes["n"] == "4150"


def test_nothing_joins_a_scale_without_a_link_to_it():
    responses = as_responses(answers(ITEMS, 500)).columns(list("123456"))
    with pytest.raises(cat.InputError, match="no link to the bank's scale"):
        cat.calibrate(responses, bank_of("calibrated", tryouts=6))


def test_each_section_has_its_own_scale():
    bank = cat.Bank(cat.Item(str(n + 1), "ab"[n // 24], source="tryout") for n in range(48))
    signs = np.hstack([answers(ITEMS, 800), answers(ITEMS, 800, seed=2, mean=1)])
    signs[:5, :24] = 0
    together = cat.calibrate(as_responses(signs), bank).bank
    alone = cat.calibrate(as_responses(signs[:, 24:])).bank
    assert together.parameters.b[24:] == pytest.approx(alone.parameters.b, abs=0.01)
    assert "795 people" in together.reference_group("a")


def test_a_rasch_bank_stays_one():
    b = np.linspace(-1, 1, 12)
    bank = cat.Bank(
        [*cat.Bank.from_parameters(cat.Parameters.of(1, b[:-1])), cat.Item("12", source="tryout")]
    )
    new = cat.calibrate(as_responses(answers(cat.Parameters.of(1, b), 3000, sd=1.5)), bank).bank[
        "12"
    ]
    assert (new.a, new.b, new.c) == (1, pytest.approx(1, abs=0.15), 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"anchors": ["1"]}, "needs parameters"),
        ({"anchors": ["99"]}, "no item '99'"),
        ({"anchors": "all"}, "list of item ids"),
        ({"model": "4pl"}, "no model"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(cat.InputError, match=message):
        cat.calibrate(as_responses(answers(ITEMS, 200)), bank_of("", tryouts=1), **options)


@pytest.mark.parametrize("interleave", [False, True])
def test_borrowing_between_sections_does_not_bias_the_fit(interleave):
    """Fitted alone, the second section's SD comes out near a half."""
    bank = cat.load_bank("practice")
    design = cat.Design(borrow=True, interleave=interleave, stopping={"max_items": 10})
    sat = cat.simulate(bank, design, examinees=2500, keep="answers").responses
    checked, fitted = cat.diagnose(sat, bank), cat.calibrate(sat, bank)
    for name in bank.sections:
        # Chance flags a pair in one section of 20, so it is the pairs' test itself that is checked.
        z = -ndtri(checked.sections[name].diagnostics.pairs.p)
        assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=0.1) and z.max() < 4.5
        kinds = [flag.kind for flag in checked.sections[name].flags]
        assert kinds in ([], ["dependence", "dependence"])
        assert checked.sections[name].fit.populations["all"] == pytest.approx((0, 1), abs=0.06)
        assert fitted.sections[name].fit.populations["all"] == pytest.approx((0, 1), abs=0.1)
    assert fitted.converged


def test_one_recalibration_lowers_the_error_of_later_scores():
    bank = cat.load_bank("practice")
    design = cat.Design(borrow=True, stopping={"max_items": 13}, exposure={"rule": "randomesque"})
    results, count = replicate(bank, design, seed=0, later=4000)
    assert results["true"][0] < results["recalibrated"][0] < 0.95 * results["predicted"][0]
    assert 0 < count < len(bank)


def test_estimates_under_a_wrong_key_do_not_pull_on_the_next():
    bare, responses = bank_of("calibrated", tryouts=1), as_responses(answers(ITEMS, 300))
    held_back = replace(bare["1"], b=3.0, c=0.15, attributes={"n": "600"})
    again = cat.calibrate(responses, cat.Bank([held_back, *bare.items[1:]])).bank["1"]
    assert again.b == pytest.approx(cat.calibrate(responses, bare).bank["1"].b)
