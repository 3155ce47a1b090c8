"""The workloads of versus_peers.py, in the groups that each get a geometric mean."""

from awkward_workloads import AWKWARD
from language_model import LANGUAGE_MODEL
from new_programs import NEW
from programs import WORKLOADS as PROGRAMS
from similar_programs import SIMILAR
from workloads import WORKLOADS

WITH_PRODUCTS = 10  # The first programs. The rest are look-ups, scans and time loops.

GROUPS = {
    "standard": WORKLOADS,
    "awkward": AWKWARD,
    "products": dict([*PROGRAMS.items()][:WITH_PRODUCTS]),
    "similar": SIMILAR,
    "gpt2": LANGUAGE_MODEL,
    "others": dict([*PROGRAMS.items()][WITH_PRODUCTS:]),
    "new": NEW,
}
BY_NAME = {name: workload for group in GROUPS.values() for name, workload in group.items()}
