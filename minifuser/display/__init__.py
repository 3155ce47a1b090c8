"""Readings of a `Compilation` that the text report, the pictures and the commands all share."""
