"""There are events enough for the number of parameters."""

from collections.abc import Iterator

from logitlab.checks.finding import Finding
from logitlab.recipe.design import Design


def check(design: Design) -> Iterator[Finding]:
    ratio = design.table.class_weights.min() / len(design.encoding.terms)
    yield Finding(
        "ok" if ratio >= 10 else "warning",
        f"The rarest class has {ratio:.1f} rows for each parameter.",
        "" if ratio >= 10 else "Use a penalty, fewer columns or more rows.",
        values={"events_per_parameter": ratio},
    )
