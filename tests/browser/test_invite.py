"""Rosters, `cat-engine invite`, and what `serve` tells it."""

import csv
import socket
import stat
from datetime import date, datetime
from types import SimpleNamespace

import pytest
import xlsxwriter

import cat_engine as cat
from cat_engine.formats.rosters import read_roster
from cat_engine.server import run
from cat_engine.server.web import addresses
from cat_engine.store.invitations import Invitations
from tests.browser import kit
from tests.browser.kit import words


@pytest.fixture
def roster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text, name="class.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return name

    return write


@pytest.fixture
def launch(cli, roster, monkeypatch):
    """`cat-engine serve`, as far as the point where it would serve."""
    monkeypatch.setattr(run, "run", lambda *_: None)
    monkeypatch.setattr(run.logging.config, "dictConfig", lambda _: None)

    def serve(bank, *options):
        roster("question,option_a,option_b,key\nIs it?,yes,no,A", bank)
        return cli("serve", "--bank", bank, "--port", 0, "--db", "sessions.db", *options)

    return serve


def everyone(store):
    return {one.candidate: one.terms for one in Invitations(store.database).all()}


@pytest.mark.parametrize(
    "text",
    [
        "name\nZoë Ng\nBo Li",
        "Student Name\nZoë Ng\nBo Li",
        "Class 7B\n\nStudent Name;Notes\n  Zoë   Ng ;x\n;\nBo Li;y",
        "Surname,First name\nNg,Zoe\u0308\nLi,Bo",
        "Name,Surname\nZoë,Ng\nBo,Li",
        "Name,Last name\nZoë Ng,Ng\nBo Li,Li",
    ],
)
def test_names_as_schools_list_them(roster, text):
    assert [person.name for person in read_roster(roster(text))] == ["Zoë Ng", "Bo Li"]


def test_extra_time_as_people_write_it(roster):
    cells = {"": 1, "no": 1, "0": 1, "25%": 1.25, "+100 %": 2, "1,5": 1.5, "x2": 2, "1.25×": 1.25}
    rows = "".join(f"P{n};{cell}\n" for n, cell in enumerate(cells))
    people = read_roster(roster("name;Extra time\n" + rows))
    assert [person.extended_time for person in people] == list(cells.values())
    with xlsxwriter.Workbook("class.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["Name", "Ann Lee"])
        sheet.write_column("B1", ["Extra time", 0.25], book.add_format({"num_format": "0%"}))
    assert read_roster("class.xlsx")[0].extended_time == 1.25
    assert read_roster(roster("name,Extra time (%)\nAnn,25"))[0].extended_time == 1.25


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Ann Lee\nBo Li", "no heading `name`; make that row the headings"),
        ("name\n", "has no rows"),
        ("name,email\nAnn,a@b.c\n,d@e.f", "row 3, column name: the name is missing"),
        ("name\nAnn Lee\nBo\nann lee", "'Ann Lee' is also in row 4"),
        ("name,email\nAnn,a@b.c\nAnn,A@b.c", "'Ann' is also in row 2"),
        ("name\n" + "n" * 300, "longer than"),
        ("name,extra_time\nAnn,25", "row 2, column extra_time: '25' does not say how much"),
        ("name,extra_time\nAnn,150%", "does not say how much"),
        ("name,extra_time\nAnn,yes", "does not say how much"),
        ("name,extra_time\nAnn,1\nBo,0", "does not say how much"),
        ("name,Extra minutes\nAnn,3", "may be extra time; give --columns"),
    ],
)
def test_a_bad_roster_says_what_to_do_and_invites_nobody(cli, serve, roster, text, message):
    store = serve().store
    ran = cli("invite", roster(text), "--db", "sessions.db")
    assert ran.code == 1 and message in ran.err and not everyone(store)


def test_two_commands_give_each_person_a_link_to_the_test_being_served(
    cli, launch, roster, tmp_path
):
    invite = "invite", roster("name,email\nAnn,a@b.c\n=Bo,"), "--db", "sessions.db"
    assert "First start `cat-engine serve" in cli(*invite).err
    launch("week1.csv")
    served = launch("week2.csv")
    ran = cli(*invite, "--closes", "2999-03-05", "--attempts", 2)
    assert "2 people are invited to week2: 2 attempts, until 5 March 2999 at 23:59" in ran.out
    assert "--host 0.0.0.0" in served.err and "--host 0.0.0.0" in ran.out
    path = tmp_path / "class-week2-links.csv"
    rows = list(csv.DictReader(path.read_text().splitlines()))
    assert [(row["name"], row["email"]) for row in rows] == [("Ann", "a@b.c"), ("'=Bo", "")]
    assert all(row["link"].startswith(f"{served.out.split()[2]}/t/") for row in rows)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

    assert "not on offer" in cli(*invite, "--bank", "week1").err
    assert "has passed" in cli(*invite, "--closes", "2020-01-01").err
    assert "2030-03-05 09:00" in cli(*invite, "--opens", "05/03/2030").err
    assert "give a later --closes" in cli(*invite, "--opens", "2999-03-06").err
    assert "is an input" in cli(*invite, "--out", "class.csv").err
    assert "--url takes" in launch("week2.csv", "--url", "tests.example.org").err

    served = launch("week2.csv", "--url", "https://example.org/tests/", "--invite", "Me")
    assert "Take the test: https://example.org/tests/t/" in served.out
    ran = cli(*invite)
    assert "https://example.org/tests/t/" in ran.out and "only on this computer" not in ran.out


