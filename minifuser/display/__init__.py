"""Readings of a `Compilation` that the text report, the pictures and the commands all share.

text.py is the report that `explain` prints. The other files each read one thing:

    the passes      stages.py, changes.py, products.py
    the kernels     schedules.py, memory.py
    one at work     miniature.py, accesses.py, traffic.py
    the source      sources.py, regions.py, links.py
    a run           checks.py, times.py
    wording         names.py, labels.py, folding.py, words.py
"""
