"""distilgpt2's own completions of review openings, with their sentiment and its hidden states."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from rlhf_lab.core.files import atomic_write
from rlhf_lab.data.language.prompts import default_prompts

MODEL = "distilbert/distilgpt2"
JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
VOCABULARY, LENGTH = 2048, 10  # the tokens that it uses most; the tokens of a completion
GROUPS, GROUP = 3072, 4  # prompts drawn, and completions of each


@dataclass
class Pool:
    """The completions of a group are neighbours."""

    prompt: Tensor  # [completion], its number among the default prompts
    tokens: Tensor  # [completion, LENGTH], as places in `vocabulary`
    states: Tensor  # [completion, LENGTH + 1, 768]: the last layer's, from the prompt's end on
    score: Tensor  # the judge's log-odds of positive
    texts: list[str]
    vocabulary: Tensor
    head: Tensor  # [VOCABULARY, 768]


class Sampler:
    """Samples from distilgpt2 at temperature 1, and has the judge score what it wrote."""

    def __init__(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
        self.tokenizer.pad_token = self.tokenizer.eos_token
        self.model = AutoModelForCausalLM.from_pretrained(MODEL).eval()
        self.head = self.model.lm_head.weight.detach().clone()
        self.model.to(torch.bfloat16).transformer.ln_f.float()  # its outputs reach the hundreds
        self.model.transformer.ln_f.register_forward_pre_hook(lambda _, x: (x[0].float(),))
        self.judge_tokenizer = AutoTokenizer.from_pretrained(JUDGE)
        self.judge = AutoModelForSequenceClassification.from_pretrained(JUDGE, dtype="bfloat16")

    @torch.no_grad()
    def sample(
        self, prompt: Tensor, vocabulary: Tensor, adapt: Any = lambda x: x
    ) -> tuple[Tensor, Tensor]:
        """The tokens and states of `GROUP` completions of each prompt."""
        prompts = default_prompts()
        batch = self.tokenizer([prompts[at] for at in prompt], padding=True, return_tensors="pt")
        mask, head = batch.attention_mask, self.head[vocabulary]
        output = self.model.transformer(**batch, position_ids=(mask.cumsum(1) - 1).clamp(min=0))
        cache, mask = output.cache, mask.repeat_interleave(GROUP, 0)
        cache.batch_repeat_interleave(GROUP)
        tokens, states = [], [output.last_hidden_state[:, -1].repeat_interleave(GROUP, 0)]
        for _ in range(LENGTH):
            tokens.append((adapt(states[-1]) @ head.T).softmax(-1).multinomial(1))
            mask = torch.cat([mask, torch.ones_like(mask[:, :1])], 1)
            output = self.model.transformer(
                vocabulary[tokens[-1]],
                attention_mask=mask,
                position_ids=mask.sum(1, keepdim=True) - 1,
                cache=cache,
            )
            states.append(output.last_hidden_state[:, -1])
        return torch.cat(tokens, 1), torch.stack(states, 1)

    @torch.no_grad()
    def score(self, texts: list[str]) -> Tensor:
        batch = self.judge_tokenizer(texts, padding=True, return_tensors="pt")
        states = self.judge.distilbert(batch.input_ids, batch.attention_mask).last_hidden_state
        hidden = self.judge.pre_classifier(states[:, 0]).relu().float()
        return self.judge.classifier.float()(hidden).diff()[:, 0]  # bfloat16 would make ties


def load_pool(path: Path) -> Pool:
    if not path.exists():
        with atomic_write(path) as file:
            torch.save(vars(_draw()), file)
    return Pool(**torch.load(path, weights_only=True))


def _draw() -> Pool:
    torch.manual_seed(0)
    sampler, prompts = Sampler(), len(default_prompts())
    _, states = sampler.sample(torch.arange(0, prompts, 4), torch.arange(len(sampler.head)))
    each = [(x @ sampler.head.T).softmax(-1).sum(0) for x in states.unbind(1)[:-1]]
    use = torch.stack(each).sum(0)
    use[sampler.tokenizer.eos_token_id] = 0
    vocabulary = use.topk(VOCABULARY).indices
    print(f"The vocabulary holds {use[vocabulary].sum() / use.sum():.0%} of the probability.")
    prompt = torch.randint(prompts, (GROUPS,))
    parts = [sampler.sample(own, vocabulary) for own in prompt.split(96)]
    tokens, states = (torch.cat(part) for part in zip(*parts, strict=True))
    texts = sampler.tokenizer.batch_decode(vocabulary[tokens])
    score = torch.cat([sampler.score(texts[at : at + 32]) for at in range(0, len(texts), 32)])
    prompt = prompt.repeat_interleave(GROUP)
    return Pool(prompt, tokens, states.half(), score, texts, vocabulary, sampler.head[vocabulary])
