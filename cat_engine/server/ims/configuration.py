"""A section's configuration: a test on offer, or a bank and design of the platform's own.

What a platform sends is never a path, and is bounded so that no request on it runs long.
"""

from collections import defaultdict
from typing import Any, Literal

from pydantic import Field, PositiveFloat

from cat_engine.adaptive.design import Design
from cat_engine.adaptive.plan import Plan, section_lengths
from cat_engine.bank import Bank
from cat_engine.errors import InputError, listing
from cat_engine.irt import Grid, Prior
from cat_engine.scoring.checks import check_for_new_scores
from cat_engine.server.bodies import parse_json
from cat_engine.server.ims.requests import POINTS, SectionRequest, decoded
from cat_engine.server.service import Service
from cat_engine.spec import Spec, explained
from cat_engine.store import Store

MAX_ITEMS, MAX_SECTIONS, MAX_LENGTH, MAX_NODES, MAX_STEPS = 3_000, 10, 100, 600, 10
SELECTIONS = ("max_information", "nearest_difficulty", "a_stratified", "random", "in_order")
EXPOSURES = ("none", "randomesque", "progressive")


class OwnItem(Spec):
    id: str = Field(max_length=200)
    section: str | None = Field(None, max_length=200)
    content: str | None = Field(None, max_length=200)
    a: float | None = None
    b: float | None = None
    c: float | None = None
    d: float | None = None
    model: str | None = Field(None, max_length=10)
    steps: list[float] = Field([], max_length=MAX_STEPS)
    enemy_group: str | None = Field(None, max_length=200)
    source: str | None = Field(None, max_length=200)

    def row(self) -> dict[str, Any]:
        steps = {f"b{number}": step for number, step in enumerate(self.steps, 1)}
        return self.model_dump(exclude_none=True, exclude={"steps"}) | steps


class OwnBank(Spec):
    scaling: float
    items: list[OwnItem] = Field(min_length=1, max_length=MAX_ITEMS)
    points: dict[str, PositiveFloat] = Field(default_factory=dict)
    """By id, the platform's full marks, where they are not the item's highest score."""


class Configuration(Spec):
    version: Literal[1] = 1
    name: str = ""
    """Only tells configurations apart that are otherwise the same."""
    bank: str | dict[str, Any] | None = None
    design: str | dict[str, Any] | None = None


def plan_of(request: SectionRequest, service: Service) -> Plan:
    name = "sectionConfiguration"
    with explained(name):
        asked = Configuration.model_validate(
            parse_json(decoded(request.section_configuration, name))
        )
    bank, design = asked.bank, asked.design
    if not isinstance(bank, dict) and not isinstance(design, dict):
        return service.offer(bank, design)
    return _bounded_plan(
        _own_bank(bank, request, service.store)
        if isinstance(bank, dict)
        else service.offer(bank=bank).bank,
        Design(**design) if isinstance(design, dict) else service.offer(design=design).design,
    )


def _own_bank(settings: dict[str, Any], request: SectionRequest, store: Store) -> Bank:
    """Without `items`, they are those of the section's QTI usage data."""
    # The readers load Polars, which a worker otherwise does without.
    from cat_engine.api.banks import load_bank
    from cat_engine.formats.banks.qti import usage_parameters

    if "items" not in settings:
        if not request.qti_usagedata:
            return _sent_before(request, store)
        found = usage_parameters(decoded(request.qti_usagedata, "qtiUsagedata"), "qtiUsagedata")
        settings = {**settings, "items": [{"id": key, **item} for key, item in found.items()]}
    with explained("bank"):
        own = OwnBank.model_validate(settings)
    if absent := listing(own.points.keys() - {item.id for item in own.items}):
        raise InputError(f"bank.points: there is no item {absent}")
    points = {item_id: {POINTS: str(value)} for item_id, value in own.points.items()}
    return load_bank([item.row() | points.get(item.id, {}) for item in own.items], own.scaling)


def _sent_before(request: SectionRequest, store: Store) -> Bank:
    """TAO sends usage data when it imports a test, and not when it makes the section for use."""
    banks = store.sections.banks_sent_with(request.as_stored().removesuffix("}"))
    if len(banks) != 1:
        why = "several sets have" if banks else "none has"
        raise InputError(
            f"bank: give `items` or qtiUsagedata, since {why} come with this configuration"
            + '; tell them apart by a "name" in it' * bool(banks)
        )
    return store.plans.bank(banks[0])


def _bounded_plan(bank: Bank, design: Design) -> Plan:
    scoring, content = design.scoring, design.content
    _require(len(bank) <= MAX_ITEMS, f"at most {MAX_ITEMS:,} items")
    _require(len(bank.sections) <= MAX_SECTIONS, f"at most {MAX_SECTIONS} sections")
    _require(not design.panels, "no panels")
    _require(design.selection.name in SELECTIONS, f"a selection among {', '.join(SELECTIONS)}")
    _require(design.exposure.name in EXPOSURES, f"an exposure among {', '.join(EXPOSURES)}")
    _require(len(design.stopping.rules) <= 5, "at most 5 stopping rules")
    _require(design.composite.correlation <= 0.95, "a correlation of at most 0.95")
    _require(0.25 <= scoring.prior_sd <= 5, "a prior_sd from 0.25 to 5")
    _require(not scoring.personal_prior and not scoring.norms, "no personal_prior and no norms")
    plain = len(content.proportions) <= MAX_SECTIONS and all(
        table.by == "content" and len(table.shares) <= 50 for table in content.proportions
    )
    only_proportions = content.but(proportions=()) == type(content)()
    _require(plain and only_proportions, "no content rules but proportions of `content`")
    _check_size(bank, design)
    plan = Plan(bank, design)
    check_for_new_scores(plan.scale, plan.prior)
    _require(not any(rule.solves for rule in plan.content), "content that needs no shadow test")
    return plan


def _check_size(bank: Bank, design: Design) -> None:
    """Before any table is built."""
    pools = defaultdict[str, list[str]](list)
    for item in design.givable(bank):
        if item.scored:
            pools[item.section].append(item.id)
    lengths = section_lengths(design, {section: len(pool) for section, pool in pools.items()})
    _require(sum(lengths.values()) <= MAX_LENGTH, f"a length of at most {MAX_LENGTH}")
    prior = Prior(design.scoring.prior_mean, design.scoring.prior_sd)
    finest = design.composite.finest(design.scoring.prior_sd) if len(bank.sections) > 1 else 1
    for section, pool in pools.items():
        grid = Grid.covering(bank.parameters[bank.positions(pool)], lengths[section], prior, finest)
        _require(len(grid.nodes) <= MAX_NODES, "flatter items, fewer, or a narrower prior")


def _require(met: bool, what: str) -> None:
    if not met:
        raise InputError(
            f"a bank or design sent in a request needs {what}; "
            "the operator can offer any other with `cat-engine serve --bank --design`"
        )
