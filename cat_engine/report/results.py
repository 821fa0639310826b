"""One candidate's result in plain words, for the terminal, the service and the audit trail.

Only what the result holds is said, so one that an earlier release issued reads as it was issued.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from cat_engine.adaptive.events import Outcome, answers, dropped
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.result import (
    CompositeScore,
    Decision,
    Result,
    Score,
    SectionScore,
    Subscore,
)
from cat_engine.adaptive.session import Session
from cat_engine.report.figures import Figures, percent_of, whole_percentile
from cat_engine.report.text import TextTable, ordinal
from cat_engine.scoring.composite import COMPOSITE
from cat_engine.scoring.cuts import Cut
from cat_engine.scoring.scale import Scale
from cat_engine.scoring.settings import T_SCORE

PRACTICE = "A practice estimate, not an official score: difficulties are predicted."
PROVISIONAL = "Provisional: few people have tried these questions, so this may change."
ASSUMED_GROUP = "the population that the design assumes"
_VERSUS_TOTAL = {"above": "stronger", "below": "weaker"}
_VERSUS_TOTAL_OF_RATINGS = {"above": "higher", "below": "lower"}


class Gauge(NamedTuple):
    """A score and its interval, on a line from `start` to `end`."""

    start: float
    low: float
    score: float
    high: float
    end: float


class Card(NamedTuple):
    """One score or decision, in words and in the figures that can be drawn."""

    title: str
    headline: str
    sentences: tuple[str, ...]
    gauge: Gauge | None = None
    path: tuple[float, ...] = ()
    """θ after each answer."""
    label: Callable[[float], str] = "{:+z.1f}".format
    """A θ of `path` in the units of the score."""
    subscores: TextTable | None = None

    def lines(self) -> Iterator[str]:
        yield f"{self.title}: {self.headline}" if self.headline else self.title
        if self.sentences:
            yield " ".join(self.sentences)
        if not self.subscores:
            return
        header, rows = self.subscores[:2]
        forms = "score {}", "likely {}", "{} " + header[3].lower(), "against the total, {}"
        for name, *cells in rows:
            said = (form.format(cell) for form, cell in zip(forms, cells, strict=False) if cell)
            yield f"{name}: {'; '.join(said) or 'no questions'}."


@dataclass(frozen=True)
class Account:
    """A whole result, in the order in which it is read."""

    caveats: tuple[str, ...] = ()
    cards: tuple[Card, ...] = ()
    footnote: str = ""

    def lines(self) -> list[str]:
        cards = (line for card in self.cards for line in card.lines())
        return [*self.caveats, *cards, *filter(None, [self.footnote])]


def account(session: Session, result: Result | None) -> Account:
    """One of a session's results, or why it has none."""
    if result is None:
        answered = any(isinstance(event, Outcome) for event in session.events)
        cause = "No question that counts" if answered else "No question"
        return Account((f"{cause} was answered, so there is no score.",))
    figures, overall = Figures(session.plan.scale), result.composite
    caveats = (PRACTICE,) * result.predicted + (PROVISIONAL,) * result.provisional
    if not result.sections:
        return Account(caveats, _quiz_cards(session, result, figures))
    if unscored := [s for s in session.plan.scale.sections if s not in result.sections]:
        where = " or ".join(heading(s) or s for s in unscored)
        caveats += (f"No answer counts in {where}, so there is no overall score.",)
    if result.decisions_only and overall.decisions:
        return Account(caveats, *_decided(session.plan, result, figures))
    cards = [_section_card(session.plan, *entry, figures) for entry in result.sections.items()]
    chances = [] if was_guessed(session.plan, result) else _cut_sentences(overall)
    decided = (*_level_sentences(session.plan, result, figures), *chances)
    if len(session.plan.scale.sections) == 1:
        sentences = (*decided, *cards[0].sentences)
        cards = [
            cards[0]._replace(title=level_name(overall) or cards[0].title, sentences=sentences)
        ]
    elif decided or level_name(overall) or (overall.scaled, overall.percentile) != (None, None):
        card = _score_card(level_name(overall) or "Overall", COMPOSITE, overall, figures)
        cards.insert(0, card._replace(sentences=(*decided, *card.sentences)))
    return Account(caveats, tuple(cards), _footnote(session.plan.scale, result))


def level_name(overall: CompositeScore) -> str | None:
    return f"Category {overall.category}" if overall.category else overall.level


