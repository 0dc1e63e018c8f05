"""Synchronisation: orders every conflicting pair of accesses, with nothing to spare."""

from .check import find_faults
from .placement import synchronise

__all__ = ["find_faults", "synchronise"]
