"""Withdrawing, publishing, retakes and watching, on both databases."""

from dataclasses import replace

import numpy as np
import pytest

import cat_engine as cat
from cat_engine.adaptive.events import shown
from cat_engine.api import operating
from cat_engine.simulation.exposure import with_fit
from cat_engine.store import Conflict, Refused, schema
from cat_engine.store.amendments import restore_all
from cat_engine.store.service import Grant
from tests.databases import ago, sit, small_bank, small_test


def finish(session):
    while item := session.next_item():
        session.answer(item.id, choice="A")
    return shown(session.events)


def edited(name="small", **changes):
    return cat.Bank(
        (replace(i, **{k: f(i) for k, f in changes.items()}) for i in small_bank()), name
    )


def test_a_withdrawn_item_reaches_no_session_open_cached_or_new(store, db):
    usual = finish(small_test().start(1))
    on_show, to_come = usual[1], usual[-1]
    ids = [sit(store, small_test(), 1) for _ in range(3)]
    with cat.open_store(db) as operator:
        cat.withdraw_items(operator, [on_show, to_come], reason="leaked")
        ids.append(sit(store, small_test(), 0))
        assert store.load(ids[0]).pending is None
        with pytest.raises(cat.SessionError):  # From the cache, which knows nothing of it.
            store.apply(ids[0], lambda session: session.answer(on_show, choice="A"))
        with store.change(ids[1], seen=3) as session:
            finish(session)
        operator.apply(ids[2], finish)
    for session_id in ids:
        given = store.apply(session_id, lambda s: finish(s) and list(s.answers()))
        assert len(given) == 7 and not {on_show, to_come} & set(given)
    assert {(w.item, w.reason) for w in cat.list_withdrawn(store)} == {
        (on_show, "leaked"),
        (to_come, "leaked"),
    }
    cat.reinstate_items(store, [on_show, to_come])
    assert store.apply(store.add(small_test().start(1)), finish) == usual


def withdrawn_ago(store, seconds, ids):
    cat.withdraw_items(store, ids)
    store.database.write(schema.withdrawals.update(), at=ago(seconds).timestamp())
    store.database.write(schema.state.update(), notices=seconds)


@pytest.mark.parametrize("in_module", [True, False])
@pytest.mark.parametrize(("seconds_ago", "scored"), [(80, False), (20, True)])
def test_an_item_on_show_is_unscored_if_withdrawn_before_its_deadline(
    tmp_path, in_module, seconds_ago, scored
):
    module = {"name": "1", "stage": 1, "items": ["math-1", "math-2"]}
    design = cat.Design(panels=[{"modules": [module]}], timing={"module_minutes": 1})
    test = small_test(timing={"item_seconds": 60})
    test = cat.AdaptiveTest(test.bank, design) if in_module else test
    with cat.open_store(tmp_path / "a.db") as store:
        session_id = sit(store, test, 0, now=ago(100))
        withdrawn_ago(store, seconds_ago, on_show := store.load(session_id).pending.id)
        store.apply(session_id, cat.Session.status)
        session = store.load(session_id)
    assert (on_show in session.answers(), session.over) == (scored, in_module)


def test_a_withdrawal_does_not_keep_an_operator_from_restoring_time(store):
    session_id = sit(store, small_test(timing={"test_minutes": 1}), 0, now=ago(100))
    withdrawn_ago(store, 80, "math-1")
    assert restore_all(store, 100, "the school's network") == 1
    assert store.load(session_id).status().seconds_left["test"] == pytest.approx(60, abs=10)


def test_a_change_loses_to_a_withdrawal_that_came_in_between(store):
    session_id = store.add(small_test().start(1))
    with pytest.raises(Conflict), store.change(session_id) as session:
        cat.withdraw_items(store, [session.next_item().id])
    assert not shown(store.load(session_id).events)


