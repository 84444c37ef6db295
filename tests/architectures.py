"""Tiny random models of several architectures, with tokenizers to which every space matters."""

import string

import torch
import transformers
from tokenizers import Tokenizer, models, processors

SPECIAL = ["<pad>", "<unk>", "<s>", "</s>"]
CHAT = "<s>{% for m in messages %}[{{ m.role }}]{{ m.content }}</s>\n{% endfor %}"
CHAT += "{{ '[assistant]' if add_generation_prompt }}"
SIZES = {"vocab_size": 104, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 2, "max_position_embeddings": 128}
SIZES |= {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3, "initializer_range": 0.2}
GEMMA = SIZES | {"head_dim": 8, "sliding_window": 4}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
VISION |= {"num_attention_heads": 1, "image_size": 8, "patch_size": 4}
SETTINGS = {
    "gemma3": {"text_config": GEMMA, "vision_config": VISION, "mm_tokens_per_image": 1},
    "opt": SIZES | {"ffn_dim": 16, "word_embed_proj_dim": 8, "init_std": 0.2},
    "mixtral": SIZES | {"num_local_experts": 4, "output_router_logits": True},
    "rwkv": SIZES | {"attention_hidden_size": 16},
}


def save(folder, kind, template=None, auto="AutoModelForCausalLM", **changes):
    """Returns the folder's name. A token is a character."""
    config = transformers.AutoConfig.for_model(kind, **SETTINGS.get(kind, SIZES), **changes)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        getattr(transformers, auto).from_config(config).save_pretrained(folder)
    vocabulary = {token: at for at, token in enumerate([*SPECIAL, *string.printable])}
    core = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>"))
    own = {"eos_token": "</s>", "chat_template": template}
    if kind == "bert":
        frame = "<s> $A </s>", "<s> $A </s> $B:1 </s>:1", [("<s>", 2), ("</s>", 3)]
        core.post_processor = processors.TemplateProcessing(*frame)
        own = {"sep_token": "</s>"}
        own |= {"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]}
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", unk_token="<unk>", bos_token="<s>", **own
    ).save_pretrained(folder)
    return str(folder)
