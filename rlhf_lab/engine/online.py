"""The job for reinforcement learning."""

import logging

from rlhf_lab.config.build import Builder
from rlhf_lab.config.validate import RunSettings
from rlhf_lab.core.frames import FrameReplayBuffer
from rlhf_lab.core.parts import Algo, Env
from rlhf_lab.core.preference_model import PreferenceModel
from rlhf_lab.core.records import Metrics
from rlhf_lab.core.replay import ReplayBuffer
from rlhf_lab.core.state import State
from rlhf_lab.engine import evaluation
from rlhf_lab.engine.job import Job
from rlhf_lab.engine.rollout import collect

log = logging.getLogger(__name__)

TEXT_HISTORY = 100_000  # steps; so that the final reward can be plotted over the whole run


class OnlineLoop(Job[Env, Algo]):
    """Collect steps, ask for labels, fit the reward, improve the policy."""

    saved = ("replay",)

    def __init__(self, builder: Builder, settings: RunSettings) -> None:
        super().__init__(builder, settings)
        spec, num_envs = self.env.spec, self.algo.num_envs
        history = max(self.algo.history, self.reward_model.history, TEXT_HISTORY * spec.text)
        kind = FrameReplayBuffer if spec.stacked_frames else ReplayBuffer
        self.replay = kind(spec, num_envs, history, self.device)
        self.ground_truth.open(num_envs, self.replay.table.capacity)
        self.env.start(num_envs)
        self.reward_model.gamma = self.algo.gamma
        net = self.reward_model.net
        priced = isinstance(net, PreferenceModel) and net.endings
        self.warn_of_length = net is not None and spec.episode_steps > 1 and not priced

    def iterate(self) -> Metrics:
        steps = collect(self.env, self.algo, self.ground_truth, self.clock)
        self.replay.add(steps)
        self.clock.advance(steps.id.numel())

        was_exploring = self.reward_model.exploring
        metrics = self.env.metrics() | self.reward_model.update(self.replay, self.clock)
        if was_exploring and not self.reward_model.exploring:
            self.algo.hand_over(self.replay, self.reward_model)
        metrics |= self.algo.update(self.replay, self.reward_model, self.clock)

        if self.warn_of_length and steps.terminated.any():
            self.warn_of_length = False
            log.warning(
                "Episodes can end early here, so their length alone may teach the task. "
                "Compare with reward_model=constant."
            )
        return metrics | self._keep_if_best()

    def sample_rewards(self) -> evaluation.RewardSample:
        if not self.env.spec.rewarded:
            return evaluation.NO_SAMPLE
        return evaluation.sample_rewards(self.reward_model, self.replay, self.ground_truth)

    def assess_reward(self) -> dict[str, float]:
        return super().assess_reward() | evaluation.reward_quality(*self.sample_rewards()[:2])

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        if not self.env.restored:
            self.replay.cut()
            self.ground_truth.cut()
            log.warning(
                "This environment cannot replay its running episodes, so new ones start. "
                "From here on the run differs from an unbroken one."
            )
