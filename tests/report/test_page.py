import base64
import html
import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from support import patients

HOSTILE = "<script>$x_$</script>"


def page():
    return Path("results/report.html").read_text(encoding="utf-8")


def test_it_is_whole_offline_and_escaped(cli):
    frame = patients().rename(columns={"age": HOSTILE, "dose": "=1+1"})
    frame = frame.replace({"no": "<b>no", "west": "@</td>"})
    settings = [f'features.splines=["{HOSTILE}"]', 'features.interactions=["=1+1:ward"]']
    cli.fit(frame, "ill", "validation=cv", *settings, page=True)
    text = page()
    assert not re.search("<script|<b>no|@</td>|https?:", text)
    assert html.escape(HOSTILE) in text
    headings = re.findall("<h2>(.*)</h2>", text)
    assert len(headings) == 12
    pictures = re.findall('src="data:image/svg\\+xml;base64,(.*?)"', text)
    assert len(pictures) == text.count("src=") == 7
    labels = {t for p in pictures for t in ElementTree.fromstring(base64.b64decode(p)).itertext()}
    assert HOSTILE in labels
    assert "'=1+1" in list(pd.read_csv("results/coefficients.csv").term)


def test_its_command_reproduces_the_run(cli):
    frame = patients().rename(columns={"ward": "côté"})
    settings = ['data.reference=["côté=west"]', "optimizer=gd", "optimizer.epochs=9", "seed=4"]
    cli.fit(frame, "ill", "validation=holdout", *settings, page=True)
    words = shlex.split(html.unescape(re.search("<pre>(.*)</pre>", page())[1]))
    cli(*words[1:], "tracking.enabled=false", "--out", "again")
    for name in ("model.json", "metrics.json", "report.html"):
        assert Path("again", name).read_bytes() == Path("results", name).read_bytes()
    assert "côté=east" in page()


def test_a_text_model_shows_its_strongest_words(cli):
    rng = np.random.default_rng(0)
    spam = rng.random(200) < 0.4
    texts = [" ".join([*rng.choice(list("abcdefgh"), 6), "prize" if s else "lunch"]) for s in spam]
    cli.fit(pd.DataFrame({"text": texts, "spam": spam}), "spam", page=True)
    assert re.search(r"For True.*?<td>(\w+)", page(), re.S)[1] == "prize"
    scored = cli.predict(pd.DataFrame({"text": ["A PRIZE!", "zzz"]}))
    assert (scored.prediction[0], scored["flags"][1]) == (True, "no known word: text")


def test_noise_is_called_guessing(cli):
    frame = patients().assign(ill=patients(seed=1).ill)
    cli.fit(frame, "ill", "validation=cv", page=True)
    assert "<h1>The model does not clearly beat guessing." in page()
