"""What every route works with: the store, and the tests on offer."""

import secrets
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date
from typing import TypeVar

from fastapi import Request
from pydantic import Field

from cat_engine.adaptive.events import Candidate, Event, Finished, Outcome
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.session import Session
from cat_engine.api.designs import AdaptiveTest, begin
from cat_engine.errors import InputError
from cat_engine.server import metrics
from cat_engine.server.bodies import Body, ItemId
from cat_engine.store import Store
from cat_engine.store.cache import Recent
from cat_engine.store.offers import Names
from cat_engine.store.service import Grant, new_secret
from cat_engine.store.store import MAX_NAME

CANDIDATE_TOKEN_SECONDS = 7 * 86_400
MAX_EXTENDED_TIME = 100.0
T = TypeVar("T")


class OwnPrior(Body):
    """Bounded, because a design that scores by it builds a grid to fit."""

    mean: float = Field(0.0, ge=-6, le=6)
    sd: float = Field(1.0, ge=0.1, le=5)


class TestChoice(Body):
    bank: str | None = Field(None, description="A name from `/v1/tests`. By default, the first.")
    design: str | None = None


class Person(Body):
    """What selection and scoring may know of a candidate."""

    prior: OwnPrior | None = None
    birth_date: date | None = Field(None, description="For norms by age.")
    test_date: date | None = Field(None, description="The day of that age. By default, today.")
    group: str | None = Field(
        None,
        min_length=1,
        max_length=MAX_NAME,
        coerce_numbers_to_str=True,
        description="Such as a grade, for norms or starting priors by group.",
    )
    exclude: tuple[ItemId, ...] = Field(
        (), description="Ids of items to avoid. They are given only if the bank runs short."
    )

    def as_candidate(self, seed: int | None = None, extended_time: float = 1.0) -> Candidate:
        return Candidate(
            seed=secrets.randbits(53) if seed is None else seed,
            examinee=0,
            prior=(self.prior.mean, self.prior.sd) if self.prior else None,
            extended_time=extended_time,
            birth_date=self.birth_date,
            test_date=self.test_date,
            group=self.group,
            exclude=self.exclude,
        )


class CandidateSettings(Person):
    candidate: str = Field("", max_length=MAX_NAME, description="Your name or id for the person.")
    extended_time: float = Field(
        1.0, ge=1, le=MAX_EXTENDED_TIME, description="Multiplies time limits."
    )
    avoid_seen: bool = Field(True, description="Also avoid what `candidate` has been shown before.")


def offered(store: Store, tests: Iterable[AdaptiveTest]) -> tuple[Names, ...]:
    """Put a service's own tests on offer."""
    plans = [test.plan for test in tests]
    names = tuple((plan.bank.name, plan.design.name) for plan in plans)
    if not names or len(set(names)) < len(names):
        raise InputError("offer at least one test, and no two with the same bank and design names")
    store.tests.at_start(plans)
    return names


class Service:
    """The store opens on first use, so that a worker can start while the database is down."""

    def __init__(self, open_store: Callable[[], Store], offers: tuple[Names, ...]) -> None:
        self.offers = offers
        """The tests that it was started with. It also offers those that are published."""
        self.grants: Recent[tuple[Grant, float]] = Recent(20_000)
        """By token, what it allows and until when that may be assumed."""
        self._open, self._opening = open_store, threading.Lock()
        self._store: Store | None = None

    @property
    def store(self) -> Store:
        if self._store is None:
            store = self._open()
            with self._opening:
                self._store = self._store or store
            self._store.serve()
        return self._store

    def prepare(self) -> None:
        """Start the heartbeat, and build the tables that the first candidates would wait for."""
        anyone = Person.model_validate({}).as_candidate()
        for version in self.store.tests.on_offer(self.offers):
            with suppress(InputError):  # Such as norms that need a birth date.
                session = begin(self.store.plans[version.plan], anyone)
                if item := session.next_item():
                    session.answer(item.id, score=0)
                session.result_if_scored()

    def close(self) -> None:
        if self._store:
            self._store.close()

    def offer(self, bank: str | None = None, design: str | None = None) -> Plan:
        """The first test on offer with these names."""
        return self.store.plans[self.store.tests.find(bank, design, self.offers).plan]

    def start(self, plan: Plan, settings: CandidateSettings, request: str | None) -> str:
        session = begin(plan, settings.as_candidate(extended_time=settings.extended_time))
        return self.store.add(session, settings.candidate, request, avoid_seen=settings.avoid_seen)

    def apply(self, session_id: str, action: Callable[[Session], T], token: str | None = None) -> T:
        """`Store.apply`, counting for the metrics what the action logs."""

        def counted(session: Session) -> tuple[T, list[Event]]:
            before = len(session.events)
            return action(session), session.events[before:]

        reply, logged = self.store.apply(session_id, counted, token)
        for event in logged:
            if isinstance(event, Outcome):
                metrics.ANSWERS.inc()
            elif isinstance(event, Finished):
                metrics.FINISHED.inc()
        return reply

    def candidate_token(self, session_id: str, end_others: bool = True) -> str:
        grant = Grant("candidate", session_id, time.time() + CANDIDATE_TOKEN_SECONDS)
        save = self.store.tokens.replace if end_others else self.store.tokens.add
        save(token := new_token(session_id), grant)
        return token


def new_token(session_id: str) -> str:
    """It names its session, which spares a query to find out what kind of token it is."""
    return f"{new_secret()}.{session_id}"


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service
