import re
from collections import Counter
from html import escape

import pytest

import cat_engine as cat
from cat_engine.formats import files
from cat_engine.formats.banks.qti import package as documents
from tests.formats.qti_samples import GIF, GIF_URI, item, package, usage, version_3


@pytest.fixture
def load(tmp_path):
    def from_files(skip=False, **files):
        path = package(tmp_path / "items.zip", **{"usage": usage(A=1, B=0), **files})
        return cat.load_bank(path, 1.7, skip_unsupported=skip)

    return from_files


@pytest.mark.parametrize(("spelled", "word"), [(str, "Param"), (version_3, "Parm")])
def test_an_item_with_its_parameters(load, spelled, word):
    bank = load(item=spelled(item()), usage=usage(word=word, A=2, B=-0.5, C=0.2))
    stem = "Look _closely_.\nWhich is larger?"
    expected = cat.Item("q1", a=3.4, b=-0.5, c=0.2, stem=stem, options=("1/2", "2³"), key="B")
    assert bank.items == (expected,)


def test_the_manifest_gives_the_order_and_items_without_parameters_are_tryouts(load):
    manifest = '<manifest><resource href="b.xml"/><resource href="a.xml"/></manifest>'
    with pytest.warns(UserWarning, match="no parameters for q2"):
        bank = load(a=item(), b=item("q2"), imsmanifest=manifest)
    assert [(i.id, i.scored) for i in bank] == [("q2", False), ("q1", True)]


def test_a_shared_stimulus_becomes_the_passage(load):
    stimulus = '<assessmentStimulus identifier="s"><stimulusBody><p>Once.</p><p>Twice.</p>'
    stimulus += "</stimulusBody></assessmentStimulus>"
    linked = item(before='<assessmentStimulusRef identifier="s" href="s.xml"/>')
    assert load(item=version_3(linked), s=version_3(stimulus))["q1"].passage == "Once.\nTwice."


def test_simple_mathematics_keeps_its_meaning(load):
    below = "<mrow><mi>x</mi><mo>+</mo><mn>1</mn></mrow>"
    body = f"<math><mn>2</mn><mfrac><mn>1</mn>{below}</mfrac></math>"
    assert load(item=item(body=body))["q1"].stem.startswith("2(1/(x+1))\n")


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (item("q2", '<img src="map.png"/>'), "a picture"),
        (item("q2", "<del>no</del>"), "markup that text cannot show"),
        (item("q2", "<textEntryInteraction/>"), "an interaction other than one choice"),
        (item("q2").replace("1/2", '<img src="half.png"/>'), "a picture as an option"),
        (item("q2").replace(">second<", ">third<"), "a right answer that is not"),
        (item("q2", "<div>" * 5000 + "</div>" * 5000), "markup that is nested"),
        (item("q2", '<include href="other.xml"/>'), "a stimulus that is not"),
        (item("q2", before='<assessmentStimulusRef identifier="s"/>'), "a stimulus that is not"),
    ],
    ids=range(8),
)
def test_what_text_cannot_carry_is_named_and_left_out_only_on_request(load, other, reason):
    with pytest.raises(cat.InputError, match=f"{reason}.*: q2"):
        load(a=item(), b=other)
    with pytest.warns(UserWarning, match="q2"):
        assert load(True, a=item(), b=other).ids == ("q1",)


def test_d_param_is_not_taken_for_the_scaling(load):
    with pytest.raises(cat.InputError, match="a D-Param"):
        load(item=item(), usage=usage(A=1, B=0, D=1.7))


