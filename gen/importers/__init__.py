"""How graphs get in."""
