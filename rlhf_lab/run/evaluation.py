"""Measures a run against the truth. Nothing here reaches the learner."""

import math

import numpy as np
import torch
from torch import Tensor

from rlhf_lab.core.ledger import Ledger
from rlhf_lab.core.parts import Actor, Policy, RewardModel
from rlhf_lab.core.records import Episode
from rlhf_lab.core.replay import Replay
from rlhf_lab.core.rng import Stream
from rlhf_lab.labels.denoiser import cross_entropy

REWARD_SAMPLE = 4096


def actor(policy: Policy, rng: Stream, greedy: bool) -> Actor:
    @torch.no_grad()
    def act(obs: np.ndarray) -> np.ndarray:
        batch = torch.from_numpy(obs).to(rng.device)
        action = policy.greedy(batch) if greedy else policy.sample(batch, rng)[0]
        return action.cpu().numpy()

    return act


def episode_seed(run_seed: int) -> int:
    """Every evaluation of a run, on any device, starts from the same states."""
    return Stream(run_seed, "evaluation episodes").seed()


def summarise(episodes: list[Episode]) -> dict[str, float]:
    returns = [episode.true_return for episode in episodes]
    summary = {"eval/score": float(np.mean(returns)), "eval/score_std": float(np.std(returns))}
    if not all(math.isnan(episode.success) for episode in episodes):
        summary["eval/success_rate"] = float(np.mean([e.success > 0 for e in episodes]))
    return summary


def label_quality(reward: RewardModel, ledger: Ledger) -> dict[str, float]:
    """How noisy the labels are, and how much of that the reward model sees. Ties do not count."""
    labels = reward.labels()
    if labels is None or not labels.decided.any():
        return {}
    logp = reward.log_probs(labels)
    disagrees = (logp.argmax(-1) != labels.target.argmax(-1))[labels.decided]
    quality = {"labels/noise_rate_estimated": float(disagrees.double().mean())}
    if (wrong := ledger.wrong()) is not None:
        wrong = wrong[labels.decided]
        quality["labels/wrong"] = int(wrong.sum())
        quality["labels/noise_rate_true"] = float(wrong.double().mean())
        if wrong.any() and not wrong.all():
            suspicion = cross_entropy(logp, labels.target)[labels.decided]
            quality["labels/noise_auroc"] = auroc(suspicion, wrong)
    return quality


def auroc(score: Tensor, positive: Tensor) -> float:
    """The chance that a positive outranks a negative; equal scores count half."""
    negatives, positives = score[~positive].sort().values, score[positive]
    below = torch.searchsorted(negatives, positives)
    not_above = torch.searchsorted(negatives, positives, right=True)
    return float((below + not_above).double().mean() / (2 * len(negatives)))


@torch.no_grad()
def reward_sample(
    reward: RewardModel, replay: Replay, ledger: Ledger
) -> tuple[np.ndarray, np.ndarray]:
    """Learned and true rewards, on steps of the replay that lie in no labelled segment."""
    ids = replay.ids(len(replay)).flatten()
    if (labels := reward.labels()) is not None:
        ids = ids[~torch.isin(ids, ledger.step_ids(labels.items))]
    if reward.net is None or not len(ids):
        return np.zeros(0), np.zeros(0)
    ids = ids[Stream(0, "reward sample", ids.device).permutation(len(ids))[:REWARD_SAMPLE]]
    batches = (replay[piece] for piece in ids.split(512))
    learned = torch.cat([reward.net(steps.obs, steps.action) for steps in batches])
    return learned.double().cpu().numpy(), ledger.reward(ids).double().cpu().numpy()


def reward_quality(learned: np.ndarray, true: np.ndarray) -> dict[str, float]:
    if len(true) < 2 or not (np.ptp(learned) > 0 and np.ptp(true) > 0):
        return {}
    return {"reward/correlation": float(np.corrcoef(learned, true)[0, 1])}
