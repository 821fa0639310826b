"""Partial credit, questionnaires, the kinds of question and modules, through both APIs."""

import pytest

import cat_engine as cat
from tests.databases import small_bank
from tests.server.support import offer, on_sqlite, start
from tests.server.test_ims import begin, create, next_of, outcomes, scored, stored, submit

pytestmark = on_sqlite
WORDS = ("never", "rarely", "often", "always")
PICTURE = "data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="


def in_order(items, **settings):
    design = cat.Design(selection="in_order", stopping={"max_items": "all"}, **settings)
    return cat.AdaptiveTest(cat.Bank(items, "own"), design)


def graded(number, **more):
    return cat.Item(f"g{number}", a=1.5, model="grm", steps=(-1, number / 10, 1), **more)


def questionnaire():
    items = [graded(n, stem="How often?", options=WORDS, scores=(0, 1, 2, 3)) for n in range(3)]
    return in_order(items, timing={"allow_skip": True})


def library_result(test, answers):
    return test.assess(answers).result.composite


def post(client, url, what, headers=None, **body):
    return client.post(f"{url}/{what}", json=body, headers=headers)


def test_a_platform_reports_partial_credit(client):
    offer(client, test := in_order([graded(n) for n in range(3)]))
    url, _ = start(client)
    assert client.get(f"{url}/item").json()["item"]["max_score"] == 3
    for body in ({"score": 4}, {"score": 1.5}, {"correct": True}, {"choice": "A"}):
        assert post(client, url, "answers", number=1, **body).status_code == 422
    for number, score in enumerate((2, 0, 3), 1):
        replies = [post(client, url, "answers", number=number, score=s) for s in (score, score, 1)]
        assert [reply.status_code for reply in replies] == [200, 200, 409]
    expected = library_result(test, {"g0": 2, "g1": 0, "g2": 3}).theta
    assert client.get(f"{url}/result").json()["composite"]["theta"] == pytest.approx(expected)


def test_a_questionnaire_is_scored_on_what_was_answered_in_both_apis(client):
    offer(client, test := questionnaire())
    expected = pytest.approx(library_result(test, {"g0": 3, "g2": 1}).theta)
    url, headers = start(client)
    client.get(f"{url}/item")
    for number, body in enumerate(({"choice": "D"}, {"skip": True}, {"choice": "B"}), 1):
        for _ in range(2):
            assert post(client, url, "answers", headers, number=number, **body).is_success
    assert client.get(f"{url}/result").json()["composite"]["theta"] == expected
    for scores, more in (((3, None, 1), {}), ((4, 0, 2), {"MAXSCORE": 4})):
        url, item = begin(client, create(client))
        for score in scores:
            item = next_of(reply := submit(client, url, scored(item, score, **more)).json())
        assert outcomes(reply)["THETA"] == expected


@pytest.mark.parametrize(
    ("item", "more", "taken", "refused"),
    [
        (cat.Item("i", b=0, attributes={"Points": "2"}), {}, {"2.0": 1, "-.5": 0}, ["1", "-9"]),
        (graded(0), {}, {"0": 0, "2": 2, "3": 3}, ["4", "1.5"]),
        (graded(0), {"MAXSCORE": "1"}, {"0.33": 1, "0.667": 2, "1": 3}, ["0.5", "2", "inf"]),
        (graded(0, attributes={"points": "6"}), {}, {"2": 1, "6": 3}, ["3", None]),
    ],
)
def test_1edtech_scores_are_shares_of_full_marks(client, store, item, more, taken, refused):
    offer(client, in_order([item]))
    section = create(client)
    for sent, score in taken.items():
        url, _ = begin(client, section)
        assert all(submit(client, url, scored(item.id, x, **more)).is_error for x in refused)
        submit(client, url, scored(item.id, sent, **more)).raise_for_status()
        assert stored(store, url).answers()[item.id].score == score


