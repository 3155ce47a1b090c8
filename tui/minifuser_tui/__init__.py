"""The `minifuser` command, and the built-in examples."""
