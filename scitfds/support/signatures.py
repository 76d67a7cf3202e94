"""Public functions whose keywords are declared once, as the fields of a dataclass."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
Given = TypeVar("Given")
R = TypeVar("R")


def called_with(declared: Callable[P, Given]) -> Callable[[Callable[[Given], R]], Callable[P, R]]:
    """For a function of one dataclass. Users, `help` and type checkers see the fields instead."""

    def decorate(function: Callable[[Given], R]) -> Callable[P, R]:
        result = inspect.signature(function).return_annotation
        signature = inspect.signature(declared).replace(return_annotation=result)

        @functools.wraps(function, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{function.__name__}() {error}") from None
            return function(declared(*args, **kwargs))

        vars(call)["__signature__"] = signature
        call.__annotations__ = {name: p.annotation for name, p in signature.parameters.items()}
        call.__annotations__["return"] = result
        return call

    return decorate
