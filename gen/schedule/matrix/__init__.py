"""Schedules for nests whose sums of products run on a matrix unit."""
