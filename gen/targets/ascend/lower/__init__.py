"""From the kernel level to instructions on temporaries, with no addresses and no syncs yet."""

from .section import NATIVE_OPS, lower

__all__ = ["NATIVE_OPS", "lower"]
