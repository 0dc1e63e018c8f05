"""Gives every temporary a place in the unified buffer: a queue, or bytes of one shared TBuf."""

from .placement import has_room, place

__all__ = ["has_room", "place"]
