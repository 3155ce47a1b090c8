"""What the passes may know besides the graph: the user's options and the device's limits."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from minifuser.errors import MinifuserError
from minifuser.tuning import Tuning

SCHEDULES = ("cpu", "gpu", "plain")


@dataclass(frozen=True)
class Options:
    """Changes to how one function is compiled.

    schedule: "cpu" or "gpu", in place of the one that suits the device. Or "plain", for that one
              with no tuning, which is the easiest to read.
    skip:     names of passes to leave out. Without "fuse", each op is a kernel of its own.
    forbid:   pairs of values, named as `explain` prints them, that must not share a kernel.
    replace:  for the name of a pass, a function from graph to graph to run in its place.
              For "schedule", a function from loop nest to loop nest: see `minifuser.loops`.
              docs/parts.md lists the smaller parts that can be replaced too.
    products: "blas" leaves every matrix product to NumPy, and "kernel" none. Otherwise the
              compiler chooses for each.
    """

    schedule: str | None = None
    skip: Sequence[str] = ()
    forbid: Sequence[tuple[str, str]] = ()
    replace: Mapping[str, Callable[..., Any]] = field(default_factory=dict, hash=False)
    products: str | None = None
    _tuning: Tuning = field(default=Tuning(), repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.schedule not in (None, *SCHEDULES):
            raise MinifuserError(f"the schedule is 'cpu', 'gpu' or 'plain', not {self.schedule!r}")
        if self.products not in (None, "blas", "kernel"):
            raise MinifuserError(f"products is 'blas' or 'kernel', not {self.products!r}")
        if any(isinstance(pair, str) or len(pair) != 2 for pair in self.forbid):
            raise MinifuserError("forbid takes pairs of names, as in forbid=[('mul', 'tanh')]")
        skip = (self.skip,) if isinstance(self.skip, str) else tuple(self.skip)
        forbid = tuple((a.removeprefix("%"), b.removeprefix("%")) for a, b in self.forbid)
        object.__setattr__(self, "skip", skip)
        object.__setattr__(self, "forbid", forbid)
        object.__setattr__(self, "replace", dict(self.replace))


@dataclass(frozen=True)
class Target:
    """A device as plain data. The defaults stand in when there is no device."""

    schedule: str = "cpu"
    max_parameter_bytes: int = 1024  # The least that OpenCL allows.
    max_work_group_size: int = 256
    has_float64: bool = True
    local_memory_bytes: int = 32 << 10  # Also the least.
    has_cache_hints: bool = False  # Whether its compiler has Clang's prefetch and streaming store.
    is_tuned: bool = True  # If not, every kernel gets the plain schedule.
    is_general: bool = False  # Whether a kernel must serve all sizes, 0 and 1 too, and all strides.
    is_resident: bool = False  # Whether values stay in the device's memory between kernels.
    cores: int = 4
    vector_bytes: int = 32  # Of one of a CPU's vector registers: 64 with AVX-512, 32 with AVX2.
    is_arm: bool = False
    cache_bytes: int | None = None  # Of the last level, if the device tells.
    products: str | None = None  # As in the options.
    tuning: Tuning = Tuning()  # noqa: RUF009 (It is frozen.)

    @property
    def vector_registers(self) -> int:
        """AVX-512 and Arm's NEON have twice as many as AVX2 and SSE."""
        return 32 if self.vector_bytes == 64 or self.is_arm else 16

    @property
    def has_own_functions(self) -> bool:
        """Whether kernels take `exp` and its kin from functions.cl, and not from the driver."""
        return self.is_tuned and self.tuning.own_functions
