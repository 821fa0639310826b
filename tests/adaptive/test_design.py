import pytest

import cat_engine as cat
from cat_engine.errors import InputError
from tests.adaptive.kit import make_bank, make_test, sit

TWO = ("verbal", "math")


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"stopping": {"max_items": 61}}, "asks for 61 items in section 'verbal'"),
        ({"stopping": {"max_items": 0}}, r"stopping\.max_items"),
        ({"stopping": {"max_se": 0.3}}, "give either max_items"),
        ({"stopping": {"max_items": 5, "min_items": 6}}, "min_items is above"),
        ({"stopping": {"max_items": {"verbal": 5}}}, "no value for math"),
        ({"stopping": {"max_items": 5, "max_se": {"maths": 0.3}}}, "did you mean 'math'"),
        ({"stopping": {"max_items": 5, "max_itmes": 5}}, r"stopping\.max_itmes: unknown key"),
        (
            {"stopping": {"max_items": 5, "rules": ["confident"]}},
            r"needs scale\.levels or composite\.cuts",
        ),
        (
            {"stopping": {"max_items": 5, "rules": ["sprt"]}, "composite": {"cuts": [50]}},
            "for one section",
        ),
        ({"selection": "max_info"}, "did you mean 'max_information'"),
        ({"selection": "randomesque"}, "there is no rule"),
        ({"exposure": {"rule": "randomesque", "k": 3}}, r"exposure\.k: unknown key"),
        ({"exposure": {"best": 3}}, "give a rule's name"),
        ({"start": {"items": ["nope"]}}, "nope is not a scored item"),
        ({"items": ["nope"]}, "has no item 'nope'"),
        ({"sections": ["math", "math"]}, "twice"),
        ({"composite": {"weights": {"verbal": 2}}}, "scored sections are verbal, math"),
        ({"interleave": True, "timing": {"section_minutes": 5}}, "interleave conflicts"),
        ({"tryout": {"positions": [12]}}, "from 1 to 11"),
        ({"version": 2}, "version"),
    ],
)
def test_an_impossible_design_is_refused_by_name(design, message):
    with pytest.raises(InputError, match=message):
        make_test(make_bank(120, TWO, tryouts=2), **design)


@pytest.mark.parametrize(("size", "lengths"), [(120, [13, 13]), (9, [5, 4]), (1, [1])])
def test_total_items_is_shared_out_on_any_bank(size, lengths):
    test = make_test(make_bank(size, TWO), stopping={"total_items": 26})
    assert [pool.length for pool in test.plan.pools] == lengths


def test_sections_come_in_the_designs_order_or_in_turn():
    def sections(**design):
        test = make_test(
            make_bank(20, TWO), stopping={"max_items": {"verbal": 3, "math": 2}}, **design
        )
        return "".join(test.bank[i].section[0] for i in sit(test.start()))

    assert sections() == "vvvmm"
    assert sections(sections=["math", "verbal"]) == "mmvvv"
    assert sections(interleave=True) == "vmvmv"


def test_a_design_file(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text("[stopping]\nmax_items = 20\n", encoding="utf-8-sig")
    assert cat.load_design(path) == cat.Design(name="mine", stopping={"max_items": 20})
    for text, message in [("[stopping", "not valid TOML"), ("[stoping]", "stoping: unknown key")]:
        path.write_text(text)
        with pytest.raises(InputError, match=rf"mine\.toml.*{message}"):
            cat.load_design(path)
    with pytest.raises(InputError, match="neither a file nor a bundled design"):
        cat.load_design("standrad")


@pytest.mark.filterwarnings("ignore:.*too small")
@pytest.mark.parametrize(
    ("name", "size"), [("standard", 30), ("screening", 10), ("whole-bank", 30)]
)
@pytest.mark.parametrize("one_item", [True, False])
def test_the_bundled_designs_work_on_any_bank(name, size, one_item):
    bank = make_bank(1) if one_item else make_bank(size, tuple("abcde"))
    session = cat.AdaptiveTest(bank, name).start()
    sit(session)
    assert session.result().finished


def test_a_questionnaire_gets_a_design_of_its_own_by_default():
    def section(name, size):
        steps = [2 * n / size - 1 for n in range(size)]
        return [cat.Item(f"{name}{b}", name, a=3, model="grm", steps=(b, b + 1)) for b in steps]

    test = cat.AdaptiveTest(cat.Bank(section("pain", 30) + section("sleep", 3)))
    assert [(pool.min_items, pool.length) for pool in test.plan.pools] == [(4, 12), (3, 3)]
    assert test.design.timing.allow_skip and not test.plan.scale.cuts
    assert cat.AdaptiveTest("practice").design.name == "standard"
