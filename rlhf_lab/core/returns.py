"""Returns and advantages. Sequences are [time, env]."""

import torch
from torch import Tensor

LONGEST_HORIZON = 1000  # steps, for a discount of 1


def horizon(gamma: float) -> float:
    """Σ_k γ^k: what a reward of 1 at every step is worth."""
    return 1 / (1 - gamma) if gamma < 1 else LONGEST_HORIZON


def lambda_returns(
    reward: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: float,
    gae_lambda: float,
) -> Tensor:
    """TD(λ): R_t = r_t + γ·((1 - λ)·V(s_t+1) + λ·R_t+1). R - V is the GAE advantage.

    A termination ends the sum. A time limit, like the newest row, bootstraps from V alone.
    """
    discount = gamma * ~terminated
    onward = gae_lambda * ~truncated
    onward[-1] = 0
    returns = reward + discount * (1 - onward) * next_value
    carry = discount * onward
    reach = 1
    while reach < len(reward):  # each pass doubles the steps that are summed
        returns[:-reach] += carry[:-reach] * returns[reach:]
        carry[:-reach] = carry[:-reach] * carry[reach:]
        reach *= 2
    return returns


def discounted_returns(reward: Tensor, ended: Tensor, gamma: float) -> Tensor:
    """G_t = r_t + γ·G_t+1 up to an episode's end, for each of the C rewards in [time, env, C]."""
    ended = ended[..., None]
    return lambda_returns(reward, torch.zeros_like(reward), ended, ended, gamma, gae_lambda=1.0)


def n_step_returns(
    reward: Tensor, mask: Tensor, terminated: Tensor, gamma: float
) -> tuple[Tensor, Tensor]:
    """Σ_k γ^k·r_k over the n real steps of each window, and the discount of the value after it.

    `reward` and `mask` are [B, step]. The discount is γ^n, or 0 where the window `terminated`.
    """
    powers = gamma ** torch.arange(reward.shape[-1], device=reward.device)
    return (reward * mask * powers).sum(-1), gamma ** mask.sum(-1) * ~terminated


def centre_rewards(reward: Tensor, terminated: Tensor, mean: Tensor, gamma: float) -> Tensor:
    """Subtract `mean` without changing which policy is best.

    A terminated episode would escape the subtraction for ever after, so it pays the rest at once.
    """
    return reward - mean * (1 + terminated * gamma / (1 - gamma))


def standardise(values: Tensor, epsilon: float = 1e-8) -> Tensor:
    return (values - values.mean()) / (values.std(correction=0) + epsilon)


def standardise_each(values: Tensor, group: int = 1) -> Tensor:
    """Each column of [B, C]. Rows that come in groups are centred on their group's mean."""
    rows = values.unflatten(0, (-1, group if group > 1 else len(values)))
    centred = (rows - rows.mean(1, keepdim=True)).flatten(0, 1)
    # The floor keeps rounding errors in a constant column from being blown up into a signal.
    return centred / (centred.square().mean(0).sqrt() + 1e-4 * values.mean(0).abs() + 1.19e-7)


def advantage_weights(advantage: Tensor, temperature: float, cap: float) -> Tensor:
    """min(exp(A/β), cap), as in AWR (Peng et al., 2019). Capped first, so it cannot overflow."""
    return torch.minimum(advantage / temperature, advantage.new_full((), cap).log()).exp()


def clipped_surrogate(log_ratio: Tensor, advantage: Tensor, clip_range: float) -> Tensor:
    """min(q·A, clip(q, 1 - ε, 1 + ε)·A), PPO's objective (Schulman et al., 2017)."""
    ratio = log_ratio.exp()
    return torch.min(ratio * advantage, ratio.clamp(1 - clip_range, 1 + clip_range) * advantage)
