"""A real scheduler and two worker processes, on loopback."""

import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from dask import config as dask_config
from distributed import LocalCluster
from support import coefficients, findings, free_port, load, patients

from logitlab.errors import UserError
from logitlab.pipeline.cluster.rows import ClusterRows
from logitlab.pipeline.cluster.session import connected, map_in_order
from logitlab.pipeline.stages import Build


@pytest.fixture(scope="module")
def client():
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with connected(None, 2) as client:
        yield client


@pytest.fixture
def dask(client):
    return [
        "compute=dask",
        f"compute.address={client.scheduler.address}",
        "compute.sample_rows=500",
    ]


def write_folder(target="ill", rows=12_000):
    """Sorted by class, in two formats, with a level that is rare and in one file only."""
    frame = patients(rows).assign(bmi=np.random.default_rng(1).normal(25, 4, rows), site="a")
    frame.loc[::2, "site"] = "b"
    frame = frame.sort_values(target, kind="stable", ignore_index=True)
    rare = frame.groupby(target).head(4).assign(site="rare", bmi=lambda f: f.bmi + 1)
    Path("parts").mkdir()
    for i, start in enumerate(range(0, rows, rows // 3)):
        frame[start : start + rows // 3].to_parquet(f"parts/{i}.parquet", index=False)
    rare.assign(**{target: rare[target].where(rare.index > 0)}).to_csv("parts/3.csv", index=False)


def assert_same_fit(ours, expected):
    assert list(ours.index) == list(expected.index)
    assert ((ours.estimate - expected.estimate) / expected.se).abs().max() < 1e-4
    assert ((ours.se - expected.se) / expected.se).abs().max() < 1e-4


@pytest.mark.parametrize("form", ["additive", "scorecard"])
def test_curves_and_bins_are_fitted_to_all_rows(cli, dask, form):
    write_folder()
    cli.fit("parts", "ill", f"preset={form}", "validation=holdout")
    expected = load("results/metrics.json")
    cli.fit("parts", "ill", f"preset={form}", "validation=holdout", *dask, page=True)
    assert load("results/run.json")["reference"]["verdict"] == "agrees"
    everyone = pd.concat(map(pd.read_parquet, Path("parts").glob("*.parquet")))
    scored = cli.predict(everyone)
    losses = -np.log(np.where(everyone.ill == "yes", scored.probability_yes, scored.probability_no))
    assert losses.mean() == pytest.approx(expected["train_log_loss"], abs=0.008)


@pytest.mark.parametrize("target", ["ill", "ward"])
def test_the_fit_equals_the_one_in_memory(cli, dask, target):
    write_folder(target)
    settings = ["penalty=none", "validation=holdout", "inference.errors=robust"]
    cli.fit("parts", target, *settings)
    expected, scores, counts = coefficients(), load("results/metrics.json"), findings("target")[0]
    printed = cli.fit("parts", target, *settings, *dask, page=True)
    assert_same_fit(coefficients(), expected)
    ours = load("results/metrics.json")
    assert ours.keys() == scores.keys()
    assert ours["train_log_loss"] == pytest.approx(scores["train_log_loss"])
    assert ours["log_loss"] == pytest.approx(scores["log_loss"], abs=0.03)
    assert findings("target")[0] == counts
    assert "Dropped 1 row with no" in printed
    assert "seeded sample" in Path("results/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("settings", [["optimizer=gd", "strategy=ovo"], ["penalty=lasso"]])
def test_other_optimisers_and_penalties_are_the_same_code(cli, dask, settings):
    write_folder("ward", 1500)
    settings = [*settings, "penalty.strength=0.002", "optimizer.epochs=10"]
    cli.fit("parts", "ward", *settings)
    expected = list(coefficients().estimate)
    cli.fit("parts", "ward", *settings, *dask, "compute.sample_rows=2000")
    assert list(coefficients().estimate) == pytest.approx(expected, abs=1e-7)


def test_one_run_joins_the_cluster_once_and_repeats_no_pass(cli, dask, monkeypatch):
    connections = []
    passes = []

    def counted_connection(*arguments):
        connections.append(arguments)
        return connected(*arguments)

    def counted_pass(client, function, files, encoded, question):
        passes.append(pickle.dumps(question))
        return map_in_order(client, function, files, encoded, question)

    monkeypatch.setattr("logitlab.pipeline.cluster.session.connected", counted_connection)
    monkeypatch.setattr("logitlab.pipeline.cluster.rows.map_in_order", counted_pass)
    cli.fit(patients(2000)[["age", "ill"]].dropna(), "ill", *dask)
    assert len(connections) == 1
    assert len(set(passes)) == len(passes) > 2


def test_workers_read_a_folders_partitions_as_a_column(cli, dask):
    frame = patients(1500)
    frame.to_parquet("parts", partition_cols=["ward"])
    frame[:0].to_parquet("parts/empty.parquet")
    settings = ["penalty=none", "validation=none"]
    cli.fit("parts", "ill", *settings)
    expected = coefficients()
    assert expected.index.str.startswith("ward").any()
    cli.fit("parts", "ill", *settings, *dask)
    assert_same_fit(coefficients(), expected)


def test_stray_text_outside_the_sample_still_stops_the_run(cli, dask):
    Path("parts").mkdir()
    frame = patients(9000).astype({"dose": str})
    frame.loc[8765, "dose"] = "pending"
    frame[:4000].to_csv("parts/0.csv", index=False)
    frame[4000:].to_csv("parts/1.csv", index=False)
    assert '"pending" in row 8766' in cli.fit("parts", "ill", *dask, status=2)


@pytest.mark.parametrize("data", [{"group": "who"}, {"time": "day"}])
def test_the_holdout_honours_groups_and_time(cli, dask, data, monkeypatch):
    frame = patients(3000).assign(who=np.arange(3000) % 300, day=np.arange(3000) // 30)
    Path("parts").mkdir()
    for i in range(3):
        frame[i * 1000 : (i + 1) * 1000].to_parquet(f"parts/{i}.parquet", index=False)
    results = {}
    write = Build.write

    def write_and_keep(build, stage, result):
        results[stage] = result
        write(build, stage, result)

    monkeypatch.setattr(Build, "write", write_and_keep)
    ((key, column),) = data.items()
    cli.fit("parts", "ill", *dask, "validation=holdout", f"data.{key}={column}")
    tested = pd.Series(np.arange(1, 3001)).isin(results["validate"].predictions.rows.index)
    assert not set(frame[column][tested]) & set(frame[column][~tested])
    assert 0.15 < tested.mean() < 0.35


def test_everything_listens_on_loopback(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = [c for p in processes for c in p.net_connections() if c.status == "LISTEN"]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}


def test_workers_elsewhere_cannot_log_to_sqlite(cli, client, mlflow_client, monkeypatch):
    monkeypatch.setattr(type(client), "run", lambda *_: {"w": f"not-{socket.gethostname()}"})
    launcher = ["hydra/launcher=dask", f"hydra.launcher.address={client.scheduler.address}"]
    assert "cannot log to a SQLite file" in cli("sweep", "seed=0,1", *launcher, status=2)


def test_a_missing_cluster_is_named(cli):
    address = f"compute.address=tcp://127.0.0.1:{free_port()}"
    assert "No Dask cluster" in cli.fit(patients(), "ill", "compute=dask", address, status=2)


def test_killing_a_worker_in_the_middle_changes_nothing(cli, client, dask, monkeypatch):
    write_folder()
    cli.fit("parts", "ill", *dask, "penalty=none")
    expected, total = Path("results/coefficients.csv").read_bytes(), ClusterRows.total
    victim, driver = next(iter(client.run(os.getpid).values())), os.getpid()

    def fatal(kernel):
        def run(blocks):
            if os.getpid() == victim != driver:
                os.kill(victim, signal.SIGKILL)
            return kernel(blocks)

        return run

    monkeypatch.setattr(
        ClusterRows, "total", lambda r, k: total(r, fatal(k) if r.passes > 1 else k)
    )
    cli.fit("parts", "ill", *dask, "penalty=none")
    assert victim not in client.run(os.getpid).values()
    assert Path("results/coefficients.csv").read_bytes() == expected


@pytest.mark.parametrize("role", ["data.weight=w", "data.trials=n"])
def test_a_sparse_design_with_weights_or_trials_equals_the_one_in_memory(
    cli, dask, monkeypatch, role
):
    monkeypatch.setattr("logitlab.features.recipe.FEWEST_CELLS_FOR_SPARSE", 0)
    rng = np.random.default_rng(0)
    rows = 2000
    frame = pd.DataFrame({"x": rng.normal(size=rows), "shop": rng.integers(20, size=rows)})
    frame["shop"] = "shop " + frame.shop.astype(str)
    trials = 5 if role == "data.trials=n" else 1
    frame["y"] = rng.binomial(trials, 1 / (1 + np.exp(-frame.x)))
    frame[role[-1]] = trials if trials > 1 else rng.uniform(1, 3, rows)
    Path("parts").mkdir()
    frame[::2].to_parquet("parts/0.parquet", index=False)
    frame[1::2].to_csv("parts/1.csv", index=False)
    settings = [role, "penalty=none", "validation=holdout"]
    cli.fit("parts", "y", *settings)
    assert load("results/model.json")["recipe"]["sparse_levels"]
    expected = coefficients()
    cli.fit("parts", "y", *settings, *dask)
    assert_same_fit(coefficients(), expected)


def test_a_worker_that_lacks_our_code_says_so_and_lives(client, monkeypatch):
    module = types.ModuleType("only_here")
    exec("def double(x): return 2 * x", module.__dict__)
    monkeypatch.setitem(sys.modules, "only_here", module)
    client.wait_for_workers(2)
    workers = client.run(os.getpid)
    with pytest.raises(UserError, match="No module named 'only_here'"):
        list(map_in_order(client, module.double, [1, 2, 3]))
    assert client.run(os.getpid) == workers


@pytest.mark.parametrize(("lost", "message"), [("workers", "no worker"), ("scheduler", "was lost")])
def test_a_lost_cluster_ends_the_wait(monkeypatch, lost, message):
    for name in ("SECONDS_TO_REPLACE", "SECONDS_BETWEEN_LOOKS", "SECONDS_TO_JOIN"):
        monkeypatch.setattr(f"logitlab.pipeline.cluster.session.{name}", 1)
    on_loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        dask_config.set({"distributed.comm.timeouts.connect": "2s"}),
        LocalCluster(n_workers=1, processes=False, **on_loopback) as cluster,
        pytest.raises(UserError, match=message),
        connected(cluster.scheduler_address, None) as client,
    ):
        assert list(map_in_order(client, abs, [-1])) == [1]
        cluster.sync((cluster.workers[0] if lost == "workers" else cluster.scheduler).close)
        list(map_in_order(client, abs, [-1]))


def test_the_rows_go_when_their_last_worker_is_killed(tmp_path):
    code = (
        "from logitlab.pipeline.cluster.scratch import scratch_folder\n"
        "(scratch_folder('rows') / 'a.npy').touch()\n"
        "print(flush=True)\n"
        "input()"
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    workers = [
        subprocess.Popen([sys.executable, "-c", code], env=environment, **options) for _ in "ab"
    ]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        assert (tmp_path / "rows/a.npy").exists()
        worker.kill()
        worker.communicate()  # The output ends only when the worker's watcher has ended too.
    assert not list(tmp_path.iterdir())
