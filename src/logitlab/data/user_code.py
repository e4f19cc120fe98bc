"""Find the functions in a user's file, and point to the user's line when one of them fails."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from logitlab.errors import UserError


def public_functions(namespace: Mapping[str, Any], module: str) -> dict[str, Callable[..., Any]]:
    """Tell the user's functions from their helpers, constants and classes, and from imports."""
    functions = {}
    for name, value in namespace.items():
        if name.startswith("_") or not callable(value):
            continue
        function = inspect.unwrap(value)
        if inspect.isfunction(function) and function.__module__ == module:
            functions[name] = value
    return functions


def first_line(function: Callable[..., Any]) -> int:
    """Return the number of the line on which a function starts."""
    return int(inspect.unwrap(function).__code__.co_firstlineno)


@contextmanager
def pointing_to_line(
    file: str,
    shown_as: str,
    what_happened: str,
    advice: str = "Correct the code there, and run again.",
) -> Iterator[None]:
    """Replace any error by a message that names the last line that ran in the user's file."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == file]
        reason = str(error)
        if isinstance(error, SyntaxError) and error.filename == file:
            lines.append(error.lineno)
            reason = error.msg
        place = f"{shown_as}, line {lines[-1]}" if lines else shown_as
        raise UserError(
            f"{place}: {what_happened}. {type(error).__name__}: {reason}\n{advice}"
        ) from None
