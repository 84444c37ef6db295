"""A sweeper for jobs that form no grid. Hydra takes a sweeper only from this namespace."""

import json
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.plugins.sweeper import Sweeper
from omegaconf import OmegaConf


class ListedSweeper(Sweeper):
    """Hands the launcher all the jobs in a JSON file, where each is a whole list of overrides."""

    def __init__(self, jobs: str, **_: Any) -> None:
        self.jobs = json.loads(Path(jobs).read_bytes())

    def setup(self, **context: Any) -> None:
        self.master = context["config"]
        self.runner = Plugins.instance().instantiate_launcher(**context)

    def sweep(self, arguments: list[str]) -> list[JobReturn]:
        OmegaConf.save(self.master, Path(self.master.hydra.sweep.dir, "multirun.yaml"))
        return list(self.runner.launch(self.jobs, initial_job_idx=0))