def test_entities_are_never_expanded(load, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    for entity in (f'SYSTEM "{(tmp_path / "private.txt").as_uri()}"', '"ha ha"'):
        with pytest.raises(cat.InputError, match="declares entities"):
            load(item=f"<!DOCTYPE x [<!ENTITY e {entity}>]>" + item(body="&e;"))


def test_nothing_is_extracted(load, tmp_path):
    assert load(**{"../outside": item()}).ids == ("q1",)
    assert not (tmp_path.parent / "outside.xml").exists()
    assert [path.name for path in tmp_path.iterdir()] == ["items.zip"]


@pytest.mark.parametrize(
    ("module", "limit"),
    [(files, "MAX_UNPACKED_BYTES"), (documents, "MAX_XML_BYTES"), (documents, "MAX_XML_TAGS")],
)
def test_packages_past_a_limit_are_refused(load, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 20)
    with pytest.raises(cat.InputError, match="limit"):
        load(item=item())


def math(inner):
    return f'<math xmlns="http://www.w3.org/1998/Math/MathML">{inner}</math>'


SPEECH = 'xmlns:s="http://www.w3.org/2001/10/synthesis"'


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        ('4<span class="qti-underline">7</span>2', "4_7_2"),
        ('Which is <span style="font-weight: 700; color: #333">not </span>so', "Which is *not* so"),
        ('The <span style="color: rgb(224, 62, 45)">red</span> <i>x</i>', "The *red* x"),
        ('One<span class="qti-hidden"> note</span><b hidden="">x</b>', "One"),
        ('One<span style="DISPLAY: none"> note</span>', "One"),
        (f'Oak <s:sub {SPEECH} alias="Road">Rd.</s:sub>', "Oak Rd."),
        ('<feedbackBlock identifier="x" showHide="hide">A bus.</feedbackBlock>', "A bus."),
        ("SO<sub>4</sub><sup>2-</sup>, e<sup>2x</sup>, 1<sup>st</sup>", "SO₄²⁻, e^(2x), 1st"),
        ('<ol type="I" start="3"> <li>x</li> <li>y</li> </ol>', "III. x\nIV. y"),
        (
            "<table><tr><th>x</th><td><p>y</p></td></tr><tr><td/><td>2</td></tr></table>",
            "x | y\n| 2",
        ),
        ("<p>if x:<br/>&#160; &#160; y&#160;</p><p>&#160;</p>", "if x:\n    y"),
        ("4<b>7</b>2", "4_7_2"),
        ("<pre>if x:\n    y  = 1</pre>", "if x:\n    y  = 1"),
        (math("<mstyle><msqrt><mn>2</mn></msqrt><mi>x</mi></mstyle>"), "√(2)x"),
        (math("<msup><mrow><mo>-</mo><mn>2</mn></mrow><mn>2</mn></msup>"), "(-2)²"),
        ('<p>10<span style="vertical-align: 4px">3</span></p>', "10³"),
        ('<p>H<span style="mso-text-raise: -2.0pt">2</span>O</p>', "H₂O"),
        ('<p>a <span style="border-bottom: 1px solid">cat</span></p>', "a _cat_"),
    ],
)
def test_markup_reads_as_a_player_shows_it(load, body, shown):
    assert load(item=item(body=body))["q1"].stem == f"{shown}\nWhich is larger?"


@pytest.mark.parametrize(
    "body",
    [
        math('<mfrac linethickness="0"><mn>5</mn><mn>2</mn></mfrac>'),
        math("<mover><mn>3</mn><mo>-</mo></mover>"),
        math('<mi mathvariant="double-struck">R</mi>'),
        '<span style="text-decoration: line-through">x</span>',
        '0.<span style="border-top: 1px solid">3</span>',
        '<span style="font-size: 0">x</span>',
        '<span style="text-transform: uppercase">x</span>',
        '<span style="font-family: Symbol">p</span>',
        '<span class="qti-writing-mode-vertical-rl">x</span>',
        '<a href="map.pdf">the map</a>',
        '<table><tr><td colspan="2">x</td></tr></table>',
        "<blink>x</blink>",
    ],
)
def test_markup_that_is_not_understood_is_never_dropped(load, body):
    with pytest.raises(cat.InputError, match=r"no items that cat-engine can use\n.*: q1"):
        load(item=item(body=body))


