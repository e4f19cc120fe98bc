"""The whole query gives the columns of `input`, and then those that `predict` adds."""

from logitlab.errors import UserError, override, quoted
from logitlab.scoring.model import Model
from logitlab.scoring.sql.dialects import Dialect
from logitlab.scoring.sql.flags import has_score, without_first_separator
from logitlab.scoring.sql.formula import case, joined
from logitlab.scoring.sql.probabilities import prediction_of, probabilities_of
from logitlab.scoring.sql.query import Query
from logitlab.scoring.sql.steps import Steps


def scoring_query(model: Model, dialect: Dialect) -> str:
    """Write one SELECT that scores the table `input`. Raise a UserError if that cannot be done."""
    classes = model.data.classes
    score_names = ["prediction", *(f"probability_{label}" for label in classes)]
    _require_no_free_text(model)
    _require_distinct_names(model, dialect, [*score_names, "flags"])

    query = Query(dialect)
    steps = Steps(query, model)
    probabilities = probabilities_of(query, model.classifier, steps.logits())
    prediction = prediction_of(query, probabilities, classes, model.threshold)
    step_flags = query.let_joined("flags", steps.step_flags)
    cell_flags = query.let_joined("flags", steps.cell_flags)
    is_scored = query.let("is_scored", has_score(cell_flags))

    scores = zip(score_names, [prediction, *probabilities], strict=True)
    outputs = {name: case((is_scored, score)) for name, score in scores}
    outputs["flags"] = without_first_separator(joined([step_flags, cell_flags]))
    return query.sql(outputs)


def _require_no_free_text(model: Model) -> None:
    names = [column.name for column in model.data.columns if column.kind == "text"]
    if names:
        raise UserError(
            f"SQL cannot express the free text in column {quoted(names)}. Train with "
            f"{override('data.exclude', names)}, or score with `logitlab predict`."
        )


def _require_distinct_names(model: Model, dialect: Dialect, added_names: list[str]) -> None:
    """Refuse two columns that would have one name in the query's result."""
    name_by_key: dict[str, str] = {}
    for name in [*(column.name for column in model.data.columns), *added_names]:
        key = dialect.name_key(name)
        if key in name_by_key:
            raise UserError(
                f'The query would have the columns "{name_by_key[key]}" and "{name}", which '
                f"{dialect.title} cannot tell apart. Rename the column or the class in the "
                "training data, and train again."
            )
        name_by_key[key] = name
