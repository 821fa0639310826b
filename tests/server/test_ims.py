"""The 1EdTech CAT API, against the standard's schema and the habits of real clients."""

import base64
import json
import zipfile

import jsonschema
import pytest

import cat_engine as cat
from tests.databases import small_bank
from tests.server.support import IMS, bearer, encoded, offer, on_sqlite
from tests.support import exact_eap

OWN_ITEMS = [{"id": f"i{n}", "a": 1, "b": n - 1, "c": 0.2} for n in range(3)]
OWN = {"bank": {"scaling": 1, "items": OWN_ITEMS}, "design": {"stopping": {"max_items": 3}}}


def create(client, configuration=None, **body):
    reply = client.post(IMS, json={"sectionConfiguration": encoded(configuration or {}), **body})
    assert reply.status_code == 201, reply.text
    return f"{IMS}/{reply.json()['sectionIdentifier']}"


def begin(client, section, **body):
    """The session's URL, and its first item."""
    reply = client.post(f"{section}/sessions", json=body).json()
    return f"{section}/sessions/{reply['sessionIdentifier']}", next_of(reply)


def next_of(reply):
    return next(iter(reply["nextItems"]["itemIdentifiers"]), None)


def scored(item, score="1", status="final", **more):
    values = {"SCORE": score, **more}
    return {
        "identifier": item,
        "datestamp": "2020-01-01T12:00:00Z",
        "sessionStatus": status,
        "outcomeVariables": [
            {"identifier": name, "cardinality": "single", "value": [{"value": value}]}
            for name, value in values.items()
        ],
    }


def submit(client, url, *results):
    return client.post(f"{url}/results", json={"assessmentResult": {"itemResult": results}})


def outcomes(reply):
    variables = reply["assessmentResult"]["testResult"]["outcomeVariables"]
    read = {"string": str, "float": float, "boolean": json.loads}
    return {v["identifier"]: read[v["baseType"]](v["value"][0]["value"]) for v in variables}


def stored(store, url):
    return store.load(url.split("/")[-1])


@on_sqlite
def test_every_reply_fits_the_standard_s_schema(client, data):
    standard = json.loads((data / "cat-api" / "openapi.json").read_text(encoding="utf-8"))
    names, seen = ("{sectionIdentifier}", "{sessionIdentifier}"), []

    def check(reply):
        parts = reply.request.url.path.removeprefix("/ims/cat/v1p0/").split("/")
        path = "".join(f"/{names[n // 2] if n % 2 else part}" for n, part in enumerate(parts))
        operation = standard["paths"][path][reply.request.method.lower()]
        listed = operation["responses"].get(str(reply.status_code))
        content = (listed or operation["responses"]["default"]).get("content")
        assert bool(reply.read()) == bool(content)
        if content:
            schema = {**content[reply.headers["content-type"]]["schema"], **standard}
            checker = jsonschema.Draft4Validator(schema, format_checker=jsonschema.FormatChecker())
            errors = [(e.json_path, e.instance) for e in checker.iter_errors(reply.json())]
            seen.append((operation["operationId"], errors))
        else:
            seen.append((operation["operationId"], []))

    client.event_hooks["response"].append(check)
    section = create(client)
    url, item = begin(client, section)
    assert submit(client, url, scored(item, "6")).status_code == 400
    first = item
    while item:
        item = next_of(submit(client, url, scored(item)).json())
    refused = [submit(client, url, scored(first, "0")), client.get(section, headers=bearer("no"))]
    done = [client.get(section), client.delete(url), client.delete(section), client.get(section)]
    assert [reply.status_code for reply in refused + done] == [409, 401, 200, 204, 204, 404]
    assert len({name for name, _ in seen}) == 6
    assert [errors for _, errors in seen if errors] == [[("$.nextItems.itemIdentifiers", [])]]


@pytest.mark.parametrize("cumulative", [False, True])
def test_each_result_counts_once(client, cumulative):
    url, item = begin(client, create(client))
    results, right = [], {}
    while item:
        right[item] = len(right) % 2
        results = [*results * cumulative, scored(item, str(right[item]))]
        reply = submit(client, url, *results).json()
        assert submit(client, url, *results).json() == reply and reply["sessionState"]
        item = next_of(reply)
        assert ("THETA" in outcomes(reply)) == (item is None)
    ids, bank = [i for i in right if i.startswith("math")], small_bank()
    exact = exact_eap(bank.parameters[bank.positions(ids)], [right[i] for i in ids])
    final = outcomes(reply)
    assert (final["THETA.math"], final["SE.math"]) == pytest.approx(exact, abs=0.001)
    assert (len(right), final["FINISHED"], reply["nextItems"]["stageLength"]) == (7, True, 0)