def test_a_stylesheet_in_the_package_applies(load):
    body = '<span class="u">a</span> <span class="note">b</span>'
    styled = item(body=body, before='<stylesheet href="own.css"/>')
    css = {"own.css": "/* x */ .u { text-decoration: underline } span.note, #z { display: none }"}
    assert load(item=styled, **css)["q1"].stem.startswith("_a_\n")
    starred = {"own.css": "* { color: navy } *.note { display: none }"}
    assert load(item=styled, **starred)["q1"].stem.startswith("a\n")
    with pytest.raises(cat.InputError, match=r"p > \.u"):
        load(item=styled, **{"own.css": "p > .u { display: none }"})


def test_a_test_gives_its_items_their_passages_and_identifiers(load):
    test = """<assessmentTest><testPart><assessmentSection>
    <rubricBlock view="candidate">Read.</rubricBlock><rubricBlock view="scorer">Key.</rubricBlock>
    <assessmentSection><rubricBlock view="author candidate">It rained.</rubricBlock>
    <assessmentItemRef identifier="item-1" href="../b.xml"/></assessmentSection>
    <assessmentItemRef identifier="item-2" href="../a.xml"/>
    <assessmentItemRef identifier="item-3" href="../lost.xml"/>
    </assessmentSection></testPart></assessmentTest>"""
    files = {"a": item(), "b": item("q2"), "tests/t": test, "more": usage("item-1", A=1, B=2)}
    with pytest.warns(UserWarning, match="not in the package: item-3"):
        bank = load(True, **files)
    assert [(i.id, i.passage, i.b) for i in bank] == [
        ("item-1", "Read.\nIt rained.", 2),
        ("item-2", "Read.", 0),
    ]


def test_one_right_answer_of_at_most_one_choice_is_a_single_choice(load):
    assert load(item=item().replace('"single"', '"multiple"'))["q1"].key == "B"


@pytest.mark.filterwarnings("ignore:.*tryout")
def test_shuffling_spreads_the_keys_and_spares_fixed_choices(load):
    more = '<simpleChoice identifier="third">9</simpleChoice>'
    more += '<simpleChoice identifier="last" fixed="true">None</simpleChoice></choiceInteraction>'
    shuffled = item("@").replace("maxChoices", 'shuffle="true" maxChoices')
    shuffled = shuffled.replace("</choiceInteraction>", more)
    bank = load(**{f"q{n}": shuffled.replace("@", f"item{n}") for n in range(90)})
    keys = Counter(i.key for i in bank)
    assert sorted(keys) == ["A", "B", "C"] and min(keys.values()) > 20
    for i in bank:
        right = i.letters.index(i.key)
        assert (i.options[right], i.options[3]) == ("2³", "None")
        assert i.attributes["choice_ids"].split()[right] == "second"


def canvas(ident, html, type="multiple_choice_question", points=(0, 100), **fields):
    def material(text, type):
        return f'<material><mattext texttype="text/{type}">{escape(text)}</mattext></material>'

    metadata = "".join(
        f"<qtimetadatafield><fieldlabel>{label}</fieldlabel><fieldentry>{entry}</fieldentry>"
        "</qtimetadatafield>"
        for label, entry in {"question_type": type, **fields}.items()
    )
    labels = "".join(
        f'<response_label ident="{n}">{material(text, "plain")}</response_label>'
        for n, text in enumerate(["<b>", "x < 2"])
    )
    choice = f'<response_lid ident="r"><render_choice>{labels}</render_choice></response_lid>'
    scoring = "".join(
        f'<respcondition><conditionvar><varequal respident="r">{n}</varequal></conditionvar>'
        f'<setvar action="Set">{score}</setvar></respcondition>'
        for n, score in enumerate(points)
    )
    return (
        f'<item ident="{ident}"><itemmetadata><qtimetadata>{metadata}</qtimetadata></itemmetadata>'
        f"<presentation>{material(html, 'html')}{choice * ('text' not in type)}</presentation>"
        f"<resprocessing>{scoring}</resprocessing>"
        f"<itemfeedback>{material('It is B.', 'plain')}</itemfeedback></item>"
    )


