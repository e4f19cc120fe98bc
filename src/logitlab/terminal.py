"""Make printing work on every terminal."""

import io
import sys


def print_any_character() -> None:
    """Print an escape code for a character that the terminal's code page lacks.

    A class may be named "≥50", which Windows-1252 cannot write, and Python would raise an error.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