def test_a_withdrawal_follows_the_question_and_not_its_id(store):
    cat.withdraw_items(store, "math-3", bank=small_bank())
    later = {
        "recalibrated and renamed": (edited("v2", b=lambda i: i.b and i.b + 0.1), ["math-3"]),
        "reworded": (edited(stem=lambda i: f"The {i.stem}"), ["math-3"]),
        "given a distractor": (edited(options=lambda i: (*i.options, "both")), ["math-3"]),
        "next week's": (edited(stem=lambda i: f"1{i.stem}"), []),
    }
    assert {k: store.withdrawn(v[0]) for k, v in later.items()} == {
        k: v[1] for k, v in later.items()
    }
    unique = edited(stem=lambda i: f"What is {i.id}?")
    cat.withdraw_items(store, "math-4", bank=unique)
    assert store.withdrawn(cat.Bank(replace(i, id=f"new-{i.id}") for i in unique)) == ["new-math-4"]


def test_an_unknown_or_ambiguous_id_withdraws_nothing(store):
    sit(store, small_test(), 0)
    with pytest.raises(cat.InputError, match="did you mean 'math-3'"):
        cat.withdraw_items(store, ["math-1", "math_3"])
    sit(store, small_test(bank=edited(stem=lambda i: f"1{i.stem}")), 0)
    with pytest.raises(cat.InputError, match="different questions"):
        cat.withdraw_items(store, ["math-1"])
    with pytest.raises(cat.InputError, match="not withdrawn"):
        cat.reinstate_items(store, ["math-1"])
    cat.withdraw_items(store, ["math-1"], bank="small:2")
    assert len(cat.list_withdrawn(store)) == 1 and not store.withdrawn(small_bank())


def test_a_dropped_item_leaves_past_scores_and_those_to_come_until_it_is_reinstated(store):
    test = small_test()
    over, waiting = sit(store, test, 7), sit(store, test, 4)
    issued = store.load(over).result()
    given = [i for i in store.load(over).answers() if i.startswith("verbal")]
    assert cat.withdraw_items(store, given[:1], drop=True).rescored == 1
    assert cat.withdraw_items(store, given[:1], drop=True).rescored == 0
    store.apply(waiting, finish)
    without = test.assess(dict.fromkeys(given[1:], "A")).result.sections["verbal"]
    assert without.theta != issued.sections["verbal"].theta
    assert cat.export_scores(store)["verbal_theta"].to_list() == pytest.approx([without.theta] * 2)
    assert given[0] not in cat.export_responses(store)["item"]
    cat.rescore_sessions(store, edited(seconds=lambda i: 30))
    assert store.load(over).dropped == (given[0],)
    assert cat.reinstate_items(store, given[:1]).rescored == 2
    assert store.load(waiting).result().composite.theta == pytest.approx(issued.composite.theta)


def test_a_test_that_is_rescored_as_it_ends_keeps_both_the_drop_and_the_new_keys(store):
    session_id = sit(store, small_test(), 4)
    first = next(i for i in store.load(session_id).answers() if i.startswith("verbal"))
    cat.withdraw_items(store, first, drop=True)
    store.plans.save_bank(corrected := small_bank("B"))
    store.apply(session_id, lambda session: finish(session) and session.rescore(corrected))
    given = store.load(session_id).answers()
    assert len(given) == 6 and first not in given and not any(a.score for a in given.values())


def test_an_item_dropped_from_a_quiz_counts_for_nobody_even_if_not_reached(store):
    items = (replace(item, b=None, source="tryout") for item in list(small_bank())[:4])
    quiz = cat.AdaptiveTest(cat.Bank(items, "quiz"), "whole-bank")
    order = finish(quiz.start(1))
    _, quitter, waiting = (sit(store, quiz, answers) for answers in (4, 2, 2))
    store.apply(quitter, cat.Session.finish)
    assert cat.withdraw_items(store, order[-1:], drop=True).rescored == 2
    store.apply(waiting, cat.Session.finish)
    percents = cat.export_scores(store)["percent_right"].to_list()
    assert percents == pytest.approx([100, 200 / 3, 200 / 3])


