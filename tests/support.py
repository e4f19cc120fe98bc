"""These helpers run the product as a user does, and supply data for it."""

import io
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import requests
from pristine import ROOT, template
from scipy.special import expit

from logitlab.cli import main
from logitlab.data.formats.raw_table import RawTable
from logitlab.data.loading import table_from
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.settings import Request, composed
from logitlab.report.page import Page

SAMPLES = ROOT / "src" / "logitlab" / "samples"
R_VALUES = ROOT / "tests" / "r_values"
QUICK = ["tracking.enabled=false", "validation=none"]


def reference(name):
    """Find a public data set that is not ours to ship, or its values from R. Skip without it."""
    path = ROOT.parent / "shared" / "reference" / name
    if not path.exists():
        pytest.skip(f"{name} is in ../shared/reference, which is absent")
    return path


def load(path):
    return json.loads(Path(path).read_bytes())


def coefficients(folder="results"):
    return pd.read_csv(Path(folder, "coefficients.csv"), dtype={"class": str}, index_col="term")


def findings(check=None, severity=None, folder="results"):
    return [
        finding
        for finding in load(Path(folder, "checks.json"))["findings"]
        if check in (None, finding["check"]) and severity in (None, finding["severity"])
    ]


def settings_for(*overrides, **data):
    """Compose the settings of a new clone with these overrides."""
    request = Request(list(overrides), data)
    return request.settings(composed(Project(template(), is_clone=True), request))


@cache
def defaults():
    return settings_for(path="none", target="y")


def table_of(frame, target="y", **data):
    """Make a typed table from cells as a file would give them."""
    cells = frame.astype(str).fillna("").set_axis(range(1, len(frame) + 1))
    settings = defaults().data.model_copy(update={"target": target, **data})
    return table_from(RawTable(cells, "test.csv"), settings, "impute")


def simulated(rows=400, columns=4, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    z = X @ rng.normal(size=(columns, classes)) / np.sqrt(columns)
    return X, (z + rng.gumbel(size=z.shape)).argmax(axis=1)


def patients(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(20, 80, rows),
            "dose": rng.normal(5, 2, rows).round(2),
            "ward": rng.choice(["east", "north", "west"], rows),
        }
    )
    z = 0.04 * (frame.age - 50) - 0.3 * (frame.dose - 5) + 0.7 * (frame.ward == "west") - 0.5
    return frame.assign(ill=np.where(rng.random(rows) < expit(z), "yes", "no"))


class Terminal:
    """Runs logitlab's commands in this process, and checks their exit status."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *words, status=0):
        """Run a command, and return everything that it printed."""
        self.capsys.readouterr()
        code = main([str(word) for word in words])
        printed = "".join(self.capsys.readouterr())
        assert code == status, printed
        return printed

    def paste(self, remedy, key):
        """Return this key's override from a printed remedy, as a shell would pass it on."""
        (word,) = shlex.split(
            re.search(rf"'{key}=.*?'(?=[.,]( |$))|{key}=\S*[^\s.,]", remedy, re.M)[0]
        )
        return word

    def fit(self, data, target, *overrides, status=0, page=False):
        """Train on a frame or a file. Tracking, validation and the page are off unless asked."""
        if isinstance(data, pd.DataFrame):
            data.to_csv("train.csv", index=False)
            data = "train.csv"
        keys = {override.partition("=")[0] for override in overrides}
        quick = [setting for setting in QUICK if setting.partition("=")[0] not in keys]
        with patch.object(Page, "html", Page.html if page else lambda _: ""):
            return self("run", data, "--target", target, *quick, *overrides, status=status)

    def predict(self, data, *options):
        if isinstance(data, pd.DataFrame):
            data.to_csv("new.csv", index=False)
            data = "new.csv"
        self.printed = self("predict", data, *options)
        return pd.read_csv("predictions.csv", dtype={"flags": str}).fillna({"flags": ""})


def environment():
    """Return the variables for a subprocess, which finds this Python's programs first."""
    programs = Path(sys.executable).parent
    return os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}


