"""Completing prompts, for a classifier's approval."""

import logging
from functools import cached_property

import numpy as np

from rlhf_lab.core.parts import Actor
from rlhf_lab.core.records import Metrics
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count
from rlhf_lab.core.spec import TextSpec
from rlhf_lab.data.language.prompts import default_prompts, read_prompts
from rlhf_lab.data.language.splits import hold_out
from rlhf_lab.envs.text import OneStepEnv, digest, sample_exactly
from rlhf_lab.text import hub, words
from rlhf_lab.text.chat import Content, as_text, latest_messages
from rlhf_lab.text.classifier import TextClassifier
from rlhf_lab.text.codec import TextCodec, pack, unpack_contents
from rlhf_lab.text.reward_format import Format

log = logging.getLogger(__name__)

EVALUATION_BATCH = 64


class Completion(OneStepEnv):
    """A causal language model completes prompts, as in Ziegler et al. (2019).

    The true reward is the judge's probability of `label`, for the completion alone. A judge with
    one output is a reward model: it reads the prompt too, and its output is the reward.
    """

    task = "completion"

    def __init__(
        self,
        rng: Stream,
        model: str,
        judge: str,
        label: str = "positive",
        path: str | None = None,
        prompt_column: str | None = None,
        max_prompt_tokens: Count = 128,
        max_new_tokens: Count = 16,
        group: Count = 4,
        encoding: str | None = None,
        judge_format: Format = "auto",
    ) -> None:
        prompts: list[Content] = (
            [*default_prompts()] if path is None else read_prompts(path, prompt_column, encoding)
        )
        kept = _shortened(prompts, model, max_prompt_tokens)
        train, self.test = hold_out(kept, as_text, str(path))
        super().__init__(rng, train)
        self.judge_name, self.label, self.device = judge, label, rng.device
        self.reward_model = hub.load_config(judge).num_labels == 1
        self.score_name = "reward" if self.reward_model else f"chance of {label}"
        self.idle_settings = ("label",) if self.reward_model else ("judge_format",)
        self.judge_format: Format = judge_format
        self.spec: TextSpec = TextSpec(
            self.texts.shape[1:],
            len(hub.load_tokenizer(model)),
            episode_steps=1,
            segment_steps=1,
            task=self.task,
            tokenizer=model,
            factors=max_new_tokens,
            group=group,
            data_sha256=digest(prompts),
        )
        self.codec = TextCodec(self.spec)
        self.written: list[str] = []

    @cached_property
    def classifier(self) -> TextClassifier:
        return TextClassifier(self.judge_name, self.device, self.judge_format)

    def judge(self, rows: list[int], action: np.ndarray) -> np.ndarray:
        texts = self.codec.texts(action)
        self.written += texts
        return self._scores(unpack_contents(self.texts[rows]), texts)

    def metrics(self) -> Metrics:
        written, self.written = self.written, []
        return {**words.variety(written)}

    def evaluate(self, act: Actor, episodes: int | None, seed: int) -> dict[str, float]:
        """Where there are fewer held-out prompts than episodes, each is completed several times."""
        prompts = sample_exactly(self.test, episodes, Stream(seed))
        batches = (
            prompts[at : at + EVALUATION_BATCH] for at in range(0, len(prompts), EVALUATION_BATCH)
        )
        texts = [text for batch in batches for text in self.codec.texts(act(pack(batch)))]
        shown = list(map(as_text, prompts))
        rewards = self._scores(prompts, texts)
        self.samples = [
            {"prompt": prompt, "completion": text, "score": round(float(reward), 4)}
            for prompt, text, reward in zip(shown, texts, rewards, strict=True)
        ]
        scores = {"score": rewards.mean()}
        if not self.reward_model:
            scores["success_rate"] = (rewards > 0.5).mean()
        return {
            f"eval/{name}": float(value) for name, value in (scores | words.variety(texts)).items()
        }

    def _scores(self, prompts: list[Content], texts: list[str]) -> np.ndarray:
        if self.reward_model:
            return self.classifier.reward(prompts, texts).numpy()
        return self.classifier.chance(texts, self.label).numpy()


def _shortened(prompts: list[Content], model: str, limit: int) -> list[Content]:
    """A conversation loses its oldest turns, and a text, or a last question, its start."""
    tokenizer = hub.load_tokenizer(model)

    def tokens(text: str) -> list[int]:
        return tokenizer(text, add_special_tokens=False, verbose=False).input_ids

    def shortened(prompt: Content) -> Content:
        if isinstance(prompt, str):
            return tokenizer.decode(row[-limit:]) if len(row := tokens(prompt)) > limit else prompt
        *earlier, last = latest_messages(prompt, lambda kept: len(tokens(as_text(kept))) <= limit)
        return [*earlier, last | {"content": shortened(last["content"])}]

    kept = list(map(shortened, prompts))
    if cut := sum(ours != theirs for ours, theirs in zip(kept, prompts, strict=True)):
        log.warning(
            f"{cut} of {len(kept)} prompts keep only their last {limit} tokens: "
            "see env.max_prompt_tokens."
        )
    return kept
