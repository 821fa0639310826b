"""How a file asks for a form. Every recipe has `build(bank)`, which returns a `Form`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from cat_engine.bank import Bank
from cat_engine.errors import unknown
from cat_engine.forms.est import EstRecipe
from cat_engine.forms.fixed import FixedRecipe
from cat_engine.forms.form import Form
from cat_engine.spec import Spec


class ListRecipe(Spec):
    """These items, in this order."""

    kind: Literal["list"] = "list"
    name: str = "Form"
    items: tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...]

    def build(self, bank: Bank) -> Form:
        form = Form(self.name, self.items)
        form.positions(bank)
        return form


NAMED: dict[str, FixedRecipe | EstRecipe] = {
    "fixed": FixedRecipe(),
    "est-a": EstRecipe(),
    "est-b": EstRecipe(form="B"),
}
"""The forms that any bank can give by name."""


def _spelt_out(recipe: Any) -> Any:
    if isinstance(recipe, str):
        if recipe not in NAMED:
            raise unknown("form", recipe, NAMED)
        return NAMED[recipe]
    if isinstance(recipe, dict):
        return {"kind": "list" if "items" in recipe else "fixed", **recipe}
    return recipe


Recipe = Annotated[
    FixedRecipe | EstRecipe | ListRecipe, Field(discriminator="kind"), BeforeValidator(_spelt_out)
]
"""A field that takes one of `NAMED`, or a table whose `kind` is `fixed`, `est` or `list`."""
