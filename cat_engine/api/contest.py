"""Setting up a study's tests on equal terms, for simulated people or for real answers."""

import os
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from cat_engine import draws
from cat_engine.adaptive.design import Design, for_section
from cat_engine.api.assembly import form_terms, load_form
from cat_engine.api.banks import load_bank
from cat_engine.api.conditions import Sampler, scale_for_forms
from cat_engine.api.designs import AdaptiveTest, needs_fit
from cat_engine.api.responses import Reading, load_responses
from cat_engine.bank import Bank, Responses
from cat_engine.blueprint import Columns, named_items
from cat_engine.errors import InputError, listing, unknown
from cat_engine.forms import NAMED, BestRecipe, EstRecipe, Form, ListRecipe
from cat_engine.forms.est import CUTS
from cat_engine.forms.recipes import AnyRecipe, built
from cat_engine.forms.standards import levels_on_theta, population_of
from cat_engine.forms.terms import Terms
from cat_engine.irt import Prior
from cat_engine.scoring.scale import Scale
from cat_engine.simulation.arms import AdaptiveArm, Arm, FormArm, FormScoring, Judging, comparable
from cat_engine.simulation.examinees import People
from cat_engine.simulation.panels import assembled
from cat_engine.simulation.placement import Placed, Placement
from cat_engine.simulation.replay import judged_alike, one_row_each, replayed, split_items
from cat_engine.simulation.run import Runner, Trial
from cat_engine.simulation.study import Study, Variant, swept
from cat_engine.simulation.workers import cores, on_cores

_FIT_SECONDS = 1.0
"""The least that fitting exposure control takes. So fits go to processes and never to a second
thread, which would share the filters that `_quietly_fitted` sets."""


class Field(NamedTuple):
    """The trials of one bank and one population."""

    population: str
    trials: list[Trial]
    variants: dict[str, Variant]
    kinds: dict[str, str]
    """By name, the kind of each form's recipe."""
    criterion: str = ""


class RealAnswers(NamedTuple):
    """The people on whom the tests are run, their items, and who they are in words."""

    bank: Bank
    responses: Responses
    who: str


class _Entry(NamedTuple):
    form: Form
    recipe: AnyRecipe


