"""Measures a run against the truth. Nothing here reaches the learner."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlhf_lab.core.ground_truth import GroundTruth
from rlhf_lab.core.parts import Actor, Policy, RewardModel, RewardNet
from rlhf_lab.core.records import Labels, Transitions
from rlhf_lab.core.replay import ReplayBuffer
from rlhf_lab.core.rng import Stream
from rlhf_lab.rewards.learned import LearnedReward
from rlhf_lab.votes.assessment import Assessment

REWARD_SAMPLE, IMPORTANCE_SAMPLE = 4096, 512


class RewardSample(NamedTuple):
    """The learned and the true reward of some steps."""

    learned: np.ndarray
    true: np.ndarray
    ids: np.ndarray


NO_SAMPLE = RewardSample(np.zeros(0), np.zeros(0), np.zeros(0, int))


def actor(policy: Policy, rng: Stream, greedy: bool) -> Actor:
    return on_arrays(
        policy.greedy if greedy else lambda obs: policy.sample(obs, rng)[0], rng.device
    )


def on_arrays(choose: Callable[[Tensor], Tensor], device: torch.device) -> Actor:
    @torch.no_grad()
    def act(obs: np.ndarray) -> np.ndarray:
        return choose(torch.from_numpy(obs).to(device)).cpu().numpy()

    return act


def episode_seed(run_seed: int) -> int:
    """Every evaluation of a run, on any device, starts from the same states."""
    return Stream(run_seed, "evaluation episodes").seed()


def trial(policy: Policy, seed: int, greedy: bool, device: torch.device) -> tuple[Actor, int]:
    """The actor and the first episode's seed, which are the same for every evaluation of a run."""
    return actor(policy, Stream(seed, "evaluation", device), greedy), episode_seed(seed)


def label_quality(found: Assessment, labels: Labels, wrong: Tensor | None) -> dict[str, float]:
    """How noisy the labels are, and how much of that the reward model sees."""
    quality = {} if found.rate is None else {"labels/noise_rate_estimated": found.rate}
    if wrong is not None and (counted := labels.in_doubt).any():
        quality["labels/wrong"] = int(wrong[counted].sum())
        quality["labels/noise_rate_true"] = float(wrong[counted].double().mean())
        judged = counted & ~found.p_wrong.isnan()
        if wrong[judged].any() and not wrong[judged].all():
            quality["labels/noise_auroc"] = auroc(found.p_wrong[judged], wrong[judged])
    return quality


def auroc(score: Tensor, positive: Tensor) -> float:
    """The Mann-Whitney statistic: how often a positive outranks a negative."""
    ranked, chosen = ranks(score.nan_to_num().double().cpu().numpy()), positive.bool().cpu().numpy()
    return float((ranked[chosen].mean() - (chosen.sum() + 1) / 2) / (~chosen).sum())


def ranks(values: np.ndarray) -> np.ndarray:
    """From 1, with ties sharing their mean. Importing SciPy for this took a seventh of a run."""
    _, kinds, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[kinds]


@torch.no_grad()
def sample_rewards(
    reward: RewardModel, replay: ReplayBuffer, ground_truth: GroundTruth
) -> RewardSample:
    """On steps of the replay that lie in no labelled segment."""
    ids = replay.ids(len(replay)).flatten()
    if isinstance(reward, LearnedReward) and (labels := reward.labels()) is not None:
        places, free = ground_truth.step_ids(labels.items) - ids[:1], torch.ones_like(ids).bool()
        free[places[(places >= 0) & (places < len(ids))]] = False
        ids = ids[free]
    if reward.net is None or not len(ids):
        return NO_SAMPLE
    ids = ids[Stream(0, "reward sample", ids.device).permutation(len(ids))[:REWARD_SAMPLE]]
    learned = torch.cat([_paid(reward.net, replay[piece]) for piece in ids.split(512)])
    columns = learned.double(), ground_truth.reward(ids).double(), ids
    return RewardSample(*(column.cpu().numpy() for column in columns))


@torch.no_grad()
def learned_rise(net: RewardNet, replay: ReplayBuffer, count: int) -> float:
    """From the replay's first `count` steps to its last, in the reward's standard deviations."""
    ids = replay.ids(len(replay)).flatten()
    drawn = Stream(0, "reward rise", ids.device).permutation(count)[:IMPORTANCE_SAMPLE]
    first, last = (_paid(net, replay[part[drawn]]) for part in (ids[:count], ids[-count:]))
    return float((last.mean() - first.mean()) / torch.cat([first, last]).std().clamp(min=1e-12))


def _paid(net: RewardNet, steps: Transitions) -> Tensor:
    """With an ending's worth as the labels gave it, and not over any learner's horizon."""
    reward = net(steps.obs, steps.action)
    return net.with_endings(reward, steps.obs, steps.action, steps.terminated, gamma=0)


@torch.no_grad()
def input_importance(net: RewardNet, replay: ReplayBuffer) -> np.ndarray:
    """How far the reward moves when one input is shuffled among steps, in its standard deviations.

    There is an entry for each observation feature, and then for each dimension of the action.
    """
    rng = Stream(0, "input importance", replay.table.device)
    steps = replay.sample(IMPORTANCE_SAMPLE, rng)
    obs, action, moves = steps.obs, steps.action.view(len(steps), -1), []
    plain = net(obs, steps.action)
    for inputs in obs, action:
        for column in inputs.unbind(1):
            kept = column.clone()
            column.copy_(kept.roll(1))  # the steps are in random order
            moves.append((net(obs, steps.action) - plain).std() / 2**0.5)
            column.copy_(kept)
    return (torch.stack(moves) / plain.std().clamp(min=1e-12)).cpu().numpy()


def rewards_against_kl(
    rows: list[dict[str, float]],
    reward: RewardModel,
    replay: ReplayBuffer,
    iteration: int,
    episode: int,
) -> tuple[list[float], ...]:
    """For each logged iteration of so many steps: its KL, and its true and learned reward a step.

    The learned reward is the final one throughout, since each fit shifts its scale.
    """
    held = replay.ids(len(replay)).flatten()
    rows = [row for row in rows if "policy/kl" in row and "episode/return" in row]
    learned = []
    if isinstance(reward, LearnedReward) and reward.labels() is not None:
        rows = [row for row in rows if row["step"] > held[0]]
        for row in rows:
            ids = held[(held >= row["step"] - iteration) & (held < row["step"])]
            learned.append(float(reward(replay[ids]).mean()))
    kl, true = [row["policy/kl"] for row in rows], [row["episode/return"] / episode for row in rows]
    return (kl, true, learned) if rows else ()


def reward_quality(learned: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """Ranks tell more where the true reward is sparse, or has a few large values."""
    if len(true) < 2 or not (np.ptp(learned) > 0 and np.ptp(true) > 0):
        return {}
    return {
        "reward/correlation": float(np.corrcoef(learned, true)[0, 1]),
        "reward/rank_correlation": float(np.corrcoef(ranks(learned), ranks(true))[0, 1]),
    }
