"""Improving a bank from the sessions that were taken on it."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from cat_engine.api.banks import BankSource, load_bank
from cat_engine.api.responses import load_responses
from cat_engine.api.sessions import rescore_sessions, responses_on
from cat_engine.bank import Bank
from cat_engine.calibration.improving import improved
from cat_engine.report.improving import improvement_text
from cat_engine.report.text import Text
from cat_engine.store import Store
from cat_engine.types import Progress


@dataclass(frozen=True, eq=False)
class Improvement:
    """A bank that has learned from its sessions.

    Attributes:
        bank: The improved bank. Save it with `save_bank`.
        sessions: The ids of the sessions that answered its questions.
        answers: By item id, how many of their answers it has.
        suspects: The items on which abler people did no better, or the class did worse than by
            guessing. Check their keys, or their options' scores.
    """

    bank: Bank
    sessions: tuple[str, ...]
    answers: dict[str, int]
    suspects: tuple[str, ...]

    def rescore(
        self, store: Store, *, save: bool = True, progress: Progress | None = None
    ) -> pl.DataFrame:
        """Score the sessions again with the improved bank. Their old results are kept.

        Args:
            store: The one that the bank was improved from.
            save: If false, only report what would change.
            progress: Called as sessions are scored and saved.

        Returns:
            What `rescore_sessions` does.

        Raises:
            InputError: A session does not fit the bank. None is changed then.
            StoreError: The database cannot be used.
        """
        return rescore_sessions(store, self.bank, self.sessions, save=save, progress=progress)

    def frame(self) -> pl.DataFrame:
        """A row for each item: its source, answers and parameters, and whether it is suspect."""
        return pl.DataFrame(self.to_dict()["items"], infer_schema_length=None)

    def to_dict(self) -> dict[str, Any]:
        """The numbers of sessions and answers, whether scores are provisional, and the items."""
        blank, suspects = dict.fromkeys(self.bank.parameters.columns()), set(self.suspects)
        items = [
            {"id": item.id, "section": item.section, "source": item.source}
            | {"answers": self.answers.get(item.id, 0), **blank, **item.parameter_values}
            | {"suspect": item.id in suspects}
            for item in self.bank
        ]
        counts = {"sessions": len(self.sessions), "answers": sum(self.answers.values())}
        return {**counts, "provisional": self.bank.provisional, "items": items}

    def text(self) -> Text:
        """What `cat-engine improve` prints."""
        return improvement_text(self.bank, len(self.sessions), self.answers, self.suspects)


def improve(store: Store, bank: BankSource, *, progress: Progress | None = None) -> Improvement:
    """Fit a bank to every answer in its stored sessions.

    The fit always starts from what was known before any session, which the bank keeps. So it can
    be run as often as wanted, on the first bank or the latest, and no answer counts twice.
    Questions without parameters get provisional ones even if there is no session yet.

    Args:
        store: From `open_store`. Nothing in it is changed.
        bank: The questions, with or without parameters.
        progress: Called now and then with how much is done and how much there is.

    Returns:
        The new bank, and a way to rescore the sessions with it.

    Raises:
        InputError: The bank has nothing to learn, its parameters were changed after it was last
            improved, or the store lacks answers that it was improved from.
        StoreError: The database cannot be read.
    """
    bank = load_bank(bank)
    table = responses_on(store, bank)
    scored = load_responses(table, bank, answers_are="scores", coded_from=0) if len(table) else None
    new, suspects = improved(bank, scored, progress)
    answers = dict(table.group_by("item", maintain_order=True).len().iter_rows())
    return Improvement(new, tuple(table["id"].unique(maintain_order=True)), answers, suspects)
