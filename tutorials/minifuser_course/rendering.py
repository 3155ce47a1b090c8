"""The files in templates/, filled in."""

from __future__ import annotations

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=PackageLoader("minifuser_course"),
    undefined=StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
)


def rendered(name: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{name}.jinja").render(values)
