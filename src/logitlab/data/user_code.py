"""Read a user's Python file: find its functions, and point to the user's line when one fails.

`FeatureFile` examines the file that `features.file` names without running it.
"""

import ast
import inspect
import tokenize
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from logitlab.errors import UserError


@dataclass(frozen=True)
class FeatureFile:
    """These are the user's file and the chosen functions. The file is read only if it is needed."""

    root: Path  # of the project
    setting: str  # features.file
    names: list[str]  # features.derived

    @property
    def path(self) -> Path:
        return self.root / Path(self.setting).expanduser()

    @property
    def shown_as(self) -> str:
        """Name the file for messages and for the model, which keeps no path of this machine."""
        setting = Path(self.setting)
        return setting.name if setting.is_absolute() else setting.as_posix()

    @cached_property
    def code(self) -> str:
        if not self.path.is_file():
            raise UserError(
                f"features.derived needs the file {self.setting}, which does not exist. "
                "Write the functions there, or name their file with features.file."
            )
        with (
            pointing_to_line(str(self.path), self.shown_as, "The file could not be read"),
            tokenize.open(self.path) as file,
        ):
            return file.read()

    @cached_property
    def _tree(self) -> ast.Module:
        code = self.code
        with pointing_to_line(self.shown_as, self.shown_as, "The file could not be loaded"):
            return ast.parse(code, self.shown_as)

    def defined_names(self) -> list[str]:
        """List the chosen functions, and then the file's other ones."""
        statements = self._tree.body if self.path.is_file() else []
        defined = [node.name for node in statements if isinstance(node, ast.FunctionDef)]
        return list(dict.fromkeys([*self.names, *defined]))

    def words(self) -> set[str]:
        """Return the strings and attributes in the chosen functions, and in whatever they use."""
        words = set()
        used = set(self.names)
        arguments = {node.arg for node in ast.walk(self._tree) if isinstance(node, ast.arg)}
        unread = list(self._tree.body)
        while reached := [statement for statement in unread if _defines(statement) & used]:
            unread = [statement for statement in unread if statement not in reached]
            for node in (node for statement in reached for node in ast.walk(statement)):
                if isinstance(node, ast.Name):
                    used.add(node.id)
                elif isinstance(node, ast.Attribute) and ast.unparse(node.value) in arguments:
                    words.add(node.attr)  # as in rows.age, but not in pd.cut
                elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                    words.add(node.value)
        return words

    def require_self_contained(self) -> None:
        """Refuse an import of the project's other code, of which the model would keep no copy."""
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Import):
                modules = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                modules = ["." * node.level + (node.module or "")]
            else:
                continue
            for module in modules:
                if self._is_in_project(module.partition(".")[0]):
                    raise UserError(
                        f'{self.shown_as}, line {node.lineno}: "{module}" is part of the project, '
                        "and a model keeps only this one file. Move the code that you need into it."
                    )

    def _is_in_project(self, package: str) -> bool:
        if package == "logitlab":
            return False
        folders = (self.path.parent, self.root, self.root / "src")
        files = (f"{package}.py", f"{package}/__init__.py")
        return not package or any((folder / file).is_file() for folder in folders for file in files)


def _defines(statement: ast.stmt) -> set[str]:
    """Return the names that a statement at the top of the file defines."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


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
