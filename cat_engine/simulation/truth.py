"""What a simulation assumes of how people really answer, which no test is told."""

import warnings
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, InstanceOf, model_validator

from cat_engine import draws
from cat_engine.bank import TRYOUT, Bank, Item, Responses
from cat_engine.errors import listing
from cat_engine.irt.estimators import as_answers
from cat_engine.irt.models.coordinates import simplest_model
from cat_engine.simulation.examinees import Block, ParameterError, People
from cat_engine.spec import Spec

BOOKLET = 40
"""The items of a section that one person of a calibration sample answers."""
MAX_CALIBRATION_ANSWERS = 20_000_000
_ESTIMATED = (*"abcd", "model", "steps", "uncertainty")
_SAMPLE = 2**62  # The first number of a calibration sample, far above that of any examinee.


def _bank(value: Any) -> Any:
    if not isinstance(value, Bank | str):
        raise ValueError("give a bundled bank's name or a file's")
    return value


BankOrName = Annotated[InstanceOf[Bank] | str, BeforeValidator(_bank)]


class Truth(Spec):
    """How simulated people really answer: a study's `[truth]` table.

    Attributes:
        strand_correlation: Between the abilities of any two strands of a section. At 1 a section
            is one ability.
        speed_sd: The SD of log response time between people.
        time_sd: The SD of log response time within a person, about each item's `seconds`.
        calibration: The bank is the truth, and every test uses parameters that were estimated from
            this many simulated answers an item.
        bank: The parameters by which people answer, matched by id, if they are not the bank's.
        stray: SDs by which the true log a, b and logit c have drifted from the bank's, drawn afresh
            in each replication.
    """

    strand_correlation: float = Field(default=0.95, ge=0, le=1)
    speed_sd: float = Field(default=0.3, ge=0, le=2)
    time_sd: float = Field(default=0.5, ge=0, le=2)
    calibration: int | None = Field(default=None, ge=20, le=100_000)
    bank: BankOrName | None = None
    stray: ParameterError | None = None

    @model_validator(mode="after")
    def _has_one_true_bank(self) -> Self:
        if self.calibration and self.bank is not None:
            raise ValueError("calibration takes the bank itself as the truth: give no true bank")
        return self

    def about_parameters(self) -> str:
        """In words, how the parameters that the tests use stand to the true ones."""
        words = [
            self.calibration and f"estimated from {self.calibration:,} answers an item",
            self.bank is not None and "differ from the true bank's",
            self.stray
            and "have drifted by SDs of {a:g}, {b:g} and {c:g}".format(**dict(self.stray)),
        ]
        said = " and ".join(part for part in words if isinstance(part, str))
        return f"item parameters {said}" if said else "no calibration error"


def estimated(bank: Bank, people: People, answers: int) -> Bank:
    """The bank with the parameters and uncertainty that `calibrate` finds from so many answers an
    item, knowing only the model. Each section has its own sample, drawn as `people` are.

    A calibration takes its sample's θ as standard. That is put on the population's mean and SD, so
    the sample's chance departure from them is an error of the scale, as it is in practice.
    """
    from cat_engine.calibration.sections import Settings, calibrate_bank

    changed: dict[str, Item] = {}
    for number, section in enumerate(bank.sections):
        if not len(positions := bank.scored(section)):
            continue
        items = bank.parameters[positions]
        responses = _sample(bank, people, number, answers)
        highest = dict(zip(responses.items, items.max_score.tolist(), strict=True))
        settings = Settings(simplest_model(items), max_score=highest)
        found, fitted = calibrate_bank(responses, None, settings)
        in_logits = any(own.fit.in_logits for own in fitted.values())  # Which are their own unit.
        unit = 1.0 if in_logits else people.population.sd
        for new in found:
            new = new.rescaled(unit, people.population.mean)
            values = {name: getattr(new, name) for name in _ESTIMATED}
            source = "simulated" if new.scored else TRYOUT
            changed[new.id] = replace(bank[new.id], **values, source=source)
    if lost := [item.id for item in changed.values() if not item.scored]:
        warnings.warn(
            f"{answers:,} simulated answers could not estimate {listing(lost)}: left unscored",
            stacklevel=4,
        )
    return Bank((changed.get(item.id, item) for item in bank), bank.name)


def _sample(bank: Bank, people: People, section: int, answers: int) -> Responses:
    """In each of `answers` rounds, the section's items are shuffled and dealt into booklets."""
    from scipy.sparse import csr_array

    positions = bank.scored(bank.sections[section])
    booklets = -(-len(positions) // BOOKLET)
    first, size = _SAMPLE + (section << 40), answers * booklets
    block = Block(replace(people, numbers=range(first, first + size)), bank)
    luck = draws.uniform(block.keys[::booklets, None], draws.Purpose.FORM, positions)
    columns = luck.argsort(axis=1)
    rows = np.arange(0, size, booklets)[:, None] + np.arange(len(positions)) % booklets
    signs = as_answers(block.scores(rows, positions[columns]))
    table: Any = csr_array((signs.ravel(), (rows.ravel(), columns.ravel())))
    return Responses(tuple(bank.ids[position] for position in positions), table)
