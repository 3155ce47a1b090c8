"""A program that minifuser itself interprets: a script, a printed graph or an exported function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from minifuser.ir import Origin, TensorType


class Interpreted:
    """It sees nothing but its arguments and its parameters, so it needs no sandbox."""

    def __init__(
        self, name: str, signature: inspect.Signature, origin: Origin, parameters: dict[str, Any]
    ) -> None:
        self.__name__, self.__signature__ = name, signature
        self.origin, self.parameters = origin, parameters

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.run(self.parameters, *args, **kwargs)

    def run(self, parameters: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> Any:
        """While tracing, both the parameters and the arguments are stand-ins."""
        raise NotImplementedError

    @property
    def input_types(self) -> list[TensorType | None]:
        """For each argument, its type if the program itself says it."""
        raise NotImplementedError

    def made_up_arguments(self, make: Callable[[TensorType], Any]) -> list[Any] | None:
        """Arguments of the types that it asks for, or None if it does not say them all."""
        types = self.input_types
        return [make(type) for type in types if type] if all(types) else None

    @property
    def parameter_names(self) -> list[str]:
        raise NotImplementedError
