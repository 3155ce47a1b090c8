"""Which exercises a course has, their points and its seed: the file course.toml."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from minifuser import MinifuserError
from minifuser_course.exercise import POINTS
from minifuser_course.exercises import IDS, exercise_named

VERSION = 1
FILE_NAME = "course.toml"
MAX_BYTES = 1 << 16


@dataclass(frozen=True)
class Plan:
    points: Mapping[str, float]
    seed: int = 0  # Of the test cases. Students have 0.
    seconds: float = 30  # For one exercise. The reference needs a few.

    def __post_init__(self) -> None:
        if not isinstance(self.points, dict) or not self.points:
            raise MinifuserError("[points] must list at least one exercise")
        for id in self.points:
            exercise_named(id)
        for name, number in {**self.points, "seconds": self.seconds}.items():
            if type(number) not in (int, float) or not 0 <= number <= 1e6:
                raise MinifuserError(f"{name} must be a number from 0 to a million, not {number!r}")
        if type(self.seed) is not int:
            raise MinifuserError(f"seed must be a whole number, not {self.seed!r}")

    def __str__(self) -> str:
        seed = [f"seed = {self.seed}  # Keep it from the students."] if self.seed else []
        head = [f"version = {VERSION}", *seed, f"seconds = {self.seconds:g}  # For each exercise."]
        points = [f"{id} = {number:g}" for id, number in self.points.items()]
        return "\n".join([*head, "", "[points]", *points, ""])


def whole_course() -> Plan:
    return Plan({id: POINTS[exercise_named(id).difficulty] for id in IDS})


def read_plan(path: Path) -> Plan:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise MinifuserError(f"it is over {MAX_BYTES:,} bytes long")
        fields = tomllib.loads(data.decode("utf-8-sig"))
        if (version := fields.pop("version", VERSION)) != VERSION:
            advice = "; upgrade minifuser" if isinstance(version, int) and version > VERSION else ""
            raise MinifuserError(f"it has version {version!r}, not the number {VERSION}{advice}")
        for key in fields.keys() - {"points", "seed", "seconds"}:
            raise MinifuserError(f"it has the key {key!r}; they are seed, seconds and [points]")
        return Plan(fields.pop("points", {}), **fields)
    except OSError as error:
        raise MinifuserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise MinifuserError(f"cannot read {path}: it is not UTF-8 text; save it as that") from None
    except (tomllib.TOMLDecodeError, RecursionError, MinifuserError) as error:
        raise MinifuserError(f"cannot read {path}: {error}") from None


def lesson_files() -> list[Path]:
    """A wheel has them inside this package, and a clone beside it."""
    package = Path(__file__).parent
    return sorted([*package.glob("lessons/[0-9]*.py")] or package.parent.glob("[0-9]*.py"))


def lesson_file(number: int) -> Path:
    return lesson_files()[number - 1]
