"""Report mistakes that the user can mend, in wording that all messages share."""

import errno
import json
import re
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

USER_ERROR_STATUS = 2  # argparse uses the same status for a wrong command line
INTERRUPTED_STATUS = 130  # shells report this for a program that Ctrl+C ended
MOST_CHOICES = 20  # a longer list would bury the message
# Hydra reads a name or a whole number without quotes, and gives back the same text.
PLAIN_FOR_HYDRA = re.compile(r"[A-Za-z_][\w.-]*|-?[1-9]\d*|0", re.ASCII)
HYDRA_KEYWORDS = {"true", "false", "null", "nan", "inf"}
# Hydra takes such a name as part of a key. A dot would start a further level.
HYDRA_KEY = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)


class UserError(ValueError):
    """The message says what is wrong, where, and what to do. The command line prints it alone."""


class CellError(UserError):
    """The message quotes cells, and only the terminal may show it."""

    def __init__(self, message: str, without_cells: str) -> None:
        super().__init__(message, without_cells)  # Pickle rebuilds an error from these.
        self.message = message
        self.without_cells = without_cells

    def __str__(self) -> str:
        return self.message


def exit_status(command: Callable[[], None]) -> int:
    """Run a command. What the user can mend gets a message and status 2, not a traceback."""
    try:
        command()
    except UserError as error:
        print(error, file=sys.stderr)
        return USER_ERROR_STATUS
    except OSError as error:
        print(_explained(error), file=sys.stderr)
        return USER_ERROR_STATUS
    except KeyboardInterrupt:
        return INTERRUPTED_STATUS
    return 0


def is_disk_full(error: BaseException) -> bool:
    """Say whether a write failed for lack of space, of quota, or of a larger file size limit."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _explained(error: OSError) -> str:
    path = error.filename2 or error.filename  # a copy or a rename names its target second
    reason = str(error.strerror or error)
    if not is_disk_full(error):
        return f"{path}: {reason}" if path else reason
    place = path or f"{Path.cwd()} or {tempfile.gettempdir()}"
    return (
        f"Cannot write to {place}: {reason}. Free some space there and run again. "
        "To move temporary files to another disk, set the variable TMPDIR."
    )


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join the first few items with commas, as in "a, b and 3 more"."""
    words = [str(item) for item in items]
    text = ", ".join(words[:most])
    if len(words) > most:
        text += f" and {len(words) - most} more"
    return text


def quoted(names: Iterable[object], most: int = 8) -> str:
    """List the first few names, each in double quotes."""
    return listing((f'"{name}"' for name in names), most)


def counted(number: float, noun: str) -> str:
    """Put a number before a noun, as in "1 row" and "1,200 rows"."""
    ending = "" if number == 1 else "s"
    return f"{number:,.0f} {noun}{ending}"


def suggestion(name: str, choices: Sequence[str]) -> str:
    """Offer the choice that is nearest to a misspelt name, or list them if none is near."""
    nearest = get_close_matches(name, choices, n=1)
    if nearest:
        return f'Did you mean "{nearest[0]}"?'
    return f"The choices are {quoted(choices, MOST_CHOICES)}."


def override(key: str, value: object) -> str:
    """Write a setting that can be pasted into a shell, quoted for Hydra and then for the shell."""
    word = f"{key}={hydra_value(value)}"
    is_safe_in_any_shell = re.fullmatch(r"[\w.=,-]+", word, re.ASCII)
    return word if is_safe_in_any_shell else shell_word(word)


def overrides_adding(
    key: str, in_force: dict[str, list[str]], additions: dict[str, list[str]]
) -> dict[str, str]:
    """Write, for each column, the setting that adds to its list under `key`, and keeps the rest.

    If Hydra cannot take some name as a key, every column gets one whole list of "column=value".
    """
    merged = dict(in_force)
    for name, tokens in additions.items():
        merged[name] = list(dict.fromkeys([*merged.get(name, []), *tokens]))
    if all(HYDRA_KEY.fullmatch(name) for name in merged):
        return {name: override(f"{key}.{name}", merged[name]) for name in additions}
    pairs = [f"{name}={token}" for name, tokens in merged.items() for token in tokens]
    return dict.fromkeys(additions, override(key, pairs))


def shell_word(text: str) -> str:
    """Quote text so that this platform's shell passes it on unchanged, as one argument."""
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.fullmatch(r"[\w.=:/\\+-]+", text):
        return text
    # cmd.exe expands %NAME% even between quotes, so each % stands outside them, behind a caret.
    parts = text.split("%") if text.count("%") > 1 else [text]
    return "^%".join(map(_in_windows_quotes, parts))


def _in_windows_quotes(text: str) -> str:
    """Double each quote, since cmd.exe would take one behind a backslash as the closing quote."""
    text = re.sub(r'(\\+)(?="|\Z)', r"\1\1", text)  # backslashes are special only before a quote
    return '"' + text.replace('"', '""') + '"'


def hydra_value(value: object) -> str:
    """Write a value so that Hydra's override grammar reads it back unchanged."""
    if isinstance(value, list):
        return f"[{','.join(map(hydra_value, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    if PLAIN_FOR_HYDRA.fullmatch(value) and value.lower() not in HYDRA_KEYWORDS:
        return value
    # Hydra takes backslashes literally, except before a quote or the ${ of an interpolation.
    # There they are doubled, and one more escapes the quote or the ${ itself.
    escaped = re.sub(r'(\\*)("|\$\{)', r"\1\1\\\2", value)
    escaped = re.sub(r"(\\+)$", r"\1\1", escaped)  # these stand before the closing quote
    return f'"{escaped}"'
