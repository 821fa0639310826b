"""What a candidate has been shown before."""

from collections import defaultdict
from contextlib import suppress
from itertools import islice

from cat_engine.adaptive.events import shown
from cat_engine.bank import Bank
from cat_engine.store.database import Damaged, Database
from cat_engine.store.plans import Plans, storable
from cat_engine.store.questions import counterparts
from cat_engine.store.summaries import logs_of, matching, pages

_LATEST = 200
"""Sessions looked at. A name with more is a shared one, and would slow every start."""


def seen_by(database: Database, plans: Plans, candidate: str, bank: Bank) -> list[str]:
    """The ids of the bank's questions that this name has met, in any bank. No name, no history."""
    if not candidate:
        return []
    earlier: dict[tuple[str, str], list[str]] = defaultdict(list)
    found = pages(database, matching(candidate, None, None), newest_first=True)
    for summary, events in islice((log for p in found for log in logs_of(database, p)), _LATEST):
        if not isinstance(events, Damaged):
            earlier[summary.bank, summary.fingerprint] += shown(events)
    seen: list[str] = []
    for (name, fingerprint), ids in earlier.items():
        if fingerprint == bank.fingerprint:
            seen += ids
        else:
            with suppress(Damaged):
                namesakes = name == storable(bank.name)
                seen += counterparts(ids, plans.bank(fingerprint), bank, namesakes)
    return list(dict.fromkeys(seen))
