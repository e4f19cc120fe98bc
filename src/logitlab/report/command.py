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
    reference_levels = values.pop("data.reference")
    if reference_levels:
        pairs = [f"{column}={level}" for column, level in reference_levels.items()]
        values["data.reference"] = pairs

    words = ["logitlab run", shell_word(file_name), "--target", shell_word(target)]
    for key, value in values.items():
        if value not in (None, []) or key in NULL_IS_A_CHOICE:
            words.append(override(key, value))
    return " ".join(words)
