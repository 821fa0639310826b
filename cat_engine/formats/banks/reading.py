"""A bank from any file or table, or else a list of everything that is wrong with it."""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from cat_engine.bank import MAX_ITEMS, TRYOUT, Bank, BankError, Item, Problem
from cat_engine.bank.item import OPTION_COLUMNS, SCORE_COLUMNS, STEP_COLUMNS
from cat_engine.bank.reversal import unreversed
from cat_engine.bank.review import Finding, item_warnings, thin_coverage, unaskable
from cat_engine.errors import InputError, listing
from cat_engine.formats.banks import other_programs
from cat_engine.formats.banks.aiken import AIKEN, GIFT, read_aiken
from cat_engine.formats.banks.cells import SCALINGS, UNITS, Cells, attribute_columns, checked_units
from cat_engine.formats.banks.columns import RATINGS, ROLES, bank_roles, is_saved
from cat_engine.formats.banks.imported import Imported, cannot_use, check_supported
from cat_engine.formats.banks.other_programs import Joined
from cat_engine.formats.banks.pictures import Folder, with_pictures
from cat_engine.formats.banks.questions import QUESTION_ROLES
from cat_engine.formats.banks.rows import summary_rows, without_repeats
from cat_engine.formats.banks.steps import FORMS, STEP_ROLES, checked_model, form_of
from cat_engine.formats.files import open_binary, read_text, split_sheet
from cat_engine.formats.tables import Columns, Roles, is_path, option, read_table
from cat_engine.formats.tables.table import UNNAMED, Table, brief
from cat_engine.irt.models.logistic import MAX_DIFFICULTY
from cat_engine.scoring.composite import MAX_SECTIONS

_SHOWN = 20
_OF_ONE_ITEM = {"id", "key", *"abcd", *OPTION_COLUMNS, "model", *STEP_ROLES, *QUESTION_ROLES}
"""The columns in which a fault says nothing about the other rows."""
_ASK_RASCH = (
    "it has difficulties but no slopes, as a Rasch bank does. Give `scaling=1` if they are in "
    "logits, as from Winsteps, ConQuest, TAM or eRm, or `scaling=1.7` if their model has the "
    "constant D = 1.7"
)
_ASK_SCALING = (
    "it does not state its scaling. Give `scaling=1` if its model is in plain logits, as in mirt, "
    "catR and any Rasch program, or `scaling=1.7` if its slopes go with the constant D = 1.7, as "
    "in BILOG, NAEP and TIMSS"
)


@dataclass(frozen=True)
class BankReading:
    """What `load_bank` was told about its source."""

    scaling: float | None = None
    columns: Columns = None
    units: str | Sequence[float] | None = None
    encoding: str | None = None
    skip_unsupported: bool = False
    attributes: object = None
    model: str | None = None


def read_bank(source: object, reading: BankReading) -> Bank:
    draft = _draft(_item_table(source, reading), reading, source)
    name = split_sheet(source)[0].stem if is_path(source) else "bank"
    bank = draft.bank(name, reading.skip_unsupported)
    draft.announce()
    return bank


def find_faults(source: object, reading: BankReading) -> list[Finding]:
    """Every error, and then every warning, each with its place in the file."""
    imported, found = _item_table(source, reading), []
    try:
        draft = _draft(imported, reading, source)
        draft.announce()
    except InputError as error:
        try:  # The cells can be checked on any scaling, and under the laxer model.
            any_way = replace(reading, scaling=reading.scaling or 1)
            draft = _draft(imported._replace(model=imported.model or "gpcm"), any_way, source)
        except InputError:
            return [Finding("error", str(error))]
        found.append(Finding("error", str(error)))
    if draft.implausible:
        return [*found, Finding("error", draft.implausible)]
    measurable, (bank, problems) = not found, draft.checked("bank")
    skipped = reading.skip_unsupported and draft.can_skip(problems)
    level: Literal["error", "warning"] = "warning" if skipped else "error"
    found += [Finding(level, f"it has {why}", item=i) for i, why in draft.unsupported.items()]
    found += [draft.finding(level, problem) for problem in problems]
    cells, rows = {p[:2] for p in problems}, {p.position for p in problems}
    if any(item.stem or item.options for item in draft.items):
        for problem in (p for p in unaskable(draft.items) if p.position not in rows):
            cells.add(problem[:2])
            item = draft.items[problem.position]
            essay = item.steps and not (item.options or item.key)  # Its host passes the score.
            found.append(draft.finding("warning" if essay else "error", problem))
    else:
        message = "the items have no text, so the bank can be scored and simulated but not taken"
        found.append(Finding("warning", message))
    if len(sections := {item.section for item in draft.items}) > MAX_SECTIONS:
        message = f"a test can have {MAX_SECTIONS} sections, and the bank has {len(sections):,}"
        found.append(Finding("warning", message))
    found += [draft.finding("warning", w) for w in item_warnings(draft.items) if w[:2] not in cells]
    if measurable and (sound := [item for n, item in enumerate(draft.items) if n not in rows]):
        found += [Finding("warning", message) for message in thin_coverage(bank or Bank(sound))]
    return sorted(found, key=lambda finding: finding.level)