def cut_chances(overall: CompositeScore) -> dict[str, float]:
    """By the name of each cut, the probability of reaching it, whichever release issued it."""
    chances = {f"{cut:g}": chance for cut, chance in overall.cut_chances.items()}
    return chances | {d.cut: d.probability for d in overall.decisions if d.probability is not None}


def sureness(decision: Decision) -> float | None:
    """The probability that the decision is right."""
    chance = decision.probability
    return chance if chance is None or decision.passed else 1 - chance


def was_guessed(plan: Plan, result: Result) -> bool:
    """Whether a result counts guesses, and so says little of the candidate's true ability."""
    return any(_guessed(plan, name, score) for name, score in result.sections.items())


def heading(section: str) -> str:
    """A section's name as a title. A bank that names no sections has only `main`."""
    return "" if section == "main" else section[:1].upper() + section[1:]


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def is_t_score(scale: Scale, name: str) -> bool:
    return _rated(scale, name) and scale.line(name) == T_SCORE


def _rated(scale: Scale, name: str) -> bool:
    """Whether a score rests on questionnaires alone, and so is neither good nor bad."""
    return scale.rated if name == COMPOSITE else scale.is_questionnaire(name)


def _tally(scale: Scale, section: str, score: SectionScore | Subscore) -> tuple[str, str]:
    """What was counted and how many, such as `Points` and `7 of 12`."""
    if _rated(scale, section):
        return "Answered", str(score.items)
    if score.out_of is None:
        return "Right", f"{score.correct} of {score.items}"
    return "Points", f"{score.correct} of {score.out_of}"


def _score_card(title: str, name: str, score: Score, figures: Figures) -> Card:
    """Led by the scaled score, or else the percentile, or else θ."""
    scale, settings = figures.scale, figures.scale.settings
    unit = "T score" if is_t_score(scale, name) else "Score"
    said = [f"{unit} {figures.score(name, score)}, likely {figures.interval(name, score)}"]
    gauge, compared = None, []
    if score.percentile is not None and score.percentile_interval:
        low, high = map(whole_percentile, score.percentile_interval)
        middle = whole_percentile(score.percentile)
        likely = f", likely {ordinal(low)} to {ordinal(high)}" if low < high else ""
        said.insert(score.scaled is not None, f"{ordinal(middle)} percentile{likely}")
        group = score.reference_group or "the people on whom these questions were measured"
        share = {1: "1% or fewer", 99: "99% or more"}.get(middle, f"about {middle}%")
        compared = [f"{'Higher than' if _rated(scale, name) else 'Ahead of'} {share} of {group}."]
        gauge = Gauge(1, low, middle, high, 99) if score.scaled is None else None
    ends = settings.min, settings.max
    if score.scaled is not None and score.scaled_interval and None not in ends:
        lowest, highest = score.scaled_interval
        gauge = Gauge(ends[0] or 0, lowest, score.scaled, highest, ends[1] or 0)
    rest = [f"{text}." for text in said[1:]]
    sentences = compared + rest if score.scaled is None else rest + compared
    return Card(title, said[0], tuple(sentences), gauge)


def _section_card(plan: Plan, name: str, score: SectionScore, figures: Figures) -> Card:
    card = _score_card(heading(name) or "Result", name, score, figures)
    what, number = _tally(plan.scale, name, score)
    number = count(score.items, "question") if _rated(plan.scale, name) else number
    sentences = [f"{number} {what.lower()}." if score.items else "None answered."]
    sentences += _unfinished(plan, name, score)
    if score.at_bound:
        sentences.append("The score is at the end of what this test can measure.")
    card = card._replace(sentences=(*card.sentences, *sentences))
    if score.subscores:  # They take the chart's place on a small screen.
        return card._replace(subscores=_subscores(name, score, figures))
    if figures.scale.line(name):
        card = card._replace(label=partial(figures.scaled_at, name))
    return card._replace(path=score.path)


def _subscores(section: str, score: SectionScore, figures: Figures) -> TextTable:
    """An area is set against the total only where the answers show a difference."""
    scale = figures.scale
    versus = _VERSUS_TOTAL_OF_RATINGS if _rated(scale, section) else _VERSUS_TOTAL
    rows = [
        [
            *(name, figures.score(section, part), figures.interval(section, part)),
            _tally(scale, section, part)[1],
            versus.get(part.versus_total, ""),
        ]
        if part.items
        else [name, "", "", "", ""]
        for name, part in score.subscores.items()
    ]
    header = ["Area", "Score", "Likely", _tally(scale, section, score)[0], "Against the total"]
    width = 5 if any(row[4] for row in rows) else 4
    return TextTable(header[:width], [row[:width] for row in rows])


