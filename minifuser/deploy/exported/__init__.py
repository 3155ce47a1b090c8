"""Ahead-of-time functions, and the .mfz files that hold them. docs/export.md has the format."""
