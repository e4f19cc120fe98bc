"""Where the page has no room for every class, it keeps those that the model serves worst."""

import numpy as np

from logitlab.analysis.evaluation.assessment import Assessment

MOST_CONFUSIONS = 15  # a longer list would not be read at a glance


def recall_by_class(assessment: Assessment) -> dict[str, float]:
    """Return the recall of each class that the scored rows hold, the lowest first."""
    scores = assessment.scores
    class_sizes = scores.confusion.sum(axis=1)
    recalls = {
        label: scores.metric_of_class("recall", label).value
        for label, size in zip(assessment.model.data.classes, class_sizes, strict=True)
        if size > 0
    }
    return dict(sorted(recalls.items(), key=lambda item: item[1]))


def worst_classes(assessment: Assessment, most: int) -> list[str]:
    """Return all classes, or as many as there is room for, in the model's order."""
    classes = assessment.model.data.classes
    if len(classes) <= most:
        return classes
    worst = list(recall_by_class(assessment))[:most]
    return [label for label in classes if label in worst]


def note_on_classes(assessment: Assessment, most: int) -> str:
    """Say which classes `worst_classes` keeps. The note is empty if it keeps all."""
    class_count = len(assessment.model.data.classes)
    if class_count <= most:
        return ""
    shown = len(worst_classes(assessment, most))
    return f"Only {shown} of the {class_count} classes are shown: those with the lowest recall."


def commonest_confusions(assessment: Assessment) -> list[tuple[str, str, float]]:
    """Return the true class, the predicted class and the rows of the commonest mistakes."""
    classes = assessment.model.data.classes
    mistakes = assessment.scores.confusion.copy()
    np.fill_diagonal(mistakes, 0)
    largest_cells = np.argsort(-mistakes, axis=None, kind="stable")[:MOST_CONFUSIONS]
    pairs = [divmod(cell, len(classes)) for cell in largest_cells]
    return [
        (classes[true], classes[predicted], mistakes[true, predicted])
        for true, predicted in pairs
        if mistakes[true, predicted] > 0
    ]
