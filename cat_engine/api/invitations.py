"""Inviting people to take a test in the browser."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time
from functools import cache
from pathlib import PurePath
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from cat_engine.adaptive.events import Candidate
from cat_engine.adaptive.plan import Plan
from cat_engine.api.designs import begin
from cat_engine.api.questions import require_questions
from cat_engine.errors import InputError, listing
from cat_engine.report.invitations import Listed, conditions, links_text, moment
from cat_engine.report.text import Text
from cat_engine.store import Store
from cat_engine.store.invitations import MAX_ATTEMPTS, Invitation, Invitations, Site, Terms
from cat_engine.store.questions import Likeness, compare_banks
from cat_engine.store.schema import new_id
from cat_engine.types import TableSource

if TYPE_CHECKING:
    import polars as pl

    from cat_engine.formats.rosters import Person
    from cat_engine.formats.tables import Columns, DateOrder


class Invited:
    """The people of a roster, each with a private link.

    Attributes:
        test: The name of the bank that they are invited to.
        links: Each person's link by name, in the roster's order. They are not stored, so this is
            the only copy.
    """

    def __init__(self, invited: Sequence[Invitation], links: Sequence[str], earlier: int) -> None:
        self._invited, self._earlier = invited, earlier
        self.test = invited[0].bank
        self.links = {one.candidate: link for one, link in zip(invited, links, strict=True)}

    def frame(self) -> "pl.DataFrame":
        """For a mail merge: `name` and `link`, and any `email`, `id` and `group`."""
        import polars as pl

        keys = ("name", "email", "id", "group")
        table = {key: [getattr(one.terms, key) or None for one in self._invited] for key in keys}
        table = {key: cells for key, cells in table.items() if any(cells)}
        return pl.DataFrame(table | {"link": list(self.links.values())})

    def to_dict(self) -> dict[str, Any]:
        """The name of the `test`, and the table's rows under `people`."""
        return {"test": self.test, "people": self.frame().to_dicts()}

    def text(self) -> Text:
        """The links, their conditions, and how they can be reached."""
        terms = (one.terms for one in self._invited)
        rows = [
            Listed(name, own.extended_time, conditions(own.attempts, own.opens, own.closes), link)
            for own, (name, link) in zip(terms, self.links.items(), strict=True)
        ]
        return links_text(self.test, rows, self._earlier)


def invite(
    store: Store,
    roster: TableSource,
    *,
    bank: str | None = None,
    design: str | None = None,
    opens: date | None = None,
    closes: date | None = None,
    attempts: int | None = None,
    url: str | None = None,
    columns: "Columns" = None,
    encoding: str | None = None,
    date_order: "DateOrder | None" = None,
) -> Invited:
    """Give each person on a roster a private link to a test that is being served.

    Someone who is invited again gets another link to the same attempts, and the earlier ones keep
    working. Their dates and number of attempts change only if they are given.

    Args:
        store: From `open_store`: the database that the service uses.
        roster: A table with `name`, or `first_name` and `last_name`. It may have `email`, `id`,
            `group`, `extra_time` (such as 25% or 1.25) and, for norms by age, `birth_date`.
        bank: The name of the test's bank, if several tests are on offer.
        design: The name of its design, likewise.
        opens: When the links begin to work: a day, or a datetime. One without a zone is local.
        closes: When they stop. A day counts to its end.
        attempts: How often each person may take the test. By default, once.
        url: Where candidates reach the service. By default, where it last said.
        columns: The roster's columns by role, such as `{"name": "Pupil"}`.
        encoding: The roster's, if it is not to be detected.
        date_order: `"dmy"` or `"mdy"`, for birth dates such as 01/02/2014.

    Returns:
        The links.

    Raises:
        InputError: No such test is on offer, a browser cannot show it, or the roster or the dates
            cannot be used. Nobody is invited then.
        StoreError: The database cannot be used.
    """
    from cat_engine.formats.rosters import read_roster

    book = Invitations(store.database)
    site = book.site()
    key = _on_offer(store, site, bank, design)
    plan, given = store.plans[key], _given(opens, closes, attempts)
    require_questions(plan.bank, plan.design)
    if not (address := url or (site and site.address)):
        raise InputError("give the address at which candidates reach the service, as `url=`")
    address = site_address(address)
    by_age = bool(plan.scale.norms and plan.scale.norms.by == "age")
    people = read_roster(roster, columns, encoding, date_order, birth_dates=by_age)
    source = PurePath(roster).stem if isinstance(roster, str | PurePath) else ""

    earlier = _invited_to(store, plan)
    matches = list(_matched(people, earlier, source))
    labels = _labels(people, matches, earlier)
    invited, tried = {}, set[Candidate]()
    for person, match, label in zip(people, matches, labels, strict=True):
        terms = _terms(person, match, given | {"roster": source})
        if (candidate := terms.candidate()) not in tried:
            _try_now(plan, candidate, person.place)
            tried.add(candidate)
        # 128 bits, in hexadecimal because mail programs cut off a final `-`.
        invited[secrets.token_hex(16)] = Invitation(
            match.id if match else new_id(), key, plan.bank.name, plan.design.name, label, terms
        )
    book.save(invited)
    links = [link_to(address, secret) for secret in invited]
    return Invited(list(invited.values()), links, len(list(filter(None, matches))))


