import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import cat_engine as cat
from cat_engine.calibration import fit
from cat_engine.calibration.diagnostics.dif import MantelHaenszel, mantel_haenszel
from tests.calibration.kit import answers, as_responses

ITEMS = cat.Parameters.of(np.linspace(0.98, 1.5, 20), np.sin(np.arange(20)))


def two_groups(people=1000, mean=0.0, shown=1.0, seed=1, **first_item):
    """The focal group's first item has other parameters."""
    changed = {k: np.append(first_item.get(k, v[0]), v[1:]) for k, v in ITEMS.columns().items()}
    own = answers(cat.Parameters.of(**changed), people, seed + 1000, mean, shown=shown)
    signs = np.vstack([answers(ITEMS, people + 1, seed, shown=shown), own])
    return as_responses(signs, groups=np.repeat(["ref", "focal"], [people + 1, people]))


def test_rs_example_of_rabbits_given_penicillin():
    """`?mantelhaen.test`: χ² 3.9286, p .04747, and an odds ratio of 7 (1.026713 to 47.725133)."""
    at_once = np.array([[[6, 3, 0, 1, 0]], [[0, 3, 6, 5, 2]]], float)
    delayed = np.array([[[5, 6, 4, 0, 0]], [[0, 0, 2, 6, 5]]], float)
    found = mantel_haenszel(at_once, delayed)
    assert [*found.chi_square, *found.p] == pytest.approx([3.9286, 0.04747], abs=1e-4)
    assert found.delta == pytest.approx([-2.35 * np.log(7)])
    interval = 7 * np.exp(np.array([-1.959964, 1.959964]) * found.se / 2.35)
    assert interval == pytest.approx([1.026713, 47.725133])


def test_ets_classes():
    delta = np.array([0.9, -2.0, 1.2, -1.6, -1.6, 1.45, np.nan])
    se = np.array([0.1, 1.2, 0.1, 0.4, 0.3, 0.1, np.nan])
    assert MantelHaenszel(delta, se, (delta / se) ** 2, delta).ets_class.tolist() == [*"AABBCB", ""]


def test_an_item_that_one_group_always_misses_has_a_finite_size():
    found = mantel_haenszel(np.array([[[10.0]], [[40]]]), np.array([[[50.0]], [[0]]]))
    assert -20 < found.delta[0] < -5 and found.ets_class[0] in "BC"


def test_one_form_is_matched_on_number_right_with_the_item_in_it():
    responses = two_groups(400, -0.5, b=0.8)
    result = cat.calibrate(responses, model="2pl")
    right, focal = responses.answers > 0, responses.groups == "focal"
    total, expected = right.sum(axis=1), []
    for item in right.T:
        top = bottom = 0
        for here in (total == score for score in np.unique(total)):
            a, b, c, d = ((here & g & x).sum() for g in (~focal, focal) for x in (item, ~item))
            top, bottom = top + a * d / here.sum(), bottom + b * c / here.sum()
        expected.append(-2.35 * np.log(top / bottom))
    assert result.frame()["dif_delta"].to_list() == pytest.approx(expected)
    assert result.flags["1"][0].startswith("DIF: harder for group focal than for ref")
    assert "ETS classes: 19 A" in str(result.text())


def test_booklets_are_matched_on_theta_without_regard_to_group():
    responses = two_groups(4000, -0.7, shown=0.7, b=0.7)
    found = cat.calibrate(responses, model="2pl").sections["main"].diagnostics.dif
    assert found.matched_on == "θ"
    assert found.mh.delta[0, 0] == pytest.approx(-2.35 * 0.98 * 0.7, abs=0.3)
    assert abs(found.mh.delta[0, 1:].mean()) < 0.15


def test_frequencies_and_sparse_answers_count_as_the_people_that_they_stand_for():
    responses = two_groups(300, shown=0.8)
    times = np.random.default_rng(0).integers(1, 4, len(responses)) + (responses.groups == "ref")
    short = as_responses(
        csr_array(responses.answers), groups=responses.groups, frequencies=times * 1.0
    )
    long = responses.people(np.repeat(np.arange(len(responses)), times))
    bank = cat.Bank.from_parameters(ITEMS)
    one, other = (cat.diagnose(r, bank).frame().select(pl.selectors.float()) for r in (short, long))
    assert one.to_numpy() == pytest.approx(other.to_numpy(), abs=1e-4, nan_ok=True)


def test_slopes_that_differ_are_flagged_and_the_test_follows_the_likelihood_ratio():
    responses = two_groups(a=0.38)
    result = cat.calibrate(responses, model="2pl")
    assert any("non-uniform DIF: flatter in group focal" in text for text in result.flags["1"])
    assert list(result.flags) == ["1"]
    signs, focal = responses.answers, responses.groups == "focal"
    split = np.column_stack([signs[:, 0] * focal, signs[:, 0] * ~focal, signs[:, 1:]])
    free, equal = fit(as_responses(split, groups=responses.groups), "2pl"), fit(responses, "2pl")
    curves = result.sections["main"].diagnostics.dif.curves
    statistic = curves.slope[0, 0] ** 2 + curves.level[0, 0] ** 2
    assert 0.65 < statistic / (2 * (free.log_likelihood - equal.log_likelihood)) < 1.05


def test_each_focal_group_is_set_against_the_largest():
    responses = two_groups(900, b=1.0)
    third = answers(ITEMS, 500, 7)
    third[:, 1] = 0
    responses = as_responses(
        np.vstack([responses.answers, third]), groups=np.append(responses.groups, ["x"] * 500)
    )
    result = cat.calibrate(responses, model="2pl")
    first, second = result.to_dict()["items"][:2]
    assert [(own["group"], own["class"]) for own in first["dif"]] == [("focal", "C"), ("x", "A")]
    assert first["dif_group"] == "focal" and [own["group"] for own in second["dif"]] == ["focal"]
    assert len(result.frame()) == 20 and "1 not compared" in str(result.text())


def test_the_common_items_of_two_real_forms_match_r(data):
    """R 4.5.3's `mantelhaen.test`. It drops the continuity correction if that would overshoot."""
    x, y = (cat.load_responses(data / f"kolen-brennan/responses_{n}.csv").dense() for n in "XY")
    both = as_responses(np.vstack([x, y])[:, 2::3], groups=np.repeat(["X", "Y"], [len(x), len(y)]))
    found = cat.calibrate(both, model="2pl").frame()[[0, 2, 8]]
    expected = [
        [-0.0034840, 0.2048961, 0.0002880],
        [0.3692330, 0.2011177, 3.1980005],
        [0.1818055, 0.2031808, 0.7207479],
    ]
    columns = found["dif_delta", "dif_se", "dif_chi_square"].to_numpy()
    assert columns == pytest.approx(np.array(expected), abs=1e-6)