def quiz(*items):
    return (
        f'<questestinterop><assessment ident="g"><section>{"".join(items)}</section></assessment>'
        "</questestinterop>"
    )


@pytest.mark.filterwarnings("ignore:.*tryout")
def test_a_canvas_quiz(load):
    questions = quiz(
        canvas("q1", "<p>10<sup>2</sup>&nbsp;&gt; 5<p>Why?<br>"),
        canvas("story", "It rained.", "text_only_question"),
        canvas("q2", "So?", "true_false_question", (100, 0)),
        canvas("chart", "Sales fell.", "text_only_question"),
        canvas("q3", "And?", parent_stimulus_item_ident="chart"),
        canvas("q4", "Discuss.", "essay_question"),
        canvas("q5", "Either?", points=(100, 100)),
    )
    with pytest.warns(UserWarning, match="type essay: q4\n.*no single right answer: q5"):
        bank = load(True, quiz=questions)
    assert [(i.id, i.passage, i.stem, i.key) for i in bank] == [
        ("q1", "", "10² > 5\nWhy?", "B"),
        ("q2", "It rained.", "So?", "A"),
        ("q3", "Sales fell.", "And?", "B"),
    ]
    assert bank["q1"].options == ("<b>", "x < 2")


@pytest.mark.filterwarnings("ignore:.*tryout")
def test_canvas_keeps_shuffling_and_the_description_in_another_file(load):
    settings = '<quiz identifier="g"><description>&lt;p&gt;Read.&lt;/p&gt;</description>'
    settings += "<shuffle_answers>true</shuffle_answers></quiz>"
    bank = load(quiz=quiz(*(canvas(f"q{n}", "Which?") for n in range(9))), meta=settings)
    assert {(i.passage, i.key, i.options.index("x < 2")) for i in bank} == {
        ("Read.", "A", 0),
        ("Read.", "B", 1),
    }


@pytest.mark.filterwarnings("ignore:.*tryout")
def test_a_canvas_bank_gives_each_question_once_and_under_its_stimulus(load):
    theme = '<link rel="stylesheet" href="https://instructure-uploads.example/app.css">'
    held = canvas("b1", "One?") + canvas("b2", theme + "Two?")
    questions = quiz(
        canvas("q1", "One?", assessment_question_identifierref="b1"),
        canvas("s", "Sales fell.", "text_only_question"),
        '<bankentry_item sourcebank_ref="b" item_ref="b2" parent_stimulus_item_ident="s"/>',
    )
    bank = f'<questestinterop><objectbank ident="b">{held}</objectbank></questestinterop>'
    found = [(i.id, i.passage, i.stem) for i in load(quiz=questions, bank=bank)]
    assert found == [("q1", "", "One?"), ("b2", "Sales fell.", "Two?")]


@pytest.mark.filterwarnings("ignore:.*tryout")
def test_a_blackboard_pool(load):
    def text(html):
        inner = f'<mat_formattedtext type="HTML">{escape(html)}</mat_formattedtext>'
        return f"<material><mat_extension>{inner}</mat_extension></material>"

    labels = "".join(
        f'<flow_label><response_label ident="{word}"><flow_mat>{text(word)}</flow_mat>'
        "</response_label></flow_label>"
        for word in ("true", "false")
    )
    question = f"""<item><itemmetadata><bbmd_asi_object_id>_7_1</bbmd_asi_object_id>
    <bbmd_questiontype>True/False</bbmd_questiontype></itemmetadata><presentation><flow>
    <flow>{text("<p>Ice is <em>hot</em>.</p>")}<material><mattext uri=""/></material></flow>
    <response_lid ident="response"><render_choice shuffle="No">{labels}</render_choice>
    </response_lid></flow></presentation><resprocessing><respcondition><conditionvar>
    <varequal respident="response">false</varequal></conditionvar><setvar>SCORE.max</setvar>
    </respcondition><respcondition><conditionvar><other/></conditionvar><setvar>0.0</setvar>
    </respcondition></resprocessing></item>"""
    (found,) = load(**{"res00001.dat": quiz(question)})
    assert (found.id, found.stem, found.key) == ("_7_1", "Ice is *hot*.", "B")


