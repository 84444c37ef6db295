"""A reward model reads the same tokens in training, as a judge, and in other programs."""

import json
import shutil
from functools import cache

import numpy as np
import pytest
import torch
import transformers

import rlhf_lab
from rlhf_lab.config.build import Builder
from rlhf_lab.config.compose import compose_request
from rlhf_lab.core.rng import CPU, Stream
from rlhf_lab.core.spec import TextSpec
from rlhf_lab.migrations.configs import migrated
from rlhf_lab.policies.language_model import LanguageModel
from rlhf_lab.text import hub
from rlhf_lab.text.classifier import TextClassifier
from rlhf_lab.text.codec import pack
from rlhf_lab.text.judge import judge
from rlhf_lab.text.pair_encoder import PairEncoder, joined
from rlhf_lab.text.reward_format import RewardFormat
from tests.architectures import CHAT, save
from tests.helpers import make_loop, quick, train
from tests.preferences import as_ranked, text_rows, write_lines

MODELS = {"chat": ("llama", CHAT), "text": ("llama",), "pair": ("bert",), "gemma": ("gemma3", CHAT)}


def said(*texts, first="user"):
    roles = ["user", "assistant"] if first == "user" else [first]
    return [{"role": roles[at % 2], "content": text} for at, text in enumerate(texts)]


PROMPTS, RESPONSES = ["What is 2+2", "rice"], [" 4", " a good team"]
ASKED = [said("What is 2+2"), said("Hi", "Hello", "rice")]
ANSWERS = [said(text, first="assistant") for text in ("4", "a good team")]


def read(name, prompt, response, **settings):
    reading = RewardFormat(name, **settings)
    (ids,) = reading.tokenise([prompt], [response])[0]["input_ids"]
    return "".join(reading.tokenizer.convert_ids_to_tokens(ids))


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return cache(lambda kind: save(tmp_path_factory.mktemp(kind), *MODELS[kind]))


@pytest.fixture(scope="module")
def trained(base, tmp_path_factory):
    @cache
    def run(kind, *settings):
        folder = tmp_path_factory.mktemp("run")
        rows = [as_ranked(row) for row in text_rows(20)[0]]
        rows = [row | {"prompt": said("Hi", "Hello", row["prompt"])} for row in rows]
        words = (
            f"env.path={write_lines(folder / 'votes.jsonl', rows)}",
            f"encoder.name={base(kind)}",
        )
        words += "env=text_preferences", "reward_model=bradley_terry", "steps=1", *settings
        return train(folder / "run", *words).folder

    return run


@pytest.mark.parametrize(
    ("kind", "texts", "messages"),
    [
        ("chat", *["<s>[user]2+2</s>\n[assistant]4</s>\n"] * 2),
        ("text", "2+2 4</s>", "user: 2+2\n\nassistant: 4</s>"),
        ("pair", "<s>2+2</s>4</s>", "<s>2+2</s>4</s>"),
    ],
)
def test_each_kind_of_model_has_its_format(base, kind, texts, messages):
    assert read(base(kind), "2+2", "4") == texts
    assert read(base(kind), said("2+2"), ANSWERS[0]) == messages


def test_a_long_chat_loses_old_turns_and_then_words_but_keeps_its_frame(base):
    prompt = said("a" * 50, "b", "question")
    assert read(base("chat"), prompt, "yes", max_tokens=50) == read(base("chat"), "question", "yes")
    assert read(base("chat"), prompt, "y" * 50, max_tokens=50) == (
        f"<s>[user]question</s>\n[assistant]{'y' * 20}</s>\n"
    )
    assert read(base("chat"), prompt, "yes", max_tokens=8) == "nt]yes</s>\n"


def test_a_run_of_0_2_reads_templated_text_as_it_did_and_shares_no_features_with_a_new_one(base):
    words = f"env=text_preferences encoder.name={base('chat')} encoder.reward_format=auto"
    config = compose_request([*words.split(), "env.path=votes.jsonl"]).config
    new, old = (
        PairEncoder(Builder(one, CPU).part("encoder")) for one in (config, migrated(config, 2))
    )
    pair = "<s>[user]2+2</s>\n[assistant]", "4"
    assert [one.format.as_read(*pair).count("[user]") for one in (new, old)] == [1, 2]
    assert not torch.equal(old([joined(*pair)]), new([joined(*pair)]))


def test_a_missing_or_refusing_template_is_named(base, tmp_path):
    with pytest.raises(rlhf_lab.LabError, match="cannot read the format 'chat'"):
        RewardFormat(base("text"), "chat")
    with pytest.raises(rlhf_lab.LabError, match="refuses a conversation: Roles must alternate"):
        read(save(tmp_path, "llama", "{{ raise_exception('Roles must alternate') }}"), "a", "b")


def test_training_and_evaluation_see_the_messages(trained, monkeypatch):
    seen, ids = [], RewardFormat._ids
    monkeypatch.setattr(RewardFormat, "_ids", lambda *a: seen.append(a[1]) or ids(*a))
    trained("chat", "encoder.fine_tune=true", "encoder.reward_format=auto")
    assert len(seen) > 100 and all(prompt[:2] == said("Hi", "Hello") for prompt in seen)


