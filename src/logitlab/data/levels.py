"""Find the levels of a category, and the classes of the target."""

import re
from dataclasses import dataclass

import numpy as np

from logitlab.data.formats.raw_table import MISSING_ANYWHERE, tidy
from logitlab.data.labels import (
    AFFIRMING,
    DENYING,
    MISSING,
    affirming_label,
    as_labels,
    as_text,
    by_label,
    commonest_first,
    find_label,
    in_order,
    label_key,
)
from logitlab.data.roles import CLASSES_OF_A_TRIAL, read_weights
from logitlab.data.schema import Column, Schema
from logitlab.data.table import has_enough_subjects
from logitlab.data.training_file import TrainingFile
from logitlab.errors import UserError, listing, suggestion

# A spelling with fewer rows than this may be a slip, and a value with fewer may name a person.
FEWEST_COMMON_ROWS = 5
# Messages are logged, so they offer only values that have this share of the rows as well.
SMALLEST_SHARE_TO_OFFER = 0.05
_GENOTYPE = re.compile(r"(([a-z])[/|]?\2)+")  # the key of Aa, A/a or AaBb
_SHORT_CODE = re.compile("[A-Z]{2,5}")
_NOT_CODES = AFFIRMING | DENYING | {"male"}

Spellings = dict[str, dict[str, int]]  # by label, the rows of each of its spellings


@dataclass(frozen=True)
class Labels:
    """The labels of one column."""

    rows: dict[str, int]  # in the labels' order, each under its commonest spelling
    exact: bool  # whether letter case and final zeros tell them apart


def infer_category(file: TrainingFile, name: str) -> Column | str:
    """Describe a column as a category, or say why it can be no predictor."""
    labels = _labels(file, name, "data_quality")
    levels = list(labels.rows)
    if not levels:
        return "empty"
    if labels.rows[levels[0]] == len(file.cells.frame):
        return "constant"
    reference = None
    if name in file.data.reference:
        complaint = f'{file.cells.source}: Column "{name}" has no level'
        reference = _chosen(labels, file.data.reference[name], complaint)
    elif len(levels) == 2 and affirming_label(*levels) == levels[0]:
        reference = levels[1]
    elif len(levels) == 1 and len(file.cells.frame) - labels.rows[levels[0]] >= FEWEST_COMMON_ROWS:
        reference = MISSING  # This is a tick box, whose odds ratio must be that of ticking.
    return Column(
        name=name, kind="category", levels=levels, reference=reference, exact=labels.exact
    )


def infer_outcome(file: TrainingFile) -> Schema:
    """Return a schema that has the target's classes, and no predictors yet."""
    data = file.data
    classes, others = (CLASSES_OF_A_TRIAL, []) if data.trials else _classes(file)
    return Schema(
        target=data.target,
        classes=classes,
        others=others,
        ordered=bool(data.order),
        columns=[],
        missing=data.missing,
        weight=data.weight,
        trials=data.trials,
        group=data.group,
        strata=data.strata,
        width=None if data.header else file.cells.frame.shape[1],
        target_missing=data.missing_in.get(data.target, []),
    )


def _classes(file: TrainingFile) -> tuple[list[str], list[str]]:
    """Return the target's classes, and the labels that make up the first if it merges several."""
    data = file.data
    labels = _labels(file, data.target, "target")
    if data.order:
        return _in_given_order(file, labels, data.order), []
    event = None
    if data.positive is not None:
        complaint = f'{file.cells.source}: Column "{data.target}" has no class'
        event = _chosen(labels, data.positive, complaint)
    elif len(labels.rows) == 2:
        event = (
            affirming_label(*labels.rows)
            or _class_coded_as_one(file, labels)
            or _rarer_class(file, labels)
        )

    classes = [label for label in labels.rows if label != event]
    others: list[str] = []
    if event is not None:
        if len(classes) > 1:
            others = classes
            classes = [f"not {event}"]
        classes.append(event)
    return classes, others


def _in_given_order(file: TrainingFile, labels: Labels, order: list[str]) -> list[str]:
    """Return the classes as `data.order` lists them. It must name each of them once."""
    column = f'{file.cells.source}: Column "{file.data.target}"'
    classes = [_chosen(labels, text, f"{column} has, for data.order, no class") for text in order]
    if repeated := [label for label in labels.rows if classes.count(label) > 1]:
        raise UserError(f'data.order names "{repeated[0]}" twice. List each class once.')
    if left_out := [label for label in labels.rows if label not in classes]:
        common = [f'"{label}"' for label in left_out if labels.rows[label] >= FEWEST_COMMON_ROWS]
        rare = ["a rare label"] * (len(common) < len(left_out))
        raise UserError(
            f"{column} also has {listing(common + rare)}, which data.order lacks. "
            "List every class, or leave those rows out with data.missing_in."
        )
    return classes