@dataclass(frozen=True, eq=False)
class Contest:
    """A study's tests on one bank. Forms take their terms from the first of `designs`."""

    study: Study
    bank: Bank
    variants: dict[str, Variant]
    designs: Sequence[Design]
    """Those of `variants`, kept to the items that a replay may use."""
    runner: Runner

    @classmethod
    def of(cls, study: Study, bank: Bank, runner: Runner) -> "Contest":
        found = [variant for design in study.designs for variant in swept(design, study.sweep)]
        names = numbered([variant.design.name for variant in found])
        designs = [v.design.but(name=name) for v, name in zip(found, names, strict=True)]
        variants = {d.name: v._replace(design=d) for v, d in zip(found, designs, strict=True)}
        return cls(study, bank, variants, designs, runner)

    def simulated(self) -> list[Field]:
        """For each population, the forms that are built for it, and the designs."""
        study, sampler = self.study, self._sampler
        samples = [sampler.people(own, study.examinees) for own in study.populations or [None]]
        names = numbered([sampler.described(people.population) for people in samples])
        tested = self if sampler.tested is self.bank else replace(self, bank=sampler.tested)
        fields = []
        for name, people in zip(names, samples, strict=True):
            terms = tested._terms(_moments(people))
            entries = tested._forms(terms)
            arms = tested._arms(terms.scale, entries, study.scorings)
            trials = [Trial(arm, people, study.replications, study.truth.stray) for arm in arms]
            fields.append(Field(name, trials, self.variants, _kinds(entries)))
        return fields

    def replayed(self, real: RealAnswers) -> Field:
        """Every test on the same real people, and against the same criterion."""
        bank, study, responses = self.bank, self.study, real.responses
        sections = self._placed.scale.sections
        split = split_items(bank, responses, sections, self._needed(), self._lengths(), study.seed)
        if missing := set(sections) - {bank[item].section for item in split.usable}:
            raise InputError(f"there are no responses to the items of {listing(sorted(missing))}")
        usable = set(split.usable)
        designs = [_within(design, bank, usable) for design in self.designs]
        tested = replace(self, designs=designs)
        with warnings.catch_warnings():  # The table shows the lengths and exposure that result.
            warnings.filterwarnings("ignore", "the bank .*is too small")
            terms = tested._terms(None)
            terms = replace(terms, pool=Bank((i for i in terms.pool if i.id in usable), bank.name))
            entries = tested._forms(terms)
        scored = [i for i in split.criterion if bank[i].section in sections]
        parts = [scored, *(design.listed(bank) for design in designs)]
        kept, complete = judged_alike(bank, responses, parts, [entry.form for entry in entries])
        if not kept.any():
            raise InputError("nobody has answers in every section of every test, and to judge by")
        scorings, notes = study.scorings, [f"Criterion: {split}."]
        if left_out := len(kept) - int(kept.sum()):
            notes.append(f"Left out of every test for missing answers: {left_out:,} people.")
        if not complete:
            scorings = ("eap",)
            notes.append("A form is only the part of it that a person answered, scored by EAP.")
        responses = replace(responses.people(kept), weights=None)
        people = replayed(self._placed.scale, responses, study.seed, split.criterion)
        trials = [Trial(arm, people) for arm in tested._arms(terms.scale, entries, scorings)]
        who = self._sampler.described(real.who)
        return Field(who, trials, self.variants, _kinds(entries), "\n".join(notes))

    @cached_property
    def _sampler(self) -> Sampler:
        study, truth = self.study, self.study.truth
        true_bank = None if truth.bank is None else load_bank(truth.bank, study.scaling)
        placement = Placement(study.group, study.age)
        return Sampler(self.bank, self._first, placement, truth, study.seed, true_bank)

    @cached_property
    def _placed(self) -> Placed:
        return scale_for_forms(self.bank, self._first, self._sampler.placement)

    @property
    def _first(self) -> Design | None:
        return self.designs[0] if self.designs else None

    @cached_property
    def _judging(self) -> Judging:
        """Every test is judged at the same percentiles, and at levels if any design has them."""
        leveled = next((d for d in self.designs if d.scale.levels not in (None, "afqt", ())), None)
        scale = leveled and scale_for_forms(self.bank, leveled, self._sampler.placement).scale
        levels = levels_on_theta(scale) if scale else ()
        own = {cut for design in self.designs for cut in design.composite.cuts}
        usual = () if levels or self._placed.scale.rated else CUTS
        cuts = (own or usual) if self.study.cuts is None else self.study.cuts
        return Judging(tuple(sorted(set(cuts))), self._sampler.placement, levels, subscores=False)

    @cached_property
    def _adaptive(self) -> list[AdaptiveArm]:
        bank, start, progress = self.bank, self._placed.start, self.runner.progress
        designs = _fitted_together(bank, self.designs, self.runner)
        designs += [assembled(r, bank, self.designs[0], start, progress) for r in self.study.panels]
        arms = []
        for design, name in zip(designs, numbered([d.name for d in designs]), strict=True):
            test = AdaptiveTest(bank, design.model_copy(update={"name": name}), progress)
            arms.append(AdaptiveArm(test.plan, self._judging))
            arms[-1].release()
        return arms

    def _terms(self, population: tuple[float, float] | None) -> Terms:
        """Without a design to give them a prior, forms are scored for the population itself."""
        scale, start, _ = self._placed
        if self._adaptive:
            scale = self._adaptive[0].scale
        else:
            prior = Prior(*population) if population else scale.prior
            scale = replace(scale, prior=prior).with_cuts(self._judging.cuts)
        return form_terms(scale, self._first, population or population_of(start or scale.prior))

    @cached_property
    def _recipes(self) -> list[AnyRecipe]:
        recipes: list[AnyRecipe] = []
        for source in NAMED if self.study.forms is None else self.study.forms:
            recipe = NAMED.get(source) if isinstance(source, str) else source
            if recipe is None:
                form = load_form(source, self.bank)
                recipe = ListRecipe(name=form.name, items=form.items)
            recipes.append(recipe)
        return recipes

    def _forms(self, terms: Terms) -> list[_Entry]:
        """A best form with no length of its own has that of the study's EST."""
        forms, recipes = dict[int, Form](), self._recipes
        for place in sorted(range(len(recipes)), key=lambda k: recipes[k].kind == "best"):
            recipe = recipes[place]
            if isinstance(recipe, BestRecipe) and not (recipe.length or recipe.counts):
                ests = (len(form) for k, form in forms.items() if recipes[k].kind == "est")
                recipe = recipe.but(length=next(ests, None))
            try:
                forms[place] = built(recipe, _for(recipe, terms))
            except InputError as error:
                if self.study.forms is not None or recipe.kind == "fixed":
                    raise
                what = "EST forms are" if recipe.kind == "est" else "best form is"
                warnings.warn(f"the {what} left out: {error}", stacklevel=5)
        places = sorted(forms)
        names = numbered([forms[place].name for place in places])
        return [
            _Entry(Form(name, forms[place].items), recipes[place])
            for place, name in zip(places, names, strict=True)
        ]

    def _arms(
        self, scale: Scale, entries: list[_Entry], scorings: Sequence[FormScoring]
    ) -> list[Arm]:
        fixed = [
            FormArm(scale, form, scoring, recipe.minutes)
            for form, recipe in entries
            for scoring in dict.fromkeys(scorings)
        ]
        first = (self._adaptive or fixed)[0]
        arms: list[Arm] = [*fixed, *self._adaptive]
        if others := dict.fromkeys(a.name for a in arms if not comparable(a.scale, first.scale)):
            warnings.warn(
                f"the sections, weights, cuts or norms of {listing(map(repr, others), 4)} differ "
                f"from those of {first.name!r}: each is judged on its own composite, and left "
                "out of the verdict",
                stacklevel=4,
            )
        return arms

    def _needed(self) -> set[str]:
        """The items that some test cannot do without."""
        needed = {i for r in self._recipes if isinstance(r, ListRecipe) for i in r.items}
        for design in self.designs:
            content = design.content
            named = (*content.required, *design.start.items)
            named += tuple(entry for group in content.all_or_none for entry in group)
            mask = named_items(named, Columns(self.bank, content.match_case))
            needed |= {self.bank.ids[position] for position in np.flatnonzero(mask)}
            if design.stopping.max_items == "all":
                needed |= set(design.listed(self.bank) or self.bank.ids)
        return needed

    def _lengths(self) -> dict[str, int]:
        """The most items of each section that any test asks for, and would be refused without."""
        bank, lengths = self.bank, {}
        for section in self._placed.scale.sections:
            share = len(bank.scored(section)) / len(bank.scored())
            asked = [for_section(design.stopping.max_items, section) for design in self.designs]
            for recipe in self._recipes:
                if not isinstance(recipe, ListRecipe):
                    total = np.ceil(share * (recipe.length or sum(recipe.counts.values())))
                    count = recipe.counts.get(section, int(total))
                    asked.append(count * (2 if isinstance(recipe, EstRecipe) else 1))
            lengths[section] = max((n for n in asked if isinstance(n, int)), default=0)
        return lengths


