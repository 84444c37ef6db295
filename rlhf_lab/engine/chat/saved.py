"""The model of a finished chat run, from the files that it exported."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from rlhf_lab.algos.chat import DPO, ChatAlgo, RewardTraining
from rlhf_lab.config.build import Builder
from rlhf_lab.config.keys import as_override
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.nodes import Config, target
from rlhf_lab.core.rng import CPU
from rlhf_lab.engine.folder import RunFolder
from rlhf_lab.text import hub
from rlhf_lab.text.chat import Content, is_conversation
from rlhf_lab.text.dpo_format import clear_generation, prompt_ids, write
from rlhf_lab.text.reward_format import RewardFormat


class TunedChat:
    """What `load_policy` returns for `algo=dpo`."""

    def __init__(self, folder: RunFolder, config: Config, device: torch.device) -> None:
        model, algo = _load(folder, config, DPO)
        self.model, self.temperature = model.to(device), config["env"]["temperature"]
        self.tokenizer = algo.tokenizer if algo else hub.load_tokenizer(str(folder.model))
        clear_generation(self.model, self.tokenizer)
        self.room = hub.context_size(self.model.config, self.tokenizer)
        self.mend = config["algo"].get("mend_texts", True)

    def act(self, obs: Content, seed: int | None = None, max_new_tokens: int = 512) -> str:
        """The reply to a text or a list of messages: greedy, or with a `seed`, sampled."""
        length = min(max_new_tokens, self.room // 2)
        asked = prompt_ids(self.tokenizer, _content(obs), self.room - length, self.mend)
        (reply,) = write(self.model, self.tokenizer, [asked], length, self.temperature, seed)
        return self.tokenizer.decode(reply, skip_special_tokens=True).strip()


class TunedReward:
    """What `load_reward` returns for `algo=reward`."""

    def __init__(self, folder: RunFolder, config: Config, device: torch.device) -> None:
        model, algo = _load(folder, config, RewardTraining)
        self.model, limit = model.to(device), config["env"]["max_tokens"]
        mend = config["algo"].get("mend_texts", True)
        self.format = (
            algo.format if algo else RewardFormat(str(folder.model), max_tokens=limit, mend=mend)
        )

    @torch.no_grad()
    def __call__(self, prompts: Sequence[Content], responses: Sequence[Content]) -> np.ndarray:
        """N prompts and the N responses to them, each a text or a list of messages."""
        if isinstance(prompts, str) or isinstance(responses, str) or len(prompts) != len(responses):
            raise LabError("Give a list of prompts, and a list with a response for each.")
        if not len(prompts):
            return np.zeros(0, np.float32)
        encoded, _ = self.format.tokenise([*map(_content, prompts)], [*map(_content, responses)])
        return hub.run_classifier(self.model, encoded)[:, 0].cpu().numpy()


def _load(folder: RunFolder, config: Config, kind: type[ChatAlgo]) -> tuple[Any, Any]:
    """The model and, where only its adapter was exported, the algorithm that loaded its base."""
    if not issubclass(target(config["algo"], "algo"), kind):
        made = "a reward model: use load_reward" if kind is DPO else "a chat model: use load_policy"
        raise LabError(f"algo={config['choices']['algo']} made {made}.")
    if folder.model.is_dir():
        return hub.load_model(str(folder.model), kind.auto_class), None
    if not folder.adapter.is_dir():
        resume = as_override("resume", folder.path)
        raise LabError(f"{folder.path} has no model yet. Finish the run: rlhf-lab train {resume}")
    algo, env = Builder(config, CPU).part("algo"), config["env"]
    algo.prepare(env["model"], env["max_tokens"])
    return algo.merged(folder.adapter), algo


def _content(value: Any) -> Content:
    if not (isinstance(value, str) or is_conversation(value)):
        raise LabError(f"This run takes a text or a list of messages, not {str(value)[:60]}.")
    return value
