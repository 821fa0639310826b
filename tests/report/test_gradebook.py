"""The gradebook's rows."""

import cat_engine as cat
from cat_engine.report.gradebook import entry


def test_ratings_beside_an_unscored_section_give_no_percent():
    shown = {"stem": "?", "options": ("a", "b", "c")}
    mood = cat.Item("mood", "mood", a=2, model="grm", steps=(0, 1), scores=(0, 1, 2), **shown)
    bank = cat.Bank([mood, cat.Item("new", "quiz", key="A", source="tryout", **shown)])
    session = cat.AdaptiveTest(bank, "whole-bank").start()
    while item := session.next_item():
        session.answer(item.id, choice="C")
    row = entry("test", {}, session.plan, list(session.events), session.result())
    assert [header for header, cell in row.result.items() if cell] == ["T score"]
