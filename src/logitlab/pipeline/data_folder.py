"""Fill `data/` in a fresh clone. A `data/` that exists is the user's, and is left alone."""

import shutil
import subprocess
import sys

from omegaconf import OmegaConf

from logitlab.errors import UserError
from logitlab.files import md5
from logitlab.pipeline.project import SAMPLES, Project


def fill_data_folder(project: Project) -> None:
    data = project.root / "data"
    if data.exists():
        return
    if OmegaConf.load(project.root / "data.dvc").outs[0].get("md5") in (None, md5(SAMPLES)):
        draft = project.root / "build" / "samples"
        shutil.copytree(SAMPLES, draft, dirs_exist_ok=True)
        draft.rename(data)
        return
    for command in ("checkout", "pull"):  # the local cache first, and then the remote
        dvc = [sys.executable, "-m", "dvc", command, "data.dvc"]
        done = subprocess.run(dvc, cwd=project.root, capture_output=True, text=True)
        if done.returncode == 0:
            return
        shutil.rmtree(data, ignore_errors=True)  # half of it would be recorded as the whole
    raise UserError(
        "data.dvc describes data that this clone does not have. Where the data is, run "
        f"`dvc remote add -d NAME PLACE` and `dvc push`; then try again.\n{done.stderr.strip()}"
    )
