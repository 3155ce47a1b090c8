"""The passes: each takes a graph, and returns a new one with the decisions that it took."""
