"""The score and the next item, for a host that keeps a test's answers and may choose its items."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from cat_engine.adaptive.design import Design
from cat_engine.adaptive.events import Candidate
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.result import Result, quiz_result_of, result_of
from cat_engine.adaptive.state import OPEN
from cat_engine.adaptive.transitions import SessionState, draft_of
from cat_engine.bank import Item, marking
from cat_engine.errors import InputError, listing


class Assessment(NamedTuple):
    """What `AdaptiveTest.assess` returns.

    Attributes:
        result: From the answers given alone, with nothing guessed for the rest of the test. It
            has no composite until every section has an answer, and is None until one has.
        next_item: What the design would give next, or None if it would stop here.
        seed: Pass it back with this candidate's later answers, as exposure control rests on it.
    """

    result: Result | None
    next_item: Item | None
    seed: int


def assess(
    plan: Plan,
    candidate: Candidate,
    answers: Mapping[str, int | str | None],
    withdrawn: Iterable[str] = (),
) -> Assessment:
    """`answers` has a score, a choice or None for a skip, for each item id in the order given."""
    bank, scores, withdrawn = plan.bank, dict[Item, int](), set(withdrawn)
    for position, answer in zip(bank.positions(answers), answers.values(), strict=True):
        item, typed = bank.items[position], isinstance(answer, str)
        if answer is None and plan.is_rating(item):
            withdrawn.add(item.id)
            continue
        draft = draft_of(item, str(answer) if typed else None, answer or 0)
        scores[item] = marking.score_of(item, draft) if isinstance(draft, str) else draft
    if foreign := listing(item.id for item in scores if item.section not in plan.sections):
        raise InputError(f"the design has no section for {foreign}")
    room = _with_room(plan, [item for item in scores if item.scored])
    try:
        result, item = _Told(room, candidate).after(scores, withdrawn)
    except InputError:  # The host's choices may leave no way to meet the blueprint.
        result, item = _Told(room.without_solver, candidate).after(scores, withdrawn)
    if room is not plan:  # The design has nothing to say of what comes next.
        result, item = result and replace(result, finished=True), None
    return Assessment(result, item, candidate.seed)


class _Told(SessionState):
    """A session that is told its answers, and keeps neither a log nor the time."""

    def after(
        self, scores: Mapping[Item, int], withdrawn: Iterable[str]
    ) -> tuple[Result | None, Item | None]:
        plan, cohort, now = self.plan, self._cohort, self._clock.read(None)
        self._withdraw(i for i in withdrawn if i in plan.bank and plan.bank[i] not in scores)
        if plan.multistage:
            following = self._follow_route({item.id: score for item, score in scores.items()})
            return result_of(cohort, interim=True), following
        for item, score in scores.items():
            if item.scored:
                self._reopen(self._index[item.section])
            self._show(item, now)
            self._observe(item, score)
            if item.scored:
                cohort.check_stopping(self._step(self._index[item.section]))
        if plan.scored:
            following = self._following()
            return result_of(cohort, interim=True), following
        by_id = {item.id: score for item, score in scores.items()}
        result = quiz_result_of(plan, plan.bank.positions(by_id), by_id)
        following = self._following()
        return result and replace(result, finished=following is None), following

    def _reopen(self, section: int) -> None:
        """If the host goes on where the design would have stopped, the design decides afresh."""
        states, reason = self._cohort.states, self._cohort.states[section].reason.item()
        rules = self.plan.stop_rules[section]
        together = any(r.ends_test and r.name == self.plan.reasons[reason] for r in rules)
        for state in states if together else [states[section]]:
            state.reason[(state.reason == reason) & (state.count < state.pool.length)] = OPEN

    def _following(self) -> Item | None:
        while self._next_section() is not None:
            if positions := self._select()[1]:
                return self.plan.bank.items[positions[0]]
        return None

    def _follow_route(self, scores: dict[str, int]) -> Item | None:
        """Take the answers as the panels ask for them. Returns the first item that has none."""
        while self._next_section() is not None:
            module = [self.plan.bank.items[position] for position in self._select()[1]]
            blank = [item for item in module if item.id not in scores]
            for item in module:
                if item.id in scores:
                    self._observe(item, scores.pop(item.id))
            if blank:
                break
            if module:
                self._cohort.check_stopping(self._step(self._index[module[0].section]))
        else:
            blank = []
        if off_route := listing(scores):
            why = f"while {blank[0].id!r} has no answer" if blank else "with this seed"
            raise InputError(f"the panels do not lead to {off_route} {why}")
        return next(iter(blank), None)


def _with_room(plan: Plan, given: list[Item]) -> Plan:
    """The plan, or else one that can only score, if the answers go beyond its items or lengths."""
    counts = Counter(item.section for item in given)
    pools = {pool.name: pool for pool in plan.pools}
    if all(item.id in pools[item.section].places for item in given) and all(
        count <= pools[name].length for name, count in counts.items()
    ):
        return plan
    return _scoring_only(plan)


@lru_cache(maxsize=4)
def _scoring_only(plan: Plan) -> Plan:
    """The design on all the items of its sections. A cut in percent right stays at its θ."""
    design = plan.design
    if any(cut.unit == "percent" for cut in plan.scale.cuts):
        raise InputError(
            "the answers go beyond the design's items or lengths, so its levels in percent right "
            "do not apply to them"
        )
    kept = {key: getattr(design, key) for key in ("name", "scoring", "composite", "scale")}
    return Plan(plan.bank, Design(sections=plan.sections, stopping={"max_items": "all"}, **kept))
