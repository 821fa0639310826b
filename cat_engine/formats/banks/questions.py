"""What a table says of its questions: options and their scores, keys, pictures and display.

Banks had columns such as `kind` and `scores` of their own before these names had a meaning. So a
column gets its role only where its cells fit it, and is an attribute otherwise.
"""

import re
import warnings
from collections.abc import Sequence
from itertools import compress
from math import isnan
from typing import Any

import polars as pl

from cat_engine.bank import LETTERS, Problem
from cat_engine.bank.item import OPTION_COLUMNS, SCORE_COLUMNS
from cat_engine.bank.review import NO_ALT, PICTURE_NAME
from cat_engine.errors import InputError
from cat_engine.formats.banks import keys, pictures
from cat_engine.formats.banks.keys import Options
from cat_engine.formats.banks.steps import form_of
from cat_engine.formats.tables import Roles, Table, option, plain
from cat_engine.formats.tables.table import brief

_USUAL = {
    "options": ("choices", "response options", "answer options"),
    "scores": ("option scores",),
    "reversed": ("reverse", "reverse scored", "reverse coded", "reverse keyed"),
    "kind": (),
    "tolerance": ("margin",),
    "explanation": ("feedback",),
    "picture": ("image", "figure", "picture file", "image file"),
    "alt": ("alt text", "alternative text", "picture description", "image description"),
    "markup": (),
    "shuffle": ("shuffle options", "shuffle answers"),
}
QUESTION_ROLES = (*_USUAL, *SCORE_COLUMNS)
_KINDS = {
    "one": "one|single(choice|answer)?|(multiple)?choice|mcq?|truefalse|tf",
    "several": "several|multi(ple)?(answers?|responses?|select)|selectall.*|checkbox(es)?",
    "number": "number|numeric(al)?",
    "rating": "rating|likert(scale)?|ratingscale",
}
_YES = {"yes", "y", "true", "1", "x", "r", "✓", "✔", "reversed", "reverse", "shuffle", "ja", "oui"}
_NO = {"", "no", "n", "false", "0", "na", "nein", "non"}
_MARKUPS = {"markdown", "md", "latex"}
_MARKUP_OF = dict.fromkeys(_MARKUPS, "markdown")
_MARKUP_OF |= dict.fromkeys(("plain", "text", "plain text", "none"), "")
_LIST = r"^[\[(]?-?\d+([,;|/ ]+-?\d+)+[\])]?$"
_SCORED_OPTION = re.compile(r"(?s)(-?\d{1,3}) ?[=,:] *(\S.*)")


def find_questions(roles: Roles, saved: bool) -> None:
    """Give these roles to the columns that have their names and fit them."""
    table, found = roles.table, roles.found
    if table.version in (1, 2):  # Saved before the names had a meaning.
        return
    for number, (role, letter) in enumerate(zip(SCORE_COLUMNS, LETTERS, strict=True), 1):
        others = f"score {number}", f"points {letter}", f"option {letter} score"
        beside_option = OPTION_COLUMNS[number - 1] in found and not saved
        if not roles.find(role, *(others if beside_option else ())):
            break
    for role, names in _USUAL.items():
        usual = roles.usual(role, *(() if saved else names)) if roles.is_open(role) else []
        if usual and _fits(role, table.text(usual[0]), roles, saved):
            roles.take(role, usual[0])


