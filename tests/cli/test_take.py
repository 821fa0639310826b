"""`take` from a pipe, which is plain mode."""

import io
import subprocess
import sys
from dataclasses import replace

import pytest

import cat_engine as cat
from tests.adaptive.kit import make_bank
from tests.delivery.kit import multistage, quiz

QUIZ = """id,stem,option_a,option_b,option_c,key
one,a[i] + b[j] \x1b[31mis,[/,é漢,c,A
two,Second?,a,b,c,B
three,Third?,a,b,c,C
"""


@pytest.fixture
def take(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CAT_ENGINE_HOME", str(tmp_path))
    (tmp_path / "quiz.csv").write_text(QUIZ, encoding="utf-8")

    def run(replies, *arguments):
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{r}\n" for r in replies)))
        return cli("take", *arguments)

    return run


def sessions():
    with cat.open_store() as store:
        return {summary.id: store.load(summary.id) for summary in store.sessions()}


def choices():
    return ["".join(a.choice for a in s.answers().values()) for s in sessions().values()]


def test_each_line_answers_one_question_and_the_review_comes_last(take):
    ran = take(["a", "", "d", "help", " C ", "c"], "--bank", "quiz.csv", "--review")
    assert (ran.code, choices()) == (0, ["ACC"])
    test, review = ran.out.split("Total: 2 of 3 right (67%)")
    assert "a[i] + b[j] [31mis\n  A. [/\n  B. é漢" in test and "right" not in test
    assert "B. b  (the right answer)\n  C. c  (your answer)" in review


def test_the_default_is_the_practice_test_and_plain_mode_loads_no_textual(tmp_path):
    code = (
        "import sys, atexit; from cat_engine.cli.app import main\n"
        "atexit.register(lambda: print({'textual', 'matplotlib', 'fastapi'} & set(sys.modules)))\n"
        "main()"
    )
    command = [sys.executable, "-c", code, "take", "--plain", "--db", tmp_path / "s.db"]
    ran = subprocess.run(command, input="A\n" * 40, capture_output=True, text=True, check=True)
    assert "Math: Question 20 of 20" in ran.stdout and "practice estimate" in ran.stdout
    assert "not AFQT percentiles" in ran.stdout and ran.stdout.count("Explanation: ") == 40
    assert ran.stdout.endswith("set()\n") and not ran.stderr


def test_the_end_of_input_leaves_a_test_that_is_offered_again(take):
    ran = take("A", "--bank", "quiz.csv")
    assert f"take --resume {next(iter(sessions()))}" in ran.err
    take("BC", "--bank", "quiz.csv")  # Answers are no reply to the offer.
    assert choices() == ["A"]
    assert "3 of 3 right" in take("1BC", "--bank", "quiz.csv").out
    assert choices() == ["ABC"]


def test_a_test_is_offered_only_to_its_own_candidate_and_can_be_declined(take):
    take("A", "--bank", "quiz.csv", "--name", "Ann")
    take("B", "--bank", "quiz.csv", "--name", "Bo")
    take("2C", "--bank", "quiz.csv", "--name", "Ann")
    take("AA", "--bank", "quiz.csv", "--name", "Ann", "--new")
    assert choices() == ["A", "B", "C", "AA"]


def test_a_test_resumes_after_its_file_has_changed_or_gone(take, tmp_path):
    take("A", "--bank", "quiz.csv")
    (tmp_path / "quiz.csv").write_text(QUIZ.replace("Second", "Other"), encoding="utf-8")
    assert "Second?" in take("1B", "--bank", "quiz.csv").out
    (tmp_path / "quiz.csv").unlink()
    [session_id] = sessions()
    assert f"--resume {session_id}" in take("", "--bank", "quiz.csv").err
    assert "3 of 3 right" in take("C", "--resume", session_id).out
    assert "3 of 3 right" in take("", "--resume", session_id).out


def test_commands_are_words(take):
    ran = take(["pause", "A", "", "repeat", "time", "quit", "A"], "--seed", 1)
    assert "The clock is stopped" in ran.out and "Time left for this part: 25 minutes" in ran.out
    assert (choices(), ran.out.count("Question 1 of 20")) == ([""], 3)
    assert "unfinished test" in take(["1", "A", "finish", "2"]).out.split("Your results")[1]


def test_a_pipe_that_never_answers_is_not_read_forever(take):
    ran = take(["y"] * 1000, "--bank", "quiz.csv")
    assert (ran.code, choices()) == (1, [""]) and "not among the choices" in ran.err


def test_a_bank_with_parameters_gets_the_standard_design_and_its_norms(take, tmp_path):
    cat.save_bank(make_bank(12), "mine.csv")
    header = '"format": "cat-engine/norms", "version": 1, "reference_group": "recruits"'
    scales = '{"main": {"scores": [-9, 9], "percentiles": [30.6, 30.8]}}'
    cohorts = f'[{{"scales": {scales}}}, {{"born_from": "2000-01-01", "scales": {scales}}}]'
    (tmp_path / "n.json").write_text(f'{{{header}, "cohorts": {cohorts}}}')
    options = "--bank", "mine.csv", "--norms", "n.json"
    assert "birth date" in take("", *options).err
    out = take("AB" * 6, *options, "--birth-date", "2001-02-03").out
    assert "30th percentile" in out and "30% of recruits" in out and "Category" not in out
    assert [session.plan.design.name for session in sessions().values()] == ["standard"]


@pytest.mark.parametrize(
    ("cohorts", "options", "whom"),
    [
        (['"group": "3"', '"group": "4"'], ["--group", "4"], "pupils, group 4"),
        (
            ['"months_from": 96, "months_to": 107', '"months_from": 108, "months_to": 119'],
            ["--birth-date", "2011-02-03", "--test-date", "2020-05-04"],
            "pupils, aged 9",
        ),
    ],
)
def test_norms_by_group_or_by_age_on_the_day(take, tmp_path, cohorts, options, whom):
    cat.save_bank(make_bank(12), "mine.csv")
    header = '"format": "cat-engine/norms", "version": 2, "reference_group": "pupils"'
    scales = '"scales": {"main": {"scores": [-3, 3], "percentiles": [1, 99]}}'
    tables = ", ".join(f"{{{cohort}, {scales}}}" for cohort in cohorts)
    (tmp_path / "n.json").write_text(f'{{{header}, "cohorts": [{tables}]}}')
    test = "--bank", "mine.csv", "--norms", "n.json"
    assert options[0] in take("", *test).err
    assert f"% of {whom}." in take("AB" * 6, *test, *options).out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--bank", "asvab-like"], "no question text"),
        (["--resume", "nothing"], "no session"),
        (["--resume", "x", "--extended-time", 2], "keeps the settings"),
        (["--design", "missing"], "neither a file nor"),
        (["--name", "two\nlines"], "one line"),
        (["--db", "quiz.csv"], "not a database"),
    ],
)
def test_refusals_name_the_cause_and_store_nothing(take, arguments, cause):
    ran = take("A", *arguments)
    assert ran.code == 1 and cause in ran.err and not sessions()


