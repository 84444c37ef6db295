"""How each of a simulator's episodes began, and every action, so that any step can be filmed."""

import numpy as np
import torch

from rlhf_lab.core.capabilities import Scene
from rlhf_lab.core.rng import CPU
from rlhf_lab.core.state import Stateful
from rlhf_lab.core.table import Table


class EpisodeRecorder(Stateful):
    """A row for each moment and a column for each environment, as in the replay."""

    saved = ("table", "running")

    def __init__(self) -> None:
        self.kept = False
        self.table = Table(CPU)
        # Each environment's first row, seed and number of resets.
        self.running: dict[int, list[int]] = {}

    def begin(self, env: int, seed: int, resets: int) -> None:
        self.running[env] = [self.table.stop, seed, resets]

    def record(self, action: np.ndarray) -> None:
        if self.kept:
            episodes = torch.tensor([self.running[env] for env in range(len(action))], device=CPU)
            self.table.append({"episode": episodes[None], "action": torch.from_numpy(action)[None]})

    def scene(self, first_id: int, steps: int) -> Scene:
        if not self.kept:
            return {}
        row, env = divmod(first_id, len(self.running))
        columns = self.table.view()
        episode, actions = columns["episode"][row, env].numpy(), columns["action"][:, env].numpy()
        before, during = actions[episode[0] : row], actions[row : row + steps]
        return {"origin": episode[1:], "before": before, "during": during}
