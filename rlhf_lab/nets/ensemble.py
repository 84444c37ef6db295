"""The reward network: an ensemble whose members are evaluated together."""

import math
from abc import abstractmethod

import torch
from torch import Tensor, nn

from rlhf_lab.core.action_space import ActionSpace
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.outliers import tamed
from rlhf_lab.core.parts import RewardNet
from rlhf_lab.core.preference_model import PreferenceModel
from rlhf_lab.core.records import ELSEWHERE, Segments, Transitions
from rlhf_lab.core.settings import Count, Widths
from rlhf_lab.core.spec import Spec
from rlhf_lab.nets.additive import AdditiveMlp
from rlhf_lab.nets.encoders import as_picture, batch_limit
from rlhf_lab.nets.ending import AbsorbingState, bounded_scores
from rlhf_lab.nets.layers import Normaliser, on_columns, stacked_mlp
from rlhf_lab.nets.sparse import SparseMlp

MIN_STD = 0.05  # a feature that is nearly constant before the first labels may still vary later
CACHED = 2**18  # activations computed at once, few enough to fit in a CPU's cache


class Convolutions(nn.Module):
    """The small network of Christiano et al. (2017) for each member, blind to the score."""

    size = 16  # few features, so that the action is not lost among them
    visible: Tensor

    def __init__(self, spec: Spec, members: int) -> None:
        super().__init__()
        if spec.score_rows is None:
            raise LabError(
                "A learned reward must not see the score, and where this game draws it is unknown. "
                "Name those of the 84 rows, as in env.score_rows=[[0,10]], or [] if there are none."
            )
        channels, height, _ = spec.obs_shape
        visible = torch.ones(height, 1, dtype=torch.uint8)
        for top, bottom in spec.score_rows:
            visible[top:bottom] = 0
        self.register_buffer("visible", visible)
        # One by one: grouped convolutions are no faster.
        self.members = nn.ModuleList(self._member(channels) for _ in range(members))

    def forward(self, obs: Tensor) -> Tensor:
        batches = zip(self.members, obs, strict=True)
        return torch.stack([member(as_picture(own * self.visible)) for member, own in batches])

    def _member(self, channels: int) -> nn.Module:
        layers: list[nn.Module] = []
        for kernel, stride in (7, 3), (5, 2), (3, 1), (3, 1):
            # Most of a game's picture never changes: unnormalised, the rest is too faint to learn.
            layers += [nn.Conv2d(channels, 16, kernel, stride), nn.GroupNorm(1, 16), nn.LeakyReLU()]
            channels = 16
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16 * 7 * 7, self.size), nn.Tanh())


class Ensemble(RewardNet, PreferenceModel):
    """Reward networks as a preference model: a segment's score is its return (Bradley-Terry)."""

    @abstractmethod
    def rewards(self, obs: Tensor, action: Tensor) -> Tensor:
        """Each member's rewards for a batch of its own: [E, B, ...] to [E, B]."""

    def calibrate(self, steps: Transitions) -> None:
        """Update input statistics. It stops at the first labels, or the reward would drift."""

    def calibrate_on_items(self, items: Segments) -> None:
        """Shown the items of the first labels, before it is fitted to them."""

    def recalibrate(self, items: Segments) -> None:
        """Shown the items of the labels, before each round of fitting to them."""

    def measure_endings(self, items: Segments) -> None:
        """Likewise, even where its inputs keep their scales."""

    def measure_going_on(self, items: Segments) -> None:
        """Shown them again after the round."""

    def logits(self, items: Segments) -> Tensor:
        """Each member's scores, [E, B, P, K], for items of its own: of a pair, its two returns."""
        reward = self.rewards(items.observations().flatten(1, 3), items.action.flatten(1, 3))
        return (reward.view_as(items.mask) * items.mask).sum(-1).unsqueeze(-2)

    @torch.no_grad()
    def member_rewards(self, obs: Tensor, action: Tensor) -> Tensor:
        """Every member's rewards for one batch: [B, ...] to [E, B]."""
        pieces = zip(obs.split(self.batch_limit), action.split(self.batch_limit), strict=True)
        return torch.cat([self.rewards(self.share(o), self.share(a)) for o, a in pieces], 1)

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.member_rewards(obs, action).mean(0)