def test_publishing_changes_new_sessions_only_and_outlasts_a_restart(store):
    first, second = small_test(), small_test(bank=small_bank("B"))
    own = [("small", "short")]
    store.tests.at_start([first.plan])
    session_id = sit(store, first, 1)
    assert [cat.publish_test(store, second).version for _ in range(2)] == [2, 2]
    store.tests.at_start([first.plan])
    assert store.plans[store.tests.find(own=own).plan].bank == second.bank
    assert store.load(session_id).plan.bank == first.bank
    listed = [(v.version, v.on_offer, v.sessions, v.open) for v in cat.list_tests(store)]
    assert listed == [(1, False, 1, 1), (2, True, 0, 0)]
    store.tests.at_start([small_test(bank=small_bank("C")).plan])  # Its files have changed.
    store.tests.at_start([small_test("another service's").plan])
    cat.publish_test(store, small_test("for all"))
    offered = [(v.design, v.version) for v in store.tests.on_offer(own)]
    assert offered == [("short", 3), ("for all", 1)]
    with pytest.raises(cat.InputError, match="choose a test"):
        cat.retire_test(store, "small")
    cat.retire_test(store, "small", "short")
    assert store.tests.find(own=own).design == "for all"


def test_a_host_of_its_own_gets_the_version_that_was_last_published(store, db):
    capped = {"exposure": {"rule": "prices", "max_rate": 0.9}}
    for test in (small_test(), small_test(bank=small_bank("B"), **capped)):
        with cat.open_store(db) as operator:
            version = cat.publish_test(operator, test)
        offered = operating.offered_test(store)
        assert store.summary(store.add(offered.start())).plan == version.plan
        assert operating.offered_test(store, "small", "short") is offered


def test_a_restart_with_files_that_were_published_meanwhile_undoes_no_later_version(store):
    first, second, third = (small_test(bank=small_bank(key)) for key in "ABC")

    def after_starting_with(test):
        store.tests.at_start([test.plan])
        return store.plans[store.tests.find().plan].bank["math-1"].key

    assert after_starting_with(first) == "A"
    cat.publish_test(store, second), cat.publish_test(store, third)
    assert [after_starting_with(test) for test in (second, second, first)] == ["C", "C", "A"]


def test_a_restart_that_fits_exposure_a_little_differently_undoes_nothing(tmp_path):
    here = small_test(exposure={"rule": "prices", "max_rate": 0.9})
    fit = here.design.exposure.fit.but(admission={"math-1": (0.99,)})
    elsewhere = cat.AdaptiveTest(here.bank, with_fit(here.design, fit))
    with cat.open_store(tmp_path / "a.db") as store:
        store.tests.at_start([here.plan])
        published = cat.publish_test(store, small_test(bank=small_bank("B")))
        store.tests.at_start([elsewhere.plan])
        assert store.plans.save(elsewhere.plan) != store.plans.save(here.plan)
        assert store.tests.find() == published


def test_a_new_bank_keeps_every_design_that_it_is_offered_with(store):
    def designs(design=None):
        return [t.design.name for t in operating.tests_to_publish(store, small_bank("B"), design)]

    for name in ("one", "two"):
        cat.publish_test(store, small_test(name))
    assert designs() == ["one", "two"]
    with pytest.warns(UserWarning, match="with 'two', the earlier version of this bank stays"):
        assert designs(small_test("one").design) == ["one"]
    for name in ("one", "two"):
        cat.retire_test(store, "small", name)
    assert designs() == ["two"]


def test_publishing_names_withdrawn_items_that_it_cannot_recognise(store):
    def bare(name, shift):
        return cat.Bank((cat.Item(f"i{n}", a=1, b=n / 3 + shift) for n in range(5)), name)

    cat.withdraw_items(store, "i3", bank=bare("spring", 0))
    with pytest.warns(UserWarning, match="this test gives i3"):
        cat.publish_test(store, cat.AdaptiveTest(bare("autumn", 0.1), "whole-bank"))
    cat.withdraw_items(store, "i3", bank="autumn")
    assert store.withdrawn(bare("autumn", 0.2)) == ["i3"]


