"""The report ends with the command that reproduces the run."""

from pathlib import Path

from logitlab.config import Settings
from logitlab.errors import override, shell_word

# For these settings null is a choice, which differs from their default.
NULL_IS_A_CHOICE = ("optimizer.batch_size",)


def command_to_reproduce(settings: Settings) -> str:
    """Spell out every setting, so that it does not matter what `conf/` holds by then."""
    values = settings.flat()
    file_name = Path(values.pop("data.path")).name
    target = values.pop("data.target")

    words = ["logitlab run", shell_word(file_name), "--target", shell_word(target)]
    for key, value in values.items():
        if value not in (None, [], {}) or key in NULL_IS_A_CHOICE:
            words.append(override(key, _as_pairs(value) if isinstance(value, dict) else value))
    return " ".join(words)


def _as_pairs(by_column: dict[str, object]) -> list[str]:
    """Spell a setting by column as a list of "column=value", which suits any column's name."""
    pairs = []
    for column, value in by_column.items():
        items = value if isinstance(value, list) else [value]
        pairs += [f"{column}={item}" for item in items]
    return pairs
