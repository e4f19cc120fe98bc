"""Mistakes that the user can mend, and the wording that their messages share."""

import errno
import json
import re
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path


class UserError(ValueError):
    """Says what is wrong, where, and what to do. The command line prints it and exits with 2."""


def exit_status(command: Callable[[], None]) -> int:
    """Run a command. What the user can mend gets a message and status 2, not a traceback."""
    try:
        command()
    except UserError as error:
        print(error, file=sys.stderr)
        return 2
    except OSError as error:
        print(_explained(error), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def is_disk_full(error: BaseException) -> bool:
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
    """The first few items, separated by commas."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def quoted(names: Iterable[object], most: int = 8) -> str:
    return listing((f'"{name}"' for name in names), most)


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def suggestion(name: str, choices: Sequence[str]) -> str:
    close = get_close_matches(name, choices, n=1)
    return f'Did you mean "{close[0]}"?' if close else f"The choices are {quoted(choices, 20)}."


def override(key: str, value: object) -> str:
    """A setting that can be pasted into a shell: quoted once for Hydra and once for the shell."""
    word = f"{key}={hydra_value(value)}"
    return word if re.fullmatch(r"[\w.=,-]+", word, re.ASCII) else shell_word(word)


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


def hydra_value(text: object) -> str:
    """Write a value so that Hydra's override grammar reads it back unchanged."""
    if isinstance(text, list):
        return f"[{','.join(map(hydra_value, text))}]"
    if not isinstance(text, str):
        return json.dumps(text)
    plain = re.fullmatch(r"[A-Za-z_][\w.-]*|-?[1-9]\d*|0", text, re.ASCII)
    if plain and text.lower() not in {"true", "false", "null", "nan", "inf"}:
        return text
    # Hydra takes backslashes literally, except before a quote or an interpolation.
    text = re.sub(r'(\\*)("|\$\{)', r"\1\1\\\2", text)
    return '"' + re.sub(r"(\\+)$", r"\1\1", text) + '"'
