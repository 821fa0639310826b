"""Invitations in words: for whoever invites, and for a candidate whose link is not open."""

import ipaddress
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple
from urllib.parse import urlsplit

from cat_engine.report.results import count
from cat_engine.report.text import Text


class Listed(NamedTuple):
    name: str
    extended_time: float
    conditions: str
    link: str


def moment(at: datetime) -> str:
    """In the time zone of this machine, which is named, as the reader may be in another."""
    local = at.astimezone()
    return f"{local.day} {local:%B %Y at %H:%M %Z}"


def conditions(attempts: int, opens: datetime | None, closes: datetime | None) -> str:
    """`2 attempts, until 5 March 2027 at 16:00 CET`."""
    dates = {"from": opens, "until": closes}
    when = " ".join(f"{word} {moment(at)}" for word, at in dates.items() if at)
    return f"{count(attempts, 'attempt')}, {when or 'with no closing date'}"


def extra_time(multiple: float) -> str:
    return f"+{multiple - 1:.0%} time" if multiple > 1 else ""


def is_local(address: str) -> bool:
    """Whether an address leads only to the machine on which it is opened."""
    host = urlsplit(address).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def links_text(test: str, invited: Sequence[Listed], earlier: int) -> Text:
    """`earlier` of the people had been invited before."""
    names = [", ".join(filter(None, (one.name, extra_time(one.extended_time)))) for one in invited]
    width = max(map(len, names))
    # Not a table, which would break a link in two in a narrow terminal.
    links = (f"{name:{width}}  {one.link}" for name, one in zip(names, invited, strict=True))
    kinds = Counter(one.conditions for one in invited)
    lines = [f"{_people(number)} invited to {test}: {k}." for k, number in kinds.items()]
    if earlier:
        lines.append(
            f"{_people(earlier)} on the list already. The links that they have still work, and "
            "lead to the same test as these."
        )
    lines.append("Give each person their own link only: whoever has it can take their test.")
    if is_local(invited[0].link):
        lines.append(
            "These links open only on this computer. For other computers on your network, start "
            "`cat-engine serve` again with --host 0.0.0.0, and then invite again."
        )
    return ["\n".join(links), "\n".join(lines)]


def _people(number: int) -> str:
    return "1 person is" if number == 1 else f"{number} people are"
