"""The score and the next item, for a host that keeps the answers and may choose the items."""

from collections import Counter
from typing import Self

from pydantic import BaseModel, Field, model_validator

from cat_engine.adaptive.assessment import assess
from cat_engine.adaptive.result import Result
from cat_engine.api.designs import begin
from cat_engine.errors import listing
from cat_engine.server.access import Operator
from cat_engine.server.answers import Choice, Score
from cat_engine.server.bodies import Body, ItemId, json_router
from cat_engine.server.service import Person, TestChoice

router = json_router("For the platform")


class Given(Body):
    item: ItemId
    score: Score = None
    choice: Choice = Field(None, description="In place of `score`, in the bank's own letters.")

    @model_validator(mode="after")
    def _gives_one_answer(self) -> Self:
        if (self.score is None) == (self.choice is None):
            raise ValueError("give either `score` or `choice`")
        return self


class Answers(Person, TestChoice):
    answers: list[Given] = Field([], description="In the order given.")
    seed: int | None = Field(None, ge=0, lt=2**53, description="From this candidate's last reply.")

    @model_validator(mode="after")
    def _answers_each_item_once(self) -> Self:
        counts = Counter(given.item for given in self.answers)
        if twice := listing(repr(item_id) for item_id, count in counts.items() if count > 1):
            raise ValueError(f"`answers` has {twice} more than once")
        return self


class Assessed(BaseModel):
    result: Result | None = Field(description="From these answers alone, with nothing guessed.")
    next_item: str | None = Field(description="Its id, or null if the design would stop here.")
    seed: int = Field(description="Send it with this candidate's later answers.")


@router.post("/assessments")
def assess_answers(caller: Operator, body: Answers) -> Assessed:
    """Score any list of answers, and choose the next item. Nothing is stored."""
    service = caller.service
    plan = service.offer(body.bank, body.design)
    answers = {given.item: given.choice or given.score or 0 for given in body.answers}
    candidate = begin(plan, body.as_candidate(body.seed)).candidate
    result, item, seed = assess(plan, candidate, answers, service.store.withdrawn(plan.bank))
    return Assessed(result=result, next_item=item.id if item else None, seed=seed)
