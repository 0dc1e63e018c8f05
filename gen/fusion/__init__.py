"""Partitions a graph into areas, each of which becomes one kernel or a few."""
