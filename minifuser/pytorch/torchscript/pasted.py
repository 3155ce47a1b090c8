"""Parse source as people paste it. Every statement keeps the line number that it has there."""

from __future__ import annotations

import ast
import re

from minifuser.errors import ScriptError
from minifuser.ir import Origin
from minifuser.pytorch.torchscript.running import MAX_NESTING, error_at
from minifuser.syntax import quiet_syntax_tree

_PROMPT = re.compile(r"\s*(>>>|\.\.\.)( |$)")
_FIRST_STATEMENT = re.compile(r"(?<![\w.])(def |class |import |from |@\w)")


def parsed(lines: list[str], file: str) -> list[ast.stmt]:
    code = _without_prompts(_inside_fences(lines))
    first = next((line for line in code if line.strip()[:1] not in ("", "#")), "")
    # Indented text is the body of an `if`. Removing the indentation would trip over a string or a
    # comment that starts further left.
    is_indented = first[:1].isspace()
    try:
        tree = quiet_syntax_tree("\n".join(["if True:"] * is_indented + code))
    except SyntaxError as error:
        origin = Origin(file, max((error.lineno or 1) - is_indented, 1))
        raise error_at(origin, error.msg + _likely_cause(first, origin.text)) from None
    except (RecursionError, MemoryError):
        raise ScriptError(f"{file} is nested over {MAX_NESTING} deep") from None
    except ValueError as error:
        raise ScriptError(f"{file} is not source text: {error}") from None
    ast.increment_lineno(tree, -is_indented)
    wrapper = tree.body[0] if is_indented else None
    statements = [*wrapper.body, *tree.body[1:]] if isinstance(wrapper, ast.If) else tree.body
    for statement in statements:
        if _is_too_deep(statement):
            origin = Origin(file, statement.lineno)
            raise error_at(origin, f"the code is nested over {MAX_NESTING} deep")
    return statements


def _inside_fences(lines: list[str]) -> list[str]:
    """In Markdown, all that is outside the code fences is prose."""
    is_fence = [line.lstrip().startswith(("```", "~~~")) for line in lines]
    # With a fence missing, there is no telling which side is the code.
    has_prose = any(is_fence) and sum(is_fence) % 2 == 0
    kept, is_inside = [], False
    for line, flips in zip(lines, is_fence, strict=True):
        is_inside ^= flips
        kept.append("" if flips or (has_prose and not is_inside) else line)
    return kept


def _without_prompts(lines: list[str]) -> list[str]:
    """In a session at Python's prompt, a line without one is output."""
    if not next(filter(str.strip, lines), "").lstrip().startswith(">>>"):
        return lines
    return [line[found.end() :] if (found := _PROMPT.match(line)) else "" for line in lines]


def _likely_cause(first_line: str, failed_line: str) -> str:
    if "graph(%" in first_line + failed_line:
        return ". This is a printed graph, which from_torchscript reads"
    start = _FIRST_STATEMENT.search(first_line)
    if start and (prefix := first_line[: start.start()].strip()):
        return f". Remove the prefix `{prefix[:60]}` from each line"
    return ""


def _is_too_deep(statement: ast.stmt) -> bool:
    level: list[ast.AST] = [statement]
    for _ in range(MAX_NESTING):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return bool(level)
