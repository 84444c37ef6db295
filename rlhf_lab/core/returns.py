"""Returns and advantages. Sequences are [time, copy]."""

import torch
from torch import Tensor


def lambda_returns(
    reward: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: float,
    lam: float,
) -> Tensor:
    """TD(λ): R_t = r_t + γ·((1 - λ)·V(s_t+1) + λ·R_t+1). R - V is the GAE advantage.

    A termination ends the sum. A time limit, like the newest row, bootstraps from V alone.
    """
    discount = gamma * ~terminated
    onward = lam * ~truncated
    onward[-1] = 0
    returns = reward + discount * (1 - onward) * next_value
    carry = discount * onward
    for time in range(len(reward) - 2, -1, -1):
        returns[time].addcmul_(carry[time], returns[time + 1])
    return returns


def centre_rewards(reward: Tensor, terminated: Tensor, mean: Tensor, gamma: float) -> Tensor:
    """Subtract `mean` without changing which policy is best.

    A terminated episode would escape the subtraction for ever after, so it pays the rest at once.
    """
    return reward - mean * (1 + terminated * gamma / (1 - gamma))


def standardise(values: Tensor, epsilon: float = 1e-8) -> Tensor:
    return (values - values.mean()) / (values.std(correction=0) + epsilon)


def advantage_weights(advantage: Tensor, temperature: float, cap: float) -> Tensor:
    """min(exp(A/β), cap), as in AWR (Peng et al., 2019). Capped first, so it cannot overflow."""
    return torch.minimum(advantage / temperature, advantage.new_full((), cap).log()).exp()


def clipped_surrogate(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """min(q·A, clip(q, 1 - ε, 1 + ε)·A), PPO's objective (Schulman et al., 2017)."""
    ratio = log_ratio.exp()
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
