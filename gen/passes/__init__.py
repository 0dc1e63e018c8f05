"""Passes over the whole graph, before it is partitioned and after."""
