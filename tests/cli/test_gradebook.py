"""The gradebook, and the scores of stored sessions on a design's own scale."""

import sys
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from python_calamine import load_workbook

import cat_engine as cat
from cat_engine.api.gradebook import gradebook
from tests.report.licensure import AREAS, LEVELS, SCALE, answer, exam, exam_bank, quiz


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CAT_ENGINE_HOME", str(tmp_path))
    with cat.open_store() as store:
        yield store


def add(store, test, name, finish=True, group=None, **how):
    session_id = store.add(test.start(1, group=group), name)
    with store.change(session_id) as session:
        answer(session, **how)
        if finish:
            session.finish()
    return session


def test_a_licensure_gradebook(store):
    test = exam()
    result = add(store, test, "bo").result()
    add(store, test, "Al", most=0)
    add(store, test, "Cy", finish=False, most=3)
    add(store, test, "Di", most=3)
    nothing, row, in_progress, quit = gradebook(store).to_dict()["sessions"]
    overall, [section] = result.composite, result.sections.values()
    expected = {"Name": "bo", "Status": "finished", "Level": "Pass"}
    expected |= {"Sure (%)": round(100 * overall.level_probability), "Score": overall.scaled}
    expected["Right (%)"] = round(100 * section.correct / 30)
    expected |= {f"{area} subscore": section.subscores[area].scaled for area in AREAS}
    assert dict(list(row.items())[: len(expected)]) == expected
    assert row["Weaker in"] == "Ethics" and list(row)[-3:] == ["Finished", "Minutes", "Notes"]
    assert (nothing["Status"], nothing["Score"], nothing["Level"]) == ("no answers", None, None)
    assert [cell for cell in in_progress.values() if cell] == ["Cy", "in progress"]
    assert (quit["Status"], quit["Sure (%)"], quit["Notes"]) == ("quit", None, "rest guessed")


def test_a_quiz_s_gradebook_keeps_names_as_text_and_leaves_pauses_out(store, cli):
    start = datetime(2026, 5, 4, 12, tzinfo=UTC)
    at = [start + timedelta(minutes=minutes) for minutes in (0, 1, 31, 32.5)]
    with store.change(store.add(quiz().start(group=4), "=1+1")) as session:
        session.next_item(at[0])
        session.pause(at[1])
        session.unpause(at[2])
        for choice in "AAB":
            session.answer(session.next_item(at[3]).id, choice=choice, now=at[3])
    add(store, quiz(), "007", knows=bool)
    assert cli("sessions", "export", "gradebook", "--out", "grades.xlsx").code == 0
    sheet = load_workbook("grades.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    header, *rows = sheet.to_python()
    headers = ["Name", "Group", "Status", "Level", "Right (%)", "Finished", "Minutes"]
    assert header == headers and [row[0] for row in rows] == ["007", "=1+1"]
    finished = f"{at[3].astimezone():%Y-%m-%d %H:%M}"
    assert rows[1][1:] == ["4", "finished", "Not yet", 66.7, finished, 2.5]
    assert "\n'=1+1," in cli("sessions", "export", "gradebook").out


def test_a_terminal_gets_a_table_for_each_test(store, cli, monkeypatch):
    add(store, exam(), "Ann")
    add(store, quiz(), "[bold]Bo")
    add(store, cat.AdaptiveTest(exam_bank(), "screening"), "Cy", knows=bool)
    frame = gradebook(store).frame()
    assert frame["Test"].to_list() == ["exam (exam)", "exam (screening)", "quiz"]
    assert frame.select("31st percentile", "Score", "Right (%)").row(1) == ("reached", None, None)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    out = cli("sessions", "export", "gradebook").out
    assert all(text in out for text in ("Subscores", "↓", "[bold]Bo", "design assumes"))


@pytest.mark.parametrize("sections", [("main",), ("a", "b")])
def test_exported_scores_are_those_of_score_column_for_column(store, sections):
    test = exam(exam_bank(sections), scale={**SCALE, "levels": LEVELS, "subscores": "content"})
    add(store, test, "Ann")
    scored = cat.score(cat.export_responses(store), test.bank, design=test.design)
    [expected], [row] = scored.fill_nan(None).to_dicts(), cat.export_scores(store).to_dicts()
    assert {"level", "level_probability", "chance_Pass"} < expected.keys()
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert "category" not in row


def test_a_section_that_is_left_alone_does_not_pass_for_the_whole_test(store):
    session = add(store, exam(exam_bank(("a", "b"))), "Ann")
    lost = [item for item, answer in session.answers().items() if answer.section == "b"]
    assert cat.withdraw_items(store, lost, drop=True).rescored == 1
    [row], [graded] = cat.export_scores(store).to_dicts(), gradebook(store).frame().to_dicts()
    assert row["a_theta"] == pytest.approx(session.result().sections["a"].theta, abs=1e-3)
    assert row["composite_theta"] is None and not {"theta", "scaled", "level"} & row.keys()
    assert "A score" in graded and not {"Score", "Level", "Right (%)"} & graded.keys()


def test_a_session_without_an_answer_has_no_score_anywhere(store, cli):
    add(store, exam(), "Ann", most=0)
    [row] = cat.export_scores(store).to_dicts()
    assert row["status"] == "no answers" and row.get("theta") is None
    assert "no answers" in cli("sessions", "list").out
    for command in (["sessions", "show"], ["take", "--resume"]):
        assert "so there is no score" in cli(*command, row["id"]).out


def test_a_rescore_shows_whose_level_changed(store, cli):
    add(store, test := quiz(), "Ann")
    rows = [item.record() | {"key": "AB"[item.content == "Ethics"]} for item in test.bank]
    pl.DataFrame(rows).write_csv("quiz.csv")
    out = cli("sessions", "rescore", "--bank", "quiz.csv").out
    assert out.split()[-7:] == ["Ann", "1", "2", "3", "Not", "yet", "Pass"] and "Theta" not in out
    assert gradebook(store).frame().select("Level", "Notes").row(0) == ("Pass", "rescored")
