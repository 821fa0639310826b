"""The wording of every page up to the end of the test, but for the questions themselves.

A questionnaire has no right answers, so nothing said of one may suggest that it has.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

from cat_engine.adaptive.design import Scope
from cat_engine.adaptive.events import (
    Closed,
    Declined,
    Event,
    NotReached,
    Outcome,
    Shown,
    TimedOut,
)
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.session import Session, Status
from cat_engine.bank import Item
from cat_engine.delivery.content import BEGIN, CARRY_ON, END, LEAVE, SUBMIT, Action, Page, Slot
from cat_engine.delivery.questions import HINTS, Question
from cat_engine.report.results import count, heading

NOT_SAVED = (
    "That was not saved",
    "The test has not moved on, and your earlier answers are safe. "
    "When trying again works, you get back the time that this took.",
)
_CONTINUE = (Action("Continue", CARRY_ON),)
_DOZEN = {"A": "ten", "B": "twelve", "C": "twenty", "D": "twenty-four"}
_HOW_OFTEN = {"A": "Never", "B": "Sometimes", "C": "Often", "D": "Always"}


def duration(seconds: float) -> str:
    """`2 minutes 30 seconds`."""
    minutes, rest = divmod(math.ceil(round(seconds, 3)), 60)
    units = zip((*divmod(minutes, 60), rest), ("hour", "minute", "second"), strict=True)
    return " ".join(count(n, unit) for n, unit in units if n) or "no time"


def noun(session: Session) -> str:
    return "questionnaire" if _only_ratings(session) else "test"


def welcome(session: Session, name: str) -> Page:
    plan, factor = session.plan, session.candidate.extended_time
    timing, sentences = plan.design.timing, [_what_it_is(session)]
    if limit := _limit(session, "test"):
        sentences.append(f"You have {limit} in all.")
    if timing.test_minutes or timing.section_minutes:
        sentences.append(_if_time_runs_out(session))
    if factor > 1:
        sentences.append(f"Your time limits are extended to {factor:g} times the usual.")
    whole = f"The {noun(session)}"
    return Page(
        "welcome",
        f"Welcome, {name}" if name else "Welcome",
        tuple(sentences),
        tuple((heading(s) or whole, _extent(session, s)) for s in plan.sections),
        footnote="Each answer is saved as you give it."
        + " No clock starts until you are ready." * timing.limited,
        buttons=(Action("Continue", "sample"),),
    )


def sample(session: Session, how_to_answer: str) -> Page:
    plan, ratings = session.plan, _only_ratings(session)
    timing, typed = plan.design.timing, _only_numbers(session)
    rules = ["Type your answer, then confirm it." if typed else how_to_answer]
    if plan.multistage:
        rules.append("You can go back and change your answers, until you submit the module.")
    else:
        rules.append("You cannot go back to a question.")
    if ratings:
        rules.append("Choose whatever is nearest to true for you.")
        rules += ["You may skip a question."] * (timing.allow_skip or plan.multistage)
    elif timing.allow_skip or plan.multistage:
        rules.append("A skipped question counts as wrong, so a guess is better.")
    else:
        rules.append("If you are not sure, guess.")
    pause = "You can leave and come back later."
    if timing.allow_pause:
        pause = "You can pause, or leave and come back later."
    elif timing.limited:
        pause = "There is no pause: any clock runs on, even if you leave."
    stem = "How many are there in a DOZEN?" if typed else "A DOZEN is"
    return Page(
        "sample",
        "How it works",
        (" ".join(rules), f"{pause} Try this sample, which does not count."),
        stem="I drink tea in the morning." if ratings else stem,
        options={} if typed else _HOW_OFTEN if ratings else _DOZEN,
        entry="number" if typed else "one",
        hint=HINTS["number"] if typed else "",
        buttons=(Action("Confirm", "tried"),),
    )


def after_sample(session: Session, reply: str) -> str:
    """The step that tells how the sample went."""
    if not reply or _only_ratings(session):
        return "ready"
    return "ready-1" if reply.strip().upper() in ("B", "12") else "ready-2"


def sample_feedback(session: Session, number: int) -> str:
    answer = "12" if _only_numbers(session) else "B, twelve"
    return {1: "That's right: a dozen is twelve.", 2: f"The answer was {answer}."}.get(number, "")


def ready(session: Session, status: Status, remark: str) -> Page:
    """The pause before a section or a module or, where sections take turns, the whole test."""
    sections, section = session.plan.sections, status.section or ""
    title, extent = "Ready?", []
    if status.stage > 1:
        title = module_name(status)
    elif not session.plan.design.interleave:
        extent.append(_extent(session, section) + ".")
        if len(sections) > 1:
            title = f"Part {sections.index(section) + 1} of {len(sections)}: {heading(section)}"
    if status.stage and (limit := _limit(session, "module", section, status.stage)):
        extent.append(f"You have {limit} for module {status.stage}.")
    clock = "Take your time. Nothing starts until you begin."
    if "test" in status.seconds_left:
        clock = f"The clock for the whole {noun(session)} is still running."
    elif status.seconds_left:
        clock = "The clock for this part is still running."
    buttons = (Action("Begin", BEGIN),)
    return Page("notice", title, tuple(extent), remark=remark, footnote=clock, buttons=buttons)


def what_ended(section: str, status: Status) -> str:
    if section == status.section:
        return f"Module {status.stage - 1} is closed."
    return f"{heading(section) or 'That part'} is done."


def module_name(status: Status) -> str:
    """By its stage alone: a module's own name would tell how the candidate is doing."""
    section = heading(status.section or "")
    return (f"{section}, module" if section else "Module") + f" {status.stage} of {status.stages}"


