"""The compiler's own schedules. Each is a short recipe, written with loops/transformations.py.

Read plain.py first. choice.py picks a recipe. docs/measurements.md says what each step is worth.
"""
