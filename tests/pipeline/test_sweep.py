import pandas as pd


def test_trials_are_children_of_one_run(cli, mlflow_client):
    grid = ["optimizer=gd", "optimizer.lr=0.01,1", "strategy=softmax,ovo", "optimizer.epochs=20"]
    cli("sweep", "data=penguins", *grid, "--out", "board")
    runs = mlflow_client.search_runs(["1"])
    (parent,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    children = [r for r in runs if r.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
    board = pd.read_csv("board/leaderboard.csv")
    assert len(children) == len(board) == 4
    assert board["log_loss"].is_monotonic_increasing
    assert board["optimizer.lr"][0] == 1
