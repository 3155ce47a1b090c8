"""Text with holes in it, for the ops' OpenCL, the helper functions and a kernel's signature.

$key, ${key}      a string, or a list joined with ", "
${,key} ${key,}   the same, with ", " before or after if the list is not empty

A hole with only white space before it on its line takes a list one item a line, and every line
that goes in is indented like the hole.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from minifuser.errors import MinifuserError
from minifuser.parts import part

Text = str | Sequence[str]

_HOLE = re.compile(r"\$(?:(?P<bare>\w+)|\{(?P<before>,?)(?P<key>\w+)(?P<after>,?)\})?")


class TemplateError(MinifuserError):
    """A template is malformed, or names a key that its environment lacks."""


class TemplateEnv:
    """Names for a template's holes. It reads through to its parent, and writes only to itself."""

    def __init__(self, parent: TemplateEnv | None = None, /, **entries: Text) -> None:
        self._parent = parent
        self._entries: dict[str, Text] = {}
        for key, text in entries.items():
            self[key] = text

    def __setitem__(self, key: str, text: Text) -> None:
        self._entries[key] = text if isinstance(text, str) else list(text)

    def __getitem__(self, key: str) -> Text:
        if key in self._entries:
            return self._entries[key]
        if self._parent is None:
            raise TemplateError(f"the template's environment has no key '{key}'")
        return self._parent[key]

    def __contains__(self, key: str) -> bool:
        return key in self._entries or (self._parent is not None and key in self._parent)


class CodeTemplate:
    """Text with holes such as `$key`, which `format` fills."""

    def __init__(self, text: str) -> None:
        self.text = text

    def format(self, env: TemplateEnv | None = None, /, **entries: Text) -> str:
        """Fill the holes from `entries`, then from `env`. What goes in is not scanned again."""
        return fill_template(self.text, TemplateEnv(env, **entries))


@part("template_formatting")
def fill_template(template: str, env: TemplateEnv) -> str:
    """The template with each hole filled from `env`. Raises TemplateError for a bad hole."""

    def fill(hole: re.Match[str]) -> str:
        key = hole["bare"] or hole["key"]
        if key is None or key not in env:
            line = template.count("\n", 0, hole.start()) + 1
            problem = (
                f"unknown key '{key}'" if key else "expected $key, or ${key} with its brace closed"
            )
            raise TemplateError(f"line {line} of the template: {problem}")
        text = env[key]
        items = [text] if isinstance(text, str) else text
        margin = template[template.rfind("\n", 0, hole.start()) + 1 : hole.start()]
        starts_line = not margin.strip()
        filling = "\n".join(items).replace("\n", "\n" + margin) if starts_line else ", ".join(items)
        if not items:
            return ""
        return (", " if hole["before"] else "") + filling + (", " if hole["after"] else "")

    return _HOLE.sub(fill, template)
