"""Any Hugging Face text classifier, as a judge."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rlhf_lab.core.errors import LabError
from rlhf_lab.text import hub
from rlhf_lab.text.chat import Content
from rlhf_lab.text.reward_format import Format, RewardFormat, tokenise

HYPOTHESIS = "This text is {}."


class TextClassifier:
    """A frozen sequence classifier: of labels, of entailment or, with one output, a reward model.

    Example:
        ```python
        rewards = TextClassifier("RUN/model", device).reward(prompts, responses)
        ```

    Args:
        name: A Hugging Face model, or a folder.
        device: Where it runs.
        reward_format: How `reward` lays a prompt and a response out: see `RewardFormat`.
    """

    def __init__(self, name: str, device: torch.device, reward_format: Format = "auto") -> None:
        self.model = hub.load_model(name, "AutoModelForSequenceClassification").to(device)
        self.name, self.tokenizer, config = name, hub.load_tokenizer(name), self.model.config
        if config.get_text_config().pad_token_id is None:  # by which a decoder finds a text's end
            config.get_text_config().pad_token_id = hub.padding_id(self.tokenizer)
        self.format = RewardFormat(name, reward_format)
        self.labels = [config.id2label[at].casefold() for at in range(config.num_labels)]
        self.exclusive = (
            len(self.labels) > 1 and config.problem_type != "multi_label_classification"
        )

    def probabilities(self, texts: Sequence[str]) -> Tensor:
        """[B, labels]"""
        logits = self._logits(texts)
        return logits.softmax(-1) if self.exclusive else logits.sigmoid()

    def chance(self, texts: Sequence[str], label: str) -> Tensor:
        """[B]. An NLI model can judge any label, by whether a text entails "This text is LABEL"."""
        if label.casefold() in self.labels or len(self.labels) == 1:
            at = self.labels.index(label.casefold()) if len(self.labels) > 1 else 0
            return self.probabilities(texts)[:, at]
        if "entailment" not in self.labels:
            raise LabError(
                f"{self.name} has no label {label!r}, but {', '.join(self.labels[:30])}."
            )
        logits = self._logits(texts, [HYPOTHESIS.format(label)] * len(texts))
        if "neutral" in self.labels:
            logits[:, self.labels.index("neutral")] = -torch.inf
        return logits.softmax(-1)[:, self.labels.index("entailment")]

    @torch.no_grad()
    def reward(self, prompts: Sequence[Content], responses: Sequence[Content]) -> Tensor:
        """[B]: the one output of a reward model. Each is a text, or a list of messages."""
        if not prompts:
            return self._logits([])[:, 0]
        answers = [one.strip() if isinstance(one, str) else one for one in responses]
        encoded, _ = self.format.tokenise(prompts, answers)
        return hub.run_classifier(self.model, encoded)[:, 0].cpu().double()

    @torch.no_grad()
    def _logits(self, texts: Sequence[str], seconds: list[str] | None = None) -> Tensor:
        if not texts:
            return torch.zeros(0, len(self.labels), dtype=torch.float64, device="cpu")
        limit = hub.context_size(self.model.config, self.tokenizer)
        if seconds is None:
            encoded = self.tokenizer(list(texts), truncation=True, max_length=limit)
        else:
            encoded, _ = tokenise(self.tokenizer, limit, texts, seconds)
        return hub.run_classifier(self.model, encoded).cpu().double()
