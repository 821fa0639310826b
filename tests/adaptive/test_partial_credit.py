"""The engine on items of several categories: exams with partial credit, and questionnaires."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

import cat_engine as cat
from cat_engine import draws
from cat_engine.adaptive.cohort import Cohort
from cat_engine.adaptive.result import quiz_points
from cat_engine.adaptive.rules.ranking import Ranking
from cat_engine.adaptive.scores import completed_scores, final_scores
from cat_engine.adaptive.step import Step
from cat_engine.irt import Graded, PartialCredit, Scorer, StepUncertainty
from cat_engine.irt.estimators import as_answers
from cat_engine.report.results import account
from cat_engine.simulation.answering import model_answers
from tests.adaptive.kit import make_test, mixed_bank, run
from tests.irt.catr import BANKS, patterns, real_bank, rows

THETA = np.linspace(-9, 9, 9001)
MIXED = mixed_bank(150)
PASS = {"levels": [{"name": "Fail"}, {"name": "Pass", "theta": 0.4}]}


def exact_posterior(items, scores):
    logs = items[:, None].log_likelihoods(THETA)[scores, np.arange(len(items))].sum(axis=0)
    weights = np.exp(logs - THETA**2 / 2 - (logs - THETA**2 / 2).max())
    return weights / weights.sum()


def sit(session, score, limit=None):
    shown = []
    while len(shown) != limit and (item := session.next_item()):
        session.answer(item.id, score=int(score(item)))
        shown.append(item.id)
    return shown


def words(session):
    return "\n".join(account(session, session.result()).lines())


def questionnaire(sections=("main",), text=True):
    said = {"stem": "?", "options": ("Never", "At times", "Often"), "scores": (0, 1, 2)}
    about = {"model": "grm", "a": 2.0, "reference_group": "adults", **(said if text else {})}
    return cat.Bank(
        cat.Item(f"{s}{n}", s, "xy"[n % 2], steps=(n / 4 - 2, n / 4), **about)
        for s in sections
        for n in range(8)
    )


@pytest.mark.parametrize("name", BANKS)
def test_every_step_of_catrs_paths(data, name):
    bank, steps = real_bank(data, name), rows(data / f"expected/{name}_catR_paths.csv")
    test = make_test(bank, stopping={"max_items": int(steps[-1]["step"])})
    for person, scores in patterns(data, name).items():
        session, by_id = test.start(), dict(zip(bank.ids, scores, strict=True))
        expected = [step for step in steps if step["id"] == person]
        assert sit(session, lambda item, own=by_id: own[item.id]) == [s["item"] for s in expected]
        found = [(answer.theta, answer.se) for answer in session.answers().values()]
        assert np.allclose(
            found, [(float(s["theta"]), float(s["se"])) for s in expected], atol=1e-3
        )


@pytest.mark.parametrize("length", [1, 3, 30])
@pytest.mark.parametrize(
    ("model", "offsets"),
    [(Graded, [-1, 0, 1, 2]), (Graded, [0, 0.05, 0.1]), (PartialCredit, [0.6, 0.2, -0.2, -0.6])],
)
def test_eap_and_a_cuts_probability_are_exact_at_slopes_near_5(model, offsets, length):
    rng = np.random.default_rng(length)
    items = model.of(rng.uniform(4.5, 5.5, 40), rng.normal(0, 0.6, (40, 1)) + offsets)
    test = make_test(cat.Bank.from_parameters(items), stopping={"max_items": length}, scale=PASS)
    cohort, _ = run(test, 13, theta=np.linspace(-3, 3, 13)[:, None])
    scores, state = final_scores(cohort), cohort.states[0]
    for row in range(13):
        posterior = exact_posterior(items[state.given[row]], state.scores[row])
        mean = posterior @ THETA
        exact = mean, np.sqrt(posterior @ (THETA - mean) ** 2)
        assert (scores.theta[row, 0], scores.se[row, 0]) == pytest.approx(exact, abs=1e-3)
        above = posterior @ np.clip((THETA - 0.4) / 0.002 + 0.5, 0, 1)
        assert scores.cut_probabilities[row, 0] == pytest.approx(above, abs=5e-3)


@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_the_estimators_on_answers_with_gaps(layout):
    items, rng = MIXED.parameters[:12], np.random.default_rng(1)
    scores = items.draw(rng.normal(0, 0.7, (6, 1)), rng.random((6, 12)))
    presented = rng.random(scores.shape) < 0.8
    answers, scorer = layout(as_answers(scores, presented)), Scorer(items)
    found = [scorer.estimate(answers, name).theta for name in ("eap", "map", "ml")]
    for own, shown, estimates in zip(scores, presented, np.transpose(found), strict=True):
        posterior = exact_posterior(items[shown], own[shown])
        peaks = [THETA[x.argmax()] for x in (posterior, posterior * np.exp(THETA**2 / 2))]
        assert estimates == pytest.approx([posterior @ THETA, *peaks], abs=2e-3)


def test_ml_reaches_as_far_as_the_steps():
    items = Graded.of(2, [[-1, 7, 9]])
    found = Scorer(items).estimate(np.array([[2]], np.int8), "ml")
    assert found.theta[0] == pytest.approx(8, abs=1e-3) and not found.at_bound[0]


def test_drawn_scores_follow_their_probabilities():
    items = MIXED.parameters[:6]
    scores = items.draw(0.3, np.random.default_rng(0).random((40_000, 6)))
    shares = [(scores == score).mean(axis=0) for score in range(5)]
    assert np.allclose(shares, items.probabilities(0.3), atol=0.01)


def test_the_ranking_chooses_as_a_full_search_does_among_several_peaks(monkeypatch):
    rising = np.diff(MIXED.parameters.information(THETA[::20, None]), axis=0) > 0
    assert ((rising[:-1] & ~rising[1:]).sum(axis=0) > 1).sum() > 50
    searches, best = [], Ranking.best
    monkeypatch.setattr(Ranking, "best", lambda *given: searches.append(1) or best(*given))
    test, theta = make_test(MIXED), np.linspace(-5, 5, 3000)[:, None]
    ranked = run(test, 3000, theta=theta)[0].states[0]
    monkeypatch.setattr("cat_engine.adaptive.rules.selection._RANKING_PAYS", np.inf)
    searched = run(test, 3000, theta=theta)[0].states[0]
    assert len(searches) == 10 and np.array_equal(ranked.given, searched.given)


@pytest.mark.parametrize("rule", ["min_variance", "posterior_information", "kullback_leibler"])
def test_an_items_merit_does_not_depend_on_the_others_shortlisted(rule):
    test = make_test(MIXED, selection=rule)
    rule, step = test.design.selection, Step(run(test, 5)[0], 0, np.arange(5))
    plain = np.flatnonzero(step.items.max_score == 1)
    alone = rule.merit_from(step, step.posterior, rule.table(step)[..., plain], plain)
    assert alone == pytest.approx(rule.merit(step)[:, plain])


@pytest.mark.parametrize("exposure", ["none", "randomesque"])
@pytest.mark.parametrize("rule", ["min_variance", "posterior_information"])
def test_a_shortlist_chooses_as_a_full_search_does(rule, exposure, monkeypatch):
    twins = cat.Bank([*MIXED, *(replace(item, id=f"{item.id} again") for item in MIXED)])
    test, theta = (
        make_test(twins, selection=rule, exposure=exposure),
        np.linspace(-5, 5, 300)[:, None],
    )
    monkeypatch.setattr("cat_engine.adaptive.rules.shortlist._GROUP_CELLS", 1)
    shortlisted = run(test, 300, theta=theta)[0].states[0]
    monkeypatch.setattr("cat_engine.adaptive.rules.shortlist._PAYS", np.inf)
    assert np.array_equal(shortlisted.given, run(test, 300, theta=theta)[0].states[0].given)
    rule, step = test.design.selection, Step(run(test, 300, theta=theta)[0], 0, np.arange(300))
    ceiling = rule.ceiling(step, rule.table(step))(rule.weights(step.posterior, step.nodes))
    assert (rule.merit(step) <= ceiling * (1 + 1e-6) + 1e-15).all()


@pytest.mark.parametrize(
    "design",
    [
        {"selection": "max_information", "content": {"proportions": {"x": 0.7, "y": 0.3}}},
        {"selection": "posterior_information", "exposure": "progressive"},
        {"selection": "kullback_leibler", "scoring": {"estimator": "wle"}},
        {"selection": "min_variance", "stopping": {"max_items": 10, "max_se": 0.3}},
        {"selection": "answer_value", "stopping": {"max_items": 10, "min_value": 0.02}},
        {"selection": "a_stratified", "stopping": {"max_items": 10, "rules": ["sprt"]}},
        {"exposure": "randomesque", "stopping": {"max_items": 10, "min_information": 2.5}},
        {"exposure": {"rule": "sympson_hetter", "max_rate": 0.3}, "stopping": {"max_items": 4}},
    ],
)
def test_live_equals_simulated(design):
    test = make_test(MIXED, scale=PASS, **design)
    cohort, theta = run(test, 600)
    state, scores = cohort.states[0], final_scores(cohort)
    assert np.corrcoef(scores.composite, theta[:, 0])[0, 1] > 0.8
    for row in range(0, 600, 100):
        ids = [MIXED.ids[item] for item in state.given[row, : state.count[row]]]
        session, own = test.start(5, examinee=row), dict(zip(ids, state.scores[row], strict=False))
        assert sit(session, lambda item, own=own: own[item.id]) == ids
        assert session.result().composite.theta == pytest.approx(scores.composite[row], abs=1e-8)


def test_the_rules_merits_are_their_definitions():
    test, items = make_test(MIXED), MIXED.parameters
    cohort, given, scores = Cohort(test.plan, draws.keys(0, range(1))), [1, 2, 3], [1, 2, 0]
    for item, score in zip(given, scores, strict=True):
        cohort.observe(Step(cohort, 0, cohort.everyone), np.array([item]), np.array([score]))
    posterior = exact_posterior(items[np.array(given)], scores)[::10] * 10
    theta, mean = THETA[::10], posterior @ THETA[::10]
    p, at_mean = items.probabilities(theta[:, None]) + 1e-200, items.probabilities(mean) + 1e-200
    expected = {
        "min_variance": (((posterior * (theta - mean)) @ p) ** 2 / (posterior @ p)).sum(axis=0),
        "kullback_leibler": (at_mean * (np.log(at_mean) - posterior @ np.log(p))).sum(axis=0),
        "posterior_information": posterior @ items.information(theta[:, None]),
    }
    for name, exact in expected.items():
        rule = test.design.but(selection=name).selection
        assert rule.merit(Step(cohort, 0, cohort.everyone))[0] == pytest.approx(exact, abs=2e-3)


@pytest.mark.parametrize("model", [Graded, PartialCredit])
def test_uncertain_curves_are_the_average_over_the_posterior(model):
    own = 0.25 * (np.eye(4) + 0.5 * np.outer([0.4, 1, 1, 1], [0.4, 1, 1, 1]))
    own[0] = own[:, 0] = 0.3 * own[0]
    stated = StepUncertainty.of(own, np.diag([0, 0.04]))
    item = cat.Item("q", a=1.6, model=model.name, steps=(-1.5, 0, 1.5), uncertainty=stated)
    bank = cat.Bank([item, cat.Item("r", b=0, uncertainty=cat.Uncertainty(0.1, var_origin=0.04))])
    drawn = np.random.default_rng(0).multivariate_normal([1.6, 2.4, 0, -2.4], own, 20_000).T
    theta = np.linspace(-2, 2, 9)[:, None]
    exact = model(drawn[0], -drawn[1:] / drawn[0]).probabilities(theta).mean(axis=2)
    found = bank.parameters.probabilities(theta)[..., 0]
    error = abs(model.of(1.6, [item.steps]).probabilities(theta)[..., 0] - exact).max()
    assert abs(found - exact).max() < min(0.015, error / 2)
    assert bank.parameters.columns()["b1"][0] == -1.5
    assert bank.parameters.scale_error.var_origin == pytest.approx(0.04)
    moved = cat.Bank(each.rescaled(2, 1) for each in bank).parameters
    for items in (moved, bank.parameters.rescaled(2, 1)):
        assert np.allclose(items.probabilities(2 * theta + 1)[..., 0], found, atol=1e-4)


@pytest.mark.parametrize("answers", [1, 4, 9])
def test_nobody_gains_by_quitting_an_exam(answers):
    test, theta = make_test(MIXED), np.repeat([-3.0, -1, 1], 100)[:, None]
    whole = final_scores(run(test, 300, theta=theta)[0]).composite
    cohort, respond = (
        Cohort(test.plan, draws.keys(5, range(300))),
        model_answers(MIXED.parameters, theta),
    )
    for _ in range(answers):
        items = cohort.select(step := Step(cohort, 0, cohort.everyone))
        cohort.observe(step, items, respond(step, items))
    gain = completed_scores(cohort, 16).composite - whole
    assert (gain.reshape(3, 100).mean(axis=1) < 0).all()


def test_an_exam_counts_points():
    options = {"stem": "?", "options": ("u", "v", "w"), "key": "C"}
    essay = cat.Item("essay", model="gpcm", steps=(0, 1, -1), content="x")
    bank = cat.Bank([cat.Item("q", b=0, content="x", **options), essay, replace(essay, id="more")])
    levels = [{"name": "Fail"}, {"name": "Pass", "percent": 55}]
    scale = {"levels": levels, "subscores": "content"}
    test = make_test(bank, selection="in_order", stopping={"max_items": "all"}, scale=scale)
    sit(session := test.start(), lambda item: {"q": 1, "essay": 2, "more": 1}[item.id])
    assert "57% of all the points were scored. Pass starts at 55% of the points." in words(session)
    assert words(session).count("4 of 7 points") == 2 and session.result().composite.scaled is None
    sit(session := test.start(), lambda item: min(item.max_score, 2), limit=2)
    assert session.result().composite.percent_right == pytest.approx(300 / 7)
    answers = cat.Responses(bank.ids, np.array([[1, 2, 1], [1, 2, 0]], np.int8))
    table = cat.score(answers, bank, design=test.design)
    assert table.select("points", "out_of", "level").rows() == [(4, 7, "Pass"), (3, 4, "Fail")]
    with pytest.raises(cat.InputError, match="score of 2 on q"):
        cat.score(replace(answers, answers=np.array([[2, 2, 1]], np.int8)), bank)


@pytest.mark.parametrize("text", [True, False])
def test_an_unfinished_questionnaire_is_a_t_score_from_its_answers(text):
    design = {"stopping": {"min_items": 4, "max_items": 6}, "scale": {"subscores": "content"}}
    session = make_test(questionnaire(text=text), **design).start()
    sit(session, lambda item: 2, limit=2)
    session.finish()
    score, said = session.result().composite, words(session)
    assert score.theta == session.result().sections["main"].path[-1] > 1
    assert score.scaled == pytest.approx(50 + 10 * score.theta) and score.percent_right is None
    assert f"T score {score.scaled:.0f}" in said and "2 questions answered." in said
    assert not [w for w in ("right", "wrong", "guess", "Ahead", "better", "points") if w in said]


def test_a_design_says_what_a_bank_without_text_cannot():
    essays, scales = questionnaire(text=False), cat.Bank(i for i in MIXED if i.model == "gpcm")
    for bank, stated, guessed in (essays, False, True), (scales, None, True), (scales, True, False):
        session = make_test(
            bank, stopping={"max_items": 6}, scale={"questionnaire": stated}
        ).start()
        sit(session, lambda item: item.max_score, limit=2)
        main = session.result().sections["main"]
        assert (main.theta < main.path[-1], main.scaled is None) == (guessed, guessed)


def test_a_questionnaire_reports_the_parts_that_were_reached():
    test = make_test(questionnaire(("worry", "sleep")), stopping={"max_items": 3})
    sit(session := test.start(), lambda item: 1, limit=3)
    session.finish()
    assert list(session.result().sections) == ["worry"] and "Worry: T score" in words(session)
    sit(session := test.start(), lambda item: 1)
    assert session.result().composite.scaled is None


def test_ratings_add_nothing_to_an_exams_percent():
    exam = [cat.Item(f"q{n}", "sums", b=0) for n in range(4)]
    levels = [{"name": "Fail"}, {"name": "Pass", "percent": 50}]
    bank = cat.Bank([*exam, *questionnaire(("mood",))])
    test = make_test(bank, stopping={"max_items": "all"}, scale={"levels": levels})
    sit(session := test.start(), lambda item: 2 if item.steps else item.id == "q0")
    assert (session.result().composite.percent_right, session.result().composite.level) == (
        25,
        "Fail",
    )
    scale, scores = test.plan.scale, {"q0": 1, "mood0": 2, "mood1": 1}
    assert quiz_points(scale, bank.items, scores) == (1, 4)
    assert quiz_points(scale, bank.items[4:], scores) == (3, 4)


def test_questions_with_partial_credit_get_provisional_steps_and_ratings_none():
    said = {"source": "tryout", "stem": "?", "options": ("u", "v", "w"), "scores": (0, 1, 2)}
    bank = cat.provisional_bank(
        cat.Bank([cat.Item("q", key="C", **said), cat.Item("r", "s", **said)])
    )
    assert (bank["q"].model, bank["q"].steps, bank["q"].provisional) == ("gpcm", (-0.3, 0.3), True)
    assert bank.parameters[0].discrimination < bank["q"].a and not bank["r"].has_parameters
    with pytest.raises(cat.InputError, match="scores 2, and"):
        cat.provisional_bank(cat.Bank([cat.Item("q", key="C", **said | {"scores": (0, 1, 3)})]))
