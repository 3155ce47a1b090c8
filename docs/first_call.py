"""Run the example of map.md, and print as JSON which of the compiler's functions it calls.

Run it in a process of its own: caches would let a later call skip some functions.
"""

import json
import re
import sys
import traceback
from pathlib import Path

import minifuser

PACKAGE = Path(minifuser.__file__).parent
# These, and all that they call, are left out: the first is for a driver that takes no pointers, and
# the second for a kernel that is not in the disk cache yet.
NOT_ALWAYS = {"minifuser.runtime.opencl.host_memory", "minifuser.files"}


def functions_called(program):
    """For each file, the name and the first line of each function."""
    called, files = set(), {}

    def note(frame, event, _):
        if event == "call" and frame.f_code not in called:
            modules = (each.f_globals.get("__name__") for each, _ in traceback.walk_stack(frame))
            if NOT_ALWAYS.isdisjoint(modules):
                called.add(frame.f_code)

    sys.setprofile(note)
    exec(program, {"__name__": "__main__"})
    sys.setprofile(None)
    for code in called:
        if (path := Path(code.co_filename)).is_relative_to(PACKAGE):
            name = path.relative_to(PACKAGE).with_suffix("").as_posix()
            files.setdefault(name, []).append((code.co_name, code.co_firstlineno))
    return files


if __name__ == "__main__":
    page = Path(__file__).with_name("map.md").read_text("utf-8")
    print(json.dumps(functions_called(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])))
