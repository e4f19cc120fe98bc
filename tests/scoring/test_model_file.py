"""A `model.json` opens whole or gets a message. It never gives a traceback."""

import json
from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from logitlab.analysis.evaluation.drift import Drift
from logitlab.data.formats.raw_table import RawTable
from logitlab.errors import UserError
from logitlab.scoring.model import Model, checksum_of
from logitlab.scoring.prediction import score, typed_for

VERSION_1 = Path(__file__).parents[1] / "saved_models" / "1"
REMOVED = object()


def content_of(name, version=2):
    path = VERSION_1 / name / "model.json"
    if version == 1:
        return json.loads(path.read_bytes())
    return Model.load(path).model_dump(mode="json")


def leaves(content, path=()):
    """Give each leaf's path and value. Of a list of plain values, the two ends stand for all."""
    if not content or not isinstance(content, dict | list):
        yield path, content
        return
    keys = list(content) if isinstance(content, dict) else range(len(content))
    if isinstance(content, list) and not isinstance(content[0], dict):
        keys = sorted({keys[0], keys[-1]})
    for key in keys:
        yield from leaves(content[key], (*path, key))


def changed(content, path, value):
    content = deepcopy(content)
    parent = reduce(getitem, path[:-1], content)
    if value is REMOVED:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return content


@pytest.fixture
def load(tmp_path):
    def load(content):
        """Sign the content, so that only the checks of its structure can refuse it."""
        content = content | {"checksum": checksum_of(content)}
        (tmp_path / "model.json").write_text(json.dumps(content))
        return Model.load(tmp_path / "model.json")

    return load


@pytest.mark.parametrize("folder", sorted(VERSION_1.iterdir()), ids=lambda path: path.name)
def test_a_migrated_model_is_saved_as_version_2_and_reads_back(folder, tmp_path):
    model = Model.load(folder / "model.json")
    model.save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_bytes())["format_version"] == 3
    assert Model.load(tmp_path / "model.json") == model


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["mixed", "pixels"])
def test_any_leaf_of_the_wrong_type_is_refused(load, name, version):
    content = content_of(name, version)
    for path, value in leaves(content):
        wrong_values = [{"a": 1}, float("nan")]
        if isinstance(value, float):
            wrong_values += [None, True, str(value), float("inf")]
        for wrong in wrong_values:
            with pytest.raises(UserError):
                load(changed(content, path, wrong))
                pytest.fail(f"{path} was accepted as {wrong}")


@pytest.mark.parametrize("name", ["mixed", "pixels"])
def test_any_other_change_to_a_leaf_is_refused_or_leaves_a_working_model(load, name):
    content = content_of(name)
    frame = pd.read_csv(VERSION_1 / name / "new.csv", dtype=str, keep_default_na=False)
    typed = typed_for(load(content), RawTable(frame, "new.csv"))
    for path, value in leaves(content):
        if path[0] == "data":
            continue
        for other in [REMOVED, *(["x"] if isinstance(value, str) else [-1, 1e308])]:
            try:
                model = load(changed(content, path, other))
            except UserError:
                continue
            assert other is not REMOVED or "pooled" in path, path
            probabilities = score(model, typed).filter(like="probability_")
            assert np.allclose(probabilities.sum(axis=1), 1), path
            Drift(model).add(typed.features, probabilities.to_numpy().T)


def step_path(content, kind):
    kinds = [step["kind"] for step in content["recipe"]["steps"]]
    return "recipe", "steps", kinds.index(kind)


@pytest.mark.parametrize(
    ("kind", "keys", "value", "message"),
    [
        ("number", ["kind"], "wavelet", "kind must be one of"),
        ("number", ["column"], "ward", 'no column "ward" that it can read'),
        ("number", ["range", "low"], 1000, "low is above high"),
        ("imputation", [], REMOVED, "lacks its imputation step"),
        ("spline", ["knots", 0], 1000, "knots do not increase"),
        ("category", ["levels", 1], "east", "listed twice"),
        ("category", ["levels", 0], "eastern", 'no level "eastern"'),
        ("category", ["shares", 0], 0.9, "impossible sum"),
        ("text", ["words", 0], "zebra", "out of order"),
        ("text", ["idf", 0], 0, "idf.0"),
        ("interaction", ["second", "terms", 0], "ward=west", 'terms of column "ward"'),
        ("interaction", ["second", "centre"], 1, "cannot have a centre"),
    ],
)
def test_a_damaged_step_is_named(load, kind, keys, value, message):
    content = content_of("mixed")
    with pytest.raises(UserError, match=message):
        load(changed(content, (*step_path(content, kind), *keys), value))


def test_steps_that_have_changed_places_are_refused(load):
    content = content_of("mixed")
    steps = content["recipe"]["steps"]
    position = step_path(content, "category")[-1]
    steps.insert(position + 1, steps.pop(position))
    with pytest.raises(UserError, match="out of order"):
        load(content)


@pytest.mark.parametrize("dropped", [[-1], [99], [2, 2], [3, 1]])
def test_dropped_positions_must_be_those_of_terms(load, dropped):
    with pytest.raises(UserError, match="dropped positions"):
        load(changed(content_of("mixed"), ("recipe", "dropped"), dropped))


def test_an_edit_needs_a_new_checksum_unless_it_is_to_the_threshold(tmp_path):
    path = tmp_path / "model.json"
    Model.load(VERSION_1 / "mixed" / "model.json").save(path)
    content = json.loads(path.read_bytes())
    for place, value in leaves(content):
        edits = [REMOVED, value + 0.25] if isinstance(value, float) else [REMOVED]
        for edit in edits[:1] if place == ("threshold",) else edits:
            path.write_text(json.dumps(changed(content, place, edit)))
            with pytest.raises(UserError):
                Model.load(path)

    path.write_text(json.dumps(content | {"threshold": 0.2}, sort_keys=True))
    assert Model.load(path).threshold == 0.2

    edited = changed(content, ("coefficients", 0, 0), 3.0)
    path.write_text(json.dumps(edited))
    with pytest.raises(UserError, match="If you meant the edit") as refusal:
        Model.load(path)
    path.write_text(json.dumps(edited | {"checksum": str(refusal.value).split('"')[-2]}))
    assert Model.load(path).coefficients[0][0] == 3
