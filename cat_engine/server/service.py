"""What every route works with: the store, and the tests on offer."""

import secrets
import threading
import time
from collections.abc import Callable, Iterable
from datetime import date
from typing import NamedTuple, TypeVar

from fastapi import Request
from pydantic import Field

from cat_engine.adaptive.events import Candidate, Event, Finished, Outcome
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.session import Session
from cat_engine.api.designs import AdaptiveTest, begin
from cat_engine.errors import InputError, listing
from cat_engine.server import metrics
from cat_engine.server.bodies import Body
from cat_engine.store import Store
from cat_engine.store.cache import Recent
from cat_engine.store.service import Grant, new_secret
from cat_engine.store.store import MAX_NAME

CANDIDATE_TOKEN_SECONDS = 7 * 86_400
MAX_EXTENDED_TIME = 100.0
T = TypeVar("T")


class Offer(NamedTuple):
    bank: str
    design: str
    plan: str
    """Its id in the store, from which every worker reads the same bank and design."""


class OwnPrior(Body):
    """Bounded, because a design that scores by it builds a grid to fit."""

    mean: float = Field(0.0, ge=-6, le=6)
    sd: float = Field(1.0, ge=0.1, le=5)


class CandidateSettings(Body):
    candidate: str = Field("", max_length=MAX_NAME, description="Your name or id for the person.")
    extended_time: float = Field(
        1.0, ge=1, le=MAX_EXTENDED_TIME, description="Multiplies time limits."
    )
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


def offered(store: Store, tests: Iterable[AdaptiveTest]) -> tuple[Offer, ...]:
    offers = tuple(Offer(t.bank.name, t.design.name, store.plans.save(t.plan)) for t in tests)
    if not offers or len({offer[:2] for offer in offers}) < len(offers):
        raise InputError("offer at least one test, and no two with the same bank and design names")
    return offers


class Service:
    """The store opens on first use, so that a worker can start while the database is down."""

    def __init__(self, open_store: Callable[[], Store], offers: tuple[Offer, ...]) -> None:
        self.offers = offers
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
        return self._store

    def close(self) -> None:
        if self._store:
            self._store.close()

    def offer(self, bank: str | None = None, design: str | None = None) -> Plan:
        """The first test on offer with these names."""
        for offer in self.offers:
            if bank in (None, offer.bank) and design in (None, offer.design):
                return self.store.plans[offer.plan]
        names = listing(f"bank {o.bank!r} with design {o.design!r}" for o in self.offers)
        raise InputError(f"that test is not on offer; choose {names}")

    def start(self, plan: Plan, settings: CandidateSettings, request: str | None) -> str:
        candidate = Candidate(
            seed=secrets.randbits(53),
            examinee=0,
            prior=(settings.prior.mean, settings.prior.sd) if settings.prior else None,
            extended_time=settings.extended_time,
            birth_date=settings.birth_date,
            test_date=settings.test_date,
            group=settings.group,
        )
        return self.store.add(begin(plan, candidate), settings.candidate, request)

    def apply(self, session_id: str, action: Callable[[Session], T]) -> T:
        """`Store.apply`, counting for the metrics what the action logs."""

        def counted(session: Session) -> tuple[T, list[Event]]:
            before = len(session.events)
            return action(session), session.events[before:]

        reply, logged = self.store.apply(session_id, counted)
        for event in logged:
            if isinstance(event, Outcome):
                metrics.ANSWERS.inc()
            elif isinstance(event, Finished):
                metrics.FINISHED.inc()
        return reply

    def candidate_token(self, session_id: str) -> str:
        expires = time.time() + CANDIDATE_TOKEN_SECONDS
        self.store.tokens.add(token := new_secret(), Grant("candidate", session_id, expires))
        return token


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service