def _labels(file: TrainingFile, name: str, check: str) -> Labels:
    """Merge the spellings of each label, and note each merge for the named check."""
    missing_keys = MISSING_ANYWHERE | set(map(label_key, file.missing(name)))
    counts = commonest_first(file.spellings(name))
    groups = by_label(
        {text: n for text, n in counts.items() if label_key(text) not in missing_keys}
    )
    if "na" in groups:
        if _na_means_missing(file, name, groups):
            del groups["na"]
        else:
            message = f'In column "{name}", NA is a level. If it means missing, add it to '
            file.read_log.note(check, [name], message + "data.missing.")

    exact = _case_has_meaning(groups) or _zeros_have_meaning(groups)
    if exact:
        groups = _by_exact_spelling(groups)
    shared = _shared_spellings(file, name, groups)
    rows = {}
    for written in groups.values():
        label = tidy(next(iter(written)))
        if not exact and re.fullmatch(r"-?\d+", label_key(label)):
            label = label_key(label)
        rows[label] = sum(written.values())
        if len(written) > 1 and not shared.isdisjoint(written):
            merged = listing(f'"{text}" ({count})' for text, count in written.items())
            message = f'In column "{name}", {merged} are merged as "{label}".'
            file.read_log.note(check, [name], message, spellings=written)
    places = {label_key(label): i for i, label in enumerate(file.cells.levels.get(name, {}))}
    order = sorted(in_order(rows), key=lambda label: places.get(label_key(label), len(places)))
    return Labels({label: rows[label] for label in order}, exact)


def _shared_spellings(file: TrainingFile, name: str, groups: Spellings) -> set[str]:
    """Return the spellings that a note may quote, since their label has enough subjects."""
    number_of = {text: number for number, group in enumerate(groups.values()) for text in group}
    if file.subjects is None or len(number_of) == len(groups):
        return set(number_of)
    codes = as_text(file.cells.frame[name]).map(number_of).fillna(-1).to_numpy(int)
    subjects = file.subjects.to_numpy()
    is_shared = has_enough_subjects(codes, len(groups), subjects, FEWEST_COMMON_ROWS)
    return {text for text, number in number_of.items() if is_shared[number]}


def _na_means_missing(file: TrainingFile, name: str, groups: Spellings) -> bool:
    """Beside EU and APAC, NA is a region. In a file that R wrote, it is a gap."""
    others = {key: written for key, written in groups.items() if key != "na"}
    are_codes = (
        key not in _NOT_CODES and any(map(_SHORT_CODE.fullmatch, written))
        for key, written in others.items()
    )
    if others and all(are_codes):
        return False
    return len(others) <= 2 or name == file.data.target or file.has_na_among_numbers


def _case_has_meaning(groups: Spellings) -> bool:
    """Say whether common spellings differ only in case, and are symbols rather than words."""
    for key, written in groups.items():
        common = {tidy(text) for text, rows in written.items() if rows >= FEWEST_COMMON_ROWS}
        if len({text.rstrip(".") for text in common}) < 2 or not key[:1].isalpha():
            continue
        if _GENOTYPE.fullmatch(key):
            return True
        # Nobody types a word as mS or cM.
        if any(re.fullmatch("[a-z][A-Z][A-Za-z]?", text) for text in common):
            return key not in _NOT_CODES
    return False


def _zeros_have_meaning(groups: Spellings) -> bool:
    """Among codes such as V45 and 038.9, the codes 250, 250.0 and 250.00 are all different."""
    texts = [text.strip() for written in groups.values() for text in written]
    has_final_zeros = any(re.fullmatch(r"\d+\.0+", text) for text in texts)
    has_subcodes = any(re.fullmatch(r"[A-Z]?\d+\.\d*[1-9]\d*", text) for text in texts)
    has_codes = any(re.fullmatch(r"([A-Z]|0)\d+(\.\d+)?", text) for text in texts)
    return has_final_zeros and has_subcodes and has_codes


def _by_exact_spelling(groups: Spellings) -> Spellings:
    exact_groups: Spellings = {}
    for written in groups.values():
        for text, rows in written.items():
            exact_groups.setdefault(tidy(text), {})[text] = rows
    return exact_groups


def _class_coded_as_one(file: TrainingFile, labels: Labels) -> str | None:
    """Return the class that the file stores as 1, if it stores the other as 0."""
    declared = file.cells.levels.get(file.data.target, {})
    codes = {label_key(label): code for label, code in declared.items()}
    first, second = labels.rows
    return second if (codes.get(label_key(first)), codes.get(label_key(second))) == (0, 1) else None


def _rarer_class(file: TrainingFile, labels: Labels) -> str:
    """Return the class with fewer observations, or the second of two that are equally common."""
    classes = list(labels.rows)
    totals = np.array(list(labels.rows.values()))
    if file.data.weight:
        codes = as_labels(file.cells.frame[file.data.target], classes, [], labels.exact).codes
        weights = read_weights(file.cells, file.data.weight)
        totals = np.array([weights[codes == 0].sum(), weights[codes == 1].sum()])
    return classes[0] if totals[0] < totals[1] else classes[1]


def _chosen(labels: Labels, wanted: str, complaint: str) -> str:
    """Return the label that a setting names, spelt as in the file."""
    if label := find_label(wanted, list(labels.rows)):
        return label
    fewest_rows = max(FEWEST_COMMON_ROWS, SMALLEST_SHARE_TO_OFFER * sum(labels.rows.values()))
    common = [label for label, rows in labels.rows.items() if rows >= fewest_rows]
    advice = [suggestion(wanted, common)] if common else []
    if len(common) < len(labels.rows):
        advice.append("Rare values are not shown: see the file for their spelling.")
    raise UserError(f'{complaint} "{wanted}". {" ".join(advice)}')