def _guessed(plan: Plan, name: str, score: SectionScore) -> bool:
    return not score.finished and bool(plan.guesses_rest(name, score.items))


def _unfinished(plan: Plan, name: str, score: SectionScore) -> list[str]:
    if score.finished:
        return []
    cause = "Time ran out" if score.stop_reason == "time" else "Unfinished"
    if _guessed(plan, name, score):
        return [f"{cause}: the rest was scored as blind guesses."]
    return [f"{cause}: only the answers given were scored."]


def _level_sentences(plan: Plan, result: Result, figures: Figures) -> Iterator[str]:
    """The level's message, how sure the level is, and where it and the next one start."""
    overall = result.composite
    if overall.message:
        yield overall.message
    if overall.level_probability is not None and not was_guessed(plan, result):
        yield f"The chance that this is the true level is {_chance(overall.level_probability)}."
    reached = sum(d.passed for d in overall.decisions if d.percentile is None)
    cuts = [cut for cut in plan.scale.cuts if cut.opens_level and overall.level]
    if cuts and result.sections and plan.scale.by_percent_right:
        points = plan.scale.in_points(*result.sections)
        share = "the points were scored" if points else "the questions are right"
        yield f"{figures.percent(overall.percent_right or 0)}% of all {share}."
    for cut in cuts[max(reached - 1, 0) : reached + 1]:
        if start := _start(cut, figures):
            yield f"{cut.name} starts at {start}."


def _start(cut: Cut, figures: Figures) -> str:
    """A cut in words, or nothing if it is in units that the result does not show."""
    scale = figures.scale
    if cut.unit == "percentile":
        return f"the {ordinal(cut.value)} percentile"
    if cut.unit == "percent":
        own = scale.fixed or not scale.sections
        expected = "" if own else ", as expected on all of the bank's questions"
        return f"{percent_of(scale, cut.value)}{expected}"
    if cut.unit == "theta" and (scale.decisions_only or scale.line(COMPOSITE)):
        return ""
    return f"{cut.value:+zg}" if cut.unit == "theta" else f"{cut.value:g}"


def _cut_sentences(overall: CompositeScore) -> list[str]:
    chances = [f"the {ordinal(c)} percentile: {_chance(p)}" for c, p in overall.cut_chances.items()]
    whose = "" if overall.reference_group else f" These are percentiles of {ASSUMED_GROUP}."
    return [f"Chance of truly reaching {'; '.join(chances)}.{whose}"] if chances else []


def _decided(plan: Plan, result: Result, figures: Figures) -> tuple[tuple[Card, ...], str]:
    """The cards and footnote of a test built for decisions. Its only scores are those that the
    design asks for: scaled scores and subscores."""

    def with_scores(card: Card, name: str, score: Score) -> Card:
        if score.scaled is not None:
            own = _score_card(card.title, name, replace(score, percentile=None), figures)
            sentences = (*(f"{text}." for text in [card.headline] if text), *card.sentences)
            card = own._replace(sentences=sentences)
        if isinstance(score, SectionScore) and score.subscores:
            card = card._replace(subscores=_subscores(name, score, figures))
        return card

    card, sections = _decisions_card(plan, result, figures), result.sections.items()
    if len(sections) == 1:
        cards = [with_scores(card, *entry) for entry in sections]
    else:
        parts = (with_scores(Card(heading(n) or n, "", ()), n, own) for n, own in sections)
        cards = [with_scores(card, COMPOSITE, result.composite)]
        cards += [part for part in parts if part.headline or part.subscores]
    rough = "any score would be too rough."
    if cards != [card]:
        rough = 'its scores are rough. "Likely" is a 90% interval.' + _on_areas(result)
    return tuple(cards), f"This test was built for its decisions, so {rough}"