@dataclass
class Clone:
    """A git repository in which commands run as real processes."""

    root: Path

    @classmethod
    def of_working_tree(cls, root):
        """Make a repository with today's code and none of the user's data, settings or checks."""
        shutil.copytree(template(), root, dirs_exist_ok=True)
        clone = cls(root)
        clone.sh("git", "init", "--quiet")
        clone.commit()
        return clone

    @property
    def env(self):
        variables = environment()
        variables.pop("MLFLOW_TRACKING_URI", None)
        for role in ("AUTHOR", "COMMITTER"):
            variables[f"GIT_{role}_NAME"] = "test"
            variables[f"GIT_{role}_EMAIL"] = "test@example.invalid"
        return variables

    def sh(self, *command, ok=True):
        done = subprocess.run(
            list(map(str, command)), cwd=self.root, env=self.env, capture_output=True, text=True
        )
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done.stdout if command[0] == "git" else done.stdout + done.stderr

    def logitlab(self, *words):
        """Run a command in this process, which is quicker, and return what it printed."""
        with chdir(self.root), redirect_stdout(io.StringIO()) as printed:
            assert main([str(word) for word in words]) == 0
        return printed.getvalue()

    def commit(self):
        self.sh("git", "add", "--all")
        self.sh("git", "commit", "--quiet", "--message", "test")

    def repro(self, *arguments):
        """Run the pipeline. Return the stages that ran, apart from the two that always do."""
        ran = re.findall(r"Running stage '(\w+)'", self.sh("dvc", "repro", *arguments))
        return [stage for stage in ran if stage not in ("setup", "track")]

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    def runs(self):
        from mlflow import MlflowClient

        # MLflow keeps its connection to a path, even after the file there has been replaced.
        copy = shutil.copy(self.root / "mlflow.db", tempfile.mkdtemp(dir=self.root.parent))
        client = MlflowClient(f"sqlite:///{copy}")
        return client.search_runs([client.get_experiment_by_name("logitlab").experiment_id])


R_MODELS = """adult.core adult.all bank.all bank.no_duration birthwt.main birthwt.leak
breast_cancer.all breast_cancer.means breast_cancer.small endometrial.main endometrial.without_nv
iris.all iris.sepal_length iris.setosa_vs_rest iris.versicolor_vs_rest iris.virginica_vs_versicolor
penguins.measurements penguins.bill_flipper penguins.flipper_mass_sex penguins.sex
penguins.adelie_island saheart.esl saheart.all spambase.all titanic.main titanic.no_age""".split()  # noqa: SIM905


def r_frame(name):
    """Return R's values for one model, and the rows that it used, numbered as in the file."""
    data_name, _, model_name = name.partition(".")
    shipped_values = R_VALUES / f"{data_name}.json"
    if shipped_values.exists():
        values = load(shipped_values)
        frame = pd.read_csv(SAMPLES / f"{data_name}.csv")
    else:
        values = load(reference(f"{data_name}.json"))
        frame = pd.read_csv(
            reference(values["file"]),
            sep=values["delimiter"],
            na_values=values["missing_tokens"],
            keep_default_na=False,
        )
    r = values["models"][model_name]
    frame = frame.set_axis(frame.index + 1)[[*r["features"], r["target"]]].dropna()
    labels = frame[r["target"]].astype(str)
    if r["kind"] == "binary":
        frame[r["target"]] = (labels == r["positive_class"]).astype(int)
    if r["only_classes"]:
        frame = frame[labels.isin(r["only_classes"])]
    return r, frame


def r_model(name):
    """Return R's values for one model, with its design matrix and its outcome."""
    r, frame = r_frame(name)
    X = pd.get_dummies(frame, columns=list(r["categorical"] or []), prefix_sep="=")
    return r, X[r["terms"][1:]].astype(float), frame[r["target"]].to_numpy()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(command, port, **variables):
    """Start a server, and give its address once it answers. Stop all its processes afterwards."""
    env = environment() | variables
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(list(map(str, command)), env=env, start_new_session=True) as server:
        try:
            for _ in range(600):
                assert server.poll() is None
                with suppress(requests.ConnectionError):
                    if requests.get(f"{url}/health").ok:
                        break
                time.sleep(0.2)
            yield url
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