def overview(session: Session, status: Status, slots: Sequence[Slot], back: str) -> Page:
    """What is left to do in a module, and the way to submit it."""
    blank, flagged = [s for s in slots if not s.answered], [s for s in slots if s.flagged]
    sentences = [f"You have answered {len(slots) - len(blank)} of {count(len(slots), 'question')}."]
    buttons = [Action("Go back to the questions", back)]
    if blank:
        cost = "" if _any_rating(session) else " A question with no answer counts as wrong."
        sentences.append(f"Not answered: {_numbers(blank)}.{cost}")
        buttons.append(Action(f"Go to question {blank[0].number}, not answered", blank[0].step))
    if flagged:
        sentences.append(f"Flagged: {_numbers(flagged)}.")
        buttons.append(Action(f"Go to question {flagged[0].number}, flagged", flagged[0].step))
    submit = Action("Submit this module. You cannot come back to it", SUBMIT)
    return Page(
        "menu",
        module_name(status),
        tuple(sentences),
        slots=tuple(slots),
        buttons=(*buttons, submit),
        commands={"submit": submit},
    )


def welcome_back(session: Session, status: Status) -> Page:
    drafts = len(session.stage.drafts) * session.plan.multistage
    done = count(len(session.answers()) + drafts, "question")
    running = status.seconds_left and not status.paused
    return Page(
        "notice",
        "Welcome back",
        (f"You have done {done}. The {noun(session)} carries on where you left it.",),
        footnote="The clock is running." if running else "",
        buttons=_CONTINUE,
    )


def time_up(session: Session, events: Sequence[Event]) -> Page:
    """What the deadlines did, from the events since the last item was shown."""
    late = [event for event in events if isinstance(event, (TimedOut, Declined))]
    cut_short = [event.section for event in events if isinstance(event, NotReached)]
    if session.plan.multistage and late:
        given = sum(isinstance(event, TimedOut) and bool(event.choice) for event in late)
        sentences = [
            f"The module is closed. You had answered {given} of {count(len(late), 'question')}"
            + (", and those answers count." if given else ".")
        ]
    else:
        sentences = [_too_late(session, event) for event in late]
    sentences += (f"Time ran out for {heading(s) or f'the {noun(session)}'}." for s in cut_short)
    if cut_short:
        sentences.append(_what_is_left(session, cut_short))
    return Page("notice", "Time is up", tuple(sentences), buttons=_CONTINUE)


def interrupted(session: Session, last: Shown) -> Page:
    """Between two questions of a section, where the next one would have come at once."""
    if last.item not in session.withdrawn or last.item in session.answers():
        return Page("notice", "Ready for the next question?", buttons=_CONTINUE)
    text = "The organiser has taken it out. It does not count, and you have lost no time on it."
    return Page("notice", "That question has been withdrawn", (text,), buttons=_CONTINUE)


def skip(item: Item) -> Action:
    return Action("Skip this question" + " (it counts as wrong)" * (not item.is_rating), "skip")


def break_menu(status: Status, buttons: Sequence[Action]) -> Page:
    clock = "The clock is stopped." if status.paused else "The clock is still running."
    text = "Your answers are saved." + (f" {clock}" if status.seconds_left else "")
    return Page("menu", "Paused" if status.paused else "Menu", (text,), buttons=tuple(buttons))


def finish_early(session: Session, back: str) -> Page:
    closed = {event.section for event in session.events if isinstance(event, Closed)}
    effect = _what_is_left(session, [s for s in session.plan.sections if s not in closed])
    if session.plan.multistage and session.stage.drafts:
        effect = f"This module is submitted as it stands. {effect}"
    return Page(
        "menu",
        f"Finish the {noun(session)} now?",
        (f"This cannot be undone. {effect}",),
        buttons=(Action("No, go back", back), Action("Yes, finish it", END)),
    )


def left(session: Session, status: Status) -> Page:
    running = " Its clock is still running." if status.seconds_left and not status.paused else ""
    text = f"Your {noun(session)} is saved, unfinished.{running}"
    return Page(
        "notice", "You can close this page", (text,), buttons=(Action("Carry on", CARRY_ON),)
    )


def not_saved(cause: str) -> Page:
    title, text = NOT_SAVED
    buttons = Action("Try again", ""), Action("Leave without it", LEAVE)
    return Page("menu", title, (cause, text), buttons=buttons)


def is_exact(session: Session, section: str) -> bool:
    """Whether a section's length is known beforehand."""
    plan = session.plan
    if plan.multistage:
        routes = plan.routing[plan.sections.index(section)].routes
        return len({len(r.earlier + r.items) for r in routes if r.is_whole}) == 1
    return not plan.design.stop_rules(section)