def test_a_platform_s_own_bank_may_have_steps(client):
    items = [{"id": f"g{n}", "a": 1.5, "model": "grm", "steps": [-1, n / 10, 1]} for n in (0, 1)]
    own = {"bank": {"scaling": 1, "items": items}, "design": {"stopping": {"max_items": 2}}}
    url, item = begin(client, create(client, own))
    while item:
        item = next_of(reply := submit(client, url, scored(item, 2)).json())
    expected = library_result(in_order([graded(0), graded(1)]), {"g0": 2, "g1": 2})
    assert outcomes(reply)["THETA"] == pytest.approx(expected.theta, abs=1e-3)


def test_every_kind_of_question_is_shown_and_marked(client, store):
    options = tuple("stuvwxyz")
    items = [
        cat.Item("one", b=0, stem="<b>*s*</b>", options=options, key="A", shuffle=True),
        cat.Item("two", b=0, stem="?", options=options, key="A,C", kind="several", shuffle=True),
        cat.Item("sum", b=0, stem="$x^2$ <script>", kind="number", key="2.5", markup="markdown"),
        cat.Item("see", b=0, stem="?", options=WORDS, key="B", picture=PICTURE, alt="A dot"),
    ]
    offer(client, in_order(items))
    url, headers = start(client)

    def answer(number, choice):
        """The next item, after a draft, the answer and a retry."""
        draft = post(client, url, "marks", headers, number=number, choice=choice).json()
        assert draft["item"]["marked"] == choice
        replies = [
            post(client, url, "answers", headers, number=number, choice=choice) for _ in "12"
        ]
        assert replies[0].json() == replies[1].json()
        return replies[0].json()["item"]

    def letters_of(item, texts):
        return ",".join(letter for letter, text in item["options"].items() if text in texts)

    one = client.get(f"{url}/item", headers=headers).json()["item"]
    assert (one["stem"], one["html"], one["picture"]) == ("<b>*s*</b>", None, None)
    two = answer(1, letters_of(one, "s"))
    assert {tuple(item["options"].values()) for item in (one, two)} != {options}
    typed = answer(2, letters_of(two, "su"))
    assert (two["kind"], typed["kind"]) == ("several", "number")
    assert "<msup>" in typed["html"]["stem"] and "<script" not in typed["html"]["stem"]
    unread = post(client, url, "answers", headers, number=3, choice="2.5 cm")
    assert unread.status_code == 422 and "type a number" in unread.text
    seen = answer(3, "2 1/2")
    assert (seen["picture"], seen["alt"], answer(4, "B")) == (PICTURE, "A dot", None)
    logged = [(e.choice, e.score) for e in stored(store, url).answers().values()]
    assert logged == [("A", 1), ("A,C", 1), ("2 1/2", 1), ("B", 1)]


def one_two(**settings):
    """Three items, and then two harder ones for at least two right, or else two easier."""
    modules = [
        {"name": "1", "stage": 1, "items": ["math-5", "math-6", "math-7"], "cuts": [1.5]},
        {"name": "2E", "stage": 2, "items": ["math-0", "math-1"]},
        {"name": "2H", "stage": 2, "items": ["math-10", "math-11"]},
    ]
    panels = [{"routing": "number_right", "modules": modules}]
    return cat.AdaptiveTest(small_bank(), cat.Design(panels=panels, **settings))


