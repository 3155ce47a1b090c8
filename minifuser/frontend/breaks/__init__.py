"""Graph breaks: cut a function's source into regions, which are traced, and what Python runs.

    source.py       finds the function's syntax tree
    variables.py    says which variables a run of statements reads and writes
    pieces.py       cuts a region where its trace gave up
    hoisting.py     cuts a single statement
    outlining.py    makes a function of each piece

runtime/splitting.py runs the pieces.
"""
