"""The options of every command that reads a bank."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from cat_engine.errors import InputError

if TYPE_CHECKING:
    from cat_engine.api.banks import BankSource
    from cat_engine.bank import Bank

_OPTIONS = {
    "scaling": (float, "1|1.7", "1 for Rasch logits, mirt and catR; 1.7 for BILOG and NAEP."),
    "columns": (str, "ROLE=COLUMN,…", "The bank's columns, as in id=CO_ITEM,b=NU_PARAM_B."),
    "units": (str, "SLOPE,INTERCEPT", "For difficulties in points of intercept + slope × θ."),
    "model": (str, "gpcm|pcm|grm", "The model of items with steps, if the file does not say."),
    "encoding": (str, "NAME", "The file's encoding, such as cp1250."),
    "skip_unsupported": (bool, None, "Leave out, and name, the items that cannot be used."),
}
_ALSO_OF_RESPONSES = ("columns", "encoding")


@dataclass(frozen=True)
class BankOptions:
    given: dict[str, Any]
    """The options that were given, as keyword arguments of `load_bank`."""
    renamed: tuple[str, ...] = ()
    """Those that start with `--bank-`, since the command has another option of their name."""

    @property
    def encoding(self) -> str | None:
        return self.given.get("encoding")

    def load(self, source: "BankSource") -> "Bank":
        from cat_engine.api.banks import load_bank

        try:
            return load_bank(source, **self.given)
        except InputError as error:
            message = str(error)
            for name in self.renamed:
                message = message.replace(f"`{name}=", f"`bank_{name}=")
            raise InputError(message) from None


def with_bank_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options above, gathered into its parameter `bank_options`.

    It goes under `with_response_options`, where a command has both.
    """
    parameters = inspect.signature(command).parameters
    taken = {*parameters, *(_ALSO_OF_RESPONSES if "reading" in parameters else ())}
    renamed = tuple(name for name in _OPTIONS if name in taken)
    names = {name: f"bank_{name}" if name in renamed else name for name in _OPTIONS}

    @wraps(command)
    def gathered(**given: Any) -> None:
        values = {name: given.pop(parameter) for name, parameter in names.items()}
        own = {name: v for name, v in values.items() if v is not None and v is not False}
        command(**given, bank_options=BankOptions(own, renamed))

    every = [p for p in parameters.values() if p.name != "bank_options"]
    every += [_parameter(names[name], *option) for name, option in _OPTIONS.items()]
    gathered.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
    gathered.__annotations__ = {p.name: p.annotation for p in every}
    return gathered


def _parameter(name: str, kind: Any, metavar: str | None, help: str) -> inspect.Parameter:
    flag = f"--{name.replace('_', '-')}"
    option = Option(flag, metavar=metavar, help=help, rich_help_panel="The bank's file")
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if kind is bool else None,
        annotation=Annotated[kind if kind is bool else kind | None, option],
    )
