"""Graph-to-graph passes, and the analyses that decide what fuses."""
