"""Items and banks: validated, immutable and fingerprinted."""

from cat_engine.bank.bank import MAX_ITEMS, Bank
from cat_engine.bank.item import LETTERS, TRYOUT, Item
from cat_engine.bank.problems import BankError, Problem

__all__ = ["LETTERS", "MAX_ITEMS", "TRYOUT", "Bank", "BankError", "Item", "Problem"]
