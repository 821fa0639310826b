"""Assembling the panels of a multistage test."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, Unpack

import polars as pl

from cat_engine.adaptive.design import Design
from cat_engine.adaptive.panels import RoutingRule
from cat_engine.api.banks import BankSource, load_bank
from cat_engine.api.conditions import scale_for_forms
from cat_engine.api.designs import DesignSource, bank_for, load_design, save_design, usual_design
from cat_engine.api.simulation import Simulation, simulate
from cat_engine.bank import Bank
from cat_engine.formats.files import PathLike
from cat_engine.formats.tables import write_table
from cat_engine.report.panels import panels_page, panels_text
from cat_engine.report.text import Text
from cat_engine.simulation.panels import PanelRecipe, assembled
from cat_engine.simulation.placement import Placement
from cat_engine.spec import explained
from cat_engine.types import Progress


class PanelSettings(TypedDict, total=False):
    """The keys of a `PanelRecipe`, but its shape."""

    name: str
    length: int
    counts: Mapping[str, int]
    stage_shares: Sequence[float]
    panels: int
    routing: RoutingRule
    shares: Sequence[float] | Sequence[Sequence[float]]


@dataclass(frozen=True, eq=False)
class PanelAssembly:
    """What `assemble_panels` returns.

    Attributes:
        bank: The bank that the items come from.
        design: The multistage test, for `AdaptiveTest`, `simulate` or `compare`.
        trial: How it did with 10,000 simulated people, other than those that its cuts were set by.
    """

    bank: Bank
    design: Design
    trial: Simulation

    def frame(self) -> pl.DataFrame:
        """List the modules' items.

        Returns:
            A row for each: `section`, `panel`, `stage`, `module`, `position`, `id`, `content` and
            `difficulty`.
        """
        bank, difficulty = self.bank, self.bank.parameters.difficulty
        rows = [
            (item.section, panel.name, module.stage, module.name, place, item.id, item.content, b)
            for panel in self.design.panels
            for module in panel.modules
            for place, position in enumerate(bank.positions(map(str, module.items)), 1)
            for item, b in [(bank.items[position], float(difficulty[position]))]
        ]
        names = ["section", "panel", "stage", "module", "position", "id", "content", "difficulty"]
        return pl.DataFrame(rows, names, orient="row").cast({"panel": pl.String})

    def to_dict(self) -> dict[str, Any]:
        """Gather everything, for JSON.

        Returns:
            The design, and the trial's figures and route shares.
        """
        return {
            "bank": self.bank.name,
            "design": self.design.model_dump(mode="json", exclude_defaults=True),
            "metrics": self.trial.metrics,
            "routes": self.trial.performance.routes,
        }

    def text(self) -> Text:
        """Summarise the panels.

        Returns:
            The tables that `cat-engine assemble` prints.
        """
        return panels_text(self.bank, self.design, self.trial.performance, self.trial.population)

    def report(self) -> str:
        """Draw the information of each module and route.

        Returns:
            A self-contained HTML page.
        """
        return panels_page(self.bank, self.design, self.trial.performance, self.trial.population)

    def save(self, path: PathLike, inputs: Iterable[object] = ()) -> None:
        """Write the design to a `.toml` file, or else the table of items.

        Args:
            path: The file. Its extension sets the format.
            inputs: Files that must not be written over.

        Raises:
            InputError: The file cannot be written.
        """
        if Path(path).suffix.lower() == ".toml":
            return save_design(self.design, path, inputs)
        write_table(self.frame(), path, inputs)


def assemble_panels(
    bank: BankSource,
    shape: str = "1-3-3",
    *,
    design: DesignSource | None = None,
    group: str | int | None = None,
    age: float | None = None,
    progress: Progress | None = None,
    **settings: Unpack[PanelSettings],
) -> PanelAssembly:
    """Build a multistage test, with a panel for each section.

    Args:
        bank: A bank, a bundled bank's name, a file or a table.
        shape: How many modules each stage has.
        design: Gives the lengths, the blueprint that every route meets, the population, the scale
            and the time limits for sections and the test. By default, as for `AdaptiveTest`.
        group: Whom to build it for, if the design has norms or starts by group.
        age: The same for norms by age, in years.
        progress: Called with how much is done, and how much there is.
        **settings: The other keys of a `PanelRecipe`.

    Returns:
        The design, and how it did in a simulation.

    Raises:
        InputError: A setting is out of range, or the bank cannot give such panels.
    """
    bank, placement = load_bank(bank), Placement(group, age)
    base = usual_design(bank) if design is None else load_design(design)
    placement.check([base])
    bank = bank_for(bank, base)
    with explained("panels"):
        recipe = PanelRecipe.model_validate({"shape": shape, **settings})
    start = scale_for_forms(bank, recipe.sized(base), placement).start
    built = assembled(recipe, bank, base, start, progress)
    trial = simulate(bank, built, group=group, age=age, keep="summary", workers=1)
    return PanelAssembly(bank, built, trial)
