"""Python runs this file at the start of every process that a test starts.

DVC, MLflow's servers, Dask's workers and notebooks spend up to half of their start on searches for
garbage. They are spared those here, as logitlab's own commands are by `avoid_idle_work`.
"""

import atexit
import gc

gc.set_threshold(500_000)
atexit.register(gc.freeze)
