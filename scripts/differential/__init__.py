"""Differential testing: random graphs, forced schedules, and the checks of docs/testing.md."""
