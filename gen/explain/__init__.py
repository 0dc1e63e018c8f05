"""Says what the compiler made of a graph and why, as data, as text and as a picture."""

from .collect import explain
from .model import Explanation

__all__ = ["Explanation", "explain"]