def _item_table(source: object, reading: BankReading) -> Imported:
    """Any program's file as a table with a row for each item. A new format is added here."""
    if is_path(source):
        path = split_sheet(source)[0]
        if path.suffix.lower() in (".zip", ".xml", ".imscc", ".qti") or _is_blackboard(path):
            from cat_engine.formats.banks.qti import read_qti

            with open_binary(path) as stream:
                return read_qti(stream, str(source), Folder(path))
        if path.suffix.lower() == ".par":
            raise InputError(
                f"{source} is named like a parameter file of BILOG or PARSCALE, which cat-engine "
                "does not read; save its items as a table of id, a, b and c"
            )
        if path.suffix.lower() in (".txt", ".prm", ".out", ".if", ".gift", ".aiken"):
            text = read_text(path, reading.encoding, prose=True)
            if other_programs.FLEXMIRT.match(text[:1000]) or path.name.endswith("-prm.txt"):
                return other_programs.read_flexmirt(text, str(source))
            if AIKEN.search(text[:5000]):
                return Imported(read_aiken(text, str(source)), {}, "Aiken")
            if GIFT.search(text[:5000]) and not text.lstrip().startswith(("{", "[")):
                raise InputError(
                    f"{source} looks like Moodle's GIFT format, which cat-engine does not read; "
                    "export it in the Aiken format, or type it into the sheet from `bank new`"
                )
            if other_programs.WINSTEPS.search(text[:2000]):
                table = other_programs.read_winsteps(text, str(source))
                return other_programs.recognised(table, reading.columns)
    table = read_table(source, reading.encoding, MAX_ITEMS, of_items=True)
    return other_programs.recognised(table, reading.columns)


def _is_blackboard(path: Path) -> bool:
    """Its XML is in files that end in .dat, as some tables do."""
    if path.suffix.lower() != ".dat":
        return False
    with open_binary(path) as stream:
        return stream.read(100).lstrip(BOM_UTF8 + b" \r\n").startswith(b"<")