@pytest.mark.parametrize("bank", ["practice", "asvab-like"])
@on_sqlite
def test_both_apis_give_a_screening_test_s_decisions(client, store, bank):
    offer(client, cat.AdaptiveTest(bank, "screening"))
    url, item = begin(client, create(client))
    while item:
        item = next_of(reply := submit(client, url, scored(item)).json())
    final, composite = outcomes(reply), stored(store, url).result().composite
    assert {cut: final[f"CUT_CHANCE.{cut}"] for cut in (31, 50)} == composite.cut_chances
    assert final["DECISIONS_ONLY"] and final["REACHED.50"] and "CATEGORY" not in final
    assert ("design assumes" in final["WORDS"]) == (bank == "practice")
    sent = client.get(f"/v1/sessions/{url.split('/')[-1]}/result").json()["composite"]
    assert list(sent["cut_chances"].values()) == list(composite.cut_chances.values())


def test_the_habits_of_real_clients_are_accepted(client, store):
    configuration = encoded({"design": "short"}).rstrip("=")
    assert len(configuration) % 4
    for metadata in (encoded("<metadata/>"), {"toolName": None, "composite": False}, None):
        body = {
            "sectionConfiguration": configuration,
            "qtiMetadata": metadata,
            "qtiUsagedata": None,
        }
        section = f"{IMS}/{client.post(IMS, content=json.dumps(body)).json()['sectionIdentifier']}"
    assert client.get(section).json() == {
        "section": {"sectionConfiguration": configuration},
        "items": {"itemIdentifiers": list(small_bank().ids)},
    }
    assert client.post(f"{section}/sessions", json=[]).status_code == 201
    theirs = [{"key": "initialEstimatedAbility", "value": 0.0, "glossaryURI": None}]
    url, item = begin(client, section, priorData=theirs, demographics=None)
    assert url.split("/")[-1][0].isalpha() and section.split("/")[-1][0].isalpha()
    for value in (1, 0.0, True, "1.0", "false", " 0 "):
        score = {"identifier": "score", "value": [{"baseType": "FLOAT", "value": value}]}
        result = {
            "identifier": item,
            "datestamp": "2020-01-01T12:00:00+0100",
            "sessionStatus": "FINAL",
            "sequenceIndex": None,
            "outcomeVariables": [{"identifier": "completionStatus", "value": None}, score],
        }
        others = {"2": scored("from-another-section", "7"), "5": result}
        body = {"assessmentResult": {"context": [], "itemResult": others}, "sessionState": "mine"}
        item = next_of(client.post(f"{url}/results", json=body).json())
    assert [e.correct for e in stored(store, url).answers().values()] == [1, 0, 1, 1, 0, 0]


@on_sqlite
def test_a_result_that_would_have_to_be_guessed_at_is_refused(client, store):
    url, item = begin(client, create(client))
    for result in (
        *(scored(item, score) for score in ("0.5", "6", "-1", "nan", "right", None)),
        scored(item, "1", MAXSCORE="2"),
        scored(item, "0", "initial"),
        scored("math-1"),
    ):
        assert "invaliddata" in submit(client, url, result).text, result
    assert next_of(submit(client, url).json()) == item and not stored(store, url).answers()
    submit(client, url, scored(item, "2", MAXSCORE="2"))
    assert stored(store, url).answers()[item].correct


def test_a_late_result_is_passed_over(client, store, wait):
    url, item = begin(client, create(client, {"design": "timed"}))
    wait(61)
    reply = submit(client, url, scored(item)).json()
    assert next_of(reply) not in (item, None)
    assert submit(client, url, scored(item)).json() == reply
    assert stored(store, url).answers()[item].kind == "timed_out"


