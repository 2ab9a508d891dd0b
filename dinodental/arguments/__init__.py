"""Each command's arguments, declared once: a dataclass gives both the Python function and the command its signature.

Nothing here imports torch, so that ``--help`` answers at once.
"""

import os
import reprlib
import warnings
from collections.abc import Callable
from functools import cache, wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Any

from dinodental.errors import UserError, suggestion


def _plain(value: Any) -> Any:
    """NumPy's scalars as Python's, and any path-like object as a ``Path``."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, os.PathLike):
        return Path(value)
    return value.item() if getattr(value, "shape", None) == () else value


def _checker(function: str, parameter: Parameter) -> Callable[[Any], None]:
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    annotation = Any if parameter.annotation is Parameter.empty else parameter.annotation
    adapter = TypeAdapter(annotation, config=ConfigDict(strict=True, arbitrary_types_allowed=True))

    def check(value: Any) -> None:
        try:
            adapter.validate_python(_plain(value))
        except ValidationError as error:
            wanted = dict.fromkeys(
                e["msg"].removeprefix("Input should be ") for e in error.errors() if "be" in e["msg"]
            )
            shown = " ".join(reprlib.repr(value).split())
            raise UserError(
                f"{function}(): {parameter.name} should be {' or '.join(wanted)}, and is {shown}."
            ) from None

    return check


def checked[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Makes an argument that does not fit its annotation a ``UserError``, and keeps the libraries' warnings inside."""
    expected, name = signature(function), function.__name__
    checker = cache(lambda keyword: _checker(name, expected.parameters[keyword]))

    @wraps(function)
    def call(*positional: P.args, **named: P.kwargs) -> R:
        for keyword in named.keys() - expected.parameters.keys():
            raise UserError(f"{name}(): has no argument {keyword}.{suggestion(keyword, expected.parameters)}")
        try:
            given = expected.bind(*positional, **named).arguments
        except TypeError as error:
            raise UserError(f"{name}(): {error}.") from None
        for keyword, value in given.items():
            checker(keyword)(value)
        with warnings.catch_warnings(action="ignore"):  # ours go through `console.warn`
            return function(*positional, **named)

    return call


def takes[**P, A, R](arguments: Callable[P, A]) -> Callable[[Callable[[A], R]], Callable[P, R]]:
    """Lets a function of one dataclass be called with that dataclass's fields, which are checked."""

    def decorate(function: Callable[[A], R]) -> Callable[P, R]:
        @wraps(function)
        def call(*positional: P.args, **named: P.kwargs) -> R:
            return function(arguments(*positional, **named))

        returned = signature(function).return_annotation
        call.__signature__ = signature(arguments).replace(return_annotation=returned)  # type: ignore[attr-defined]
        return checked(call)

    return decorate
