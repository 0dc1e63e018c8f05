"""Gives areas other schedules, and other fusions, for the run-time sizes where those pay."""