class RewardEnsemble(Ensemble):
    """Reward networks for control (Christiano et al., 2017; arXiv:1706.03741).

    Each member is an MLP on observation and action, after convolutions for pictures.

    Example:
        >>> net = RewardEnsemble(Spec((3,), low=(-2.0,), high=(2.0,)), members=4)
        >>> net.member_rewards(torch.zeros(5, 3), torch.zeros(5, 1)).shape
        torch.Size([4, 5])

    Args:
        sparse: For vectors, use `SparseMlp`, which favours simple functions of few inputs.
        additive: With `sparse`, use `AdditiveMlp` instead, which is for dozens of inputs.
        bfloat16: Compute the MLP in it. That halves the time of wide layers, where the hardware
            has the type. Weights and rewards stay in float32.
        endings: Learn what it is worth that an episode terminates.
    """

    tasks = ("control",)

    def __init__(
        self,
        spec: Spec,
        members: Count = 3,
        hidden: Widths = (32, 32),
        tanh_output: bool = False,
        normalise: bool = True,
        sparse: bool = False,
        additive: bool = False,
        bfloat16: bool = False,
        endings: bool = True,
    ) -> None:
        super().__init__()
        self.members = members
        self.idle_settings: tuple[str, ...] = ("normalise", "sparse") if spec.pixels else ()
        self.tanh_output, self.in_bfloat16 = tanh_output, bfloat16
        self.batch_limit = batch_limit(spec.obs_shape)
        # Each piece casts the weights again, so in bfloat16 fewer and larger ones are faster.
        self.cached_rows = math.ceil(CACHED / (members * max(hidden))) * (4 if bfloat16 else 1)
        self.actions = ActionSpace(spec)
        self.encoder = Convolutions(spec, members) if spec.pixels else nn.Identity()
        size = (Convolutions.size if spec.pixels else spec.obs_shape[0]) + spec.action_size
        self.normaliser = (
            Normaliser(size, MIN_STD) if normalise and not spec.pixels else nn.Identity()
        )
        self.sparse = sparse and not spec.pixels
        self.idle_settings += () if self.sparse else ("additive",)
        self.mlp = (
            (AdditiveMlp if additive else SparseMlp)(members, size, hidden)
            if self.sparse
            else stacked_mlp(members, size, hidden, "leaky_relu")
        )
        self.endings = endings
        self.absorbing = AbsorbingState(members, size) if endings else None

    def calibrate(self, steps: Transitions) -> None:
        self._observe(steps.obs, steps.action)

    def calibrate_on_items(self, items: Segments) -> None:
        """Segments from a file can lie far from any step that the run has taken."""
        foreign = items.mask & (items.id == ELSEWHERE)[..., None]
        if isinstance(self.normaliser, Normaliser) and foreign.any():
            self._observe(items.obs[foreign], items.action[foreign], logged=True)

    def recalibrate(self, items: Segments) -> None:
        """A sparse network weighs its inputs against each other, so their scales must stay true."""
        if self.sparse and isinstance(self.normaliser, Normaliser):
            self.normaliser.count.zero_()
            logged = bool((items.id == ELSEWHERE).all())
            self._observe(items.obs[items.mask], items.action[items.mask], logged)

    @property
    def knows_endings(self) -> bool:
        """Whether its labels have shown any."""
        return self.absorbing is not None and self.absorbing.span > 0

    def measure_endings(self, items: Segments) -> None:
        if self.absorbing is not None and items.terminated is not None:
            self.absorbing.measure(items.mask, items.terminated)

    def measure_going_on(self, items: Segments) -> None:
        if self.absorbing is not None and items.terminated is not None and self.absorbing.outlasted:
            whole = items.mask[..., -1] & ~items.terminated
            obs, action = items.observations()[:, :, -1], items.action[:, :, -1]
            self.absorbing.step_reward = float(self(obs[whole], action[whole]).mean())

    def complexity(self) -> Tensor:
        lasso = self.mlp.lasso() if isinstance(self.mlp, SparseMlp | AdditiveMlp) else 0
        if self.absorbing is not None and self.knows_endings:
            lasso = lasso + self.absorbing.lasso()
        return super().complexity() + lasso

    def _observe(self, obs: Tensor, action: Tensor, logged: bool = False) -> None:
        """Logged steps may hold a wild value, and show each feature's spread, however small."""
        if isinstance(self.normaliser, Normaliser):
            inputs = torch.cat([obs, self.actions.features(action)], -1)
            self.normaliser.update(tamed(inputs) if logged else inputs)
            if logged:
                self.normaliser.use_exact_scale()

    def logits(self, items: Segments) -> Tensor:
        if self.absorbing is None or items.terminated is None:
            return super().logits(items)
        mask, steps = items.mask, (items.observations(), items.action)
        members = torch.arange(len(mask), device=mask.device)[:, None]

        def at(places: Tensor) -> list[Tensor]:
            return [column.flatten(1, 3)[members, places] for column in steps]

        real = mask.flatten(1)
        if torch.compiler.is_compiling():
            reward = self.rewards(*(column.flatten(1, 3) for column in steps))
        else:  # most steps are padding, and are skipped
            places = (~real).argsort(dim=1, stable=True)[:, : int(real.sum(1).max())]
            reward = self.rewards(*at(places))
            reward = reward.new_zeros(real.shape).scatter(1, places, reward)
        numbered = torch.arange(real.shape[1], device=mask.device).view(mask.shape[1:])
        worth = self.absorbing(self._inputs(*at((numbered * mask).amax(-1).flatten(1))))
        reward = reward.view_as(mask) * mask
        returns = reward.sum(-1) + worth.view_as(items.terminated) * items.terminated
        bounded = bounded_scores(returns, reward)
        return torch.where(items.terminated.any(-1, keepdim=True), bounded, returns).unsqueeze(-2)

    @torch.no_grad()
    def with_endings(
        self, reward: Tensor, obs: Tensor, action: Tensor, terminated: Tensor, gamma: float
    ) -> Tensor:
        if self.absorbing is None or not (self.knows_endings and terminated.any()):
            return reward
        inputs = self._inputs(self.share(obs[terminated]), self.share(action[terminated]))
        # Labels cannot tell the last step's own reward from the ending's, so both are repeated.
        worth = reward[terminated] + self.absorbing(inputs).mean(0)
        return reward.masked_scatter(terminated, self.absorbing.for_horizon(worth, gamma))

    def _inputs(self, obs: Tensor, action: Tensor) -> Tensor:
        columns = torch.cat([self.encoder(obs).mT, self.actions.features(action).mT], 1)
        return self.normaliser(columns.mT)  # which keeps that layout

    def rewards(self, obs: Tensor, action: Tensor) -> Tensor:
        inputs = self._inputs(obs, action)
        if self.in_bfloat16:
            with torch.autocast(inputs.device.type, torch.bfloat16):
                reward = self._in_pieces(inputs).float()
        else:
            reward = self._in_pieces(inputs)
        return reward.tanh() if self.tanh_output else reward

    def _in_pieces(self, inputs: Tensor) -> Tensor:
        if inputs.is_cpu and inputs.shape[1] > self.cached_rows:
            return torch.cat([self._mlp(part) for part in inputs.split(self.cached_rows, 1)], 1)
        return self._mlp(inputs)

    def _mlp(self, inputs: Tensor) -> Tensor:
        if type(self.mlp) is nn.Sequential:
            return on_columns(self.mlp, inputs.mT).squeeze(1)
        return self.mlp(inputs).squeeze(-1)
