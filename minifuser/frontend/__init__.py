"""From a NumPy function to a graph, by running it on stand-ins that record what it does."""