def as_grpo_scores(folder, prompts, responses):
    """TRL's own steps, without its trainer, which `test_trl_gets_our_scores` has."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    texts = [prompt + response for prompt, response in zip(prompts, responses, strict=True)]
    inputs = tokenizer(texts, return_tensors="pt", padding=True, add_special_tokens=False)
    return model(**inputs).logits[:, 0].tolist()


@pytest.mark.parametrize("kind", MODELS)
def test_a_default_export_reads_strings_as_grpo_joins_them_and_a_chat_alike(trained, kind):
    run, prompts, responses = trained(kind), [*PROMPTS, "Why?"], [*RESPONSES, "So."]
    reward = rlhf_lab.load_reward(run)
    ours = reward(prompts, responses)
    assert as_grpo_scores(run / "model", prompts, responses) == pytest.approx(ours, abs=1e-3)
    assert reward(ASKED[:1], ANSWERS[:1]) == pytest.approx(ours[:1], abs=1e-3)
    pipeline = transformers.pipeline("text-classification", str(run / "model"))
    as_pair = pipeline({"text": prompts[0], "text_pair": responses[0]})
    assert as_pair["score"] == pytest.approx(ours[0], abs=1e-3)


@pytest.mark.parametrize("kind", ["chat", "pair"])
def test_so_does_that_of_a_chat_run(base, kind, tmp_path):
    path = write_lines(tmp_path / "votes.jsonl", text_rows(20)[0])
    words = "env=chat", "algo=reward", f"env.path={path}", f"env.model={base(kind)}", "steps=2"
    run = train(tmp_path / "run", *words)
    ours = pytest.approx(rlhf_lab.load_reward(run)(PROMPTS, RESPONSES), abs=1e-4)
    assert as_grpo_scores(run.folder / "model", PROMPTS, RESPONSES) == ours


@pytest.mark.parametrize(
    ("prompt", "response", "text"),
    [("2+2", "4", "2+2 4"), ("Why?", "So.", "Why?So."), ("好", "吗", "好吗"), ("a", "", "a")],
)
def test_plain_parts_only_words_and_its_template_agrees(base, prompt, response, text):
    reading = RewardFormat(base("chat"), None, new=True)
    chat = reading.tokenizer.apply_chat_template(said(prompt, response), tokenize=False)
    assert reading.as_read(prompt, response) == chat == text


def test_plain_cuts_the_longer_text_and_a_reward_model_keeps_its_format(base, trained):
    assert read(base("text"), "p" * 20, "?r", kind="plain", max_tokens=8) == "pppppp?r"
    assert read(base("text"), "p" * 20, "?" * 20, kind="plain", max_tokens=8) == "pppp????"
    export = trained("chat", "encoder.reward_format=auto") / "model"
    assert RewardFormat(str(export), None, new=True).kind == "chat"


@pytest.mark.parametrize("layout", ["null", "auto"])
@pytest.mark.parametrize("kind", MODELS)
def test_an_export_has_our_scores_in_a_pipeline_and_as_a_judge(trained, kind, layout):
    run = trained(kind, *["encoder.reward_format=auto"] * (layout == "auto"))
    reward, folder = rlhf_lab.load_reward(run), str(run / "model")
    ours, pipeline = reward(ASKED, ANSWERS), transformers.pipeline("text-classification", folder)
    chats = [prompt + answer for prompt, answer in zip(ASKED, ANSWERS, strict=True)]
    texts = pipeline.tokenizer.apply_chat_template(chats, tokenize=False)
    theirs = [one["score"] for one in pipeline(texts, add_special_tokens=False, batch_size=2)]
    assert abs(ours[0] - ours[1]) > 0.01
    assert theirs == pytest.approx(ours, abs=1e-3)
    as_judge = TextClassifier(folder, CPU).reward
    assert as_judge(ASKED, ANSWERS).numpy() == pytest.approx(ours, abs=1e-3)
    answers = ["4", "a good team"]
    assert as_judge(PROMPTS, answers).numpy() == pytest.approx(reward(PROMPTS, answers), abs=1e-3)
    gap = np.diff(reward(ASKED[1:] * 2, ANSWERS))
    assert judge(folder, [(ASKED[1], *ANSWERS)]) == pytest.approx(gap, abs=1e-3)
    assert rlhf_lab.load_policy(run).act([ASKED[1], *ANSWERS]) == "ab"[int(gap[0] > 0)]


def test_an_export_that_was_trained_on_pairs_is_still_read_so(base, trained, tmp_path):
    run = shutil.copytree(trained("chat", "encoder.reward_format=pair"), tmp_path / "run")
    folder = run / "model"
    assert read(str(folder), "2+2", "4") == "2+24"
    config = json.loads((folder / "config.json").read_text())
    del config["reward_format"]
    (folder / "config.json").write_text(json.dumps(config))
    assert RewardFormat(str(folder)).kind == "chat"
    (run / "run.yaml").write_text("format: 1\nconfig: {seed: 0}\n")  # as release 0.1 wrote it
    assert RewardFormat(str(folder)).kind == "pair"


def test_a_policy_completes_conversations_and_its_judge_reads_them(base, trained, tmp_path):
    run, rows = trained("chat"), [{"prompt": said("Hi", "Hello", f"Say {n}")} for n in range(10)]
    words = f"env.path={write_lines(tmp_path / 'chats.jsonl', rows)}", f"env.model={base('chat')}"
    words += f"env.judge={run / 'model'}", f"encoder.name={base('pair')}", "env.max_new_tokens=3"
    loop = make_loop(quick("env=completion", "reward_model=env", *words))
    loop.evaluate(4)
    by_transcript = {f"user: Hi\n\nassistant: Hello\n\nuser: Say {n}": n for n in range(10)}
    for sample in loop.env.samples:
        prompt = rows[by_transcript[sample["prompt"]]]["prompt"]
        (own,) = rlhf_lab.load_reward(run)([prompt], [sample["completion"].strip()])
        assert sample["score"] == pytest.approx(own, abs=1e-3)


def policy_of(name, **settings):
    return LanguageModel(
        TextSpec((1,), 104, task="completion", tokenizer=name, factors=6), **settings
    )


@pytest.mark.parametrize("kind", ["llama", "mamba", "gemma3", "opt", "openai-gpt"])
def test_an_architecture_samples_with_the_probabilities_that_it_scores(kind, tmp_path):
    policy, obs = policy_of(save(tmp_path, kind)), torch.from_numpy(pack(["a", "the old road"]))
    action, logp = policy.sample(obs, Stream(0))
    scores = policy.score(obs, action)
    torch.testing.assert_close(scores.logp, logp, atol=1e-4, rtol=0)
    torch.testing.assert_close(policy.score(obs[:1], action[:1]).logp, logp[:1], atol=1e-4, rtol=0)
    assert scores.features.shape == (2, policy.feature_size)
    assert policy.caches or kind in ("mamba", "openai-gpt")


@pytest.mark.parametrize("kind", ["rwkv", "bert"])
def test_one_that_reads_padding_or_later_tokens_is_refused(kind, tmp_path):
    with pytest.raises(rlhf_lab.LabError, match="cannot be a policy"):
        policy_of(save(tmp_path, kind))


def test_with_bfloat16_only_weights_that_are_trained_are_in_float32(base, trained):
    with hub.in_bfloat16(True):
        whole, adapted = policy_of(base("chat")), policy_of(base("chat"), lora_rank=2)
        assert (whole.model.dtype, whole.start.dtype) == (torch.float32, torch.bfloat16)
    kinds = {(weight.requires_grad, weight.dtype) for weight in adapted.parameters()}
    assert kinds == {(True, torch.float32), (False, torch.bfloat16)}
    run = trained("chat", "bfloat16=true")
    exported = TextClassifier(str(run / "model"), CPU).reward(ASKED, ANSWERS).numpy()
    assert exported == pytest.approx(rlhf_lab.load_reward(run)(ASKED, ANSWERS), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("chats", [True, False])
@pytest.mark.parametrize("kind", MODELS)
def test_trl_gets_our_scores(base, trained, kind, chats, tmp_path):
    """But `RewardTrainer` ends strings with a token, which only a decoder skips as padding."""
    import trl
    from datasets import Dataset

    run, common = trained(kind), {"output_dir": tmp_path, "use_cpu": True, "bf16": False}
    reward, folder = rlhf_lab.load_reward(run), str(run / "model")
    prompts, responses = (ASKED, ANSWERS) if chats else (PROMPTS, RESPONSES)
    ours, same = pytest.approx(reward(prompts, responses), abs=1e-3), chats or kind != "pair"

    rows = Dataset.from_dict({"prompt": prompts, "chosen": responses, "rejected": responses})
    trainer = trl.RewardTrainer(folder, trl.RewardConfig(**common, max_steps=1), None, rows)
    batch = trainer.data_collator(list(trainer.train_dataset))
    assert (trainer.model(**batch).logits[:2, 0].tolist() == ours) == same
    assert trainer.train().training_loss == pytest.approx(np.log(2), abs=1e-3)

    def called(prompts, completions, **_):
        return reward(prompts, completions)

    sizes = {"num_generations": 2, "per_device_train_batch_size": 2, "max_completion_length": 3}
    settings = trl.GRPOConfig(**common, **sizes, max_steps=1)
    asked = Dataset.from_dict({"prompt": prompts})
    grpo = trl.GRPOTrainer(base("chat"), [folder, called], settings, asked)
    theirs = grpo._calculate_rewards(list(asked), prompts, responses, [[5], [5]])
    assert theirs[:, 0].tolist() == ours
    assert theirs[:, 1].tolist() == ours
    assert grpo.train().global_step == 1
