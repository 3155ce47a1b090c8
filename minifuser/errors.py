"""The errors and the warnings that minifuser raises."""


class MinifuserError(Exception):
    """The base of minifuser's own errors."""


class ParseError(MinifuserError):
    """IR text is malformed."""


class ScriptError(MinifuserError):
    """TorchScript is malformed or unsupported, or it failed as it ran."""


class FileFormatError(MinifuserError):
    """A .mfz file is damaged, or cannot be made."""


class LintError(MinifuserError):
    """A graph breaks a rule of the IR."""


class GradientError(MinifuserError):
    """A gradient was asked for that does not exist, or that no rule gives."""


class ScheduleError(MinifuserError):
    """A step of a schedule is illegal."""

    def __init__(self, step: str, rule: str) -> None:
        super().__init__(step, rule)
        self.step, self.rule = step, rule

    def __str__(self) -> str:
        return f"{self.step}: {self.rule}."


class DeviceError(MinifuserError):
    """No usable OpenCL device matches what was asked for."""


class FallbackError(MinifuserError):
    """A call cannot be compiled, and `strict=True` forbids running it as plain NumPy."""


class RecompileWarning(UserWarning):
    """A function has been compiled many times, because something about its calls keeps changing."""


class FallbackWarning(UserWarning):
    """A call could not be compiled, so it ran as plain NumPy."""
