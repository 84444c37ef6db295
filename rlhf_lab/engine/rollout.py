"""Steps the environment, and sends the rewards to the ground truth instead of the learner."""

import numpy as np
import torch
from torch import Tensor

from rlhf_lab.core.clock import Clock
from rlhf_lab.core.errors import NOT_FINITE, LabError
from rlhf_lab.core.ground_truth import GroundTruth
from rlhf_lab.core.parts import Algo, Env, OnTensors
from rlhf_lab.core.records import Transitions

Columns = tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]  # of `Transitions`, but for the ids
CHECKED = "obs", "action", "next_obs", "reward"


@torch.no_grad()
def collect(env: Env, algo: Algo, ground_truth: GroundTruth, clock: Clock) -> Transitions:
    """One iteration's steps, [time, env]."""
    length = min(algo.n_steps, -((clock.step - clock.total) // algo.num_envs))
    ids = torch.arange(clock.step, clock.step + length * algo.num_envs, device=algo.rng.device)
    if env.on_tensors is None:
        columns, repeated = _on_arrays(env, algo, ground_truth, clock, length), None
    else:
        columns, repeated = _on_tensors(env.on_tensors, algo, ground_truth, clock, length)
    return Transitions(*columns, ids.view(length, -1), repeated)


def _on_arrays(
    env: Env, algo: Algo, ground_truth: GroundTruth, clock: Clock, length: int
) -> Columns:
    device = algo.rng.device
    seen, outcomes = [], []
    for _ in range(length):
        obs = torch.from_numpy(env.obs).to(device)
        action, logp = algo.act(obs, clock)
        outcomes.append(env.step(action.cpu().numpy()))
        if outcomes[-1].action is not None:
            action = torch.from_numpy(outcomes[-1].action).to(device)
        seen.append((obs, action, logp))

    def column(name: str) -> np.ndarray:
        return np.array([getattr(outcome, name) for outcome in outcomes])

    def tensor(name: str) -> Tensor:
        return torch.from_numpy(column(name)).to(device)

    components = None if outcomes[0].components is None else column("components")
    ground_truth.record_steps(
        column("reward"), column("terminated") | column("truncated"), components
    )
    obs, action, logp = map(torch.stack, zip(*seen, strict=True))
    return obs, action, tensor("next_obs"), logp, tensor("terminated"), tensor("truncated")


def _on_tensors(
    env: OnTensors, algo: Algo, ground_truth: GroundTruth, clock: Clock, length: int
) -> tuple[Columns, Tensor | None]:
    """It waits for the device only at the end, to check the steps and to total their rewards."""
    rows = []
    for _ in range(length):
        obs = env.obs
        action, logp = algo.act(obs, clock)
        outcome = {name: x for name, x in vars(env.step(action)).items() if x is not None}
        rows.append({"obs": obs, "action": action, "logp": logp} | outcome)
    steps = {name: torch.stack([row[name] for row in rows]) for name in rows[0]}
    obs, action, logp, repeated = (
        steps["obs"],
        steps["action"],
        steps["logp"],
        steps.get("repeated"),
    )

    if not torch.stack([steps[name].isfinite().all() for name in CHECKED]).all():
        raise LabError(NOT_FINITE)
    endings = steps["terminated"], steps["truncated"]
    reward, ended = steps["reward"].cpu().numpy(), torch.logical_or(*endings).cpu().numpy()
    ground_truth.record_steps(
        reward, ended, repeated=None if repeated is None else repeated.cpu().numpy()
    )
    return (obs, action, steps["next_obs"], logp, *endings), repeated
