"""Functions that are fixed before they are called: static modules, and exported functions."""
