"""Free text enters the model as TF-IDF: one term for each word of a training vocabulary."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from typing import Annotated, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator
from scipy import sparse

from logitlab.arrays import Floats, Ints
from logitlab.data.table import subjects_needed
from logitlab.features.flags import Flag
from logitlab.features.step import Columns, ColumnStep, StepInputs, Term
from logitlab.features.stored import is_increasing, require

# A word that is in one row only says nothing about other rows, and may name a person.
FEWEST_ROWS_FOR_A_WORD = 2
# Later digits differ between processors, and would change the model's hash.
IDF_DECIMALS = 10

_WORD = re.compile(
    r"[\u3040-\u9fff]"  # Chinese and Japanese have no spaces, so each character is a word
    r"|[^\W\u3040-\u9fff]+"  # a run of any other letters and digits
    r"|[$£€!]"  # these signs say as much as a word does
)
_DIGITS_TO_ZERO = str.maketrans("123456789", "000000000")
# Every batch meets the same pieces again. This many take about 30 MB.
REMEMBERED_PIECES = 2**17
LONGEST_REMEMBERED_PIECE = 30  # characters; a longer piece seldom occurs twice


class Text(ColumnStep):
    """The vocabulary of one column, and each word's inverse document frequency (IDF)."""

    order = 20
    column_kinds = ("text",)
    forms = ("linear", "additive")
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

    def size(self) -> tuple[int, int]:
        return len(self.words), len(self.words)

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


def words_of(text: str) -> list[str]:
    """Split a text into words in lower case.

    Every digit becomes 0, because a number's shape tells more than its value and names nobody.
    """
    folded = unicodedata.normalize("NFKC", text).casefold()
    return _WORD.findall(folded.translate(_DIGITS_TO_ZERO))


def count_words(
    texts: pd.Series, vocabulary: pd.Index | None = None
) -> tuple[sparse.csr_array, pd.Index]:
    """Return the counts, shaped (rows, words), and their vocabulary.

    Words outside a given vocabulary are left out. If none is given, every word is counted.
    The words of a row are stored in no particular order. `texts` may come from `as_word_lists`.
    """
    cells = pa.table({"text": texts})["text"]
    words_by_piece: list[Sequence[str]]
    if pa.types.is_large_list(cells.type):
        pieces_by_row, pieces = _count_pieces(cells.combine_chunks())
        words_by_piece = [(word,) for word in pieces]
    else:
        # No word spans a space. So Arrow cuts all rows at their spaces, and Python then has to
        # look only at the distinct pieces, which are few.
        whole_texts = cells.cast(pa.large_string()).combine_chunks()
        pieces_by_row, pieces = _count_pieces(pc.ascii_split_whitespace(whole_texts))
        words_by_piece = list(map(_words_of_piece, pieces))
    all_words = pd.Index(list(chain.from_iterable(words_by_piece)), dtype=object)
    if vocabulary is None:
        vocabulary = all_words.unique()
    lengths = [len(words) for words in words_by_piece]
    rows = np.repeat(np.arange(len(pieces), dtype=np.int32), lengths)
    columns = vocabulary.get_indexer(all_words).astype(np.int32)
    is_known = columns >= 0
    places = rows[is_known], columns[is_known]
    shape = len(pieces), len(vocabulary)
    # SciPy adds up the ones that fall in the same place.
    counts = pieces_by_row @ sparse.csr_array((np.ones(is_known.sum()), places), shape=shape)
    return counts, vocabulary


def as_word_lists(texts: pd.Series) -> pd.arrays.ArrowExtensionArray:
    """Split the texts once, into lists of words from which `count_words` counts any rows quickly.

    A row's words depend on that row alone, so nothing passes from one fold to another.
    """
    counts, words = count_words(texts)
    order = words.argsort()  # A vocabulary that is already sorted is quick to choose from.
    repeats = counts.data.astype(int)
    codes = np.argsort(order).astype(np.int32)[counts.indices].repeat(repeats)
    row_starts = np.append(0, repeats.cumsum())[counts.indptr]
    coded_words = pa.DictionaryArray.from_arrays(codes, pa.array(words[order], pa.large_string()))
    lists = pa.LargeListArray.from_arrays(row_starts, coded_words)
    return pd.arrays.ArrowExtensionArray(lists)


def _count_pieces(pieces_by_row: pa.Array) -> tuple[sparse.csr_array, list[str]]:
    """Return the counts of the pieces in each list, shaped (rows, pieces), and those pieces."""
    pieces = pieces_by_row.flatten().dictionary_encode()
    columns = pieces.indices.to_numpy()
    row_starts = pieces_by_row.offsets.to_numpy()
    shape = len(pieces_by_row), len(pieces.dictionary)
    counts = sparse.csr_array((np.ones(len(columns)), columns, row_starts - row_starts[0]), shape)
    return counts, pieces.dictionary.to_pylist()


def _words_of_piece(piece: str) -> Sequence[str]:
    if len(piece) > LONGEST_REMEMBERED_PIECE:
        return words_of(piece)
    return _remembered_words_of(piece)


@lru_cache(REMEMBERED_PIECES)
def _remembered_words_of(piece: str) -> Sequence[str]:
    return tuple(words_of(piece))


STEP = Text