def _what_it_is(session: Session) -> str:
    plan = session.plan
    adapts = bool(plan.scored) and plan.design.selection.name not in ("in_order", "random")
    if _only_ratings(session):
        follows = " Later questions follow from what you have said." * adapts
        return f"This is a questionnaire. Answer as things are for you.{follows}"
    if plan.multistage:
        return (
            "This test comes in modules. How you do in one decides how hard the next one is. So "
            "expect to miss some questions."
        )
    if adapts:
        return (
            "This test adapts to you. A right answer tends to bring a harder question, and a "
            "wrong one an easier question. So expect to miss some."
        )
    if any(item.kind == "number" for item in _items(plan)):
        typed = "each question" if _only_numbers(session) else "some questions"
        return f"In this test you answer {typed} by typing a number."
    return "This is a multiple-choice test."


def _too_late(session: Session, event: TimedOut | Declined) -> str:
    if isinstance(event, Declined):
        return "The question was not answered in time, so it is left out."
    if not event.choice:
        return "The question was not answered in time, so it counts as wrong."
    marked = Question(session, session.plan.bank[event.item]).shown(event.choice)
    return f"You had marked {marked}, and that counts as your answer."


def _if_time_runs_out(session: Session) -> str:
    plan = session.plan
    if _only_ratings(session):
        return "If time runs out, your answers so far are used."
    if not plan.scored:
        return "If time runs out, the questions that are left earn nothing."
    if plan.design.scoring.unfinished == "guessed":
        return "If time runs out, the rest is scored as blind guesses."
    least, several = plan.pools[plan.scored[0]].min_items, len(plan.scored) > 1
    minimum = "a part's minimum" if several else count(least, "scored question")
    return (
        f"If time runs out after you have answered {minimum}, your answers so far are scored. "
        "Before that, the rest is scored as blind guesses."
    )


def _what_is_left(session: Session, sections: list[str]) -> str:
    """How these sections are scored if they end here."""
    plan, stage = session.plan, session.stage
    given = [plan.bank[event.item] for event in session.events if isinstance(event, Outcome)]
    given += stage.items if plan.multistage and stage.drafts else ()
    answered = Counter(item.section for item in given if item.scored or not plan.scored)
    if not answered and (session.over or len(sections) == len(plan.sections)):
        return "You have answered too little, so you get no score."
    if not plan.scored and not _only_ratings(session):
        return "The questions that are left earn nothing."
    scored = [section for section in sections if section in plan.scale.sections]
    guessed = [section for section in scored if plan.guesses_rest(section, answered[section])]
    if not guessed:
        return "Only the answers that you have given are scored."
    where = f" in {' and '.join(map(heading, guessed))}" if len(plan.sections) > 1 else ""
    rest = f"questions that you would still have been asked{where} are scored as blind guesses."
    if plan.design.scoring.unfinished == "guessed":
        return f"The {rest}"
    return f"You have not answered the minimum, so the {rest}"


def _extent(session: Session, section: str) -> str:
    """`15 questions in 20 minutes`."""
    plan, text = session.plan, count(session.lengths[section], "question")
    text = text if is_exact(session, section) else f"Up to {text}"
    if limit := _limit(session, "section", section):
        text += f" in {limit}"
    if limit := _limit(session, "item", section):
        text += f", with {limit} for each"
    if plan.multistage:
        stages = plan.routing[plan.sections.index(section)].stages
        limits = [_limit(session, "module", section, stage + 1) for stage in range(stages)]
        text += f", in {count(stages, 'module')}"
        if len(set(limits)) > 1:
            text += f" of {', then '.join(limits)}"
        elif limits[0]:
            text += f" of {limits[0]}" + " each" * (stages > 1)
    return text


def _limit(session: Session, scope: Scope, section: str = "", stage: int = 1) -> str:
    """This candidate's time limit in words, or nothing if there is none."""
    seconds = session.plan.design.timing.seconds(scope, section, stage)
    return duration(seconds * session.candidate.extended_time) if seconds < math.inf else ""


def _numbers(slots: Sequence[Slot]) -> str:
    """`2, 4 to 9`."""
    said: list[str] = []
    for _, run in groupby(enumerate(slots), lambda pair: pair[1].number - pair[0]):
        numbers = [str(slot.number) for _, slot in run]
        said += [f"{numbers[0]} to {numbers[-1]}"] if len(numbers) > 2 else numbers
    return ", ".join(said)


def _items(plan: Plan) -> Iterable[Item]:
    """What the test is made of, less any tryouts. Lazily, as every page asks of a large bank."""
    scored = map(plan.bank.items.__getitem__, plan.positions)
    return scored if plan.scored else plan.design.givable(plan.bank)


def _only_ratings(session: Session) -> bool:
    return all(item.is_rating for item in _items(session.plan))


def _only_numbers(session: Session) -> bool:
    return all(item.kind == "number" for item in _items(session.plan))


def _any_rating(session: Session) -> bool:
    return any(item.is_rating for item in session.stage.items)
