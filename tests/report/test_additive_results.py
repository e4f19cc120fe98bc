"""The files and the page of an additive model or a scorecard agree with what the model scores."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import RegularGridInterpolator
from scipy.special import expit, logit


def loans(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-2, 2, (2, rows)).round(6)
    ward = rng.choice(["=a", "<b>", "c"], rows)
    log_odds = np.sin(2 * x) + x * z + (ward == "c") - 1
    y = (rng.random(rows) < expit(log_odds)).astype(int)
    age = np.where(rng.random(rows) < 0.1, np.nan, rng.integers(20, 70, rows))
    return pd.DataFrame({"x": x, "z": z, "age": age, "ward": ward, "y": y})


def result(name):
    labels = dict.fromkeys(("class", "value", "partner", "partner_value", "bin"), str)
    return pd.read_csv(f"results/{name}.csv", dtype=labels).fillna({"partner": ""})


def page(folder="results"):
    return Path(folder, "report.html").read_text(encoding="utf-8")


def event_probabilities(cli, frame):
    return cli.predict(frame).filter(regex="^(p|prob)").iloc[:, -1].astype(float)


def test_interpolating_the_effects_gives_the_log_odds(cli):
    frame = loans()
    printed = cli.fit(frame, "y", "preset=additive", "features.pairs=1", page=True)
    total = np.zeros(len(frame))
    effects = result("effects").groupby(["column", "partner"], sort=False)
    for (column, partner), lines in effects:
        assert lines["rows"].sum() == pytest.approx(len(frame))
        assert lines["effect"] @ lines["rows"] == pytest.approx(0, abs=1e-3)
        by_value = lines.set_index(lines["value"].str.lstrip("'"))["effect"]
        if partner:
            lines = lines[(lines[["value", "partner_value"]] != "(missing)").all(axis=1)]
            grid = lines.astype({"value": float, "partner_value": float})
            grid = grid.pivot_table("effect", "value", "partner_value")
            surface = RegularGridInterpolator((grid.index, grid.columns), grid.to_numpy())
            total += surface(frame[[column, partner]])
        elif column == "ward":
            total += frame[column].map(by_value)
        else:
            curve = by_value.drop("(missing)", errors="ignore")
            along = np.interp(frame[column], curve.index.astype(float), curve)
            total += np.where(frame[column].isna(), by_value.get("(missing)", 0), along)
    assert np.ptp(logit(event_probabilities(cli, frame)) - total) < 1e-3
    assert next(iter(effects.indices)) == ("x", "z")
    assert "'=a" in result("effects")["value"].tolist()
    assert result("scorecard").empty

    assert "Model     additive" in printed
    assert re.findall("<figcaption>(.*)</figcaption>", page())[:2] == ["x with z", "x"]
    for misleading in ("The equation", "Weights", "penalty=ridge", "features.splines=[x"):
        assert misleading not in page()


def test_the_bands_hold_a_true_curve(cli):
    is_held = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-2, 2, 800).round(3)
        y = (rng.random(len(x)) < expit(np.sin(2 * x))).astype(int)
        cli.fit(pd.DataFrame({"x": x, "y": y}), "y", "preset=additive")
        curve = result("effects").query("rows > 0")
        truth = np.sin(2 * curve["value"].astype(float)) - np.sin(2 * x).mean()
        is_held += truth.between(curve["low"], curve["high"]).tolist()
    assert 0.9 <= np.mean(is_held) < 1


def test_each_row_is_in_one_bin_and_its_points_give_its_risk(cli):
    frame = loans()
    cli.fit(frame, "y", "preset=scorecard", "validation=cv", page=True)
    score = np.zeros(len(frame))
    for column, bins in result("scorecard").groupby("column"):
        values, times_placed = frame[column], 0
        for line in bins.itertuples():
            is_in = values.isin(line.bin.lstrip("'").split(", "))
            if pd.notna(line.low):
                is_in = (line.low <= values) & (values < line.high)
            is_in |= values.isna() & (line.bin == "(missing)")
            times_placed += is_in
            score += line.points * is_in
            events = frame["y"][is_in].sum()
            assert (line.rows, line.events) == (is_in.sum(), events)
            if events:
                odds = (line.rows - events) / events
                assert line.woe == pytest.approx(np.log(odds) + logit(frame["y"].mean()), abs=1e-6)
        assert (times_placed == 1).all()
        assert np.isfinite(bins["woe"]).all()
    odds_against = 50 * 2 ** ((score - 600) / 20)
    assert event_probabilities(cli, frame).to_numpy() == pytest.approx(1 / (1 + odds_against), 1e-4)
    assert "Cut-offs" in page()
    assert "&lt;b&gt;" in page()

    new = loans(seed=1)
    new.to_csv("later.csv", index=False)
    cli("evaluate", "later.csv", "--out", "later")
    cut_offs = page("later").partition("Cut-offs")[2].partition("</table>")[0]
    scores = (600 - 20 * np.log2(50 * np.exp(logit(event_probabilities(cli, new))))).round()
    lines = re.findall(r"<tr><td>(\d+)</td><td>(.*?)%</td><td>(.*?)%</td>", cut_offs)
    assert len(lines) > 5
    for cut_off, accepted, event_rate in lines:
        is_accepted = scores >= int(cut_off)
        assert float(accepted) == pytest.approx(100 * is_accepted.mean(), abs=0.051)
        assert float(event_rate) == pytest.approx(100 * new["y"][is_accepted].mean(), abs=0.051)


def test_classes_dates_many_levels_and_text_are_drawn(cli):
    frame = loans(900)
    rng = np.random.default_rng(0)
    frame["y"] = np.where(frame["y"], "high", rng.choice(["low", "mid"], len(frame)))
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700, 900), "D")
    frame["shop"] = [f"s{k % 120}" for k in range(900)]
    words = ["late", "paid", "called", "moved", "again", "twice", "never"]
    frame["note"] = [" ".join(rng.choice(words, 12)) for _ in range(900)]
    settings = ["data.categorical=[shop]", "data.text=[note]", "data.features=[x,z,day,shop,note]"]
    cli.fit(frame, "y", "preset=additive", *settings, page=True)
    effects = result("effects")
    assert set(effects["class"]) == {"high", "low", "mid"}
    assert effects.query("column == 'day'")["value"].iloc[0].startswith("2024-01")
    assert "the 16 commonest of 120 levels" in page()
    assert "Strongest words" in page()


def test_a_sweep_compares_the_forms(cli):
    loans(500).to_csv("train.csv", index=False)
    start = ["train.csv", "--target", "y", "tracking.enabled=false", "validation=holdout"]
    cli("sweep", *start, "preset=null,additive,scorecard", "--out", "forms")
    trials = pd.read_csv("forms/leaderboard.csv", keep_default_na=False)
    assert sorted(trials["preset"]) == ["additive", "null", "scorecard"]
    assert trials["preset"][0] == "additive"
    assert "needs a name" in cli("run", *start, "penalty=null", status=2)