class Draft(NamedTuple):
    """A table's items, which may have problems."""

    table: Table
    roles: Roles
    items: list[Item]
    unreadable: list[Problem]
    unsupported: dict[str, str]
    implausible: str
    joined: Joined | None
    notes: list[str]

    def bank(self, name: str, skip: bool) -> Bank:
        if self.implausible:
            raise InputError(f"{self.table.name}: {self.implausible}")
        if not skip:
            check_supported(self.table.name, "items", self.unsupported, skip)
        bank, problems = self.checked(name)
        if bank and not self.unsupported:
            return bank
        # The rows of one id go together, since none of them is known to be the right one.
        unusable = {self.items[problem.position].id for problem in problems}
        kept = [item for item in self.items if item.id not in unusable]
        can_skip = self.can_skip(problems)
        if not (skip and can_skip):
            raise self._refusal(problems, len(unusable) if can_skip else 0)
        reasons = {
            self.items[p.position].id or f"row {self.table.rows[p.position]}": _kind(p)
            for p in reversed(problems)
        }
        left_out = self.unsupported | dict(reversed(reasons.items()))
        check_supported(self.table.name, "items", left_out, skip)
        return Bank(kept, name)

    def can_skip(self, problems: list[Problem]) -> bool:
        """Whether leaving out their items leaves some, and leaves those right."""
        own = {p.position for p in problems if p.column in _OF_ONE_ITEM}
        # A section's second spelling is noted only at its first row.
        spelled = any(p.column == "section" and self.items[p.position].section for p in problems)
        rest = {item.id for item in self.items} - {self.items[position].id for position in own}
        sound = bool(rest) and not spelled and not self._misread(problems)
        return sound and all(p.position in own for p in problems)

    def _misread(self, problems: list[Problem]) -> list[str]:
        """The slope or asymptotes that are impossible so often that their column holds something
        else. The values that are possible there are then wrong too."""
        unreadable = {problem[:2] for problem in self.unreadable}
        counts = Counter(p.column for p in problems if p[:2] not in unreadable)
        return [role for role in "acd" if counts[role] > max(2, len(self.items) / 4)]

    def checked(self, name: str) -> tuple[Bank | None, list[Problem]]:
        """The bank, or else its problems in the order of the rows, with one for each cell."""
        invalid: Sequence[Problem] = []
        try:
            bank = Bank(self.items, name)
            if not self.unreadable:
                return bank, []
        except BankError as error:
            invalid = error.problems
        cells = {problem[:2]: problem for problem in (*invalid, *self.unreadable)}
        return None, sorted(cells.values(), key=lambda problem: problem.position)

    def finding(self, level: Literal["error", "warning"], problem: Problem) -> Finding:
        row, item = int(self.table.rows[problem.position]), self.items[problem.position].id
        return Finding(level, problem.message, row, self._column(problem), item)

    def announce(self) -> None:
        """Say how the table was read, unless it has all our own columns and no others."""
        if is_saved(self.table) and all(self.roles.found.get(c) == c for c in self.table.columns):
            return
        found = self.roles.found
        several = {
            "options": [found[name] for name in OPTION_COLUMNS if name in found],
            "scores": [found[name] for name in SCORE_COLUMNS if name in found],
            "uncertainty": [c for role, c in found.items() if role.startswith(("var_", "cov_"))],
        }
        if form := form_of(found):
            several[f"{form}1…"] = [found[role] for role in FORMS[form] if role in found]
        grouped = set(chain(*several.values()))
        several["unused, kept as attributes"] = attribute_columns(self.table, found)
        shown = copy(self.roles)
        shown.found = {r: found[r] for r in ROLES if r in found and found[r] not in grouped}
        shown.announce(*self.notes, **several)

    def _column(self, problem: Problem) -> str:
        """The file's own name for the problem's column."""
        found = self.roles.found
        steps = zip(STEP_COLUMNS, FORMS[form_of(found) or "b"], strict=True)
        stand_ins = {"b": "intercept", **dict(steps), **dict.fromkeys(OPTION_COLUMNS, "options")}
        stand_ins |= dict.fromkeys(SCORE_COLUMNS, "scores" if "scores" in found else "options")
        column = found.get(problem.column, found.get(stand_ins.get(problem.column, "")))
        return problem.column if column is None else column

    def _refusal(self, problems: list[Problem], skippable: int) -> InputError:
        lines = []
        for problem in problems[:_SHOWN]:
            column, joined = self._column(problem), self.joined
            name, row = self.table.name, self.table.rows[problem.position]
            if joined and column in joined.columns:
                name, row = joined.name, joined.rows.get(self.items[problem.position].id, row)
            lines.append(f"{name}, row {row}, column {column or 1}: {problem.message}")
        if len(problems) > _SHOWN:
            lines.append(f"and {len(problems) - _SHOWN:,} more, which `bank check` lists")
        if any(abs(item.parameter_values.get("b", 0)) > MAX_DIFFICULTY for item in self.items):
            lines.append(f"{UNITS}.")
        if misread := self._misread(problems):
            lines.append(
                f"So many are impossible that {misread[0]} may be in another column, or in none; "
                "say which is which with `columns=`."
            )
        if skippable:
            which = "that item" if skippable == 1 else f"those {skippable:,} items"
            lines.append(f"`skip_unsupported=True` leaves out {which}.")
        return InputError("\n".join(lines))


def _kind(problem: Problem) -> str:
    """A message without its value, so that items with the same fault are named together."""
    return re.sub(r", not .*| \(.*", "", problem.message)


def _draft(imported: Imported, reading: BankReading, source: object) -> Draft:
    table, joined, units = imported.table, None, checked_units(reading.units)
    scaling = _scaling(imported, reading.scaling)
    if reading.attributes is not None:
        added = read_table(reading.attributes, reading.encoding, of_items=True)
        table, joined = other_programs.with_attributes(table, added, reading.columns)
    model = checked_model(reading.model) or imported.model
    roles = bank_roles(table, reading.columns, imported.roles, units is not None, model)
    if not imported.in_theta and units is None:
        roles.doubt(f"by their standard errors, its measures are not logits. {UNITS}")
    _doubt_lacking(roles, scaling)
    if roles.doubts and imported.unsupported and not reading.skip_unsupported:
        roles.doubt(cannot_use("items", imported.unsupported))
    if roles.doubts and form_of(roles.found):  # So that one message has the model's doubt too.
        roles.doubts += filter(None, [Cells(table, roles.found, None, None, model).model_doubt()])
    roles.settle()
    notes = [f"format: {imported.program}"] * bool(imported.program)
    imported = _as_shown(imported._replace(table=table), roles)
    table = without_repeats(imported.table, roles.found, notes)
    cells = Cells(table, roles.found, scaling, units, model)
    numbers = np.arange(1, len(table) + 1) if imported.numbers is None else imported.numbers
    items = cells.items(
        numbers.tolist(), Folder(split_sheet(source)[0] if is_path(source) else None)
    )
    roles.doubts += filter(None, [cells.unsure])
    roles.settle()
    if "id" not in roles.found:
        notes.append("ids count the rows")
    logistic = any(item.b is not None for item in items)
    if lacking := [role for role in "acd"[: 1 + 2 * logistic] if role not in roles.found]:
        defaults = ", ".join(f"{role} = {int(role != 'c')}" for role in lacking)
        notes += [defaults] * any(item.has_parameters for item in items)
    problems = cells.problems + summary_rows(table, roles.found.get("id"), items)
    problems += unreversed(items)
    notes += cells.notes
    return Draft(
        table, roles, items, problems, imported.unsupported, cells.implausible, joined, notes
    )