def test_leaving_keeps_the_options_and_leaves_no_lock_file(take, tmp_path):
    ran = take("A", "--bank", "quiz.csv", "--review", "--plain")
    assert f"--resume {next(iter(sessions()))} --review --plain" in ran.err
    assert list((tmp_path / "locks").iterdir()) == []


def test_each_kind_of_reply_and_one_that_is_put_back(take):
    cat.save_bank(quiz(), "kinds.json")
    ran = take(["b", "a e", "c a", "1,500", "time", "1½", "d"], "--bank", "kinds.json")
    assert choices() == ["BA,C1½D"] and "5 of 5 points" in ran.out
    assert "type 1500 or 1.500" in ran.out


def test_a_module_in_words(take):
    with cat.open_store() as store:
        session_id = store.add(multistage().start())
    replies = ["b", "flag", "", "c", "go 1", "a", "go 3", "clear", "overview", "submit", "d"]
    out = take(replies, "--resume", session_id).out
    assert "Your answer so far: B" in out and "Not answered: 2, 3." in out and "Flagged: 2" in out
    [session] = sessions().values()
    assert [answer.choice for answer in session.answers().values()] == ["A", None, None]
    assert session.stage.drafts == {"q3": "D"}


def test_a_picture_is_refused_before_the_test_starts(take):
    cat.save_bank(quiz(picture="data:image/png;base64,", alt="A graph"), "pictures.json")
    ran = take("A", "--bank", "pictures.json")
    assert ran.code == 1 and "cat-engine serve" in ran.err and not sessions()


def test_a_retake_has_new_questions_unless_a_seed_asks_for_the_same(take, tmp_path):
    cat.save_bank(cat.Bank(replace(i, stem=f"{i.id}?") for i in make_bank(12)), "mine.csv")
    (tmp_path / "two.toml").write_text("stopping.max_items = 2")
    for seed in ([], [], ["--seed", 1]):
        take("AA", "--bank", "mine.csv", "--design", "two.toml", *seed)
    first, second, seeded = (set(session.answers()) for session in sessions().values())
    assert not first & second and seeded == first
