"""Measuring schedules on a GPU, and building from the winners without one."""

SECONDS = 20.0  # The most that one kernel gets, by default.