def _as_shown(imported: Imported, roles: Roles) -> Imported:
    """A workbook's questions as their cells show them, without those that an item cannot show."""
    columns = roles.found
    asked = {"stem", "option_a"} & set(columns) or imported.table.find("picture")
    if type(imported.table) is Table or not asked:
        return imported
    from cat_engine.formats.tables.shown import as_shown, pictures_of

    shown = ["stem", "passage", "key", *OPTION_COLUMNS, "options", "explanation", "alt"]
    shown += ["tolerance"] * (not is_saved(imported.table))  # 5% is stored as 0.05.
    texts = (columns[r] for r in shown if r in columns)
    table, lacking = as_shown(imported.table, texts)
    options = [columns[role] for role in OPTION_COLUMNS if role in columns]
    found, unplaced = pictures_of(table, options, columns.get("picture"))
    lacking |= unplaced
    if found and "picture" not in roles.absent:
        table = with_pictures(table, roles, found, lacking)
    reasons = np.array([lacking.get(position, "") for position in range(len(table))], object)
    return imported._replace(table=table).without(reasons, columns.get("id"))


def _scaling(imported: Imported, given: float | None) -> float | None:
    if given not in (None, *SCALINGS):
        raise InputError(f"`scaling=` must be 1 or 1.7, not {given}")
    if imported.scaling is None or imported.table.find("scaling"):
        return given
    if given not in (None, imported.scaling) and imported.program in ("flexMIRT", "TestDesign"):
        raise InputError(f"{imported.table.name} is on scaling 1, but `scaling=` says {given:g}")
    return given or imported.scaling


def _doubt_lacking(roles: Roles, scaling: float | None) -> None:
    """Note that a table lacks its difficulties or its scaling, if it needs them."""
    table, found = roles.table, roles.found
    located = found.get(f"{form_of(found)}1") or found.get("b", found.get("intercept"))
    if located is None and not roles.doubts:
        tryouts = "source" in found and TRYOUT in table.text(found["source"]).str.to_lowercase()
        marks = {"key", "scores", "score_a", "reversed", "kind", "model", "options"} & set(found)
        marked = "stem" in found and (marks or table.find("type", "question type"))
        questions = marked and not {*"ac"} & set(found)
        if "stem" in found and not {"key", "option_a", "options"} & set(found) and not tryouts:
            roles.doubt(
                "its questions have no options, and the only answers to type are numbers. If it "
                'has options, name them, as in `columns="option_a=X,option_b=Y,key=Z"`'
            )
        elif "stem" in found and not (tryouts or marked):
            roles.doubt(
                f"its questions have no `key`; name that column with {option('key', 'COLUMN')}. "
                "For a questionnaire, add a column `reversed`, or `scores` such as 0 1 2 3"
            )
        elif not (tryouts or questions or RATINGS.keys() & found):
            names = listing((brief(c) for c in table.columns if c != UNNAMED), 12)
            roles.doubt(
                f"it has no column of difficulties, `b`, among {names}; name it with "
                f"{option('b', 'COLUMN')}. If it has questions without parameters, name their "
                'text and their right answer with `columns="stem=COLUMN,key=COLUMN"`'
            )
        return
    # The same numbers describe different items on scalings 1 and 1.7, so none is assumed.
    stated = "scaling" in found and table.filled(found["scaling"]).any()
    columns = [found[role] for role in ("b", "intercept") if role in found]
    calibrated = (
        any(table.filled(c).any() for c in (located, *columns))
        if located
        else "stem" not in found and roles.doubts
    )
    if scaling is None and not stated and calibrated:
        roles.doubt(_ASK_SCALING if "a" in found or roles.doubts else _ASK_RASCH)
