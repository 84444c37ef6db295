"""A tiny chat model, and a file of votes for the response that has a word of praise."""

import torch
import transformers

from tests.preferences import text_rows, write_lines
from tests.tiny import WORDS, _tokenizer

TEMPLATE = (
    "{% for m in messages %}{{ 'bot' if m.role == 'assistant' else 'user' }} : {{ m.content }} "
    "[END] {% endfor %}{{ 'bot :' if add_generation_prompt }}"
)


def build(folder):
    """Returns the overrides for a run on them."""
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    sizes |= {"num_hidden_layers": 2, "initializer_range": 0.3}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = transformers.LlamaConfig(vocab_size=len(WORDS), eos_token_id=3, **sizes)
        transformers.LlamaForCausalLM(config).save_pretrained(folder / "model")
    _tokenizer(chat_template=TEMPLATE).save_pretrained(folder / "model")
    path = write_lines(folder / "votes.jsonl", text_rows(320)[0])
    own = f"env.path={path} env.model={folder / 'model'} env.test_share=0.2"
    small = "env.samples=8 env.max_new_tokens=6 algo.batch_size=16 algo.lr=0.02 algo.lora_rank=4"
    return ["env=chat", *own.split(), *small.split(), "eval.times=1", "threads=1", "device=cpu"]
