"""The loop nest of a kernel."""
