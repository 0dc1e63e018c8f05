"""Chooses the shared-memory encoding of every tensor descriptor in a Triton-level program."""

from ..spelling import spell_encoding
from .builder import ProgramBuilder
from .choice import Choice, Encodings, Finding, choose_encodings
from .encodings import fallback_encoding
from .printing import print_program

__all__ = [
    "Choice",
    "Encodings",
    "Finding",
    "ProgramBuilder",
    "choose_encodings",
    "fallback_encoding",
    "print_program",
    "spell_encoding",
]
