"""A run's own command, with a change that tests a guess about it."""

import shlex

from rlhf_lab.config.compose import Request
from rlhf_lab.config.keys import for_hydra, is_within, key_of
from rlhf_lab.core import trust
from rlhf_lab.core.nodes import Config, flatten
from rlhf_lab.engine.folder import RunFolder
from rlhf_lab.engine.job import Job
from rlhf_lab.migrations.configs import migrated_overrides

UNKNOWN = "THE_OTHER_OVERRIDES"  # of a run that was started from Python, and then resumed


class Rerun:
    def __init__(self, request: Request, config: Config, folder: RunFolder) -> None:
        self.config, self.folder, self.words = config, folder, [*request.overrides]
        self.flags = [word for path in request.config_dirs for word in ("--config-dir", path)]
        if request.config.get("resume") is not None:
            first = folder.read_overrides()
            known = [UNKNOWN] if first is None else migrated_overrides(first, config)
            self.words = [*known, *self.words]
        if request.sweep and self.sets("experiment"):  # a preset would start its own sweep again
            self.words.append("hydra.mode=RUN")

    def sets(self, *starts: str) -> bool:
        """Whether the user set a key that starts so."""
        stored = (self.config.get("given") or {}).get("keys", ())
        return any(key.startswith(starts) for key in [*map(key_of, self.words), *stored])

    def changed(self, *changes: str, without: str = "resume") -> str:
        """A group that changes loses the keys that were set in it."""
        gone = "resume", without, *map(key_of, changes)
        words = {key_of(word): word for word in self.words}
        kept = [word for key, word in words.items() if not any(is_within(key, g) for g in gone)]
        return shlex.join(["rlhf-lab", "train", *self.flags, *kept, *changes])

    def resumed(self, *changes: str) -> str:
        words = "rlhf-lab", "train", f"resume={for_hydra(self.folder.path)}", *changes
        return trust.command_prefix(flatten(self.config)) + shlex.join(words)

    def stored_labels(self, job: Job) -> list[str]:
        """The changes that spare people from being asked again."""
        if job.settings.choices["annotator"] != "human" or job.env.spec.text:
            return []
        return ["annotator=file", f"annotator.path={for_hydra(self.folder.labels)}"]