def _decisions_card(plan: Plan, result: Result, figures: Figures) -> Card:
    overall = result.composite
    sentences = list(_level_sentences(plan, result, figures))
    ranks = {d.percentile: d for d in overall.decisions if d.percentile is not None}
    for percentile, decision in ranks.items():
        side, chance = "At or above" if decision.passed else "Below", sureness(decision)
        sure = "" if chance is None or was_guessed(plan, result) else f" ({_chance(chance)} sure)"
        sentences.append(f"{side} the {ordinal(percentile)} percentile{sure}.")
    if ranks:
        sentences.append(f"These are percentiles of {overall.reference_group or ASSUMED_GROUP}.")
    sections = result.sections.items()
    sentences += dict.fromkeys(text for entry in sections for text in _unfinished(plan, *entry))
    if overall.level:
        return Card(overall.level, "", tuple(sentences))
    reached = [ordinal(p) for p in sorted(ranks) if ranks[p].passed]
    missed = [ordinal(p) for p in sorted(ranks) if not ranks[p].passed]
    if reached and missed:
        band = f"Between the {reached[-1]} and {missed[0]} percentiles"
    elif reached:
        band = f"At or above the {reached[-1]} percentile"
    else:
        band = f"Below the {missed[0]} percentile"
    return Card("Decision", band, tuple(sentences))


def _chance(chance: float) -> str:
    return "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else f"{chance:.0%}"


def _footnote(scale: Scale, result: Result) -> str:
    sections, text = result.sections.values(), '"Likely" is a 90% interval.'
    if all(score.scaled is None and score.percentile is None for score in sections):
        if not any(_rated(scale, name) for name in result.sections):
            text += " Scores are on the scale of the questions' difficulties, and higher is better."
        text += " No group is named to compare with, so there is no percentile."
    elif all(score.scaled is None for score in sections) and not (
        scale.norms or scale.settings.reference_group
    ):
        text += " A score of 0 is the group's average."
    if any(is_t_score(scale, name) for name in result.sections):
        text += (
            " T scores have an average of 50 and a standard deviation of 10 in the group that set"
            " the scale. A higher score means more of what the questions ask about."
        )
    if len({score.reference_group for score in sections} - {""}) > 1:
        text += " The parts' groups differ, so there is no overall percentile."
    return text + _on_areas(result)


def _on_areas(result: Result) -> str:
    parts = [part for score in result.sections.values() for part in score.subscores.values()]
    clear = [part.versus_total in _VERSUS_TOTAL for part in parts]
    if all(clear):
        return ""
    return f" {'The other areas' if any(clear) else 'Areas'} do not clearly differ from the total."


def _quiz_cards(session: Session, result: Result, figures: Figures) -> tuple[Card, ...]:
    """A test without parameters has its number right, out of all its questions, or its points.

    These come from the log as it stood when the result was issued.
    """
    log, scale = session.events, session.plan.scale
    issued = (n for n, event in enumerate(log, 1) if getattr(event, "result", None) is result)
    log = log[: next(issued, None)]
    asked, left_out = (scale.bank.items[position] for position in session.quiz), set(dropped(log))
    sizes = Counter(session.lengths) - Counter(i.section for i in asked if i.id in left_out)
    sections = tuple(sizes)  # Without any that has lost all its questions.
    exams = tuple(section for section in sections if not _rated(scale, section))
    outcomes = answers(log).values()

    def card(title: str, parts: tuple[str, ...], *sentences: str) -> Card:
        given = [answer for answer in outcomes if answer.section in parts]
        total, rated = sum(sizes[s] for s in parts), all(_rated(scale, s) for s in parts)
        counted = [answer for answer in given if rated or not scale.bank[answer.item].is_rating]
        points = sum(answer.score for answer in counted)
        if left := total - len(given):
            sentences += (f"Not {'answered' if rated else 'reached'}: {count(left, 'question')}.",)
        if not scale.in_points(*parts):
            headline = f"{points} of {total} right ({figures.percent(100 * points / total)}%)"
        elif parts == exams and not rated and (most := result.composite.out_of):
            headline = f"{points} of {most} points ({figures.percent(100 * points / most)}%)"
        else:
            most = sum(scale.bank[answer.item].max_score for answer in counted)
            headline = f"{points} of {most} points" + " on the questions answered" * bool(left)
        return Card(title, headline, sentences)

    level = _level_sentences(session.plan, result, figures)
    total = card(result.composite.level or "Total", exams or sections, *level)
    return total, *(card(heading(s) or s, (s,)) for s in sections if len(sections) > 1)
