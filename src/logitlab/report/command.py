"""The report ends with a command that reproduces the run, when pasted in the project's folder."""

from pathlib import Path

from logitlab.config import Settings
from logitlab.errors import override, shell_word


def command_to_reproduce(settings: Settings, root: Path, is_clone: bool) -> str:
    """Spell out every setting, even an empty one, so that it does not matter what `conf/` holds.

    The data are named by `data.path` and not as a FILE, which also finds a sample before `data/`
    is filled.
    """
    values = settings.flat()
    values["data.path"] = path_from(root, Path(values["data.path"]))
    target = values.pop("data.target")

    words = [program(is_clone), "run", shell_word(f"--target={target}"), "data=blank"]
    for key, value in values.items():
        if isinstance(value, dict):
            value = _as_pairs(value) or None
        words.append(override(key, value))
    return " ".join(words)


def program(is_clone: bool) -> str:
    """Name the program as the manual does. In a clone, it is only on the path that uv sets."""
    return "uv run logitlab" if is_clone else "logitlab"


def path_from(root: Path, path: Path) -> str:
    """Spell a path inside the project from its root, so that it also holds in another clone."""
    if path.is_relative_to(root.absolute()):
        path = path.relative_to(root.absolute())
    return path.as_posix()


def _as_pairs(by_column: dict[str, object]) -> list[str]:
    """Spell a setting by column as a list of "column=value", which suits any column's name."""
    pairs = []
    for column, value in by_column.items():
        items = value if isinstance(value, list) else [value]
        pairs += [f"{column}={item}" for item in items]
    return pairs
