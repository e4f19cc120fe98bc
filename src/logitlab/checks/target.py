"""The outcome is discrete, and every class has rows enough to learn from."""

from collections.abc import Iterator

from logitlab.checks.finding import Finding
from logitlab.errors import listing
from logitlab.recipe.design import Design

FEWEST_ROWS = 5


def check(design: Design) -> Iterator[Finding]:
    schema = design.table.schema
    counts = dict(zip(schema.classes, design.table.class_weights.tolist(), strict=True))
    described = listing(f'"{label}" ({count:g})' for label, count in counts.items())
    usable = len(counts) > 1 and min(counts.values()) >= FEWEST_ROWS
    need = f"A model needs two or more classes, each of at least {FEWEST_ROWS} rows."
    yield Finding(
        "ok" if usable else "error",
        f'Column "{schema.target}" has the classes {described}.',
        "" if usable else need,
        [schema.target],
        {"class_counts": counts},
    )
