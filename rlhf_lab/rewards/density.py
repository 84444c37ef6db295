"""The densities behind PDEIL. They are fitted once with other libraries and evaluated in torch."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

RIDGE = 1e-6  # keeps a singular covariance invertible


class Gaussian(nn.Module):
    """With a full covariance, in float64."""

    mean: Tensor
    cholesky: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("cholesky", torch.eye(size, dtype=torch.float64))

    def fit(self, points: Tensor) -> None:
        self.mean = points.mean(0)
        centred = points - self.mean
        covariance = centred.T @ centred / max(len(points) - 1, 1)
        # A feature that the expert never varied is huge once standardised: a fixed ridge would be
        # lost in its rounding errors.
        covariance.diagonal().mul_(1 + 1e-12).add_(RIDGE)
        self.cholesky = torch.linalg.cholesky(covariance)

    def log_density(self, points: Tensor) -> Tensor:
        white = torch.linalg.solve_triangular(self.cholesky, (points - self.mean).T, upper=False)
        volume = self.cholesky.diagonal().log().sum() + 0.5 * len(self.mean) * math.log(math.tau)
        return -0.5 * white.square().sum(0) - volume


class ActionClassifier(nn.Module):
    """An RBF support-vector machine for each action against the rest, with Platt's calibration."""

    points: Tensor
    weights: Tensor
    bias: Tensor
    gamma: Tensor

    def __init__(self, size: int, choices: int) -> None:
        super().__init__()
        shapes = {"points": (0, size), "weights": (0, choices), "bias": (choices,), "gamma": ()}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))
        self.register_load_state_dict_pre_hook(_make_room)

    def fit(self, points: np.ndarray, actions: np.ndarray) -> None:
        gamma = 1 / (points.shape[1] * (points.var() or 1))  # scikit-learn's "scale"
        weights = np.zeros((len(points), len(self.bias)))
        bias = np.full(len(self.bias), -np.inf)  # an action never seen has probability 0
        seen = np.unique(actions)
        if len(seen) == 1:
            bias[seen] = 0
        elif len(seen) == 2:  # one machine serves both
            weights[:, seen[1]], bias[seen[1]] = _calibrated_svm(points, actions == seen[1], gamma)
            weights[:, seen[0]], bias[seen[0]] = -weights[:, seen[1]], -bias[seen[1]]
        else:
            for action in seen:
                weights[:, action], bias[action] = _calibrated_svm(points, actions == action, gamma)
        support = weights.any(1)
        fitted = {
            "points": points[support],
            "weights": weights[support],
            "bias": bias,
            "gamma": gamma,
        }
        self.load_state_dict({name: torch.as_tensor(value) for name, value in fitted.items()})

    def log_probs(self, points: Tensor) -> Tensor:
        """[B, choices]."""
        kernels = (
            (-self.gamma * torch.cdist(piece, self.points).square()).exp()
            for piece in points.split(1024)
        )
        margins = torch.cat([kernel @ self.weights for kernel in kernels]) + self.bias
        return functional.logsigmoid(margins).log_softmax(-1)


def _make_room(module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """The number of support vectors is known only from the state itself."""
    for name in "points", "weights":
        setattr(module, name, getattr(module, name).new_zeros(state[prefix + name].shape))


def _calibrated_svm(
    points: np.ndarray, taken: np.ndarray, gamma: float
) -> tuple[np.ndarray, float]:
    """Kernel weights and a bias whose margin is the log-odds of `taken`."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.svm import SVC

    machine = SVC(gamma=gamma).fit(points, taken)
    if min(taken.sum(), (~taken).sum()) >= 3:
        margins = cross_val_predict(machine, points, taken, cv=3, method="decision_function")
    else:
        margins = machine.decision_function(points)
    sigmoid = LogisticRegression().fit(margins[:, None], taken)
    slope, weights = sigmoid.coef_[0, 0], np.zeros(len(points))
    weights[machine.support_] = slope * machine.dual_coef_[0]
    return weights, slope * machine.intercept_[0] + sigmoid.intercept_[0]
