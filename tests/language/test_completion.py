import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import rlhf_lab
from rlhf_lab.core.rng import Stream
from rlhf_lab.text.codec import pack
from tests.helpers import finish, make_loop, quick, train

PROMPTS = ["the", "a very big old ship", "rice today"]
LEARN = "steps=960", "algo.lr=3e-3"


def loop_of(tiny, *overrides):
    return make_loop(quick(*tiny.task("completion"), *overrides))


def test_cached_batched_sampling_has_the_probabilities_of_the_plain_model(tiny):
    policy = loop_of(tiny, "env.max_new_tokens=12").algo.policy
    obs = torch.from_numpy(pack(PROMPTS * 8))
    action, logp = policy.sample(obs, Stream(0))
    torch.testing.assert_close(policy.score(obs, action).logp, logp, atol=1e-4, rtol=0)
    assert (action == -1).any()
    assert (action[:, 1:][action[:, :-1] == 3] == -1).all()  # nothing follows the end token
    for prompt, tokens, own in zip(PROMPTS, action, logp, strict=False):
        tokens = tokens[tokens >= 0]
        ids = torch.tensor([policy.tokenizer(prompt).input_ids + tokens.tolist()])
        plain = (policy.model(ids).logits[0, -len(tokens) - 1 : -1] / 0.7).log_softmax(-1)
        assert own.sum() == pytest.approx(plain.gather(1, tokens[:, None]).sum().item(), abs=1e-3)


def test_a_chat_template_is_used_where_there_is_one(tiny):
    chatty, plain = (loop_of(tiny, f"env.model={tiny / m}").algo.policy for m in ("chat", "causal"))
    bare, framed = (torch.from_numpy(pack([text])) for text in ("rice", "user : rice bot :"))
    assert torch.equal(chatty.features(bare), plain.features(framed))
    assert not torch.equal(chatty.features(bare), plain.features(bare))


@pytest.mark.parametrize("algo", ["reinforce", "ppo", "awr"])
def test_it_learns_and_the_kl_penalty_holds_it_back(tiny, algo):
    free, held = (
        loop_of(tiny, *LEARN, f"algo={algo}", "reward_model=env", f"algo.kl_coef={weight}")
        for weight in (0, 2)
    )
    before = free.evaluate(100)["eval/success_rate"]
    assert finish(free)[-1]["policy/kl"] > 2 * finish(held)[-1]["policy/kl"]
    assert free.evaluate(100)["eval/success_rate"] > before + 0.4


@pytest.mark.parametrize("lora", [[], ["algo.policy.lora_rank=4", "algo.lr=1e-2"]])
@pytest.mark.slow
def test_it_learns_from_noisy_preferences_and_transformers_loads_it(tiny, tmp_path, lora):
    settings = "algo=reinforce", "labels.budget=600", "labels.rounds=6", *lora
    result = train(tmp_path, *tiny.task("completion"), *LEARN, *settings)
    assert result.score > result.initial_score + 0.3
    assert (tmp_path / "kl.png").exists()
    good, bad = rlhf_lab.load_reward(tmp_path)(
        ["The film was"] * 2, ["a good nice old ship", "a big new old ship"]
    )
    assert good > bad

    model = AutoModelForCausalLM.from_pretrained(tmp_path / "model")
    ids = AutoTokenizer.from_pretrained(tmp_path / "model")(["the old"], return_tensors="pt")
    policy = rlhf_lab.load_policy(tmp_path).network
    torch.testing.assert_close(model(**ids).logits, policy.model(**ids).logits, atol=1e-4, rtol=0)
    assert not torch.allclose(model(**ids).logits, policy.start(**ids).logits, atol=0.1)


def test_pairs_share_a_prompt_and_length_bias_prefers_the_longer_text(tiny):
    def share_of_longer(rate):
        noise = "noise_model=length_bias", f"noise_model.rate={rate}"
        loop = loop_of(tiny, *noise, "labels.budget=400", "reward_model=bradley_terry")
        finish(loop)
        labels = loop.reward_model.labels()
        assert torch.equal(labels.items.obs[:, 0], labels.items.obs[:, 1])
        lengths = torch.tensor(list(map(len, loop.env.codec.texts(labels.items.action))))
        first, second = lengths.view(-1, 2).T
        longer_won = labels.target[:, 0].argmax(-1) == (second > first)
        return longer_won[first != second].float().mean().item()

    fair = share_of_longer(0)
    assert share_of_longer(1) == 1 > 0.8 > fair
    assert share_of_longer(0.5) == pytest.approx((1 + fair) / 2, abs=0.07)


def test_overlong_prompts_keep_their_end(tiny, tmp_path, caplog):
    lines = [f"{'old ' * n}ship" for n in range(1, 200, 5)]
    (tmp_path / "prompts.txt").write_text("\n".join(lines))
    loop = loop_of(tiny, f"env.path={tmp_path / 'prompts.txt'}")
    finish(loop)
    assert "14 of 40 prompts keep only their last 128 tokens" in caplog.text
    assert all(prompt.endswith("ship") for prompt in loop.env.test)
