"""What a simulation assumes of how people really answer, which no test is told."""

import warnings
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, InstanceOf, model_validator

from cat_engine import draws
from cat_engine.bank import TRYOUT, Bank, Item, Responses, parameters_of
from cat_engine.errors import InputError, listing
from cat_engine.irt import ItemModel
from cat_engine.irt.estimators import as_answers
from cat_engine.irt.models.coordinates import simplest_model
from cat_engine.simulation.examinees import Block, People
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


class ParameterError(Spec):
    """SDs by which true parameters differ from the bank's: of log a, of b and of logit c."""

    a: float = Field(0.0, ge=0, le=2)
    b: float = Field(0.0, ge=0, le=5)
    c: float = Field(0.0, ge=0, le=5)

    def drawn(self, items: ItemModel, seed: int, replication: int) -> ItemModel:
        key = draws.keys(seed, replication)
        a, b, c = draws.normal(
            key, draws.Purpose.PARAMETER_ERROR, np.arange(3 * len(items)).reshape(3, -1)
        )
        return items.perturbed(self.a * a, self.b * b, self.c * c)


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


def true_parameters(bank: Bank, truth: Bank | ItemModel | None) -> ItemModel:
    """In the bank's order. A true bank is matched by id, and may leave out tryout items."""
    if truth is None:
        return bank.parameters
    if isinstance(truth, ItemModel):
        if len(truth) != len(bank):
            raise InputError(f"there are {len(truth)} true items for a bank of {len(bank)}")
        items = Bank.from_parameters(truth).parameters  # A bank checks them.
    elif missing := [
        i.id for i in bank if i.scored and (i.id not in truth or not truth[i.id].has_parameters)
    ]:
        raise InputError(f"the true bank has no parameters for {listing(map(repr, missing))}")
    else:
        items = parameters_of(truth[i.id] if i.id in truth else i for i in bank)  # noqa: SIM401
    scored = bank.scored()
    if len(unlike := scored[items.max_score[scored] != bank.parameters.max_score[scored]]):
        ids = listing(repr(bank.ids[position]) for position in unlike)
        raise InputError(f"the true bank has another highest score for {ids}")
    return items


def estimated(bank: Bank, people: People, answers: int) -> Bank:
    """The bank with the parameters and uncertainty that `calibrate` finds from so many answers an
    item, knowing only the model. Each section has its own sample, drawn as `people` are.

    A calibration takes its sample's θ as standard. That is put on the population's mean and SD, so
    the sample's chance departure from them is an error of the scale, as it is in practice.
    """
    from cat_engine.calibration.sections import Settings, calibrate_bank

    if answers * len(bank.scored()) > MAX_CALIBRATION_ANSWERS:
        raise InputError(
            f"a simulated calibration can have {MAX_CALIBRATION_ANSWERS:,} answers in all, not "
            f"{answers:,} to each of {len(bank.scored()):,} items"
        )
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
