"""Linking partial credit and graded items."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

import cat_engine as cat
from cat_engine.irt import StepUncertainty
from cat_engine.linking.constants import Quadrature, by_common_items, score_moments


def mixed(count=15):
    rng, items = np.random.default_rng(0), []
    for n in range(count):
        model, steps = ("", "gpcm", "grm")[n % 3], rng.normal(size=2 + n % 4 % 3)
        own = {"model": model, "steps": sorted(steps) if model == "grm" else steps}
        own = own if model else {"b": steps[0], "c": 0.2}
        items.append(cat.Item(f"item{1000 + n}", a=rng.uniform(0.8, 2), **own))
    return cat.Bank(items, "base")


def moved(bank, A=1.25, B=-0.4, noise=0.0):
    rng = np.random.default_rng(1)
    own = (item.rescaled(*rng.normal([1 / A, -B / A], noise)) for item in bank)
    return cat.Bank(own, "new")


def test_the_four_methods_match_their_definitions():
    base, nodes = mixed(), Quadrature.normal()
    new, theta = moved(base, noise=0.08), nodes.theta[:, None]

    def criterion(link, curves):
        pairs = (new, link, base), (base, (1 / link[0], -link[1] / link[0]), new)
        gaps = (curves(x.parameters.rescaled(*to)) - curves(y.parameters) for x, to, y in pairs)
        return sum((nodes.base[:, None] * gap**2).sum() for gap in gaps)

    own, other = (np.hstack([i.steps or i.b for i in bank]) for bank in (new, base))
    slopes = sum(i.a for i in new) / sum(i.a for i in base), other.std() / own.std()
    expected = [(slope, other.mean() - slope * own.mean()) for slope in slopes] + [
        minimize(criterion, [1, 0], (curves,)).x
        for curves in (
            lambda items: items.probabilities(theta),
            lambda items: items.expected_score(theta).sum(axis=1, keepdims=True),
        )
    ]
    found = cat.link(new, to=base, keep_drifted=True).links[0].constants
    assert np.array(list(found.values())) == pytest.approx(np.array(expected), abs=2e-5)


def test_the_jackknife_matches_linking_afresh():
    nodes, base, new = (
        Quadrature.normal(),
        mixed().parameters,
        moved(mixed(), noise=0.08).parameters,
    )
    afresh = [by_common_items(new[k], base[k], nodes)[0] for k in ~np.eye(15, dtype=bool)]
    for method, covariance in by_common_items(new, base, nodes)[1].items():
        expected = np.std([own[method] for own in afresh], axis=0) * np.sqrt(14)
        assert np.sqrt(covariance.diagonal()) == pytest.approx(expected, rel=0.1), method


def test_one_threshold_that_moved_is_drift():
    base = mixed()
    items = list(moved(base))
    items[2] = replace(items[2], steps=(items[2].steps[0] - 0.8, *items[2].steps[1:]))
    items[4] = items[4].rescaled(1, 0.6)
    link = cat.link(cat.Bank(items), to=base).links[0]
    assert [item.new for item in link.common if item.drifted] == [base.ids[2], base.ids[4]]
    assert link.chosen == pytest.approx((1.25, -0.4))


def test_the_pool_gets_steps_and_their_errors_on_the_bases_scale():
    whole = mixed()
    items = list(moved(whole))
    spread = StepUncertainty.of(np.eye(1 + items[14].max_score) / 100)
    items[14] = replace(items[14], attributes={"se_b2": "0.1"}, uncertainty=spread)
    base = cat.Bank([*whole.items[:10], cat.Item(whole.ids[10], source="tryout")], "base")
    linking = cat.link(cat.Bank(items), to=base)
    for found, true in zip(linking.bank, whole, strict=True):
        assert found.model == true.model
        assert found.parameter_values == pytest.approx(true.parameter_values)
    last = linking.bank.items[-1]
    assert last.uncertainty.own[0, 0] == pytest.approx(0.01 / 1.25**2)
    assert float(last.attributes["se_b2"]) == pytest.approx(0.125)


def test_partial_credit_items_of_one_slope_keep_their_unit():
    base = cat.Bank(replace(item, a=1) for item in mixed() if item.model == "gpcm")
    new = cat.Bank(replace(item, a=1) for item in moved(base, 1.05, 0.5))
    for A, B in cat.link(new, to=base).links[0].constants.values():
        assert (1, pytest.approx(0.5, abs=0.03)) == (A, B)


def test_a_common_item_with_other_scores_is_refused_unless_dropped():
    base = mixed()
    items = list(moved(base))
    items[1] = replace(items[1], steps=items[1].steps[:-1])
    with pytest.raises(cat.InputError, match=r"GPCM, 0 to 2; in the base GPCM, 0 to 3"):
        cat.link(cat.Bank(items), to=base)
    link = cat.link(cat.Bank(items), to=base, drop=[items[1].id]).links[0]
    assert link.chosen == pytest.approx((1.25, -0.4))


def test_divgis_method_takes_means_in_points():
    base = mixed()
    mean, sd = score_moments([base.parameters])
    new = cat.Bank(replace(item, id=f"new {item.id}") for item in moved(base))
    assert mean > len(base)
    equating = {"mean": [mean], "sd": [sd], "to_mean": [mean], "to_sd": [sd]}
    assert cat.link(new, to=base, equating=equating).links[0].chosen == pytest.approx((1.25, -0.4))


def test_a_published_item_takes_the_form_s_question_and_reversal():
    base = cat.Bank(
        cat.Item(name, model="grm", steps=(b, b + 1))
        for name, b in zip("pqrst", [-1.5, -1, 0, 0.5, 1], strict=True)
    )
    p, q, *rest = moved(base)
    asked = replace(p, stem="Calm?", options=("Never", "Often", "Always"), scores=(2, 1, 0))
    pooled = cat.link(cat.Bank([asked, q, *rest]), to=base).bank
    assert pooled["p"] == replace(asked, a=1, steps=base["p"].steps)
    chosen = cat.load_responses({"p": [0, 2]}, pooled, answers_are="options")
    assert chosen.answers.tolist() == [[2], [-1]]
    with pytest.warns(UserWarning, match="other keys or scores than the base for p"):
        cat.link(cat.Bank([replace(asked, scores=(0, 1, 2)), q, *rest]), to=pooled)

    turned = replace(q, attributes={"calibrated_reversed": "yes"})
    with pytest.raises(cat.InputError, match='`reverse="q"` again'):
        cat.load_responses({"q": [0, 2]}, cat.link(cat.Bank([p, turned, *rest]), to=base).bank)

    notes = str(cat.assemble(pooled, cat.Form("short", ("p", "q"))).text())
    assert "First reverse or rescore p," in notes
