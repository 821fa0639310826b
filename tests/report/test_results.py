"""A result in words says what the result holds, and nothing else."""

from dataclasses import replace

import numpy as np
import pytest

import cat_engine as cat
from cat_engine.adaptive.result import Score
from cat_engine.report.figures import Figures, whole_percentile
from cat_engine.report.results import ASSUMED_GROUP, PRACTICE, PROVISIONAL, account
from cat_engine.report.text import ordinal
from cat_engine.scoring.settings import AFQT_CATEGORIES
from tests.report.licensure import LEVELS, SCALE, answer, exam, exam_bank, quiz


def words(session):
    return "\n".join(account(session, session.result_if_scored()).lines())


def test_a_whole_percentile_stays_in_its_category_and_off_the_ends():
    exact = np.append(np.linspace(0, 100, 1001), np.nextafter(31, 0))
    shown, starts = [whole_percentile(p) for p in exact], list(AFQT_CATEGORIES.values())
    assert (np.digitize(shown, starts) == np.digitize(exact, starts)).all()
    assert (min(shown), max(shown), whole_percentile(30.7)) == (1, 99, 30)


def test_rounding_never_carries_a_score_across_its_cut():
    figures = Figures(exam(scale={"slope": 100, "intercept": 500, "levels": LEVELS}).plan.scale)
    shown = [figures.score("main", Score(scaled=s)) for s in (649.4, 649.6, 649.996, 650.2)]
    assert shown == ["649", "649.6", "649.996", "650"]
    assert "Not yet: 2 of 3 right (66.7%)\nPass starts at 67% right." in words(
        answer(quiz(67).start())
    )
    assert "Pass: 2 of 3 right (67%)\nWell done." in words(answer(quiz(60).start()))


def test_a_licensure_result_leads_with_its_level_and_singles_out_only_a_clear_area():
    session = answer(exam().start(1))
    overall, said = session.result().composite, words(session)
    low, high = overall.scaled_interval
    assert said.startswith(f"Pass: Score {overall.scaled:.0f}, likely {low:.0f} to {high:.0f}\n")
    assert f"true level is {overall.level_probability:.0%}. Pass starts at 650." in said
    [ethics] = (line for line in said.splitlines() if line.startswith("Ethics"))
    assert "; 0 of " in ethics and ethics.endswith("against the total, weaker.")
    assert said.count("against the total") == 3 and "clearly differ" not in said
    assert "percentile" not in said and "Category" not in said
    even = words(answer(exam().start(1), lambda item: item.b < -1))
    assert even.startswith("Fail") and "Retake in 45 days." in even
    assert "against the total" not in even and "Areas do not clearly differ" in even


