"""A query ranks a row's pushes by the rules of `scoring/reasons.py`, and with its slopes."""

from sqlglot import exp

from logitlab.scoring.reasons import SMALLEST_PUSH, Reasons
from logitlab.scoring.sql.formula import Formula, case, formula, greatest, switch, total
from logitlab.scoring.sql.steps import Steps


def reasons_of(steps: Steps, reasons: Reasons, prediction: Formula) -> list[Formula]:
    """Return a formula for each of the reasons' headings. It is empty text for no reason."""
    query = steps.query
    pushes = _pushes(steps, reasons, prediction)
    names = []
    for _ in reasons.headings[: len(pushes)]:
        highest = query.let("highest", greatest(pushes))
        # The earlier column wins a tie, because CASE takes the first branch that holds.
        branches = [
            (push >= highest - SMALLEST_PUSH, case((push > SMALLEST_PUSH, at), otherwise=-1))
            for at, push in enumerate(pushes)
        ]
        strongest = query.let("strongest", case(*branches))
        names.append(query.let("reason", switch(strongest, enumerate(reasons.columns), "")))
        pushes = [
            query.let("push", case((strongest.equals(at), 0.0), otherwise=push))
            for at, push in enumerate(pushes)
        ]
    return names + [formula("")] * (len(reasons.headings) - len(names))


def _pushes(steps: Steps, reasons: Reasons, prediction: Formula) -> list[Formula]:
    """Return each column's push toward the event, or else toward the predicted class."""
    query = steps.query
    classes = reasons.model.data.classes
    predicted = query.let("predicted", prediction)

    def toward(target: int, is_shared: bool) -> list[Formula]:
        slopes = reasons.slopes(target, is_shared)
        return [
            steps.weighted(-mean, slopes[:, [column]].toarray().ravel()).cast("DOUBLE")
            for column, mean in enumerate((reasons.terms.means @ slopes).tolist())
        ]

    def named(is_shared: bool) -> list[Formula]:
        if len(classes) == 2:
            return [query.let("push", push) for push in toward(1, is_shared)]
        by_class = [toward(target, is_shared) for target in range(len(classes))]
        return [
            query.let("push", switch(predicted, zip(classes, of_column, strict=True)))
            for of_column in zip(*by_class, strict=True)
        ]

    own = named(is_shared=False)
    if reasons.model.shared_coefficients is None:
        return own
    shared = named(is_shared=True)
    is_tied = query.let("is_tied", (total(shared) - total(own)).apply(exp.Abs) < SMALLEST_PUSH)
    return [
        query.let("push", case((is_tied, if_tied), otherwise=if_not))
        for if_tied, if_not in zip(shared, own, strict=True)
    ]
