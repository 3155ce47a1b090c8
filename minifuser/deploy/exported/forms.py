"""How a program's arguments and result are made of its graph's inputs and outputs, as JSON.

    def f(x, p, mode): return {"y": x * p[0], "n": 3}

    p        {"kind": "list", "parts": [{"kind": "input", "index": 1}]}
    mode     {"kind": "literal", "text": "'fast'"}
    result   {"kind": "dict", "keys": ["'y'", "'n'"], "parts": [{"kind": "output", ...}, ...]}

A *form* is a `Recipe` of frontend/results.py, with nothing in it but data.
"""

from __future__ import annotations

import sys
from collections import namedtuple
from collections.abc import Mapping
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from minifuser.errors import FileFormatError
from minifuser.frontend.python.snapshot import Sort, Structure
from minifuser.frontend.results import Recipe
from minifuser.ir import Attributes
from minifuser.ops.library import read_arguments, write_arguments
from minifuser.ops.lint import check_signature
from minifuser.ops.views import VIEWS, View

Form = dict[str, Any]


def literal_text(item: Any) -> str:
    def refuse(part: Any) -> int:
        raise FileFormatError(f"a file cannot hold a {part.__class__.__name__}")

    return write_arguments([item], {}, refuse)


def literal_from(text: str) -> Any:
    (item,), _ = read_arguments(text, [])
    return item


def argument_form(structure: Structure, objects: list[Any], inputs: Mapping[int, int]) -> Form:
    """`inputs` gives the position among the graph's inputs of each slot that has one."""
    slot, sort, _, items = structure
    real = objects[slot]
    if slot in inputs:
        return {"kind": "input", "index": inputs[slot]}
    if isinstance(real, ModuleType):
        return {"kind": "module", "text": real.__name__}
    if sort is Sort.FIXED:
        return {"kind": "literal", "text": literal_text(real)}
    if sort is not Sort.CONTAINER or isinstance(real, set):
        raise FileFormatError(
            f"an argument is a {type(real).__name__}. Pass arrays and numbers, in tuples, lists or "
            "dicts, and bind the rest with functools.partial"
        )
    parts = [argument_form(item, objects, inputs) for item in items]
    if isinstance(real, dict):
        return {"kind": "dict", "keys": [*map(literal_text, real)], "parts": parts}
    return {"kind": "list" if isinstance(real, list) else "tuple", "parts": parts}


def result_form(recipe: Recipe, inputs: Mapping[int, int], ids: dict[Recipe, int]) -> Form:
    """Forms with the same `id` stand for one object, which the program returned twice."""
    form = _form(recipe, [result_form(part, inputs, ids) for part in recipe.parts], inputs)
    return form | {"id": ids.setdefault(recipe, len(ids))} if "parts" in form else form


def _form(recipe: Recipe, parts: list[Form], inputs: Mapping[int, int]) -> Form:
    match recipe.how, recipe.detail:
        case "output" | "scalar", index:
            return {"kind": recipe.how, "index": index}
        case "given", slot if slot in inputs:
            return {"kind": "input", "index": inputs[slot]}
        case "literal", np.generic() as number:
            return {
                "kind": "literal",
                "text": literal_text(number.item()),
                "keys": [literal_text(number.dtype)],
            }
        case "literal", item:
            return {"kind": "literal", "text": literal_text(item)}
        case "views", views:
            for view in views:
                attributes = {key: [*map(int, numbers)] for key, numbers in view.attributes.items()}
                parts = [
                    {"kind": "view", "text": view.kind, "attributes": attributes, "parts": parts}
                ]
            return parts[0]
        case "sequence", kind if hasattr(kind, "_fields"):
            return {
                "kind": "namedtuple",
                "text": kind.__name__,
                "keys": [*kind._fields],
                "parts": parts,
            }
        case "sequence", kind:
            return {"kind": kind.__name__, "parts": parts}
        case "dict", (_, keys):
            return {"kind": "dict", "keys": [*map(literal_text, keys)], "parts": parts}
        case "object", (kind, names) if kind is SimpleNamespace:
            return {"kind": "namespace", "keys": [*names], "parts": parts}
    what = {
        "object": "an object of its own class",
        "given": "a container that it was given, or an array that it only captured",
    }.get(recipe.how, "a view that only a library call can make")
    raise FileFormatError(f"it returns {what}. Return new arrays, in tuples, lists or dicts")


def recipe_for(form: Form, input_count: int, output_count: int, made: dict[int, Recipe]) -> Recipe:
    """Raises KeyError, TypeError or ValueError if the form makes no sense."""
    parts = (recipe_for(each, input_count, output_count, made) for each in form.get("parts", ()))
    recipe = _recipe(form, tuple(parts), input_count, output_count)
    return made.setdefault(form["id"], recipe) if "id" in form else recipe


def _recipe(form: Form, parts: tuple[Recipe, ...], input_count: int, output_count: int) -> Recipe:
    kind, keys = form["kind"], form.get("keys", [])
    if kind in ("dict", "namedtuple", "namespace") and len(keys) != len(parts):
        raise ValueError(f"a {kind} has {len(keys)} keys for {len(parts)} parts")
    match kind:
        case "input":
            return Recipe("given", range(input_count).index(form["index"]))
        case "output" | "scalar":
            return Recipe(kind, range(output_count).index(form["index"]))
        case "literal":
            item = literal_from(form["text"])
            return Recipe("literal", np.dtype(literal_from(keys[0])).type(item) if keys else item)
        case "module":  # Only compared with what a caller passes, so it is never imported.
            return Recipe("literal", sys.modules.get(form["text"]) or ModuleType(form["text"]))
        case "view":
            attributes = {key: (*map(int, numbers),) for key, numbers in form["attributes"].items()}
            check_signature(
                {op.name: op for op in VIEWS}[form["text"]], len(parts), Attributes(attributes)
            )
            return Recipe("views", (View(form["text"], attributes),), parts)
        case "namedtuple":
            return Recipe("sequence", namedtuple(form["text"], keys), parts)
        case "dict":
            return Recipe("dict", (dict, tuple(dict.fromkeys(map(literal_from, keys)))), parts)
        case "namespace":
            return Recipe("object", (SimpleNamespace, tuple(keys)), parts)
    return Recipe("sequence", list if kind == "list" else tuple, parts)
