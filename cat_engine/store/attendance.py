"""Who is invited, who has begun, and under which bank to list those who have not."""

from collections import Counter, defaultdict

from cat_engine.store.catalogue import Catalogue
from cat_engine.store.invitations import Invitation, Invitations
from cat_engine.store.store import Store


class Attendance:
    """A view of the store as it is now, for which no log is read.

    Attributes:
        invitations: Oldest first.
        attempts: By id, the summary of each of their sessions that has not been erased.
        absent: The invitations that have no attempt.
        catalogue: It also knows the banks that people are invited to and nobody has taken.
    """

    def __init__(self, store: Store) -> None:
        book = Invitations(store.database)
        self.invitations, self.attempts = book.all(), book.attempts()
        taken = defaultdict[tuple[str, str], Counter[str]](Counter)
        for one in self.invitations:
            if one.sessions and (first := self.attempts.get(one.sessions[0])):
                taken[_batch(one)][first.plan] += 1
        self._usual = {batch: plans.most_common(1)[0][0] for batch, plans in taken.items()}
        self.absent = [one for one in self.invitations if not one.sessions]
        scoreless = (one for one in self.invitations if not self._has_latest(one))
        awaited = list(dict.fromkeys(map(self.plan_of, scoreless)))
        self.catalogue = Catalogue(store.database, store.plans, awaited)

    def plan_of(self, invitation: Invitation) -> str:
        """Where someone without a session belongs: with most of those who were invited with them,
        since the bank may have been changed before anyone began."""
        return self._usual.get(_batch(invitation), invitation.plan)

    def _has_latest(self, invitation: Invitation) -> bool:
        return bool(invitation.sessions) and invitation.sessions[-1] in self.attempts


def _batch(invitation: Invitation) -> tuple[str, str]:
    return invitation.plan, invitation.terms.roster