def test_a_candidate_s_settings_are_read(client, store):
    section = create(client, {"design": "timed"})
    needs = '<pnp xmlns="x"><additional-testing-time>{}</additional-testing-time></pnp>'
    url, _ = begin(
        client,
        section,
        personalNeedsAndPreferences=encoded(needs.format("<time-multiplier>1.5</time-multiplier>")),
        priorData=[{"key": "candidate", "value": 17}, {"key": "prior_mean", "value": "0.5"}],
    )
    candidate = stored(store, url).candidate
    assert (candidate.extended_time, candidate.prior) == (1.5, (0.5, 1.0))
    assert [summary.candidate for summary in store.sessions()] == ["17"]
    entity = '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'
    for xml in (needs.format("<fixed-minutes>5</fixed-minutes>"), "<open>", entity):
        body = {"personalNeedsAndPreferences": encoded(xml)}
        assert client.post(f"{section}/sessions", json=body).status_code == 400


def test_a_key_makes_a_start_safe_to_retry(client):
    url = f"{create(client)}/sessions"
    keyed = {client.post(url, json={}, headers={"Idempotency-Key": "k"}).text for _ in range(2)}
    assert (len(keyed), len({client.post(url, json={}).text for _ in range(2)})) == (1, 2)


def test_ending_scores_the_sessions_and_voids_the_identifiers(client, store):
    section, other = create(client), create(client)
    (first, item), (second, _), (third, _) = (begin(client, s) for s in (section, section, other))
    assert submit(client, first.replace(section, other), scored(item)).status_code == 404
    assert [client.delete(url).status_code for url in (first, first, section)] == [204, 404, 204]
    for reply in (
        submit(client, second),
        client.post(f"{section}/sessions"),
        client.delete(section),
    ):
        assert reply.status_code == 404 and "unknownobject" in reply.text
    assert [stored(store, url).over for url in (first, second, third)] == [True, True, False]


def usage_data(items):
    statistics = "".join(
        f'<ordinaryStatistic name="{name.upper()}-Param"><targetObject identifier="{item["id"]}"/>'
        f"<value>{item[name]}</value></ordinaryStatistic>"
        for item in items
        for name in "abc"
    )
    return encoded(f"<usageData>{statistics}</usageData>")


@pytest.mark.parametrize("bank", [OWN["bank"], {"scaling": 1}], ids=["items", "usage data"])
@on_sqlite
def test_a_platform_can_bring_its_own_bank_and_design(client, bank):
    section = create(client, {**OWN, "bank": bank}, qtiUsagedata=usage_data(OWN_ITEMS))
    url, item = begin(client, section)
    while item:
        item = next_of(reply := submit(client, url, scored(item)).json())
    assert (outcomes(reply)["THETA"], outcomes(reply)["SE"]) == pytest.approx(
        (0.695, 0.899), abs=1e-3
    )


def design(**settings):
    return {**OWN, "design": {**OWN["design"], **settings}}


def bank(count, length, **item):
    items = [{"id": f"i{n}", "b": n % 40 / 10 - 2, **item} for n in range(count)]
    return {"bank": {"scaling": 1, "items": items}, "design": {"stopping": {"max_items": length}}}


@on_sqlite
def test_a_configuration_names_no_file_and_sets_off_no_long_work(client, tmp_path):
    (path := tmp_path / "bank.csv").write_text("id,b,scaling\ni1,0,1\n")
    refusals = [
        ("not on offer", {**OWN, "bank": str(path)}),
        ("valid list", {**OWN, "bank": {"scaling": 1, "items": str(path)}}),
        ("scaling", {**OWN, "bank": {"items": OWN_ITEMS}}),
        ("scoring.norms", design(scoring={"norms": str(path)})),
        ("an exposure among", design(exposure="sympson_hetter")),
        ("a selection among", design(selection="kullback_leibler")),
        ("no content rules", design(content={"method": "shadow"})),
        ("prior_sd", design(scoring={"prior_sd": 1000})),
        ("personal_prior", design(scoring={"personal_prior": True})),
        ("at most 3000", bank(3001, 5)),
        ("length of at most", bank(300, 101)),
        ("flatter items", bank(300, 100, a=50)),
        ("version", {"version": 2}),
        ("not valid JSON", "[" * 10_000),
    ]
    for message, configuration in refusals:
        reply = client.post(IMS, json={"sectionConfiguration": encoded(configuration)})
        assert reply.status_code == 400 and message in reply.json()["imsx_description"], message
    assert "not base64" in client.post(IMS, json={"sectionConfiguration": "{é}"}).text


