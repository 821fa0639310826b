"""`take` as a process on a real terminal."""

import re
import signal

import pytest

import cat_engine as cat

pytest.importorskip("termios")
from simulations.kill_drill import drafts_survive_kills, survive_kills
from simulations.terminal import Terminal, signs_of, whole_test


def only_session(db):
    with cat.open_store(db) as store:
        [summary] = store.sessions()
        return store.load(summary.id)


def test_a_whole_test_without_colour(tmp_path):
    twin = cat.AdaptiveTest("practice", "practice").start(4)
    with Terminal("--seed", 4, "--db", tmp_path / "s.db", NO_COLOR="1") as terminal:
        assert len(whole_test(terminal, twin)) == 40
        terminal.wait(f"Score {twin.result().sections['verbal'].theta:+.2f}")
        terminal.press("\x03")
        assert terminal.process.wait(30) == 0
    assert only_session(tmp_path / "s.db").result() == twin.result()
    codes = set(b";".join(re.findall(rb"\x1b\[([\d;]*)m", terminal.output)).split(b";"))
    assert b"7" in codes and codes <= {b"", b"0", b"1", b"2", b"3", b"7", b"39", b"49"}


def test_every_confirmed_answer_survives_sigkill(tmp_path):
    assert survive_kills(tmp_path, 4) >= 4  # It checks the store after each kill.


def test_every_draft_and_flag_in_a_module_survives_sigkill(tmp_path):
    assert drafts_survive_kills(tmp_path, 2) >= 2


def test_closing_the_terminal_pauses_the_test(tmp_path):
    with Terminal("--seed", 4, "--db", tmp_path / "s.db") as terminal:
        terminal.wait("Welcome")
        terminal.press("\r\r\rb")
        terminal.wait(*signs_of(cat.AdaptiveTest("practice", "practice").start(4)), "● B")
        terminal.hang_up()
        terminal.process.send_signal(signal.SIGHUP)
        terminal.process.wait(30)
    session = only_session(tmp_path / "s.db")
    assert session.status().paused and not session.answers()


def test_a_crash_prints_no_local_variables(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from cat_engine.adaptive.session import Session\n"
        "def answer(self, *arguments, **options):\n"
        "    key = 'the key is '.upper() + self.pending.key\n"
        "    raise RuntimeError('broken')\n"
        "Session.answer = answer\n"
    )
    with Terminal("--db", tmp_path / "s.db", PYTHONPATH=str(tmp_path)) as terminal:
        terminal.wait("Welcome")
        terminal.press("\r\r\rb\r")
        terminal.wait("RuntimeError: broken")
        assert terminal.process.wait(30) == 1
    assert b"THE KEY IS" not in terminal.output
    assert only_session(tmp_path / "s.db").status().paused
