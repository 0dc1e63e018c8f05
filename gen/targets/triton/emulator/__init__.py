"""Runs a Triton function on the CPU, op for op, and checks every access that it makes."""

from .memory import Descriptor, Memory
from .running import run

__all__ = ["Descriptor", "Memory", "run"]