def _fits(role: str, cells: pl.Series, roles: Roles, saved: bool) -> bool:
    table, found = roles.table, roles.found
    filled = cells.filter(cells != "")
    if role == "picture" and filled.str.starts_with("data:").any():
        return True
    words = set(filled.unique().str.to_lowercase())
    has_options = bool({"option_a", "options"} & set(found))
    unkeyed = "key" not in found or not table.filled(found["key"]).all()
    graded = bool(form_of(found))
    if not words and role in ("tolerance", "shuffle"):  # As `bank new` leaves them.
        return True
    match role:
        case "options":
            listed = filled.str.contains("[|;\n]").any()
            return listed and "stem" in found and not has_options and not saved
        case "scores":
            listed = 2 * filled.str.contains(_LIST).sum() > len(filled)
            calibrated = "b" in found or "b" in roles.unused
            return listed and (graded or (has_options and (unkeyed or not calibrated)))
        case "reversed":
            return unkeyed and (has_options or graded) and not (saved and "score_a" in found)
        case "kind":
            kinds = cells.replace({word: _kind(word) for word in cells.unique()})
            typed = (kinds == "number").to_numpy()
            clash = "option_a" in found and table.filled(found["option_a"])[typed].any()
            known = all(map(_kind, words)) and bool(set(kinds) - {"", "one"})
            return known and not clash and ("stem" in found or "key" in found)
        case "tolerance":
            optionless = "option_a" not in found or not table.filled(found["option_a"]).all()
            return (
                "key" in found
                and optionless
                and ("kind" in found or ("stem" in found and not saved))
            )
        case "picture":
            files = filled.str.contains(PICTURE_NAME.pattern).any() or not words
            described = bool(roles.usual("alt", *_USUAL["alt"]))
            return "stem" in found and (described or (files and not saved))
        case "markup":
            return bool(words & _MARKUPS)
        case "shuffle":
            clear = cells.str.to_lowercase().is_in(_YES | _NO)
            sure = clear.all() if saved else 2 * clear.sum() > len(cells)
            return (has_options or saved) and sure and bool(words & _YES)
    return "stem" in found or saved


def _kind(word: str) -> str:
    return next((kind for kind, words in _KINDS.items() if re.fullmatch(words, plain(word))), "")


