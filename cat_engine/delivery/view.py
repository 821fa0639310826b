"""Where a session stands, read from its log, and the page for that while it is in progress."""

from dataclasses import replace

from cat_engine.adaptive.events import Declined, Event, NotReached, Outcome, Shown, TimedOut, shown
from cat_engine.adaptive.session import Session, Status
from cat_engine.delivery import pages
from cat_engine.delivery.content import CARRY_ON, LEAVE, Action, Page, Place, Slot, to
from cat_engine.delivery.questions import Question
from cat_engine.report.results import heading


class View:
    def __init__(self, session: Session, status: Status) -> None:
        self.session, self.status = session, status
        self.shown = shown(session.events)
        self.last, self.since = _last_shown(session.events)
        places = {item_id: at for at, item_id in enumerate(self.shown, 1)}
        self.on_show = {places[item.id]: item for item in session.stage.items}
        """By place among all the items shown, which a withdrawal does not change."""

    @property
    def ran_out(self) -> bool:
        """Whether a time limit ended what was last shown."""
        cut = (event.reason for event in self.since if isinstance(event, NotReached))
        return "time" in cut or any(isinstance(event, TimedOut) for event in self.since)

    @property
    def at_a_start(self) -> bool:
        """Whether what comes next begins a section or a module, and so waits for the candidate."""
        plan = self.session.plan
        if self.on_show or not self.last:
            return not self.last
        moved = self.status.section != self.last.section and not plan.design.interleave
        return moved or plan.multistage

    def in_progress(self, name: str, number: int) -> Page:
        session, status = self.session, self.status
        back = to(CARRY_ON, number)
        if name == "finish":
            return pages.finish_early(session, back)
        if name == LEAVE:
            return pages.left(session, status)
        if self.ran_out and name not in ("menu", "ready") and not status.paused:
            return pages.time_up(session, self.since)
        if name == "back":
            return pages.welcome_back(session, status)
        if name == "menu" or status.paused:
            commands = self.commands(number)
            lesser = [commands[word] for word in ("skip", "leave", "finish") if word in commands]
            return pages.break_menu(status, [Action("Carry on", back), *lesser])
        if self.on_show and session.plan.multistage:
            return self._module(name, number)
        if self.on_show:
            return self._question()
        if self.last and not self.at_a_start:
            return pages.interrupted(session, self.last)
        remark = pages.what_ended(self.last.section, status) if self.last else ""
        return pages.ready(session, status, remark)

    def commands(self, number: int) -> dict[str, Action]:
        """What can be done from any page of a test in progress."""
        session, timing = self.session, self.session.plan.design.timing
        if session.over or not self.last:
            return {}
        label = "Pause" if timing.allow_pause and self.status.seconds_left else "Menu"
        words = ["pause"] * timing.allow_pause + ["menu"]
        commands = dict.fromkeys(words, Action(label, to("menu", number)))
        if timing.allow_skip and session.pending and not session.plan.multistage:
            commands["skip"] = pages.skip(session.pending)
        commands["leave"] = Action("Leave, and come back later", LEAVE)
        finish = f"Finish the {pages.noun(session)} now"
        return commands | {"finish": Action(finish, to("finish", number))}

    def _question(self) -> Page:
        session, status = self.session, self.status
        [(at, item)] = self.on_show.items()
        if session.plan.design.interleave:
            exact = all(pages.is_exact(session, section) for section in session.plan.sections)
            done = sum(isinstance(event, (Outcome, Declined)) for event in session.events)
            place = Place("", done + 1, sum(session.lengths.values()), exact)
        else:
            exact = pages.is_exact(session, item.section)
            place = Place(heading(item.section), status.answered + 1, status.most, exact)
        return replace(self._asked(at), place=place, buttons=(Action("Confirm", "answer"),))

    def _module(self, name: str, number: int) -> Page:
        """A question of the open module, or else its overview."""
        stage, places = self.session.stage, list(self.on_show)
        blank = (at for at, item in self.on_show.items() if item.id not in stage.drafts)
        at = 0 if name == "overview" else number if number in places else next(blank, 0)
        slots = tuple(
            Slot(n, f"question-{p}", item.id in stage.drafts, item.id in stage.flagged, p == at)
            for n, (p, item) in enumerate(self.on_show.items(), 1)
        )
        if not at:
            back = f"question-{number if number in places else places[0]}"
            return pages.overview(self.session, self.status, slots, back)
        slot, commands = slots[places.index(at)], {}
        overview = Action("Check and submit", f"overview-{at}")
        if slot.number > 1:
            commands["previous"] = Action("Previous", slots[slot.number - 2].step)
        if slot.number < len(slots):
            commands["next"] = Action("Next", slots[slot.number].step)
        flag = Action("Remove the flag", "unflag") if slot.flagged else Action("Flag", "flag")
        commands |= {"flag": flag, "clear": Action("Clear", "clear"), "overview": overview}
        return replace(
            self._asked(at),
            place=Place(pages.module_name(self.status), slot.number, len(slots)),
            slots=slots,
            buttons=(commands.get("next", overview),),
            commands=commands,
        )

    def _asked(self, at: int) -> Page:
        question = Question(self.session, item := self.on_show[at])
        chosen = question.shown(self.session.stage.drafts.get(item.id))
        return replace(question.page(), at=at, chosen=chosen)


def _last_shown(events: list[Event]) -> tuple[Shown | None, list[Event]]:
    """The last item to be shown, and all that has happened since."""
    for place in reversed(range(len(events))):
        if isinstance(event := events[place], Shown):
            return event, events[place + 1 :]
    return None, []
