from dataclasses import replace

import pytest

import cat_engine as cat
from cat_engine.delivery.results import results, to_review
from cat_engine.report.results import Gauge
from cat_engine.report.text import ordinal
from cat_engine.tui import drawing
from cat_engine.tui.plain import lines
from tests.adaptive.kit import make_bank, make_test, sit


def test_ordinals():
    numbers = [1, 2, 3, 11, 12, 13, 21, 50, 93, 31.0, 2.5]
    assert " ".join(map(ordinal, numbers)) == "1st 2nd 3rd 11th 12th 13th 21st 50th 93rd 31st 2.5th"


def test_questions_without_parameters_are_counted_out_of_the_whole_test():
    bank = cat.Bank(replace(item, b=None, source="tryout") for item in make_bank(4))
    session = cat.AdaptiveTest(bank, "whole-bank").start()
    sit(session, lambda item: True, limit=1)
    session.finish()
    assert "Total: 1 of 4 right (25%)\nNot reached: 3" in "\n".join(lines(results(session)))


def test_the_review_waits_for_the_end():
    test = make_test()
    sit(session := test.start(), limit=2)
    with pytest.raises(cat.SessionError):
        to_review(session, test.bank)


def test_the_gauge_puts_the_dot_inside_its_interval():
    assert drawing.gauge(Gauge(1, 26, 50, 75, 99), 14).plain == "1 ──━━●━━── 99"
    points = [(200, 200, 200), (200, 500, 800), (800, 800, 800)]
    assert {drawing.gauge(Gauge(200, *p, 800), 40).cell_len for p in points} == {40}


def test_the_chart_runs_from_the_first_estimate_to_the_last():
    chart = drawing.path_chart((-1.0, 0.0, 1.0), "{:+.1f}".format, 28, 6)
    top, *_, bottom, _ = chart.plain.splitlines()
    assert top.startswith("+1.0┤ ") and top[-1] != " "
    assert bottom.startswith("-1.0┤") and bottom[5] != " " and bottom[-1] == " "