class Questions:
    """Adds to `fields`, which has a value for each row under each name of a field of `Item`."""

    def __init__(
        self, table: Table, columns: dict[str, str], fields: dict[str, Any], saved: bool
    ) -> None:
        self.table, self.columns, self.fields, self.saved = table, columns, fields, saved
        self.problems: list[Problem] = []
        self.notes: list[str] = []
        """For the line that says how the table was read."""

    def read(self, folder: pictures.Folder) -> None:
        fields = self.fields
        # A column `type` stays an attribute, for content rules, yet may say what a row leaves open.
        others = () if self.saved else ("kind", "type", "question type")
        column = self.columns.get("kind") or self.table.find(*others)
        stated = [""] * len(self.table)
        if column and ("key" in fields or "stem" in fields):
            stated = self.table.meanings(column, _kind)
        options, listed = self._options()
        if "key" in fields:
            self._keys(options, stated)
        self._scores(options, listed, stated)
        if "shuffle" in self.columns:
            fields["shuffle"] = self._yes("shuffle")
        if "markup" in self.columns:
            fields["markup"] = [_MARKUP_OF.get(w.lower(), w) for w in self._cells("markup")]
        if "picture" in self.columns:
            self._pictures(folder)

    def _cells(self, role: str) -> list[str]:
        column = self.columns.get(role)
        return [""] * len(self.table) if column is None else self.table.text(column).to_list()

    def _note(self, position: int, role: str, message: str) -> None:
        self.problems.append(Problem(position, role, message))

    def _yes(self, role: str) -> list[bool]:
        cells = [cell.lower() for cell in self._cells(role)]
        for position in (n for n, cell in enumerate(cells) if cell not in _YES | _NO):
            message = f"{brief(cells[position])} is neither yes nor no"
            self._note(
                position, role, f"{message}; {option(role, 'none')} leaves the column unused"
            )
        return [cell in _YES for cell in cells]

    def _options(self) -> tuple[Sequence[Options], dict[int, list[float]]]:
        """From a column each, or from one as `Never | Often` or `0 = Never | 1 = Often`. Also the
        scores that such a list has, by position."""
        options: list[Options] = [()] * len(self.table)
        listed = {}
        if last := max(
            (n for n, c in enumerate(OPTION_COLUMNS, 1) if c in self.columns), default=0
        ):
            rows = zip(*map(self._cells, OPTION_COLUMNS[:last]), strict=True)
            options = list(map(_trimmed, rows))
        for n, cell in enumerate(self._cells("options") if "options" in self.columns else ()):
            mark = next((mark for mark in "|\n" if mark in cell), ";")
            options[n] = _trimmed(tuple(part.strip() for part in cell.split(mark)))
            scored = [found for text in options[n] if (found := _SCORED_OPTION.fullmatch(text))]
            if (
                cell
                and len(scored) == len(options[n])
                and not any(s[2][0].isdigit() for s in scored)
            ):
                options[n] = tuple(found[2] for found in scored)
                listed[n] = [float(found[1]) for found in scored]
        self.fields["options"] = options
        return options, listed

    def _keys(self, options: Sequence[Options], stated: Sequence[str]) -> None:
        typed, stems = self.fields["key"], self._cells("stem")
        pairs = zip(typed, options, strict=True)
        lettered = all(
            len(key) < 2 and key in LETTERS[: len(texts) or None] for key, texts in pairs
        )
        if lettered and not (any(stated) or "tolerance" in self.columns):
            return  # As in most banks, which then load a third faster.
        kinds, tolerances = [""] * len(typed), [0.0] * len(typed)
        # In a table without options, keys of 1 to 9 may be the places of options it leaves out.
        places = not any(options) and all(re.fullmatch("[1-9]?", key) for key in typed)
        places &= "tolerance" not in self.columns and not self._only_questions()
        for n, (key, texts, cell) in enumerate(
            zip(typed, options, self._cells("tolerance"), strict=True)
        ):
            if texts:
                if stated[n] == "several":
                    kinds[n], typed[n] = "several", keys.several_keys(key, texts, True) or key
                elif len(key) > 1 and not keys.with_text(key, texts):
                    several = stated[n] != "one" and keys.several_keys(
                        key, texts, "," not in key or " " in key
                    )
                    kinds[n], typed[n] = ("several", several) if several else ("", key)
            elif stated[n] in ("number", "several") and (stems[n] or "kind" in self.columns):
                kinds[n] = stated[n]
            elif stems[n] and not places and keys.is_number(key):
                kinds[n] = "number"
            if kinds[n] == "number":
                typed[n], own = keys.number_key(key)
                if own and cell:
                    self._note(n, "tolerance", "the key has a tolerance too; keep one of them")
                cell = own or cell
            try:
                tolerances[n] = keys.tolerance_of(cell, typed[n]) if cell else 0.0
            except InputError as error:
                self._note(n, "tolerance" if "tolerance" in self.columns else "key", str(error))
        rows = [n for n, k in enumerate(kinds) if not k or (options[n] and "," not in typed[n])]
        letters = keys.single_keys([typed[n] for n in rows], [options[n] for n in rows])
        for n, (letter, fault) in zip(rows, letters, strict=True):
            typed[n] = letter
            if fault:
                self._note(n, "key", fault)
        self.fields |= {"kind": kinds, "tolerance": tolerances}
        names = {"several": "with several right options", "number": "with a number to type"}
        self.notes += [f"{kinds.count(k):,} {name}" for k, name in names.items() if k in kinds]

    def _only_questions(self) -> bool:
        """Whether the table has no parameters, and too few other columns to hold options."""
        others = len(self.table.columns) - len(self.columns)
        return others < 2 and not {"b", "intercept"} & set(self.columns)

    def _scores(
        self, options: Sequence[Options], scores: dict[int, list[float]], stated: Sequence[str]
    ) -> None:
        """Each option's score. A rating's count from 0, and rise unless the table says not."""
        count, fields = len(self.table), self.fields
        scores |= self._typed_scores()
        keyed, steps = fields.get("key", [""] * count), fields.get("steps", [()] * count)
        models = fields.get("model", [""] * count)
        questionnaire = "reversed" in self.columns
        if not (scores or questionnaire or any(models) or "rating" in stated):
            return
        backwards = self._yes("reversed")
        falling = {s[0] > s[-1] for n, s in scores.items() if not backwards[n] and not keyed[n]}
        found: list[tuple[float, ...]] = [()] * count
        quiz, shifted = any(keyed) and not self.saved, False
        for n in range(count):
            own = scores.get(n, [])
            if keyed[n]:
                found[n] = tuple(own)
                if backwards[n]:
                    self._note(n, "reversed", "only a rating, which has no key, can be reversed")
                continue
            if not own and (questionnaire or (options[n] and (models[n] or stated[n] == "rating"))):
                own = list(range(len(options[n]) or (len(steps[n]) and len(steps[n]) + 1)))
            elif backwards[n] and own[0] > own[-1] and falling != {True}:
                backwards[n] = False  # They are typed the other way round already.
                if falling != {False}:
                    message = "the scores fall, so they may be reversed already; type them rising"
                    self._note(n, "reversed", message)
            elif (
                quiz
                and stated[n] != "rating"
                and own not in (sorted(set(own)), sorted(set(own))[::-1])
            ):
                message = "the key is missing: give the best option, or `rating` in a column `kind`"
                self._note(n, "key", message)
            if own:
                low, high = min(own), max(own)
                found[n] = tuple(high - s if backwards[n] else s - low for s in own)
                shifted |= low != 0
        fields["scores"] = found
        falls = [s[0] > s[-1] for s, key in zip(found, keyed, strict=True) if s and not key]
        self.notes += [f"{len(falls):,} ratings, of which {sum(falls):,} reversed"] * bool(falls)
        self.notes += ["their scores now count from 0"] * shifted

    def _typed_scores(self) -> dict[int, list[float]]:
        scores = {}
        if roles := [role for role in SCORE_COLUMNS if role in self.columns]:
            columns = [self.table.numbers(self.columns[role], True).tolist() for role in roles]
            keyed = self.fields.get("key") or [""] * len(self.table)
            for n, row in enumerate(zip(*columns, strict=True)):
                last = max((k for k, score in enumerate(row, 1) if not isnan(score)), default=0)
                own = [0.0 if isnan(score) else score for score in row[:last]]
                if own and keyed[n]:  # The options that earn nothing are then often left blank.
                    scores[n] = own + [0.0] * (len(self.fields["options"][n]) - last)
                elif own:
                    scores[n] = own
                    for role in compress(roles, map(isnan, row[:last])):
                        self._note(n, role, "the option's score is missing")
        for n, cell in enumerate(self._cells("scores") if "scores" in self.columns else ()):
            if re.match(_LIST, cell[:500]):
                scores[n] = [float(score[:9]) for score in re.findall(r"-?\d+", cell)]
            elif cell:
                self._note(
                    n, "scores", f"{brief(cell)} is not a list of whole scores, such as 0 1 2"
                )
        return scores

    def _pictures(self, folder: pictures.Folder) -> None:
        names, size = self._cells("picture"), 0
        found = names.copy()
        # Only a picture that is stored already may lack its alt text, since `bank check` names it.
        on_sheet = type(self.table) is not Table and not self.saved
        for n, (name, alt) in enumerate(zip(names, self._cells("alt"), strict=True)):
            try:
                found[n] = name and folder.picture(name)
            except InputError as error:
                found[n] = ""
                self._note(n, "picture", str(error))
            if found[n] and not alt and (on_sheet or not name.startswith("data:")):
                self._note(n, "alt", NO_ALT)
            pictures.check_total(self.table.name, size := size + len(found[n]))
        if self.saved and not any(found) and any(names):
            # It was saved when such a column was an attribute, and must open wherever it is now.
            self.problems = [problem for problem in self.problems if problem.column != "picture"]
            warnings.warn(
                f"{self.table.name}: none of its pictures is beside it, so none is shown",
                stacklevel=2,
            )
            del self.columns["picture"]
        self.fields["picture"] = found


def _trimmed(options: Options) -> Options:
    while options and not options[-1]:
        options = options[:-1]
    return options
