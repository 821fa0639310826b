"""What improving a bank came to, in words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median_low

from cat_engine.bank import PROVISIONAL, TRYOUT, Bank
from cat_engine.bank.ratings import rating_column
from cat_engine.calibration.improving import ENOUGH_ANSWERS, FEWEST_SESSIONS
from cat_engine.errors import listing
from cat_engine.report.text import Text, TextTable


def improvement_text(
    bank: Bank, sessions: int, answers: Mapping[str, int], suspects: Sequence[str]
) -> Text:
    if sessions >= FEWEST_SESSIONS:
        parts: Text = [f"Fitted to all {sum(answers.values()):,} answers of {sessions:,} sessions."]
    else:
        parts = [f"Sessions on these questions: {sessions}. A fit needs {FEWEST_SESSIONS}."]
        if bank.provisional:
            column = rating_column(bank.items)
            rated = f"Until then, the column {column!r} says how hard they are."
            parts.append(rated if column else "Until then, having no ratings, they are all alike.")
    rows = []
    for section in bank.sections:
        items = [item for item in bank if item.section == section]
        sources, counts = Counter(i.source for i in items), [answers.get(i.id, 0) for i in items]
        kinds = sources[PROVISIONAL], sources[TRYOUT]
        rows.append([section, len(items), *kinds, min(counts), median_low(counts)])
    header = ["Section", "Items", "Provisional", "Unscored", "Fewest answers", "Median answers"]
    parts.append(TextTable(header, rows))
    if bank.provisional:
        parts.append(
            f"Scores are provisional until every item has {ENOUGH_ANSWERS} answers. Their "
            "intervals allow for what is not yet known."
        )
    if keyed := [item for item in suspects if not bank[item].is_rating]:
        parts.append(
            f"Check the keys of {listing(keyed, 20)}: abler people did no better on them, or "
            "the class did worse than by guessing."
        )
    if ratings := [item for item in suspects if bank[item].is_rating]:
        parts.append(
            f"Check the options' scores of {listing(ratings, 20)}: they do not rise with the other "
            "items'. An item that is worded the other way needs its scores turned round."
        )
    return parts