def scored(interaction, declaration, rules="", after=""):
    return (
        f'<assessmentItem identifier="q1"><responseDeclaration identifier="R" {declaration}'
        f"</responseDeclaration><itemBody><p>Well?</p>{interaction}</itemBody>"
        f"<responseProcessing>{rules}</responseProcessing>{after}</assessmentItem>"
    )


def choices(most):
    inner = "".join(f'<simpleChoice identifier="{c}">{c}{c}</simpleChoice>' for c in "xyz")
    return (
        f'<choiceInteraction responseIdentifier="R" maxChoices="{most}">{inner}</choiceInteraction>'
    )


def declared(kind, right="", cardinality="single", **points):
    values = "".join(f"<value>{value}</value>" for value in right.split())
    entries = "".join(f'<mapEntry mapKey="{k}" mappedValue="{v}"/>' for k, v in points.items())
    return (
        f'cardinality="{cardinality}" baseType="{kind}"><correctResponse>{values}</correctResponse>'
        f"<mapping>{entries}</mapping>"
    )


def if_right(test, points=2):
    def setting(name, kind, value):
        inner = f'<baseValue baseType="{kind}">{value}</baseValue>'
        return f'<setOutcomeValue identifier="{name}">{inner}</setOutcomeValue>'

    parts = '<variable identifier="R"/><correct identifier="R"/>'
    return (
        f"<responseCondition><responseIf><{test}>{parts}</{test.split()[0]}>"
        f"{setting('SCORE', 'float', points)}</responseIf><responseElse>"
        f"{setting('F', 'identifier', 'no')}</responseElse></responseCondition>"
    )


TYPED = '<p><textEntryInteraction responseIdentifier="R"/></p>'
NEAR = 'equal toleranceMode="absolute" tolerance="0.1"'
FEEDBACK = (
    '<modalFeedback outcomeIdentifier="F" identifier="no" showHide="show">Add.</modalFeedback>'
    '<modalFeedback outcomeIdentifier="F" identifier="x" showHide="hide">See p. 2.</modalFeedback>'
)


@pytest.mark.filterwarnings("ignore:.*tryout")
@pytest.mark.parametrize("spelled", [str, version_3])
@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (
            (choices(1), declared("identifier", "y"), if_right("match"), FEEDBACK),
            {"key": "B", "points": "2", "explanation": "If wrong: Add.\nSee p. 2."},
        ),
        (
            (choices(1), declared("identifier", "y", x=0.25, y=0.5, z=-1)),
            {"key": "B", "score_a": 1, "score_b": 2, "score_c": 0, "points": "0.5"},
        ),
        (
            (choices(1), declared("identifier", x=3, y=2, z=1)),
            {"score_a": 2, "score_b": 1, "score_c": 0, "points": "3"},
        ),
        (
            (choices(0), declared("identifier", "z x", "multiple")),
            {"key": "A,C", "kind": "several"},
        ),
        ((TYPED, declared("string", "12")), {"key": "12", "kind": "number"}),
        (
            (TYPED, declared("float", "9.8"), if_right(NEAR, 1)),
            {"key": "9.8", "kind": "number", "tolerance": 0.1},
        ),
    ],
    ids=range(6),
)
def test_an_item_is_scored_as_its_rules_score_it(load, spelled, parts, expected):
    [found] = load(item=spelled(scored(*parts)), usage="<usageData/>")
    usual = ("id", "section", "source", "option_a", "option_b", "option_c")
    assert {k: v for k, v in found.record().items() if k not in usual} == {
        "stem": "Well?"
    } | expected


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        (
            (choices(0), declared("identifier", "x y", "multiple", x=1, y=1)),
            "partial credit for some",
        ),
        ((TYPED, declared("string", "007")), "a typed answer that is not a number"),
        ((TYPED, declared("float", "3"), if_right("gte")), "right numbers that are not one range"),
        ((TYPED, declared("float", "3"), if_right("equalRounded")), "a way of scoring that is not"),
    ],
    ids=range(4),
)
def test_scoring_that_we_cannot_follow_is_named(load, parts, reason):
    with pytest.raises(cat.InputError, match=f"{reason}.*: q1"):
        load(item=scored(*parts))


