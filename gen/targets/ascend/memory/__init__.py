"""Gives every temporary a place in the unified buffer: a queue, or bytes of one shared TBuf."""

from .placement import place

__all__ = ["place"]