def link_to(address: str, secret: str) -> str:
    return f"{address}/t/{secret}"


def site_address(url: str) -> str:
    """The address without a final slash, if links can be made from it."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or set(url) & set("?#@ "):
        raise InputError(f"`url=` takes an address such as https://tests.example.org, not {url!r}")
    return url.rstrip("/")


def _on_offer(store: Store, site: Site | None, bank: str | None, design: str | None) -> str:
    """The key of the one plan on offer that has these names."""
    offers = store.tests.on_offer(site.tests if site else None)
    if not offers:
        raise InputError(
            f"no test is on offer in {store.database.name}. First start `cat-engine serve --bank "
            "FILE`, and leave it running; give it and this the same --db, if any"
        )
    named = bank and PurePath(bank).stem  # Its file's name will do.
    chosen = [o for o in offers if bank is None or o.bank in (bank, named)]
    chosen = [o for o in chosen if design is None or o.design in (design, PurePath(design).stem)]
    if len(chosen) != 1:
        names = listing(f'`bank="{o.bank}"` `design="{o.design}"`' for o in chosen or offers)
        cause = "several tests are on offer" if chosen else "that test is not on offer"
        raise InputError(f"{cause}; choose from {names}")
    return chosen[0].plan


def _given(opens: date | None, closes: date | None, attempts: int | None) -> dict[str, Any]:
    """Those that were given, as `Terms` has them."""
    if attempts is not None and not 1 <= attempts <= MAX_ATTEMPTS:
        raise InputError(f"`attempts=` must be from 1 to {MAX_ATTEMPTS:,}")
    start, end = _instant(opens, time.min), _instant(closes, time.max)
    if end and end < datetime.now(UTC):
        raise InputError(f"`closes=` has passed: it was {moment(end)}")
    given = {"opens": start, "closes": end, "attempts": attempts}
    return {name: value for name, value in given.items() if value is not None}


def _instant(when: date | None, time_of_day: time) -> datetime | None:
    if when is None:
        return None
    if not isinstance(when, date) or not 2000 <= when.year <= 2999:
        raise InputError(f"{when!r} is not a date from the years 2000 to 2999")
    exact = when if isinstance(when, datetime) else datetime.combine(when, time_of_day)
    return exact.astimezone(UTC)


def _terms(person: "Person", earlier: Invitation | None, given: dict[str, Any]) -> Terms:
    """What the roster leaves out stays as it was."""
    facts = {k: v for k, v in person._asdict().items() if k != "place" and v is not None}
    terms = Terms(**{**dict(earlier.terms if earlier else {}), **facts, **given})
    if terms.opens and terms.closes and terms.closes <= terms.opens:
        dates = f"close on {moment(terms.closes)}, and open on {moment(terms.opens)}"
        raise InputError(f"the links would {dates}; give a later `closes=`")
    return terms


def _try_now(plan: Plan, candidate: Candidate, place: str) -> None:
    """So that a group or an age that the test cannot take is not found out on the day."""
    try:
        begin(plan, candidate)
    except InputError as error:
        cause = str(error).replace("`group=`", "the column `group`")
        cause = cause.replace("`birth_date=`", "the column `birth_date`")
        raise InputError(f"{place}: {cause}") from None


def _invited_to(store: Store, plan: Plan) -> list[Invitation]:
    """Last week's `quiz` is another test than this week's, for those who have taken it."""

    @cache
    def asks_the_same(fingerprint: str) -> bool:
        if fingerprint == plan.bank.fingerprint:
            return True
        return compare_banks(store.plans.bank(fingerprint), plan.bank).likeness > Likeness.OTHER

    book, names = Invitations(store.database), (plan.bank.name, plan.design.name)
    named = [one for one in book.all() if (one.bank, one.design) == names]
    attempts = book.attempts()
    last = (attempts[key] for one in named for key in one.sessions[-1:] if key in attempts)
    other = {summary.id for summary in last if not asks_the_same(summary.fingerprint)}
    current = (one for one in named if other.isdisjoint(one.sessions))
    # If last week's is served again, someone may have two. The one that they used counts.
    return list({o.candidate: o for o in sorted(current, key=lambda o: len(o.sessions))}.values())


def _matched(
    people: Sequence["Person"], earlier: Sequence[Invitation], roster: str
) -> Iterator[Invitation | None]:
    """Each person's earlier invitation, if they have one.

    A name alone shows who someone is only in a list that was read before: one of the same name, or
    with mostly the same people. Another class can have a pupil of the same name.
    """
    by_name = defaultdict(list)
    for one in earlier:
        by_name[one.terms.name.casefold()].append(one)
    namesakes = Counter(person.name.casefold() for person in people)
    familiar = 2 * len(namesakes.keys() & by_name.keys()) > len(namesakes)
    for person in people:
        name = person.name.casefold()
        verdicts = [(one, _same_person(person, one.terms)) for one in by_name[name]]
        same = [one for one, verdict in verdicts if verdict]
        possible = [one for one, verdict in verdicts if verdict is None]
        if possible and not same:
            same = [one for one in possible if one.terms.roster == roster] or possible * familiar
            if len(same) != 1 or namesakes[name] > 1:
                where = listing(one.terms.roster or "another list" for one in possible)
                raise InputError(
                    f"{person.place}: {person.name!r} is already invited to this test, from "
                    f"{where}. If this is another person, add an initial to the name; if not, "
                    "delete the row"
                )
        if same:
            by_name[name].remove(same[0])
        yield same[0] if same else None


def _same_person(person: "Person", namesake: Terms) -> bool | None:
    """By their ids, or else their addresses. None if there is nothing to compare."""
    for mine, theirs in ((person.id, namesake.id), (person.email, namesake.email)):
        if mine and theirs:
            return mine.casefold() == theirs.casefold()
    return None


def _labels(
    people: Sequence["Person"], matches: Sequence[Invitation | None], earlier: Sequence[Invitation]
) -> list[str]:
    """What each person's results are filed under: a shared name gets the id or the address."""
    names = Counter(person.name.casefold() for person in people)
    names.update(one.terms.name.casefold() for one in earlier)
    labels = []
    for person, match in zip(people, matches, strict=True):
        more = f" ({person.id or person.email})" if names[person.name.casefold()] > 1 else ""
        labels.append(match.candidate if match else person.name + more)
    return labels
