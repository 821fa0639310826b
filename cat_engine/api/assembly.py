"""Assembling forms, and loading them from names and files."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, Unpack

import polars as pl
import polars.selectors as cs

from cat_engine.adaptive.design import Design
from cat_engine.adaptive.plan import Plan, section_lengths
from cat_engine.api.banks import BankSource, load_bank
from cat_engine.api.conditions import scale_for_forms, with_some_cuts
from cat_engine.api.designs import DesignSource, load_design, save_design
from cat_engine.bank import Bank
from cat_engine.blueprint import Blueprint
from cat_engine.blueprint.building import named_items
from cat_engine.blueprint.conditions import Columns as BankColumns
from cat_engine.errors import InputError, listing
from cat_engine.formats.files import PathLike, check_output, split_sheet
from cat_engine.formats.forms import read_forms
from cat_engine.formats.tables import Columns, check_table_output, write_table
from cat_engine.forms import NAMED, BestRecipe, EstRecipe, FixedRecipe, Form, ParallelRecipe
from cat_engine.forms.est import CUTS
from cat_engine.forms.recipes import AnyRecipe
from cat_engine.forms.standards import population_of, targets
from cat_engine.forms.tables import Forms, pick
from cat_engine.forms.terms import Terms
from cat_engine.report.forms import forms_page, forms_text
from cat_engine.report.text import Text
from cat_engine.scoring.scale import Scale
from cat_engine.simulation.panels.recipe import SHAPE
from cat_engine.simulation.placement import Placement
from cat_engine.spec import explained
from cat_engine.types import Progress

FormSource: TypeAlias = Form | AnyRecipe | PathLike | Iterable[str]

_Method: TypeAlias = EstRecipe | FixedRecipe | BestRecipe | ParallelRecipe
_METHODS: dict[str, type[_Method]] = {
    "est": EstRecipe,
    "fixed": FixedRecipe,
    "best": BestRecipe,
    "parallel": ParallelRecipe,
}


class RecipeSettings(TypedDict, total=False):
    """What `assemble` passes on to its method.

    Attributes:
        counts: Items by section or, for `fixed` and `parallel`, by strand.
        length: Items in all, in place of `counts`.
        sections: Those to draw on. By default, all.
        minutes: For `est` and `best`, the most that a form is expected to take.
        name: But for `parallel`, the (first) form's name.
        strands: For `est`, those to draw on.
        overlength: For `est`, make the forms half as long again, for a tryout.
        seed: For `est`, which item of each pair goes to form A.
        forms: For `parallel`, how many.
        thetas: Where `parallel` forms are matched, or `est` forms aim in place of the cuts.
        content: For `parallel`, the constraints, as in a design.
        items: For `parallel`, the ids that may be used.
    """

    counts: Mapping[str, int]
    length: int
    sections: Sequence[str]
    minutes: float
    name: str
    strands: Sequence[str]
    overlength: bool
    seed: int
    forms: int
    thetas: Sequence[float]
    content: Blueprint | Mapping[str, object]
    items: Sequence[str]


class Assembly(Forms):
    """What `assemble` returns.

    Attributes:
        bank: The bank that the forms come from.
        forms: The forms.
        targets: The θs at which the tables describe items, by the suffix of their columns.
        scale: How the forms report, which `FormScorer` takes as `scale`.
        placement: The group or age for which the tables were made, if the design has several.
        scorers: A `FormScorer` for each form.
        summary: Length, time, information and reliability, for each form and section.
    """

    def frame(self) -> pl.DataFrame:
        """List the forms' items. `items()` is the same.

        Returns:
            A row for each item of each form, in printing order. `a` is on scaling 1.7, or on 1
            if the forms are scored in points.
        """
        return pl.DataFrame(self.item_rows(), infer_schema_length=None)

    items = frame

    def conversion(self) -> pl.DataFrame:
        """Make the table for scoring on paper.

        Returns:
            For each number right or total of points, by form and section: θ, the percentile, and
            any scaled score and level.
        """
        frame = pl.DataFrame(list(self.conversion_rows()), infer_schema_length=None)
        texts = cs.by_name("level", "category", require_all=False).cast(pl.String)
        return frame.with_columns(texts).with_columns(cs.by_dtype(pl.Null).cast(pl.Float64))

    def to_dict(self) -> dict[str, Any]:
        """Gather everything, for JSON.

        Returns:
            The forms, the summary and both tables.
        """
        return {
            "bank": self.bank.name,
            "targets": self.targets,
            "composite": self.composite.model_dump(),
            "scale": self.scale.settings.model_dump(mode="json", exclude_defaults=True),
            "reference_group": self.scorers[0].scale.reference_group("composite"),
            "placement": self.placement,
            "forms": {form.name: form.items for form in self.forms},
            "summary": [part._asdict() for part in self.summary],
            "items": list(self.item_rows()),
            "conversion": list(self.conversion_rows()),
        }

    def text(self) -> Text:
        """Summarise the forms.

        Returns:
            The paragraphs and the table that `cat-engine assemble` prints.
        """
        return forms_text(self)

    def report(self) -> str:
        """Draw the forms' information and difficulty.

        Returns:
            A self-contained HTML page.
        """
        return forms_page(self)

    def save(self, path: PathLike, inputs: Iterable[object] = ()) -> None:
        """Write the item table; or, to a `.toml` file, a design that gives the form live.

        Args:
            path: The file. Its extension sets the format.
            inputs: Files that must not be written over.

        Raises:
            InputError: The file cannot be written, or a design is asked of several forms.
        """
        if not _is_design(path):
            return write_table(self.items(), path, inputs)
        if len(self.forms) > 1:
            names = listing(form.name for form in self.forms)
            raise InputError(f"a design holds one form; choose from {names} with `form=`")
        scale = self.scorers[0].scale
        mean, sd = (values.item() for values in scale.prior.arrays())
        design = Design(
            name=self.forms[0].name,
            items=self.forms[0].items,
            selection="in_order",
            stopping={"max_items": "all"},
            scoring={"prior_mean": mean, "prior_sd": sd, "norms": scale.norms},
            composite=scale.composite,
            scale=scale.settings,
            timing={"allow_pause": True},
        )
        save_design(design, path, inputs)


def check_form_output(path: PathLike | None, inputs: Iterable[object] = ()) -> None:
    """Refuse, before any long work, a path that `Assembly.save` would refuse."""
    (check_output if path and _is_design(path) else check_table_output)(path, inputs)


def assemble(
    bank: BankSource,
    method: FormSource = "est",
    *,
    form: str | None = None,
    percentiles: Iterable[float] | None = None,
    correlation: float | None = None,
    reference_group: str | None = None,
    design: DesignSource | None = None,
    group: str | int | None = None,
    age: float | None = None,
    encoding: str | None = None,
    form_columns: Columns = None,
    progress: Progress | None = None,
    **settings: Unpack[RecipeSettings],
) -> Assembly:
    """Build forms, or describe forms that exist.

    Args:
        bank: A bank, a bundled bank's name, a file or a table.
        method: `est`, `fixed`, `best` or `parallel`; or a form, its name, its file or its ids.
        form: Keep only the form of this name, such as `A`.
        percentiles: Cuts, at which EST forms also aim. By default the design's, or else, if it
            has no levels and is no questionnaire, 31 and 50.
        correlation: Between the sections' abilities. By default 0.8.
        reference_group: Whom percentiles compare with, if neither bank nor design says.
        design: Gives the forms their scale, cuts, prior and norms, and the items that they may
            use. All but EST forms follow its content rules, and parallel forms take its lengths.
        group: Whose tables to make, for a design with norms or starts by group.
        age: The same for norms by age, in years.
        encoding: Of a file that lists a form.
        form_columns: That file's columns for the roles `item`, `form` and `position`.
        progress: Called with how much is done, and how much there is.
        **settings: The method's own, as `RecipeSettings` lists them.

    Returns:
        The forms, with their summary and tables.

    Raises:
        InputError: A setting does not apply to the method, or the bank cannot give the forms.
    """
    if isinstance(method, str) and SHAPE.fullmatch(method):
        raise InputError(
            f"for the panels of a multistage test, call assemble_panels(bank, {method!r})"
        )
    bank, fields, placement = load_bank(bank), dict[str, Any](settings), Placement(group, age)
    design = form_design(method) if design is None else load_design(design)
    placement.check([design] if design else [])
    scale, start, words = scale_for_forms(bank, design, placement, assume=False)
    with explained("assemble"):
        composite = scale.composite.but(
            cuts=tuple(percentiles or scale.composite.cuts),
            correlation=scale.composite.correlation if correlation is None else correlation,
        )
        named = scale.settings.but(
            reference_group=reference_group or scale.settings.reference_group
        )
    scale = with_some_cuts(replace(scale, composite=composite, settings=named))
    population = population_of(start or scale.prior)
    aims = targets(scale if scale.cuts else scale.with_cuts(CUTS))
    if not aims:
        raise InputError("the design's levels are percentiles of norms: give `group=` or `age=`")
    if design and method == "parallel":
        fields = _from_design(bank, design, fields)
    match _recipe(method, fields):
        case EstRecipe() as recipe:
            aims = _at(recipe.thetas) or aims
            terms = form_terms(scale, design, population)
            if terms.content.binding:
                warnings.warn(
                    "EST forms follow none of a design's content rules but `excluded`", stacklevel=2
                )
            forms = list(recipe.but(thetas=tuple(aims.values())).both(terms.pool))
        case FixedRecipe(minutes=float()):
            raise InputError("minutes does not apply to fixed forms")
        case FixedRecipe() | BestRecipe() as recipe:
            forms = [recipe.under(form_terms(scale, design, population))]
        case ParallelRecipe() as recipe:
            if "thetas" not in fields:
                cuts = [
                    aims[cut.name] for cut in scale.cuts if cut.opens_level and cut.name in aims
                ]
                spread = [round(population[0] + z * population[1], 2) for z in recipe.thetas]
                recipe = recipe.but(thetas=sorted({*spread, *cuts}))
            forms, aims = list(recipe.all(bank, progress)), _at(recipe.thetas)
        case _:
            try:
                forms = _load_forms(method, bank, encoding, form_columns)
            except InputError as error:  # On the command line, `columns` are the bank's.
                raise InputError(str(error).replace("`columns=", "`form_columns=")) from None
    kept = forms if form is None else [pick(forms, form)]
    return Assembly(bank, tuple(kept), aims, scale, words)


def form_terms(scale: Scale, design: Design | None, population: tuple[float, float]) -> Terms:
    """What forms on this scale share with a design: the items it may give, and its blueprint."""
    bank = scale.bank
    if design is None:
        return Terms(scale, bank, population)
    content, sizes = design.content, {name: len(scale.positions(name)) for name in scale.sections}
    excluded = named_items(content.excluded, BankColumns(bank, content.match_case))
    held = sorted(p for name in scale.sections for p in scale.positions(name) if not excluded[p])
    pool = Bank((bank.items[position] for position in held), bank.name)
    return Terms(scale, pool, population, content.but(excluded=()), section_lengths(design, sizes))


def form_design(source: FormSource) -> Design | None:
    """The design, if a form is given as one."""
    path = form_path(source)[0] if isinstance(source, str | os.PathLike) else None
    return load_design(path) if path and _is_design(path) and _exists(path) else None


def load_form(
    source: FormSource, bank: BankSource, encoding: str | None = None, columns: Columns = None
) -> Form:
    """`fixed`, `est-a`, `est-b` or `best`; a recipe; a list of ids; or a file of one form.

    The file is a list of ids or what `assemble` saved. `est.csv:B` picks one of a file's forms.
    """
    first, *others = _load_forms(source, load_bank(bank), encoding, columns)
    if others:
        names = listing(form.name for form in (first, *others))
        raise InputError(f"{source} holds {names}; choose one, as in '{source}:{first.name}'")
    return first


def form_path(source: PathLike) -> tuple[Path, str | None]:
    """`est.csv:B` as a file and the name of one of its forms."""
    file, _, name = os.fspath(source).rpartition(":")
    picks = file and not _exists(source) and _exists(file)
    return (Path(file), name) if picks else (Path(source), None)


def _load_forms(
    source: FormSource, bank: Bank, encoding: str | None, columns: Columns
) -> list[Form]:
    if isinstance(source, str) and source.casefold() in NAMED:
        source = NAMED[source.casefold()]
    if isinstance(source, AnyRecipe):
        return [source.build(bank)]
    if isinstance(source, str | os.PathLike):
        path, name = form_path(source)
        if not _exists(path):
            raise InputError(f"{source} is neither a file nor a named form ({listing(NAMED)})")
        forms = (
            [_in_design(path, bank)]
            if _is_design(path)
            else read_forms(path, bank, encoding, columns)
        )
        forms = forms if name is None else [pick(forms, name)]
    else:
        forms = [source if isinstance(source, Form) else Form("Form", tuple(source))]
    for form in forms:
        form.positions(bank)
    return forms


def _recipe(method: FormSource, settings: dict[str, Any]) -> _Method | None:
    """The recipe that a method's name and its settings make. Other sources take no settings."""
    kind = _METHODS.get(method) if isinstance(method, str) else None
    if unused := [name for name in settings if not kind or name not in kind.model_fields]:
        what = f"{method} forms" if kind else f"a form that exists, only to {listing(_METHODS)}"
        raise InputError(f"{unused[0]} does not apply to {what}")
    with explained(f"{method} forms"):
        return kind(**settings) if kind else None


def _at(thetas: Iterable[float]) -> dict[str, float]:
    return {f"at_{theta:g}": theta for theta in thetas}


def _from_design(bank: Bank, design: Design, settings: dict[str, Any]) -> dict[str, Any]:
    pools = [pool for pool in Plan(bank, design).pools if pool.length]
    given = {
        "counts": {pool.name: pool.length for pool in pools},
        "sections": (),
        "length": None,
        "items": design.items,
        "content": design.content,
    }
    if twice := [name for name in settings if name in given]:
        raise InputError(f"the design sets the lengths and content, so leave out {twice[0]}")
    return settings | given


def _in_design(path: Path, bank: Bank) -> Form:
    design = load_design(path)
    if not design.items or design.stopping.max_items != "all":
        raise InputError(f'{path} is not a form: that needs `items` and `max_items = "all"`')
    bank.positions(design.items)
    given = (item for item in design.items if bank[item].scored)
    kept = (item for item in given if bank[item].section in (design.sections or bank.sections))
    return Form(design.name, tuple(kept))


def _is_design(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".toml"


def _exists(path: PathLike) -> bool:
    return os.path.exists(split_sheet(path)[0])  # noqa: PTH110 (False for an overlong name)
