"""Counting the words of a whole column must agree with splitting each text on its own."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from logitlab.features.steps.text import count_words, words_of

# These include spaces outside ASCII, a combining accent, a ligature and a final sigma.
CHARACTERS = list("aB7ß!$-_ \t\n\u00a0\u3000\u0301\ufb01\u03a3\u65e5")


@pytest.mark.parametrize("rows", [0, 1, 200])
@pytest.mark.parametrize("dtype", ["str", object])
def test_counts_are_those_of_each_text(rows, dtype):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(CHARACTERS, rng.integers(50))) for _ in range(rows + 1)]
    counts, words = count_words(pd.Series(texts, dtype=dtype).iloc[1:])
    ours = [dict(zip(words[row > 0], row[row > 0], strict=True)) for row in counts.toarray()]
    assert ours == [Counter(words_of(text)) for text in texts[1:]]
