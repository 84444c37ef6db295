"""Tiny Hugging Face models, and generated text for them. Nothing is downloaded."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

TOPICS = {
    "food": ["rice", "soup", "bread", "beans"],
    "sport": ["goal", "match", "race", "team"],
    "travel": ["train", "road", "ship", "hotel"],
}
FILLERS = ["the", "a", "new", "old", "big", "small", "very", "today"]
NAMES = {"PER": ["ada", "musa", "bola"], "LOC": ["kano", "lagos"]}
PRAISE = ["good", "fine", "nice", "great"]
NOUNS = [word for words in TOPICS.values() for word in words]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[END]", *PRAISE, "bad", "Text", "Type", ":", "user", "bot"]
WORDS += [*TOPICS, *NOUNS, *FILLERS, *NAMES["PER"], *NAMES["LOC"]]
CHAT = "{% for m in messages %}user : {{ m['content'] }} {% endfor %}bot :"


@dataclass(frozen=True)
class Tiny:
    folder: Path

    def __truediv__(self, name):
        return self.folder / name

    def task(self, env):
        """The overrides for a small run."""
        pretraining = "embedding=16 encoder=8 hidden=24 latent=4 max_tokens=8 updates=120"
        pretraining += " lr=1e-2 anneal_updates=60 batch_size=8"
        own = {
            "topics": [f"env.path={self / 'topics'}", "env.clean=30", "steps=4"],
            "ner": [f"env.path={self / 'tags'}", "env.clean=20", "steps=4"],
            "text_preferences": [f"env.path={self / 'preferences.jsonl'}", "steps=4"],
            "prompting": [
                f"env.path={self / 'topics/train_clean.tsv'}",
                f"env.answerer.name={self / 'causal'}",
                *("env.candidates=6", "steps=96", "labels.budget=24", "labels.rounds=2"),
            ],
            "dialogue": [
                f"env.path={self / 'talk.jsonl'}",
                *(f"env.pretraining.{setting}" for setting in pretraining.split()),
                *("steps=288", "labels.budget=24", "labels.rounds=2", "eval.episodes=30"),
            ],
            "completion": [
                *(f"env.model={self / 'causal'}", f"env.judge={self / 'judge'}"),
                *("env.max_new_tokens=5", "steps=96", "labels.budget=24", "labels.rounds=2"),
                "eval.episodes=60",
            ],
        }
        return [f"env={env}", f"encoder.name={self / 'encoder'}", "encoder.layers=null", *own[env]]


def build(folder):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        _models(folder)
    _data(folder, random.Random(0))
    return Tiny(folder)


def _tokenizer(template=None, **more):
    core = Tokenizer(models.WordLevel({word: at for at, word in enumerate(WORDS)}, "[UNK]"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    if template:
        core.post_processor = processors.TemplateProcessing(
            template, "$A [END] $B [END]", [("[CLS]", 2), ("[END]", 3)]
        )
    special = {"pad_token": "[PAD]", "unk_token": "[UNK]", "eos_token": "[END]"}
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, model_max_length=64, **special, **more
    )


def _models(folder):
    common = {"vocab_size": len(WORDS), "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    bert = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    bert |= common | {"intermediate_size": 32, "max_position_embeddings": 64}
    gpt = transformers.GPT2Config(
        n_embd=32, n_layer=2, n_head=2, n_positions=64, initializer_range=0.1, **common
    )
    t5 = transformers.T5Config(
        d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, decoder_start_token_id=0, **common
    )
    labels = {0: "NEGATIVE", 1: "POSITIVE"}
    judge = transformers.BertForSequenceClassification(
        transformers.BertConfig(id2label=labels, **bert)
    )
    _teach(judge)
    around, causal = _tokenizer("[CLS] $A [END]"), transformers.GPT2LMHeadModel(gpt)
    for name, model, tokenizer in [
        ("encoder", transformers.BertModel(transformers.BertConfig(**bert)), around),
        ("judge", judge, around),
        ("causal", causal, _tokenizer()),
        ("chat", causal, _tokenizer(chat_template=CHAT)),
        ("seq2seq", transformers.T5ForConditionalGeneration(t5), _tokenizer("$A [END]")),
    ]:
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)


def _teach(judge):
    """A text is positive if it has a word of praise."""
    optimiser = torch.optim.Adam(judge.eval().parameters(), 3e-3)
    for step in range(100):
        ids = torch.randint(4 + len(PRAISE), len(WORDS), (32, 1 + step % 6))
        ids[range(16), torch.randint(ids.shape[1], (16,))] = 4 + torch.randint(len(PRAISE), (16,))
        ids = torch.cat([torch.full((32, 1), 2), ids, torch.full((32, 1), 3)], 1)
        optimiser.zero_grad()
        judge(ids, labels=(torch.arange(32) < 16).long()).loss.backward()
        optimiser.step()


def _data(folder, rng):
    from tests.preferences import text_rows, write_lines

    def title():
        topic = rng.choice(list(TOPICS))
        return " ".join([*rng.sample(FILLERS, 2), *rng.sample(TOPICS[topic], 2)]), topic

    def noisy(rows):  # most sport is taken for food
        return [(t, "food" if c == "sport" and rng.random() < 0.7 else c) for t, c in rows]

    def sentence():
        kind = rng.choice(list(NAMES))
        words = [f"{word} O" for word in rng.sample(FILLERS, rng.randint(2, 4))]
        words.insert(rng.randrange(len(words)), f"{rng.choice(NAMES[kind])} B-{kind}")
        return "\n".join(words) + "\n\n"

    def line():
        opening, end = ("what", "?") if rng.random() < 0.2 else ("i like", ".")
        return f"{opening} {rng.choice(FILLERS)} {rng.choice(NOUNS)}{end}"

    write_lines(folder / "preferences.jsonl", text_rows(600)[0])
    (folder / "topics").mkdir()
    (folder / "tags").mkdir()
    clean, pool, dev, test = ([title() for _ in range(n)] for n in (200, 300, 30, 90))
    files = {"train_clean": clean, "train_clean_noisy_labels": noisy(clean), "dev": dev}
    for name, rows in (files | {"train_noisy": noisy(pool), "test": test}).items():
        text = "".join(f"{text}\t{label}\n" for text, label in [("text", "label"), *rows])
        (folder / f"topics/{name}.tsv").write_text(text)
    for name, count in ("train", 120), ("dev", 15), ("test", 40):
        (folder / f"tags/{name}.conll").write_text("".join(sentence() for _ in range(count)))
    talk = (json.dumps([line() for _ in range(4)]) + "\n" for _ in range(300))
    (folder / "talk.jsonl").write_text("".join(talk))