def test_a_picture_comes_only_from_the_package(load, tmp_path):
    def pictured(source, alt="A dot"):
        return {"items/q": item(body=f'<p><img src="{source}" alt="{alt}"/></p>')}

    files = {"art/a dot.gif": GIF, "../out.gif": GIF}
    [found] = load(**pictured("../art/a%20dot.gif"), **files)
    assert (found.stem, found.picture, found.alt) == ("Which is larger?", GIF_URI, "A dot")
    with pytest.warns(UserWarning, match="no alt text for the pictures of q1"):
        load(**pictured("../art/a%20dot.gif", "dot.gif"), **files)
    (tmp_path / "beside.gif").write_bytes(GIF)
    for source in (
        "../../out.gif",
        "../beside.gif",
        tmp_path / "beside.gif",
        "//example.org/a.gif",
    ):
        with pytest.raises(cat.InputError, match="a picture that is not in the package"):
            load(**pictured(source), **files)


def test_latex_makes_an_item_markdown_and_leaves_its_other_text_as_it_was(load):
    from cat_engine.delivery.markup import to_html

    [found] = load(item=item(body=r"<p>1. Pay $2*3*4$ &lt;b&gt; for \(x_1^2\)</p>"))
    shown = to_html(found.stem, found.markup == "markdown")
    assert "1. Pay $2*3*4$ &lt;b&gt; for <math" in shown and "<msubsup>" in shown


@pytest.mark.filterwarnings("ignore:.*tryout")
def test_canvas_numbers_several_answers_feedback_and_pictures(load):
    def rules(question, *conditions):
        return re.sub("(?<=<resprocessing>).*(?=</resprocessing>)", "".join(conditions), question)

    def when(condition, then="<setvar>100</setvar>"):
        return f"<respcondition><conditionvar>{condition}</conditionvar>{then}</respcondition>"

    picture = '<img src="$IMS-CC-FILEBASE$/dot.gif?canvas_download=1" alt="A dot">How many?'
    typed = canvas("q1", picture, "numerical_question", points_possible="3.0")
    typed = re.sub("<response_lid.*</response_lid>", '<response_str ident="r"/>', typed)
    typed = typed.replace("<itemfeedback>", '<itemfeedback ident="f">')
    near = "<or><varequal>5</varequal><and><vargte>4.949999999999999</vargte><varlte>5.05</varlte>"
    always = when("<other/>", '<displayfeedback linkrefid="f"/>')
    both = canvas("q2", "Which?", "multiple_answers_question")
    both = both.replace('ident="r">', 'ident="r" rcardinality="Multiple">', 1)
    questions = quiz(
        rules(typed, always, when(f"{near}</and></or>")),
        rules(both, when("<and><varequal>0</varequal><varequal>1</varequal></and>")),
    )
    first, second = load(quiz=questions, **{"web_resources/dot.gif": GIF})
    assert (first.key, first.tolerance, first.explanation) == ("5", 0.05, "It is B.")
    assert (first.picture, first.attributes) == (GIF_URI, {"points": "3"})
    assert (second.kind, second.key) == ("several", "A,B")


def test_another_format_is_named(load):
    with pytest.raises(cat.InputError, match="it is Moodle XML"):
        load(moodle='<quiz><question type="multichoice"/></quiz>')
