"""Free text enters the model as TF-IDF: one term for each word of a training vocabulary."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator
from scipy import sparse

from logitlab.arrays import Floats, Ints
from logitlab.data.table import subjects_needed
from logitlab.features.columns import Columns
from logitlab.features.flags import Flag
from logitlab.features.step import ColumnStep, StepInputs
from logitlab.features.stored import is_increasing, require
from logitlab.features.terms import Term
from logitlab.features.words import count_words

# A word that is in one row only says nothing about other rows, and may name a person.
FEWEST_ROWS_FOR_A_WORD = 2
# Later digits differ between processors, and would change the model's hash.
IDF_DECIMALS = 10


class Text(ColumnStep):
    """The vocabulary of one column, and each word's inverse document frequency (IDF)."""

    order = 20
    column_kinds = ("text",)
    is_sparse = True

    kind: str = "text"
    words: list[str]  # sorted
    idf: list[Annotated[float, Field(ge=1)]]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        require(len(self.idf) == len(self.words), "each word needs one idf")
        require(is_increasing(self.words), "the words are out of order, or one is listed twice")
        return self

    @classmethod
    def fit(cls, inputs: StepInputs) -> Iterator[Self]:
        table, settings = inputs.table, inputs.settings
        for column in inputs.columns(cls.column_kinds):
            texts = table.features[column.name]
            yield cls.from_texts(
                column.name,
                texts,
                table.weight,
                settings.max_words,
                table.subjects,
                settings.min_level_rows,
            )

    @classmethod
    def from_texts(
        cls,
        column: str,
        texts: pd.Series,
        weight: Floats,
        most_words: int,
        subjects: Ints | None = None,
        fewest_subjects: int = 1,
    ) -> Self:
        """Keep the words that occur in the most rows. The alphabet settles a tie.

        Where rows share subjects, a word needs as many of them as a level does.
        """
        counts, words = count_words(texts)
        is_present = sparse.csr_array(
            (np.ones(counts.nnz), counts.indices, counts.indptr), counts.shape
        )
        rows_by_word = pd.Series(weight @ is_present, words)
        is_common = rows_by_word.to_numpy() >= FEWEST_ROWS_FOR_A_WORD
        if subjects is not None:
            rows_of_subject = sparse.csr_array(
                (np.ones(len(texts)), (subjects, np.arange(len(texts))))
            )
            subjects_by_word = ((rows_of_subject @ is_present) > 0).sum(axis=0)
            is_common &= subjects_by_word >= subjects_needed(subjects, fewest_subjects)
        rows_by_word = rows_by_word[is_common].sort_index()
        rows_by_word = rows_by_word.nlargest(most_words).sort_index()
        idf = 1 + np.log((1 + weight.sum()) / (1 + rows_by_word))
        return cls(column=column, words=list(idf.index), idf=idf.round(IDF_DECIMALS).tolist())

    @property
    def terms(self) -> list[Term]:
        return [Term(f"{self.column}={word}", (self.column,), "word") for word in self.words]

    def transform(self, columns: Columns) -> sparse.csr_array:
        """Weigh each word by (1 + log(count)) * idf, and scale each row to length 1."""
        X = self._counts(columns)
        X.sort_indices()  # The last digits of a sum would otherwise depend on the other rows.
        X.data = (1 + np.log(X.data)) * np.array(self.idf)[X.indices]
        row_lengths = np.sqrt(X.power(2).sum(axis=1))
        words_in_row = np.diff(X.indptr)
        X.data /= np.repeat(row_lengths, words_in_row)
        return X

    def flags(self, columns: Columns) -> Iterator[Flag]:
        words_in_row = np.diff(self._counts(columns).indptr)
        yield Flag("no known word", self.column, words_in_row == 0)

    @cached_property
    def _vocabulary(self) -> pd.Index:
        return pd.Index(self.words, dtype=object)

    def _counts(self, columns: Columns) -> sparse.csr_array:
        counts, _ = count_words(columns.original[self.column], self._vocabulary)
        return counts


STEP = Text