def test_a_rescored_quiz_is_told_out_of_what_counts_and_its_first_result_as_it_was_issued():
    def bank(key):
        question = {"stem": "?", "options": ("x", "y"), "source": "tryout"}
        keys = key + "A" * 5
        return cat.Bank(cat.Item(f"q{n}", "ab"[n // 3], key=keys[n], **question) for n in range(6))

    session = cat.AdaptiveTest(bank("B"), "whole-bank").start()
    while item := session.next_item():
        session.answer(item.id, choice="A")
    first, said = session.result(), words(session)
    assert said.startswith("Total: 5 of 6 right (83%)\nA: 2 of 3")
    session.rescore(bank("A"), drop=["q1"])
    assert words(session).startswith("Total: 5 of 5 right (100%)\nA: 2 of 2 right (100%)\nB")
    session.rescore(bank("B"), drop=["q3", "q4", "q5"])
    assert words(session) == "Total: 2 of 3 right (67%)"
    assert "\n".join(account(session, first).lines()) == said


def test_without_a_scale_or_a_group_there_is_only_theta():
    session = answer(exam(scale={}, composite={"cuts": [31, 50]}).start(1))
    said = words(session)
    assert said.startswith(f"Result: Score {session.result().composite.theta:+.2f}, likely")
    assert said.count("percentile") == 1 and "so there is no percentile" in said


def test_sections_that_share_a_group_get_an_overall_percentile_and_any_category():
    scale = {"reference_group": "recruits", "levels": "afqt"}
    test = exam(exam_bank(("a", "b")), scale=scale, composite={"cuts": [90]})
    session = answer(test.start(1))
    overall, said = session.result().composite, words(session)
    assert said.startswith(f"Category {overall.category}: {ordinal(int(overall.percentile))} perc")
    assert f"reaching the 90th percentile: {overall.cut_chances[90]:.0%}." in said
    assert said.count("of recruits.") == 3 and ASSUMED_GROUP not in said


def test_the_practice_test_names_its_groups_and_has_no_overall_score():
    session = answer(cat.AdaptiveTest("practice", "practice").start(1))
    told = account(session, result := session.result())
    assert [card.title for card in told.cards] == ["Verbal", "Math"]
    assert told.caveats == (PRACTICE,) and "no overall percentile" in told.footnote
    for card, score in zip(told.cards, result.sections.values(), strict=True):
        assert score.reference_group in " ".join(card.sentences)
        assert card.gauge.score == whole_percentile(score.percentile)
    assert PROVISIONAL in account(session, replace(result, provisional=True)).caveats


@pytest.mark.parametrize(
    ("limit", "band"),
    [(-9, "Below the 31st"), (-0.25, "Between the 31st and 50th"), (9, "At or above the 50th")],
)
def test_a_test_built_for_decisions_gives_them_and_no_score(limit, band):
    design = cat.load_design("screening").but(exposure=cat.Exposure())  # Nothing to fit.
    session = cat.AdaptiveTest(exam_bank(), design).start(1)
    said = words(answer(session, lambda item: item.b < limit))
    assert said.startswith(f"Decision: {band} percentile") and ASSUMED_GROUP in said
    assert said.count("% sure)") == 2 and "Score" not in said


def test_no_chance_of_a_cut_is_claimed_where_the_rest_was_guessed():
    test = exam(scale={"reference_group": "recruits"}, composite={"cuts": [50]})
    assert "Chance of truly reaching the 50th" in words(answer(test.start(1)))
    answer(session := test.start(1), most=5).finish()
    assert "Chance" not in words(session)


@pytest.mark.parametrize(
    ("policy", "answered", "guessed"),
    [("guessed", 20, True), ("answered", 11, True), ("answered", 12, False)],
)
def test_an_unfinished_result_says_how_it_was_scored(policy, answered, guessed):
    session = answer(exam(scale=SCALE, scoring={"unfinished": policy}).start(1), most=answered)
    session.finish()
    score = session.result().sections["main"]
    assert (score.theta < score.path[-1] - 0.1) == guessed
    assert ("blind guesses" if guessed else "only the answers given") in words(session)


@pytest.mark.parametrize("test", [exam, quiz])
def test_no_answer_is_no_score(test):
    (session := test().start()).next_item()
    session.finish()
    assert words(session) == "No question was answered, so there is no score."


@pytest.mark.parametrize("sections", [("main",), ("law", "care")])
def test_a_test_built_for_decisions_shows_the_scores_that_its_design_asks_for(sections, tmp_path):
    stopping = {"min_items": 12, "max_items": 30, "rules": [{"rule": "confident"}]}
    fresh = exam(exam_bank(sections), stopping=stopping).start(1)
    with cat.open_store(tmp_path / "sessions.db") as store:
        with store.change(store.add(fresh)) as session:
            answer(session)
        [row] = cat.gradebook(store).to_dict()["sessions"]
    overall, said = session.result().composite, words(session)
    assert said.startswith(f"{overall.level}: Score {overall.scaled:.0f}, likely")
    assert said.count("Ethics: score") == len(sections) and "Pass starts at 650" in said
    assert "scores are rough" in said and "percentile" not in said
    assert row["Score"] == overall.scaled and "Right (%)" not in row
    assert sum(header.endswith("subscore") for header in row) == 3 * len(sections)
