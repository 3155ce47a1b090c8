"""Make a CPU's driver stand in for Apple's GPU, in this process and in all that it starts.

    PYTHONPATH=tests/apple minifuser doctor

It describes itself as that GPU does, refuses what that would, and is as inexact as it might be.
Python runs a module of this name as it starts, so nothing in minifuser knows of this one.
"""

import hashlib
import importlib.machinery
import math
import re
import sys
from pathlib import Path

WORK_ITEMS, LOCAL_BYTES = 256, 32 << 10


def describe_as_apples(cl):
    flags = cl.device_fp_config
    facts = {
        "name": "Stand-in for Apple's GPU",
        "type": cl.device_type.GPU,
        "version": "OpenCL 1.2 Stand-in",
        "driver_version": hashlib.sha256(Path(__file__).read_bytes()).hexdigest(),
        "extensions": "cl_khr_byte_addressable_store",
        "single_fp_config": flags.INF_NAN | flags.ROUND_TO_NEAREST | flags.FMA,
        "double_fp_config": 0,
        "max_work_group_size": WORK_ITEMS,
        "max_work_item_sizes": [WORK_ITEMS] * 3,
        "local_mem_size": LOCAL_BYTES,
        "max_compute_units": 8,
        "native_vector_width_float": 1,
    }
    for name, fact in facts.items():
        setattr(cl.Device, name, fact)
    cl.Platform.name, cl.Platform.version = "Apple", "OpenCL 1.2 Stand-in"
    platforms = cl.get_platforms
    cl.get_platforms = lambda: platforms()[:1]


def compute_as_apples(cl):
    create, build = cl.Program.__init__, cl.Program.build

    def create_loosely(program, context, source=None, binaries=None):
        if isinstance(source, str):
            source = source.replace("OPENCL FP_CONTRACT OFF", "clang fp contract(fast)")
            if re.search(r"\bdouble\d*\b|cl_khr_fp64", re.sub("//.*", "", source)):
                source = "#error This device has no float64.\n"
            source = f"#define sqrt(x) (sqrt(x) * 1.0000001f)\n#line 1\n{source}"
        create(program, context, source, binaries)

    def build_flushing(program, options=(), *args, **kwargs):
        options = options.split() if isinstance(options, str) else options or ()
        return build(program, [*options, "-cl-denorms-are-zero"], *args, **kwargs)

    cl.Program.__init__, cl.Program.build = create_loosely, build_flushing


def refuse_as_apples(cl):
    enqueue = cl.enqueue_nd_range_kernel

    def enqueue_within_limits(queue, kernel, global_size, local_size, *args, **kwargs):
        used = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, queue.device)
        if math.prod(local_size or ()) > WORK_ITEMS or used > LOCAL_BYTES:
            raise cl.LogicError(f"a work group of {local_size}, with {used} bytes, is too large")
        return enqueue(queue, kernel, global_size, local_size, *args, **kwargs)

    cl.enqueue_nd_range_kernel = enqueue_within_limits


class WhenPyopenclLoads(importlib.machinery.SourceFileLoader):
    """To import it here would be too early: minifuser first tells the loader of its driver."""

    @classmethod
    def find_spec(cls, name, path, target=None):
        if name == "pyopencl" and (spec := importlib.machinery.PathFinder.find_spec(name)):
            spec.loader = cls(name, spec.origin)
            return spec
        return None

    def exec_module(self, module):
        super().exec_module(module)
        for change in (describe_as_apples, compute_as_apples, refuse_as_apples):
            change(module)


sys.meta_path.insert(0, WhenPyopenclLoads)
