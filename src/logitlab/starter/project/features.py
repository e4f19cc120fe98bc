"""Write your own columns here, and pick them with a setting such as `features.derived=[roundness]`.

Each public function takes the typed rows and returns the column of its name. A function that is
not listed in `features.derived` is not called. Start the name of a helper with an underscore.

A row's value must follow from that row alone, so write fixed numbers in place of a mean or a
quantile. The model keeps a copy of this file, and runs it on new rows. See docs/data.md.
"""

import numpy as np
import pandas as pd


def roundness(rows: pd.DataFrame) -> pd.Series:
    """Compare a nucleus of the breast cancer sample with a circle, which has the value 1."""
    return 4 * np.pi * rows["mean_area"] / rows["mean_perimeter"] ** 2
