"""The report is read as a user gets it, from a run of the command."""

import base64
import html
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from support import patients

HOSTILE = "<script>$x_$</script>"  # it is markup to a browser, and a formula to Matplotlib


def page(folder="results"):
    return Path(folder, "report.html").read_text(encoding="utf-8")


def headings(text):
    return re.findall("<h2>(.*)</h2>", text)


def test_it_is_whole_offline_and_escaped(cli):
    frame = patients().rename(columns={"age": HOSTILE, "dose": "=1+1"})
    frame = frame.replace({"no": "<b>no", "west": "@</td>"})
    settings = [f'features.splines=["{HOSTILE}"]', 'features.interactions=["=1+1:ward"]']
    cli.fit(frame, "ill", "validation=cv", *settings, page=True)
    text = page()

    assert not re.search("<script|<b>no|@</td>|https?:", text)
    assert f"The spline of {html.escape(HOSTILE)} has knots at" in text
    assert headings(text) == [
        "Rows used and dropped",
        "Table 1",
        "Findings",
        "Training",
        "Odds ratios",
        "Non-linear effects and interactions",
        "The equation",
        "Performance",
        "Thresholds",
        "Gains and lift",
        "Confusion matrix",
        "Comparison with scikit-learn",
        "To reproduce",
    ]
    pictures = re.findall(r'src="data:image/svg\+xml;base64,(.*?)"', text)
    assert len(pictures) == text.count("src=") == 7
    labels = set()
    for picture in pictures:
        labels.update(ElementTree.fromstring(base64.b64decode(picture)).itertext())
    assert HOSTILE in labels
    # The apostrophe guards a spreadsheet, and the page has no need of it.
    assert "'=1+1" in list(pd.read_csv("results/coefficients.csv").term)
    assert '<td class="term">=1+1</td>' in text
    links = re.findall('<a href="#(.*)">(.*)</a>', text)
    assert links == re.findall('<section id="(.*)">\n<h2>(.*)</h2>', text)
    assert [title for _, title in links] == headings(text)


def test_a_text_model_shows_its_strongest_words(cli):
    rng = np.random.default_rng(0)
    is_spam = rng.random(200) < 0.4
    texts = []
    for telling_word in np.where(is_spam, "prize", "lunch"):
        noise = rng.choice(list("abcdefgh"), 6)
        texts.append(" ".join([*noise, telling_word]))
    cli.fit(pd.DataFrame({"text": texts, "spam": is_spam}), "spam", page=True)
    assert re.search(r"For True.*?<td>(\w+)", page(), re.S)[1] == "prize"

    scored = cli.predict(pd.DataFrame({"text": ["A PRIZE!", "zzz"]}))
    assert scored["prediction"][0]
    assert scored["flags"][1] == "no known word: text"


def test_noise_is_called_guessing(cli):
    frame = patients().assign(ill=patients(seed=1).ill)
    cli.fit(frame, "ill", "validation=cv", page=True)
    assert "<h1>The model does not clearly beat guessing." in page()


def test_a_frozen_model_is_reported_without_training_even_on_one_class(cli):
    cli.fit(patients(), "ill")
    patients(seed=1).query("ill == 'no'").to_csv("healthy.csv", index=False)
    printed = cli("evaluate", "healthy.csv", "--model", "results", "--out", "later")
    assert "log-loss" in printed
    assert "ROC AUC" not in printed
    text = page("later")
    assert "<h1>These rows hold one class only" in text
    assert not {"Training", "Comparison with scikit-learn"} & set(headings(text))
