"""Running a study, and its result."""

import json
from dataclasses import dataclass, replace
from math import nan
from typing import Any, Unpack

import polars as pl

from cat_engine.api.banks import load_bank
from cat_engine.api.contest import Contest, Field, numbered, real_answers
from cat_engine.api.studies import StudyChanges, StudySource, load_study, study_on
from cat_engine.report.comparison import comparison_text
from cat_engine.report.text import Text
from cat_engine.report.verdict import verdict
from cat_engine.simulation.performance import Condition, Performance
from cat_engine.simulation.placement import Placement
from cat_engine.simulation.run import Runner
from cat_engine.types import Progress


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` returns: several tests, on the same people and the same answers.

    Attributes:
        name: The study's.
        conditions: The figures, for each bank and population.
        settings: A study file that gives them again.
    """

    name: str
    conditions: tuple[Condition, ...]
    settings: str

    def __repr__(self) -> str:
        return f"<Comparison {self.name!r}: {self.verdict}>"

    @property
    def verdict(self) -> str:
        """A few sentences on what each condition shows."""
        if len(self.conditions) == 1:
            return self.conditions[0].verdict
        return "\n".join(f"{c.bank} ({c.population}): {c.verdict}" for c in self.conditions)

    def test(self, name: str, scoring: str | None = None) -> Performance:
        """Find a test of the first condition.

        Args:
            name: The design's or the form's.
            scoring: For a form, `number right` in place of EAP.

        Returns:
            Its figures.

        Raises:
            InputError: There is no such test.
        """
        return self.conditions[0].test(name, scoring)

    def frame(self) -> pl.DataFrame:
        """Tabulate the figures.

        Returns:
            A row for each test in each condition, with every metric and its Monte Carlo error.
        """
        rows = [_row(condition, test) for condition in self.conditions for test in condition.tests]
        return pl.DataFrame(rows, infer_schema_length=None, strict=False).fill_nan(None)

    def to_dict(self) -> dict[str, Any]:
        """Gather everything, for JSON.

        Returns:
            Each condition's verdict and tests, curves and exposure included, and the settings.
        """
        conditions = [
            {
                "bank": c.bank,
                "population": c.population,
                "assumed": c.assumed,
                "criterion": c.criterion,
                "forms": c.forms,
                "verdict": c.verdict,
                "tests": [t.to_dict() | {"swept": _swept(c, t)} for t in c.tests],
            }
            for c in self.conditions
        ]
        header = {"format": "cat-engine/comparison", "version": 1, "name": self.name}
        return header | {"conditions": conditions, "settings": self.settings}

    def text(self) -> Text:
        """Summarise the comparison.

        Returns:
            The tables, verdicts and legend that `cat-engine compare` prints.
        """
        return comparison_text(self.conditions)

    def report(self) -> str:
        """Draw the comparison.

        Returns:
            A self-contained HTML page: verdicts and tables, then plots, then the settings.
        """
        from cat_engine.report.study import study_page

        return study_page(self.name, self.conditions, self.settings)


def compare(
    study: StudySource = None,
    *,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
    **changes: Unpack[StudyChanges],
) -> Comparison:
    """Give every test of a study to the same people, simulated or real.

    Args:
        study: A study or its TOML file. By default, a fixed form, two EST forms, the best form
            of their length, and the designs `standard`, `efficient` and `screening`. For a
            questionnaire, the design `questionnaire` takes the place of those three.
        workers: How many processes may work. By default, one for each core.
        cluster: The address of a Dask scheduler, to do the work in their place.
        progress: Called with how much is done, and how much there is.
        **changes: Keys of the study to change, as in `compare(bank="mine.csv", seed=2)`.
            `responses=` replays real answers, which `reading=` says how to read.

    Returns:
        Each test's figures, and a verdict.

    Raises:
        InputError: The study is not valid, or a bank cannot give one of its tests.
    """
    study = load_study(study, **changes)
    runner = Runner(workers, cluster, progress)
    banks = [load_bank(bank, study.scaling) for bank in study.banks]
    answers = [None if study.responses is None else real_answers(study, bank) for bank in banks]
    banks = [real.bank if real else bank for real, bank in zip(answers, banks, strict=True)]
    contests = [Contest.of(study_on(study, bank), bank, runner) for bank in banks]
    Placement(study.group, study.age).check([d for own in contests for d in own.designs])
    fields: list[tuple[str, Field]] = []
    labels = numbered([bank.name for bank in banks])
    for contest, real, label in zip(contests, answers, labels, strict=True):
        found = [contest.replayed(real)] if real else contest.simulated()
        fields += [(label, field) for field in found]
    results = iter(runner.run([trial for _, field in fields for trial in field.trials]))
    conditions = []
    for label, (population, trials, variants, kinds, criterion) in fields:
        tests = tuple(next(results) for _ in trials)
        tests = tuple(map(_by_criterion, tests)) if criterion else tests
        said = verdict(tests, kinds, real=bool(criterion))
        conditions.append(Condition(label, population, tests, variants, said, kinds, criterion))
    if all(contest.study == contests[0].study for contest in contests):
        study = contests[0].study
    return Comparison(study.name, tuple(conditions), study.to_toml())


def _by_criterion(test: Performance) -> Performance:
    """Without the figures that would need the truth."""
    unknown = {m: nan for m in test.metrics if m.endswith(("reliability", "coverage"))}
    return replace(test, metrics=test.metrics | unknown, errors=test.errors | unknown)


def _row(condition: Condition, test: Performance) -> dict[str, object]:
    row: dict[str, object] = {"bank": condition.bank, "population": condition.population}
    row |= {"test": test.name, "scoring": test.scoring, "examinees": test.examinees}
    for name, value in test.metrics.items():
        row |= {name: value, f"{name}_mcse": test.errors[name]}
    return row | {
        key: value if isinstance(value, str | int | float) else json.dumps(value, default=str)
        for key, value in _swept(condition, test).items()
    }


def _swept(condition: Condition, test: Performance) -> dict[str, Any]:
    variant = condition.variants.get(test.name) if test.adaptive else None
    return variant.settings if variant else {}
