"""Helpers for running the product as a user does."""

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
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import requests
from scipy.special import expit

from logitlab.cli import main
from logitlab.io.raw_table import RawTable
from logitlab.report.page import Page
from logitlab.table.loading import table_from
from logitlab.workspace.project import Project
from logitlab.workspace.settings import Request, composed

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "src" / "logitlab" / "samples"
QUICK = ["tracking.enabled=false", "validation=none"]


def reference(name):
    """A public data set or its values from R. They are not ours to ship."""
    path = ROOT.parent / "shared" / "reference" / name
    if not path.exists():
        pytest.skip(f"{name} is in ../shared/reference, which is absent")
    return path


def load(path):
    return json.loads(Path(path).read_bytes())


def coefficients(folder="results"):
    return pd.read_csv(Path(folder, "coefficients.csv"), dtype={"class": str}, index_col="term")


def findings(check=None, severity=None, folder="results"):
    found = load(Path(folder, "checks.json"))["findings"]
    return [f for f in found if check in (None, f["check"]) and severity in (None, f["severity"])]


def settings_for(*overrides, **data):
    request = Request(list(overrides), data)
    return request.settings(composed(Project(ROOT, is_clone=True), request))


@cache
def defaults():
    return settings_for(path="none", target="y")


def table_of(frame, target="y", **data):
    """A typed table, from cells as a file would give them."""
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
    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *words, status=0):
        """Everything that the command printed."""
        self.capsys.readouterr()
        code = main([str(word) for word in words])
        printed = "".join(self.capsys.readouterr())
        assert code == status, printed
        return printed

    def paste(self, remedy, key):
        """The override of this key in a printed remedy, as a shell would pass it on."""
        (word,) = shlex.split(
            re.search(rf"'{key}=.*?'(?=[.,]( |$))|{key}=\S*[^\s.,]", remedy, re.M)[0]
        )
        return word

    def fit(self, data, target, *overrides, status=0, page=False):
        """`run` on a frame or a file: untracked and, unless asked, with no validation or page."""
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


@dataclass
class Clone:
    root: Path

    @classmethod
    def of_working_tree(cls, root):
        listed = cls(ROOT).sh("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        for name in filter(None, listed.split("\0")):
            if (ROOT / name).exists():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, root / name)
        clone = cls(root)
        clone.sh("git", "init", "--quiet")
        clone.commit()
        return clone

    @property
    def env(self):
        inherited = {k: v for k, v in os.environ.items() if k != "MLFLOW_TRACKING_URI"}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        who = {"NAME": "test", "EMAIL": "test@example.invalid"}
        git = {f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in who.items()}
        return inherited | git | {"PATH": path}

    def sh(self, *command, ok=True):
        done = subprocess.run(
            list(map(str, command)), cwd=self.root, env=self.env, capture_output=True, text=True
        )
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done.stdout if command[0] == "git" else done.stdout + done.stderr

    def commit(self):
        self.sh("git", "add", "--all")
        self.sh("git", "commit", "--quiet", "--message", "test")

    def repro(self, *arguments):
        """The stages that ran, apart from the two that always do."""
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
    """R's values for one model, and the rows that it used, numbered as in the file."""
    data, _, key = name.partition(".")
    about = load(reference(f"{data}.json"))
    r = about["models"][key]
    options = {"sep": about["delimiter"], "na_values": about["missing_tokens"]}
    frame = pd.read_csv(reference(about["file"]), keep_default_na=False, **options)
    frame = frame.set_axis(frame.index + 1)[[*r["features"], r["target"]]].dropna()
    labels = frame[r["target"]].astype(str)
    if r["kind"] == "binary":
        frame[r["target"]] = (labels == r["positive_class"]).astype(int)
    return r, frame[labels.isin(r["only_classes"] or labels)]


def r_model(name):
    r, frame = r_frame(name)
    X = pd.get_dummies(frame, columns=list(r["categorical"] or []), prefix_sep="=")
    return r, X[r["terms"][1:]].astype(float), frame[r["target"]].to_numpy()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(command, port, **variables):
    """A server's address, once it answers. Afterwards all its processes are stopped."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env, url = os.environ | {"PATH": path} | variables, f"http://127.0.0.1:{port}"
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
