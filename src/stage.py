"""Run one stage of `dvc.yaml`.

A script's folder comes first on Python's path. So a queued experiment runs the copy of the code
that DVC took when it was queued, and not the editable install, which may have changed since.
"""

import sys

from logitlab.errors import exit_status
from logitlab.pipeline.stages.under_dvc import run_stage
from logitlab.processes import avoid_idle_work, print_any_character

if __name__ == "__main__":
    print_any_character()
    avoid_idle_work()
    sys.exit(exit_status(lambda: run_stage(sys.argv[1])))