def _fitted_together(bank: Bank, designs: Sequence[Design], runner: Runner) -> list[Design]:
    """If several designs need their exposure control fitted, it is done side by side."""
    designs, workers = list(designs), cores(runner.workers)
    due = [place for place, design in enumerate(designs) if needs_fit(bank, design)]
    if min(len(due), workers) > 1:
        due.sort(key=lambda place: not designs[place].selection.chooses_section)  # Slowest first.
        tasks = [(bank, designs[place]) for place in due]
        fits = on_cores(_quietly_fitted, tasks, len(due), workers, len(due) * _FIT_SECONDS)
        with closing(fits):
            for done, (design, place) in enumerate(zip(fits, due, strict=True), 1):
                designs[place] = design
                if runner.progress:
                    runner.progress(done, len(due))
    return designs


def _quietly_fitted(bank: Bank, design: Design) -> Design:
    """Its warnings come when the fitted design is used, and in the caller's process."""
    with warnings.catch_warnings(action="ignore"):
        return AdaptiveTest(bank, design).design


def real_answers(study: Study, bank: Bank) -> RealAnswers:
    """Where no bank was named, and the answers are not to the default bank's items, a random half
    of the people calibrate one. The other half are tested."""
    for key in study.reading.keys() - Reading.__annotations__.keys():
        raise unknown("key of reading called", key, Reading.__annotations__)
    source, reading = study.responses, cast(Reading, study.reading)
    name = Path(source).name if isinstance(source, str | os.PathLike) else "answers"
    if "banks" in study.model_fields_set:
        return RealAnswers(bank, one_row_each(load_responses(source, bank, **reading)), name)
    responses = one_row_each(load_responses(source, None, **reading))
    if all(item in bank for item in responses.items):
        return RealAnswers(bank, responses, name)
    from cat_engine.calibration.sections import Settings, calibrate_bank

    luck = draws.uniform(draws.keys(study.seed, np.arange(len(responses))), draws.Purpose.FORM, 0)
    half = luck.argsort().argsort() < len(responses) // 2
    sample = replace(responses.people(half), groups=None, weights=None)
    # The half that calibrates may lack an item's highest score, which the others then get.
    scores: Any = responses.answers.max(axis=0)
    scores = np.ravel(scores if isinstance(scores, np.ndarray) else scores.toarray()).clip(1)
    highest = dict(zip(responses.items, scores.tolist(), strict=True))
    found, _ = calibrate_bank(sample, None, Settings(max_score=highest))
    who = f"{len(sample):,} others calibrated the items"
    return RealAnswers(Bank(found, name), responses.people(~half), who)


