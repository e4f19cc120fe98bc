"""These are the earlier names of the text step, which `tests/table/test_types.py` imports."""

import pandas as pd
from scipy import sparse

from logitlab.features.columns import Columns
from logitlab.features.steps.text import Text
from logitlab.features.words import words_of

__all__ = ["TextEncoder", "words_of"]


class TextEncoder(Text):
    @classmethod
    def learn(cls, *arguments: object) -> "TextEncoder":
        return cls.from_texts(*arguments)  # type: ignore[arg-type]

    def encode(self, features: pd.DataFrame) -> sparse.csr_array:
        return self.transform(Columns(features))
