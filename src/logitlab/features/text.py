"""Free text as TF-IDF: each word's weight in a row, for a vocabulary from the training rows."""

import re
import unicodedata
from itertools import chain
from typing import Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse

from logitlab.arrays import Floats
from logitlab.features.encoders import Term
from logitlab.table.schema import Record

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|[$£€!]")  # Chinese has no spaces
_DIGITS = str.maketrans("123456789", "0" * 9)


def words_of(text: str) -> list[str]:
    """Every digit becomes 0: a number's shape tells more than its value, and names nobody."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold().translate(_DIGITS))


class TextEncoder(Record):
    kind: Literal["text"] = "text"
    column: str
    words: list[str]
    idf: list[float]

    @classmethod
    def learn(cls, name: str, texts: pd.Series, weight: Floats, most: int) -> Self:
        """The `most` commonest words, of those that occur in two rows or more."""
        counts, words = _counts(texts)
        rows = pd.Series(weight @ counts.sign(), words).sort_index()
        rows = rows[rows >= 2].nlargest(most).sort_index()
        idf = 1 + np.log((1 + weight.sum()) / (1 + rows))
        return cls(column=name, words=list(rows.index), idf=idf.round(10).tolist())

    @property
    def terms(self) -> list[Term]:
        return [Term(f"{self.column}={word}", (self.column,), "word") for word in self.words]

    def encode(self, features: pd.DataFrame) -> sparse.csr_array:
        """(1 + log(count)) * idf, with each row scaled to length 1."""
        X, _ = _counts(features[self.column], pd.Index(self.words, dtype=object))
        X.data = (1 + np.log(X.data)) * np.array(self.idf)[X.indices]
        X.data /= np.repeat(np.sqrt((X * X).sum(axis=1)), np.diff(X.indptr))
        return X


def _counts(texts: pd.Series, words: pd.Index | None = None) -> tuple[sparse.csr_array, pd.Index]:
    split = list(map(words_of, texts.tolist()))
    tokens = pd.Index(list(chain.from_iterable(split)), dtype=object)
    words = tokens.unique() if words is None else words
    rows = np.repeat(np.arange(len(split), dtype=np.int32), list(map(len, split)))
    columns = words.get_indexer(tokens).astype(np.int32)
    entries = np.ones((columns >= 0).sum()), (rows[columns >= 0], columns[columns >= 0])
    return sparse.csr_array(entries, shape=(len(split), len(words))), words