@pytest.mark.parametrize(
    ("item_id", "status"),
    [("17", 400), ("a b", 400), ("ns:a", 400), ("-a", 400), ("a²", 400), ("_1.é-漢", 201)],
)
@on_sqlite
def test_a_section_s_item_ids_must_be_xml_names(client, item_id, status):
    bank = {"scaling": 1, "items": [*OWN_ITEMS, {"id": item_id, "b": 0, "a": 1, "c": 0.2}]}
    reply = client.post(IMS, json={"sectionConfiguration": encoded({**OWN, "bank": bank})})
    assert reply.status_code == status
    assert status == 201 or f"{item_id!r} are not XML names" in reply.json()["imsx_description"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@on_sqlite
def test_a_configuration_saved_on_windows_is_read(client, encoding):
    saved = base64.b64encode('{"design": "timed"}\r\n'.encode(encoding)).decode()
    assert client.post(IMS, json={"sectionConfiguration": saved}).status_code == 201


def as_tao_would(client, section, scores):
    """TAO posts every result so far after each item, with `SCORE` alone, and then goes on to the
    first item that it has not shown. Returns the items, and the last reply."""
    first = client.post(f"{section}/sessions", json={"priorData": [TAO_PRIOR]}).json()
    url, reply, seen = f"{section}/sessions/{first['sessionIdentifier']}", first, []
    while waiting := [i for i in reply["nextItems"]["itemIdentifiers"] if i not in seen]:
        seen.append(waiting[0])
        results = (scored(item, scores[item], "FINAL") for item in seen)
        reply = submit(client, url, *results).raise_for_status().json()
    return seen, reply


TAO_PRIOR = {"key": "initialEstimatedAbility", "value": "0.0"}


def test_usage_data_need_come_only_with_the_first_section(client):
    own = {**OWN, "bank": {"scaling": 1, "points": {"i1": 2}}}
    bare = {"sectionConfiguration": encoded(own), "qtiUsagedata": "", "qtiMetadata": ""}
    assert "none has come" in client.post(IMS, json=bare).text
    create(client, own, qtiUsagedata=usage_data(OWN_ITEMS))
    _, reply = as_tao_would(client, create(client, **bare), {"i0": 1, "i1": 2.0, "i2": 1})
    assert outcomes(reply)["THETA"] == pytest.approx(0.695, abs=1e-3)
    harder = usage_data([item | {"b": item["b"] + 1} for item in OWN_ITEMS])
    create(client, own, qtiUsagedata=harder)
    assert "several sets" in client.post(IMS, json=bare).text
    create(client, own | {"name": "spring"}, qtiUsagedata=harder)
    assert create(client, own | {"name": "spring"})


@on_sqlite
def test_a_package_imported_here_runs_under_the_names_and_marks_that_tao_knows(client, tmp_path):
    item = """<assessmentItem identifier="own{n}"><responseDeclaration identifier="R"
        cardinality="single"><correctResponse><value>a</value></correctResponse>
        <mapping><mapEntry mapKey="a" mappedValue="{n}"/></mapping></responseDeclaration>
        <itemBody><choiceInteraction responseIdentifier="R"><prompt>Which, {n}?</prompt>
        <simpleChoice identifier="a">this</simpleChoice><simpleChoice identifier="b">that
        </simpleChoice></choiceInteraction></itemBody><responseProcessing
        template="http://www.imsglobal.org/question/qti_v2p1/rptemplates/map_response"/>
        </assessmentItem>"""
    references = "".join(
        f'<assessmentItemRef identifier="item-{n}" href="{n}.xml"/>' for n in "123"
    )
    usage = usage_data([own | {"id": f"own{n}"} for n, own in enumerate(OWN_ITEMS, 1)])
    with zipfile.ZipFile(path := tmp_path / "package.zip", "w") as package:
        package.writestr("test.xml", f"<assessmentTest>{references}</assessmentTest>")
        package.writestr("usage.xml", base64.b64decode(usage))
        for n in "123":
            package.writestr(f"{n}.xml", item.format(n=n))
    offer(client, cat.AdaptiveTest(cat.load_bank(path, 1), cat.Design(**OWN["design"])))
    seen, reply = as_tao_would(client, create(client), {f"item-{n}": n for n in (1, 2, 3)})
    assert len(seen) == 3 and outcomes(reply)["THETA"] == pytest.approx(0.695, abs=1e-3)