def numbered(names: Sequence[str]) -> list[str]:
    """The names, with a number after any that came before."""
    taken: dict[str, None] = {}
    for name in names:
        choices = (f"{name} ({n})" if n > 1 else name for n in range(1, len(names) + 1))
        taken[next(text for text in choices if text not in taken)] = None
    return list(taken)


def _moments(people: People) -> tuple[float, float] | None:
    """The mean and SD of θ. None for a grid or a single θ, which probes tests made for others."""
    population = people.population
    mean, sd = population.mean, population.sd
    if people.theta is not None:
        mean, sd = float(people.theta.mean()), float(people.theta.std())
    elif population.kind == "uniform":
        mean, sd = (
            (population.low + population.high) / 2,
            (population.high - population.low) / 12**0.5,
        )
    return None if population.kind == "grid" or sd < 0.1 else (mean, sd)


def _for(recipe: AnyRecipe, terms: Terms) -> Terms:
    """A recipe that names a section which the design lacks is built from the whole bank."""
    if isinstance(recipe, ListRecipe) or set(recipe.sections) <= set(terms.scale.sections):
        return terms
    return Terms(terms.scale, terms.scale.bank, terms.population)


def _within(design: Design, bank: Bank, usable: set[str]) -> Design:
    if design.panels:
        if lacking := listing(i for i in design.listed(bank) if i not in usable):
            raise InputError(f"there are no responses to {lacking}, which {design.name!r} gives")
        return design
    if not (items := [item for item in design.items or bank.ids if item in usable]):
        raise InputError(f"there are no responses to the items of {design.name!r}")
    return design.but(items=items)


def _kinds(entries: list[_Entry]) -> dict[str, str]:
    return {form.name: recipe.kind for form, recipe in entries}
