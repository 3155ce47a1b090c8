"""The ordinary Python around the arrays: globals, closures, objects, helpers and side effects.

The plain tracer in the folder above makes sense without any of this. Start at sandbox.py.
"""
