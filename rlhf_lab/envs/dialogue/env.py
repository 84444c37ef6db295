"""The environment: an opening line, and then the bot and the simulated user in turn."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from rlhf_lab.core.capabilities import Pretrainable
from rlhf_lab.core.parts import Actor, Env, Policy
from rlhf_lab.core.records import Metrics, Outcome
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count
from rlhf_lab.core.spec import TextSpec
from rlhf_lab.core.state import State
from rlhf_lab.data.language.conversations import DAILY_DIALOG, Conversation, read_conversations
from rlhf_lab.data.language.vhred import read_vhred
from rlhf_lab.envs.dialogue.composite import Choices, Composite
from rlhf_lab.envs.dialogue.model_rewards import ModelRewards
from rlhf_lab.envs.dialogue.pretraining import Pretraining
from rlhf_lab.envs.dialogue.word_rewards import Turn
from rlhf_lab.envs.text import digest, sample_exactly
from rlhf_lab.nets.vhred import VHRED
from rlhf_lab.text import words
from rlhf_lab.text.codec import SEPARATOR, TextCodec, pack, transcript

OPENER_WORDS = range(6, 20)
BYTES_A_WORD = 8  # room in an observation; where that is too little, the oldest lines go


class Dialogue(Env):
    """Conversations with a simulated user, as in Saleh et al. (2020).

    A step is one of the bot's replies. The user is the pre-trained model, and never changes.

    Args:
        models: Computes the rewards that need a model.
        rewards: The weight of each reward. 0: only logged; None: off.
    """

    task = "dialogue"
    saved = ("user", "rng", "conversations")
    score_name = "reward a turn"

    def __init__(
        self,
        rng: Stream,
        pretraining: Pretraining,
        models: ModelRewards,
        rewards: Choices,
        path: str = DAILY_DIALOG,
        checkpoint: str | None = None,
        turns: Count = 3,
        partner: Literal["previous", "next"] = "previous",
        encoding: str | None = None,
    ) -> None:
        self.rng, self.turns, self.partner = rng, turns, partner
        self.composite = Composite(rewards, models)
        self.train, self.held = read_conversations(path, encoding)
        self.pretraining = None if checkpoint else pretraining
        if checkpoint:
            self.user, _ = read_vhred(Path(checkpoint).expanduser())
            self.idle_settings = tuple(vars(pretraining))
        else:
            self.user = VHRED(pretraining.words(self.train), pretraining.sizes)
        self.user.to(rng.device)
        self.spec: TextSpec = TextSpec(
            (self.user.memory * self.user.max_tokens * BYTES_A_WORD,),
            len(self.user.vocabulary),
            episode_steps=turns,
            segment_steps=turns,
            task=self.task,
            words=self.user.vocabulary,
            factors=self.user.max_tokens,
            latent=self.user.sizes["latent"],
            reward_weights=tuple(self.composite.weights.values()),
            sizes=self.user.sizes,
            data_sha256=digest(self.train, self.held),
        )
        self.codec = TextCodec(self.spec)
        self.openers = _openers(self.train)
        self.conversations: list[Conversation] = []
        self.recent: list[tuple[list[str], np.ndarray]] = []  # replies and their raw rewards

    def pretrain(self, policy: Policy, check: Callable[[], None]) -> Metrics:
        report = {}
        if self.pretraining is not None:
            report = self.pretraining.obtain(self.user, self.train, self.held, check)
        if isinstance(policy, Pretrainable):
            policy.start_from(self.user.state_dict())
        return {f"pretraining/{name}": value for name, value in report.items() if name != "seconds"}

    def start(self, num_envs: int) -> None:
        self.conversations = _open(self.openers, num_envs, self.rng)
        self.obs = self._observe(self.conversations)

    def step(self, action: np.ndarray) -> Outcome:
        self.conversations, raw = self._exchange(self.conversations, action, self.rng)
        self.recent.append(([lines[-2] for lines in self.conversations], raw))
        next_obs = self.obs = self._observe(self.conversations)
        over = np.full(len(action), len(self.conversations[0]) > 2 * self.turns)
        if over.all():
            self.start(len(action))
        nothing = np.full(len(action), np.nan)
        return Outcome(next_obs, self.composite.total(raw), np.zeros_like(over), over, nothing, raw)

    def metrics(self) -> Metrics:
        recent, self.recent = self.recent, []
        return {**self._describe(recent)}

    def evaluate(self, act: Actor, episodes: int | None, seed: int) -> dict[str, float]:
        openers, rng = _openers(self.held), Stream(seed, "user", self.rng.device)
        conversations, played = _open(openers, episodes, Stream(seed)), []
        for _ in range(self.turns):
            action = act(self._observe(conversations))
            conversations, raw = self._exchange(conversations, action, rng)
            played.append(([lines[-2] for lines in conversations], raw))
        scores = np.mean([self.composite.total(raw) for _, raw in played], 0)
        self.samples = [
            {"conversation": transcript(lines), "score": round(float(score), 4)}
            for lines, score in zip(conversations, scores, strict=True)
        ]
        described = {"score": float(scores.mean())} | self._describe(played)
        return {f"eval/{name}": value for name, value in described.items()}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.obs = self._observe(self.conversations)

    def _exchange(
        self, conversations: list[Conversation], action: np.ndarray, rng: Stream
    ) -> tuple[list[Conversation], np.ndarray]:
        replies = self.codec.texts(action)
        heard = [[*lines, reply] for lines, reply in zip(conversations, replies, strict=True)]
        with torch.no_grad():
            answers = self.user.texts(self.user.reply(self.user.context(heard), rng)[1])
        turns = [
            Turn(tuple(lines), reply, answer, answer if self.partner == "next" else lines[-1])
            for lines, reply, answer in zip(conversations, replies, answers, strict=True)
        ]
        return [[*turn.before, turn.reply, turn.answer] for turn in turns], self.composite(turns)

    def _observe(self, conversations: list[Conversation]) -> np.ndarray:
        (width,), texts = self.spec.obs_shape, []
        for lines in conversations:
            latest = lines[-self.user.memory :]
            while len(latest) > 1 and len(SEPARATOR.join(latest).encode(errors="replace")) > width:
                latest = latest[1:]
            texts.append(SEPARATOR.join(latest))
        return pack(texts, width)

    def _describe(self, played: list[tuple[list[str], np.ndarray]]) -> dict[str, float]:
        means = self.composite.means(np.concatenate([raw for _, raw in played]))
        return means | words.variety([reply for replies, _ in played for reply in replies])


def _openers(conversations: list[Conversation]) -> list[str]:
    firsts = list(dict.fromkeys(lines[0] for lines in conversations))
    return [line for line in firsts if len(line.split()) in OPENER_WORDS] or firsts


def _open(openers: list[str], count: int | None, rng: Stream) -> list[Conversation]:
    return [[line] for line in sample_exactly(openers, count, rng)]
