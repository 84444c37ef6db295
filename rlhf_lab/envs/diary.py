"""How each of a simulator's episodes began, and every action, so that any step can be filmed."""

import numpy as np
import torch

from rlhf_lab.core.parts import Scene
from rlhf_lab.core.rng import CPU
from rlhf_lab.core.state import Stateful
from rlhf_lab.core.table import Table


class Diary(Stateful):
    """A row for each moment and a column for each copy, as in the replay."""

    saved = ("table", "running")

    def __init__(self) -> None:
        self.kept = False
        self.table = Table(CPU)
        self.running: dict[int, list[int]] = {}  # each copy's first row, seed and number of resets

    def begin(self, copy: int, seed: int, resets: int) -> None:
        self.running[copy] = [self.table.stop, seed, resets]

    def record(self, action: np.ndarray) -> None:
        if self.kept:
            episodes = torch.tensor([self.running[copy] for copy in range(len(action))], device=CPU)
            self.table.append({"episode": episodes[None], "action": torch.from_numpy(action)[None]})

    def scene(self, first_id: int, steps: int) -> Scene:
        if not self.kept:
            return {}
        row, copy = divmod(first_id, len(self.running))
        columns = self.table.view()
        episode, actions = columns["episode"][row, copy].numpy(), columns["action"][:, copy].numpy()
        before, during = actions[episode[0] : row], actions[row : row + steps]
        return {"origin": episode[1:], "before": before, "during": during}
