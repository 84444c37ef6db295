"""People's preferences between routes on a board, scored by the plan that their reward leads to.

The labels are the control groups of Hatgis-Kessell et al. (arXiv:2501.06416), as a file of pairs
of three-step segments, and the board is that of Knox et al. (TMLR 2024). An observation is the
row and column over 9, and flags for what the move meets.
"""

import json
import os
from pathlib import Path

import numpy as np

import rlhf_lab
from benchmarks.store import Measures

GOAL, HOUSE, SHEEP, COIN, ROADBLOCK, MUD = range(1, 7)
MOVES = (-1, 0), (1, 0), (0, -1), (0, 1)
GAMMA, MOST_MOVES = 0.999, 100


def folder() -> Path:
    return Path(os.environ["RLHF_LAB_DATA"], "delivery")


def preferences(checks: int, seed: int) -> rlhf_lab.Preferences:
    """With so many pairs, drawn at random, given again with their true answers as checks."""
    with np.load(folder() / "preferences.npz") as file:
        arrays = {name: file[name] for name in file if name[-2:] in ("_a", "_b") or name == "label"}
    for side in "ab":  # a step that meets the goal or a sheep
        met = arrays[f"obs_{side}"][..., 3:5].any(-1) & arrays[f"mask_{side}"]
        arrays[f"terminated_{side}"] = met.any(-1)
    votes = rlhf_lab.Preferences.from_arrays(**arrays)
    if not checks:
        return votes
    gain = np.loadtxt(folder() / "truth.csv", delimiter=",", skiprows=1)[:, 1]
    rows = np.random.default_rng(seed).choice(np.flatnonzero(gain), checks, replace=False)
    checked = {name: values[rows] for name, values in arrays.items()} | {"label": gain[rows] > 0}
    return votes + rlhf_lab.Preferences.from_arrays(**checked, checked=np.ones(checks, bool))


class Board:
    """Each array has a row for each cell, and a column for each move."""

    def __init__(self) -> None:
        task = json.loads((folder() / "board.json").read_text())
        cells = np.array(task["board"])
        kind, size = cells % MUD, len(cells)
        self.true = np.array(task["rewards"], float).reshape(-1, len(MOVES))
        self.starts = np.flatnonzero(~np.isin(kind, (GOAL, HOUSE, SHEEP)))
        obs, after = [], []
        for (row, column), (down, right) in ((c, m) for c in np.ndindex(size, size) for m in MOVES):
            to = row + down, column + right
            blocked = not (0 <= min(to) <= max(to) < size) or kind[to] == HOUSE
            to = (row, column) if blocked else to
            met = [not blocked and kind[to] == each for each in (GOAL, SHEEP, COIN, ROADBLOCK)]
            obs.append([row / 9, column / 9, cells[to] >= MUD and not met[0], *met])
            after.append(to[0] * size + to[1])
        self.obs, self.after = np.array(obs, np.float32), np.reshape(after, self.true.shape)
        self.ends = self.obs[:, 3:5].sum(1).reshape(self.true.shape) > 0
        self.actions = np.tile(np.arange(len(MOVES)), size * size)

    def score(self, rewards: np.ndarray) -> float:
        """The mean true return, from every free cell, of the policy that is best for `rewards`."""
        rewards, value = rewards.reshape(self.true.shape).astype(float), np.zeros(len(self.true))
        for _ in range(round(10 / (1 - GAMMA))):
            worth = rewards + GAMMA * ~self.ends * value[self.after]
            value = worth.max(1)
        at, going, total = self.starts, np.ones(len(self.starts), bool), 0.0
        for _ in range(MOST_MOVES):
            step = at, worth[at].argmax(1)
            total += (self.true[step] * going).mean()
            at, going = self.after[step], going & ~self.ends[step]
        return float(total)


def measure(method: str, checks: int, seed: int) -> Measures:
    reward, board = rlhf_lab.fit_reward(preferences(checks, seed), method, seed), Board()
    rewards = reward(board.obs, board.actions, board.ends.ravel(), GAMMA)
    return {"score": round(board.score(rewards), 2), "best": round(board.score(board.true), 2)}