def test_a_candidate_moves_about_a_module_until_it_is_submitted(client, store):
    offer(client, one_two())
    url, headers = start(client)

    def send(what, **body):
        return post(client, url, what, headers, **body).json()

    module = client.get(f"{url}/module", headers=headers).json()
    assert (module["stage"], module["stages"], module["unanswered"]) == (1, 2, [1, 2, 3])
    for number, choice in ((3, "B"), (1, "A"), (2, "A"), (3, "A"), (2, None)):
        send("marks", number=number, choice=choice)
    state = send("flags", number=2)
    assert (state["unanswered"], state["flagged"], state["item"]["number"]) == ([2], [2], 2)
    again = client.get(f"{url}/module", headers=headers)
    assert [item["marked"] for item in again.json()["items"]] == ["A", None, "A"]
    assert "math-" not in again.text
    following = send("submit", number=1)
    assert [item["stem"] for item in following["items"]] == ["Question 10?", "Question 11?"]
    assert send("submit", number=1) == following
    for closed in (send("marks", number=2, choice="A"), send("flags", number=1)):
        assert closed["error"] == "conflict"
    assert send("submit", number=5)["ended"] == "finished"
    assert [e.score for e in stored(store, url).answers().values()] == [1, 0, 1, 0, 0]


def test_drafts_count_when_a_module_s_time_ends(client, store, wait):
    offer(client, one_two(timing={"module_minutes": 1, "allow_pause": True}))
    url, headers = start(client)
    assert client.get(f"{url}/module").json()["seconds_left"] == {"module": 60}
    post(client, url, "marks", number=2, score=1)
    assert client.get(f"{url}/module", headers=headers).json()["items"][1]["marked"] is None
    client.post(f"{url}/pause")
    assert client.get(f"{url}/module").json()["items"] == []
    client.post(f"{url}/unpause")
    wait(61)
    late = post(client, url, "submit", number=1).json()
    assert (late["stage"], late["unanswered"], late["seconds_left"]) == (2, [4, 5], {"module": 60})
    assert [e.score for e in stored(store, url).answers().values()] == [0, 1, 0]


def test_a_client_written_for_adaptive_tests_takes_a_multistage_one(client, store):
    offer(client, one_two())
    url, headers = start(client)
    state = client.get(f"{url}/item", headers=headers).json()
    while item := state["item"]:
        body = {"number": item["number"], "choice": "B"}
        state = post(client, url, "answers", headers, **body).json()
        assert post(client, url, "answers", headers, **body).json() == state
    assert stored(store, url).routes() == {"math": "1 > 2E"} and state["ended"] == "finished"


def test_1edtech_gives_a_module_as_a_stage(client, store):
    offer(client, one_two())
    reply = client.post(f"{(section := create(client))}/sessions").json()
    first = ["math-5", "math-6", "math-7"]
    assert reply["nextItems"] == {"itemIdentifiers": first, "stageLength": 3}
    url = f"{section}/sessions/{reply['sessionIdentifier']}"
    assert next_of(submit(client, url, scored("math-5", 0)).json()) == "math-6"
    results = [scored("math-7", 1), scored("math-6", 0), scored("math-5", 1)]
    for _ in range(2):
        following = submit(client, url, *results).json()["nextItems"]["itemIdentifiers"]
        assert following == ["math-10", "math-11"]
    assert submit(client, url, scored("math-5", 0)).status_code == 409
    assert outcomes(submit(client, url, *map(scored, following)).json())["FINISHED"]


@pytest.mark.parametrize("api", ["JSON", "1EdTech"])
def test_a_module_whose_last_item_is_withdrawn_asks_nothing_twice(client, store, api):
    offer(client, one_two())
    if api == "JSON":
        url, _ = start(client)
        client.get(f"{url}/item")
        for number in (1, 2):
            post(client, url, "answers", number=number, score=1)
        cat.withdraw_items(store, ["math-7"])
        assert client.get(f"{url}/item").json()["item"]["id"] == "math-10"
    else:
        reply = client.post(f"{(section := create(client))}/sessions").json()
        url = f"{section}/sessions/{reply['sessionIdentifier']}"
        submit(client, url, scored("math-5", 1), scored("math-6", 1))
        cat.withdraw_items(store, ["math-7"])
        assert next_of(submit(client, url, scored("math-7", 0)).json()) == "math-10"
    assert [e.score for e in stored(store, url).answers().values()] == [1, 1]
