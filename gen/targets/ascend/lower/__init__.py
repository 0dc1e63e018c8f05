"""From the kernel level to instructions on temporaries, with no addresses and no syncs yet."""

from .contraction import recognise
from .section import NATIVE_OPS, lowerings

__all__ = ["NATIVE_OPS", "lowerings", "recognise"]
