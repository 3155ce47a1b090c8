"""Schedules for large arrays. Read cpu.py and gpu.py first: these compute the very same body.

choice.py picks one. docs/measurements.md says what each trick is worth.
"""
