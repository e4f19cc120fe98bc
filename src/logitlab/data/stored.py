"""Tell apart the text, numbers and percentages of a column that mixes them, as in a workbook."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Mask
from logitlab.data.formats.raw_table import Percent

_type_of = np.frompyfunc(type, 1, 1)


@dataclass(frozen=True)
class MixedCells:
    """Each cell of a column is either in `text` or in `numbers`."""

    text: pd.Series  # "" where the file stores a number
    numbers: Floats  # NaN where the file stores text
    is_percent: Mask

    @classmethod
    def of(cls, cells: pd.Series) -> "MixedCells":
        """Split a column of the dtype object."""
        objects = cells.to_numpy()
        types = _type_of(objects)
        is_text = np.equal(types, np.array(str, object))
        return cls(
            text=pd.Series(np.where(is_text, objects, ""), cells.index, "str", cells.name),
            numbers=np.where(is_text, np.nan, objects).astype(float),
            is_percent=np.equal(types, np.array(Percent, object)),
        )

    @property
    def shown(self) -> Floats:
        """Return the numbers as the workbook shows them, so that 50% is 50."""
        shown = self.numbers.copy()
        # A workbook keeps 15 digits. Without rounding to them, 7% would be 7.000000000000001.
        shown[self.is_percent] = np.char.mod("%.15g", 100 * shown[self.is_percent]).astype(float)
        return shown
