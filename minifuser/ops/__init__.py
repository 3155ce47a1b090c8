"""One record for each op, and what reads the records: the builder, lint and the interpreter."""

from minifuser.ops.builder import GraphBuilder, Var
from minifuser.ops.lint import lint

__all__ = ["GraphBuilder", "Var", "lint"]
