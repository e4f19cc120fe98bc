"""The README's commands run in a fresh clone that can reach nothing but its own loopback."""

import re
import subprocess
import sys

import pandas as pd
import pytest
from support import ROOT, free_port, load, patients

FOLDER = "projet d'été"
WITHOUT_NETWORK = ["unshare", "--net", "--map-root-user"]
# Brings loopback up, without needing the `ip` command.
LOOPBACK_UP = (
    "import fcntl, socket, struct; "
    "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 0x41))"
)
FETCH = (
    "import urllib.request as u; print(b'MLflow' in u.urlopen('http://127.0.0.1:{}').read(), 'UI')"
)


def can_isolate():
    try:
        return subprocess.run([*WITHOUT_NETWORK, "true"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def attempts(counters):
    """Count the packets that had no route, and the look-ups sent to a resolver on loopback."""
    # In /proc/net/snmp, a line of names is followed by a line of their values.
    lines = [line.split() for line in counters.splitlines()]
    counts = {}
    for names, values in zip(lines[::2], lines[1::2], strict=False):
        counts.update(zip(names, values, strict=True))
    return int(counts["OutNoRoutes"]) + int(counts["NoPorts"])


@pytest.fixture(scope="module")
def session(clone):
    """Run every command of the README in one shell, and return what they printed."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    lines = "".join(re.findall(r"```sh\n(.*?)```", readme, re.S)).splitlines()
    commands = [line.removeprefix("uv run ") for line in lines if line.startswith("uv run ")]
    port = free_port()
    script = ["set -e"]
    isolated = can_isolate()
    if isolated:
        script += [f'python -c "{LOOPBACK_UP}"', "unset DVC_NO_ANALYTICS MLFLOW_DISABLE_TELEMETRY"]
    for command in commands:
        if command.startswith("logitlab ui"):
            script += [
                f"logitlab ui --port {port} & UI=$!; trap 'kill $UI' EXIT",
                f'answers() {{ python -c "{FETCH.format(port)}" 2>/dev/null; }}',
                "for i in $(seq 120); do answers && break; sleep 0.5; done",
            ]
        elif not command.startswith("pytest"):
            script.append(command)
    shell = ["bash", "-c"]
    if isolated:
        script.append("cp /proc/net/snmp counters.txt")
        shell = [*WITHOUT_NETWORK, *shell]
    patients().to_csv(clone.root / "patients.csv", index=False)
    patients(50, seed=1).drop(columns="ill").to_csv(clone.root / "new_patients.csv", index=False)
    return clone.sh(*shell, "\n".join(script))


def test_the_commands_work(clone, session):
    assert load(clone.root / "results/run.json")["source"] == "patients.csv"
    assert len(pd.read_csv(clone.root / "predictions.csv")) == 50
    assert pd.read_csv(clone.root / "outputs/sweep/leaderboard.csv").log_loss.notna().any()
    assert "the champion" in session
    assert "True UI" in session


@pytest.mark.skipif(
    sys.platform != "linux" or not can_isolate(), reason="needs a network namespace"
)
def test_nothing_tried_to_call_out(clone, session):
    assert attempts((clone.root / "counters.txt").read_text()) == 0
    # The counters do see an attempt: in a new namespace, even loopback has no route.
    probe = "import socket; socket.socket().connect_ex(('127.0.0.1', 9))"
    assert (
        attempts(clone.sh(*WITHOUT_NETWORK, "sh", "-c", f'python -c "{probe}"; cat /proc/net/snmp'))
        == 1
    )


def test_the_winner_becomes_the_pipelines_setting(clone, session):
    (advice,) = re.findall(r"uv run (logitlab use optimizer=.*)", session)
    clone.sh("bash", "-c", f"{advice} && python src/stage.py setup")
    best = pd.read_csv(clone.root / "outputs/sweep/leaderboard.csv").iloc[0]
    settings = (clone.root / "params.yaml").read_text()
    assert f"lr: {best['optimizer.lr']:g}" in settings
    assert "name: gd" in settings