def test_retakes_repeat_nothing_while_the_bank_allows(store):
    def scored(name, test=None, **options):
        ids = store.apply(store.add((test or small_test()).start(1), name, **options), finish)
        return [i for i in ids if i != "pilot-1"]

    newer = small_test(bank=edited("newer", b=lambda i: i.b and i.b + 0.1))
    takes = [scored("Ann"), scored("Ann"), scored("Ann", newer), scored("Ann")]
    assert len({item for take in takes for item in take}) == 24
    assert len(scored("Ann")) == 6
    assert takes[0] == scored("Bo") == scored("") == scored("") == scored("Bo", avoid_seen=False)


def test_a_retried_start_is_not_taken_for_a_retake(store):
    session_id = store.add(small_test().start(), "Ann", "key")
    store.apply(session_id, finish)
    assert store.add(small_test().start(), "Ann", "key") == session_id


def test_a_replaced_token_is_refused_at_once_even_by_a_cached_session(store):
    mine, other = sit(store, small_test(), 1), sit(store, small_test(), 1)
    store.tokens.replace("old", Grant("candidate", mine))
    assert store.apply(mine, cat.Session.next_item, "old")
    store.tokens.replace("new", Grant("candidate", mine))
    for session_id, token in ((mine, "old"), (other, "new")):
        for action in (cat.Session.next_item, finish):
            store.apply(session_id, id)
            with pytest.raises(Refused):
                store.apply(session_id, action, token)
    assert store.count(over=True) == 0 and store.apply(mine, finish, "new")


def test_watching_shows_who_is_testing_the_latest_first(store):
    timed, then = small_test(timing={"test_minutes": 10, "allow_pause": True}), ago(100)
    sit(store, timed, 2, "Ann", now=then)
    store.apply(sit(store, timed, 1, "Bo"), cat.Session.pause)
    sit(store, timed, 1, "Out of time", now=ago(700))
    sit(store, timed, 7, "Done")
    bo, ann = cat.watch_sessions(store)
    assert (bo.candidate, bo.paused, bo.deadline) == ("Bo", True, None)
    assert (ann.answered, ann.last_answer, (ann.deadline - then).seconds) == (2, then, 600)


def test_watching_shows_the_deadline_that_is_still_to_come(store):
    sit(
        store, small_test(timing={"item_seconds": 5, "test_minutes": 10}), 1, now=(then := ago(100))
    )
    assert (cat.watch_sessions(store)[0].deadline - then).seconds == 600


def test_real_exposure_finds_an_abler_crowd_and_a_refit_holds_the_cap_for_it(tmp_path):
    luck = np.random.default_rng(0)
    items = cat.Parameters.of(luck.lognormal(0.5, 0.2, 100), luck.uniform(-3, 3, 100))
    design = cat.Design(stopping={"max_items": 5}, exposure={"rule": "prices", "max_rate": 0.2})
    test, abilities = cat.AdaptiveTest(cat.Bank.from_parameters(items), design), []

    def crowd(store, test):
        cat.publish_test(store, test)
        for seed in range(150):
            abilities.append(theta := luck.normal(1.5, 0.5))
            with store.change(store.add(test.start(seed))) as session:
                while item := session.next_item():
                    chance = 1 / (1 + np.exp(-item.a * (theta - item.b)))
                    session.answer(item.id, correct=luck.random() < chance)
        return cat.real_exposure(store)

    with cat.open_store(tmp_path / "a.db") as store:
        before = crowd(store, test)
        top, counts = before.items[0], cat.export_responses(store)["item"].value_counts()
        assert top.over_cap and top.rate == counts["count"].max() / 150 > 0.35
        assert before.population["main"] == pytest.approx((np.mean(abilities), 0.5), abs=0.15)
        after = crowd(store, before.refit())
    assert after.sessions == 150 and not any(item.over_cap for item in after.items)
