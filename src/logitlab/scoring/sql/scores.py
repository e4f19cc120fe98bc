"""The whole query gives the columns of `input`, and then those that `predict` adds.

It turns logits into probabilities as the model's strategy does, and never overflows.
"""

from itertools import combinations

import numpy as np
from sqlglot import exp

from logitlab.errors import UserError, override, quoted
from logitlab.model.strategies import Binary, OneVsOne, OneVsRest, Ordinal, Softmax, Strategy
from logitlab.scoring.model import Model
from logitlab.scoring.reasons import Reasons
from logitlab.scoring.sql.dialects import Dialect
from logitlab.scoring.sql.formula import Formula, case, formula, greatest, joined, total
from logitlab.scoring.sql.query import Query, has_score, without_first_separator
from logitlab.scoring.sql.reasons import reasons_of
from logitlab.scoring.sql.steps import Steps

# PostgreSQL stops if exp(x) overflows or underflows. This limit moves a probability by 1e-304.
LARGEST_EXPONENT = 700.0
# The coupling squares its probabilities, and they must not underflow either.
LARGEST_PAIRWISE_LOGIT = 100.0


def scoring_query(model: Model, dialect: Dialect, reasons: Reasons | None = None) -> str:
    """Write one SELECT that scores the table `input`. Raise a UserError if that cannot be done."""
    classes = model.data.classes
    score_names = ["prediction", *(f"probability_{label}" for label in classes)]
    if model.scorecard:
        score_names.append("score")
    _require_no_free_text(model)
    headings = reasons.headings if reasons else []
    _require_distinct_names(model, dialect, [*score_names, "flags", *headings])

    query = Query(dialect)
    steps = Steps(query, model)
    if scale := model.scorecard:
        points = [steps.score(scale.points(np.array(model.coefficients)))]
        logits = [query.let("logit", (formula(scale.offset) - points[0]) / scale.factor)]
    else:
        points, logits = [], steps.logits()
    probabilities = _probabilities_of(query, model.classifier, logits)
    prediction = _prediction_of(query, probabilities, classes, model.threshold)
    step_flags = query.let_joined("flags", steps.step_flags)
    cell_flags = query.let_joined("flags", steps.cell_flags)
    is_scored = has_score(cell_flags)
    if steps.lacks_offset is not None:
        is_scored &= ~steps.lacks_offset
    is_scored = query.let("is_scored", is_scored)

    scores = zip(score_names, [prediction, *probabilities, *points], strict=True)
    outputs = {name: case((is_scored, score)) for name, score in scores}
    outputs["flags"] = without_first_separator(joined([step_flags, cell_flags]))
    if reasons:
        for heading, reason in zip(headings, reasons_of(steps, reasons, prediction), strict=True):
            outputs[heading] = case((is_scored, reason))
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


def _probabilities_of(query: Query, strategy: Strategy, logits: list[Formula]) -> list[Formula]:
    """Return each class's probability."""
    if isinstance(strategy, Binary):
        (logit,) = logits
        return [query.let("probability", _sigmoid(z)) for z in (-logit, logit)]
    if isinstance(strategy, Softmax):
        return _softmax(query, logits)
    if isinstance(strategy, OneVsRest):
        return _softmax(query, [query.let("log_chance", _log_sigmoid(z)) for z in logits])
    if isinstance(strategy, Ordinal):
        above = [query.let("above", _sigmoid(z)) for z in logits]
        below = [query.let("below", _sigmoid(-z)) for z in logits]
        # This is sigmoid(u) - sigmoid(v), in a form that keeps its digits where both are near 1.
        between = [above[k] * below[k + 1] - below[k] * above[k + 1] for k in range(len(above) - 1)]
        return [query.let("probability", p) for p in (below[0], *between, above[-1])]
    if isinstance(strategy, OneVsOne):
        coupled = _shares(query, _coupled(query, logits, strategy.classes))
        return _shares(query, [p.clip(strategy.SMALLEST_PROBABILITY, None) for p in coupled])
    raise UserError(
        f'SQL cannot express the strategy "{strategy.name}". Score with `logitlab predict`.'
    )


def _prediction_of(
    query: Query, probabilities: list[Formula], classes: list[str], threshold: float
) -> Formula:
    """Of two classes it is the event from the threshold up. Of more, it is the likeliest."""
    if len(classes) == 2:
        return case((probabilities[1] >= threshold, classes[1]), otherwise=classes[0])
    highest = query.let("highest", greatest(probabilities))
    is_highest = [probability.equals(highest) for probability in probabilities]
    return case(*zip(is_highest, classes, strict=True))


def _exp(z: Formula, limit: float = LARGEST_EXPONENT) -> Formula:
    return z.clip(-limit, limit).apply(exp.Exp)


def _sigmoid(z: Formula, limit: float = LARGEST_EXPONENT) -> Formula:
    return formula(1.0) / (_exp(-z, limit) + 1.0)


def _log_sigmoid(z: Formula) -> Formula:
    return z.clip(None, 0.0) - (_exp(-z.apply(exp.Abs)) + 1.0).apply(exp.Ln)


def _softmax(query: Query, logits: list[Formula]) -> list[Formula]:
    highest = query.let("highest", greatest(logits))
    return _shares(query, [_exp(z - highest) for z in logits])


def _shares(query: Query, weights: list[Formula]) -> list[Formula]:
    weights = [query.let("weight", weight) for weight in weights]
    whole = query.let("total", total(weights))
    return [query.let("probability", weight / whole) for weight in weights]


def _coupled(query: Query, logits: list[Formula], classes: int) -> list[Formula]:
    """Solve (Q + 1) x = 1 for the matrix Q of `model/coupling.py`, by Gaussian elimination.

    The matrix is symmetric, so only the cells on and above its diagonal are kept.
    """
    pairs = list(combinations(range(classes), 2))
    r = {}  # r[i, j] is the probability of class i against class j
    for (earlier, later), z in zip(pairs, logits, strict=True):
        r[later, earlier] = _sigmoid(z, LARGEST_PAIRWISE_LOGIT)
        r[earlier, later] = _sigmoid(-z, LARGEST_PAIRWISE_LOGIT)
    A = {(i, j): query.let("cell", formula(1.0) - r[i, j] * r[j, i]) for i, j in pairs}
    for j in range(classes):
        squares = [r[i, j] * r[i, j] for i in range(classes) if i != j]
        A[j, j] = query.let("cell", total([1.0, *squares]))

    x = [formula(1.0)] * classes
    for pivot in range(classes):
        for i in range(pivot + 1, classes):
            factor = A[pivot, i] / A[pivot, pivot]
            x[i] = query.let("solution", x[i] - factor * x[pivot])
            for j in range(i, classes):
                A[i, j] = query.let("cell", A[i, j] - factor * A[pivot, j])
    for i in reversed(range(classes)):
        known_part = total([A[i, j] * x[j] for j in range(i + 1, classes)])
        x[i] = query.let("solution", (x[i] - known_part) / A[i, i])
    return x
