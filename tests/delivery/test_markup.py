import pytest
from lxml import html

from cat_engine.delivery.markup import formula_text, to_html
from cat_engine.tui.markdown import as_lines


def test_plain_text_stays_text():
    made = to_html("**a** <b> $x^2$ &amp;\nnext\n\nlast", markup=False)
    assert made == "<p>**a** &lt;b&gt; $x^2$ &amp;amp;<br>next</p><p>last</p>"


def test_markdown_and_latex_become_html_and_mathml():
    page = html.fromstring(
        to_html("Is **not** $\\frac{a<b}{2}$\n\n|x|\n|-:|\n|1|\n\n$$x^2$$", True)
    )
    assert page.find(".//strong").text == "not" and page.find(".//td").text == "1"
    assert page.find(".//math//mfrac").text_content() == "a<b2"
    assert [math.get("display") for math in page.iter("math")] == ["inline", "block"]


@pytest.mark.parametrize("text", ["$$x$$ is $$y$$", "$x$ is \\(y\\)", "$$\nx\n$$ is $y$"])
def test_the_words_between_formulas_are_kept(text):
    page = html.fromstring(to_html(text, True))
    assert page.text_content().strip() == as_lines(text) == "x is y"
    assert len(page.findall(".//math")) == 2


def test_prices_are_no_formula_and_an_option_is_no_list():
    assert to_html("From $5 to $10", True, inline=True) == "From $5 to $10"
    assert to_html("- 3", True, inline=True) == as_lines("- 3", inline=True) == "- 3"


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <img src=x onerror=alert(1)>",
        "![a](https://example.org/a.png) [a](javascript:alert(1)) <https://example.org>",
        "[a]\n\n[a]: https://example.org",
        "$\\text{<script>alert(1)</script>}$ $\\text{&lt;img src=x&gt;}$",
        "$\\href{https://example.org}{x} \\style{color:red}{x} \\class{a}{x} \\color{red}x$",
        "$\\unicode{3C}script\\unicode{3E}$ $\\frac{<img src=x>$",
        '```" onclick="alert(1)\nx\n```\n\n|a|\n|:-:|\n|b|',
    ],
)
def test_markdown_brings_no_script_style_or_address(text):
    for part in html.fromstring(f"<p>{to_html(text, True)}</p>").iter():
        assert part.tag not in ("script", "style", "img", "a")
        assert set(part.attrib) <= {"display", "stretchy"}


@pytest.mark.parametrize(
    ("latex", "text"),
    [
        (r"\frac{a+b}{c}", "((a+b)/c)"),
        (r"2\frac{1}{2}", "2(1/2)"),
        (r"x^{10} \le \sqrt{y_1}", "x¹⁰ ≤ √(y₁)"),
        (r"e^{2x}", "e^(2x)"),
        (r"\sin x = 90^\circ", "sin x = 90°"),
        (r"a\log_2 8 - \lim x", "a log₂ 8−lim x"),
        (r"\overline{AB}", None),
        (r"\begin{pmatrix}1&2\end{pmatrix}", None),
        (r"\unknown{x}", None),
        (r"\frac{1}{", None),
    ],
)
def test_a_formula_keeps_its_meaning_on_one_line_or_stays_latex(latex, text):
    assert formula_text(latex) == (text or latex)


def test_plain_lines_keep_emphasis_and_drop_control_characters():
    text = "Is **not** $x^2$\x1b[2J&#x202e;\n[red]so[/red]"
    assert as_lines(text) == "Is *not* x²[2J\n[red]so[/red]"