def test_a_service_on_every_network_gives_an_address_that_others_can_reach(monkeypatch):
    adapters = {"lo": "127.0.0.1", "down": "10.0.0.9", "idle": "169.254.1.1", "wifi": "192.168.1.7"}
    entries = {n: [SimpleNamespace(family=socket.AF_INET, address=a)] for n, a in adapters.items()}
    states = {name: SimpleNamespace(isup=name != "down") for name in adapters}
    monkeypatch.setattr(addresses.psutil, "net_if_addrs", lambda: entries)
    monkeypatch.setattr(addresses.psutil, "net_if_stats", lambda: states)
    assert addresses.reachable("http://0.0.0.0:8000") == ["http://192.168.1.7:8000"]
    assert addresses.reachable("http://127.0.0.1:8000") == ["http://127.0.0.1:8000"]


def test_inviting_again_keeps_links_attempts_and_dates(serve, db):
    client = serve(db=db)
    closes = datetime(2999, 3, 5, 16).astimezone()
    first = cat.invite(client.store, {"name": ["Ann", "Bo"], "extra_time": [2, 1]}, closes=closes)
    client.finish(first.links["Ann"])
    second = cat.invite(client.store, {"name": ["ann", "Bo", "Cy"]})
    for links in (first.links, second.links):
        assert "You have finished" in words(client.http.get(links["Ann"]))
        assert "Welcome, Bo" in words(client.http.get(links["Bo"]))
    kept = [(terms.closes, terms.extended_time) for terms in everyone(client.store).values()]
    assert kept == [(closes, 2), (closes, 1), (None, 1)]


def test_namesakes_never_share_a_test(serve, roster):
    store = serve().store
    twins = roster("name,email\nJo Li,a@x.org\nJo Li,b@x.org\nAl,\nBo,", "7a.csv")
    assert list(cat.invite(store, twins).links)[:2] == ["Jo Li (a@x.org)", "Jo Li (b@x.org)"]
    cat.invite(store, twins)
    cat.invite(store, roster("name,email\nJo Li,c@x.org\nCy,", "7b.csv"))
    assert len(everyone(store)) == 6 and "Jo Li (c@x.org)" in everyone(store)
    with pytest.raises(
        cat.InputError, match="row 2: 'Al' is already invited to this test, from 7a"
    ):
        cat.invite(store, roster("name\nAl\nDi\nEd", "7c.csv"))


def test_links_follow_a_mended_quiz_and_next_weeks_is_another_test(serve):
    client = serve()
    ann, bo = client.invite("Ann"), client.invite("Bo")
    client.finish(ann)
    client = serve(kit.plain(word="Is It"))
    assert "Is It 5?" in words(client.begin(bo))
    assert "You have finished" in words(client.http.get(client.invite("Ann")))
    client = serve(kit.plain(word="How many are"))
    assert "How many are 12?" in words(client.begin(client.invite("Ann")))
    assert "You have finished" in words(client.http.get(ann))
    assert "plain:1" in (page := words(client.sign_in())) and "plain:2" in page


def test_the_gradebook_lists_those_who_never_began_with_those_invited_beside_them(serve, db):
    def rows(**which):
        frame = cat.gradebook(client.store, **which).frame()
        return frame.select(c for c in ("Test", "Name", "Status") if c in frame).rows()

    client = serve(db=db)
    links = cat.invite(client.store, {"name": ["Ann", "Bo"], "class": ["7A", "7A"]}).links
    assert rows(bank="plain") == [("Ann", "not begun"), ("Bo", "not begun")]
    client = serve(kit.plain(word="Was it"), db=db)  # Rewritten before anyone began.
    client.finish(links["Ann"])
    assert rows() == [("Ann", "finished"), ("Bo", "not begun")]
    assert rows(over=True) == rows(candidate="Ann") == [("Ann", "finished")]

    client = serve(next_week := kit.plain(word="How many are"), db=db)
    client.invite("Ann")
    assert rows() == [
        ("plain:1", "Ann", "finished"),
        ("plain:1", "Bo", "not begun"),
        ("plain:2", "Ann", "not begun"),
    ]
    assert cat.export_scores(client.store, bank="plain:1")["candidate"].to_list() == ["Ann"]
    client.invite("Bo")
    with pytest.warns(UserWarning, match="left out: the sessions on plain:1"):
        assert rows(bank=next_week.bank) == [("Ann", "not begun"), ("Bo", "not begun")]
    client.sign_in()
    download = client.http.get("/organiser/gradebook.csv?bank=plain:2")
    assert download.text.splitlines()[1:] == ["Ann,,not begun", "Bo,7A,not begun"]


def test_a_bare_service_offers_the_practice_test(cli, launch):
    assert "--invite NAME" in launch("quiz.csv").err
    assert "Take the test" in cli("serve", "--port", 0, "--db", "new.db", "--invite", "Me").out
    with cat.open_store("new.db") as store:
        assert cat.offered_test(store).design.name == "practice"


def test_a_test_that_cannot_be_taken_is_refused_before_anyone_is_invited(serve, roster):
    design = cat.Design(stopping={"max_items": 2}, start={"priors": {"7": (0, 1), "8": (1, 1)}})
    store = serve(cat.AdaptiveTest(kit.modules().bank, design)).store
    with pytest.raises(cat.InputError, match=r"row 3: .*'9'"):
        cat.invite(store, roster("name,group\nAnn,7\nBo,9"))
    bare = cat.Bank([cat.Item("a", b=0), cat.Item("b", b=1)], "bare")
    store = serve(cat.AdaptiveTest(bare, design)).store
    with pytest.raises(cat.InputError, match="no question text"):
        cat.invite(store, {"name": ["Ann"]})
    assert not everyone(store)


def test_birth_dates_are_read_only_where_they_are_needed(roster):
    path = roster("name,Date of birth\nAnn,31/01/2014")
    assert read_roster(path)[0].birth_date is None
    assert read_roster(path, birth_dates=True)[0].birth_date == date(2014, 1, 31)
