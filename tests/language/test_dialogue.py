import csv
import json
import math

import pytest
import torch

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.commands.chat import chat
from rlhf_lab.core.rng import Stream
from rlhf_lab.envs.dialogue.pretraining import Pretraining, unseen
from rlhf_lab.envs.dialogue.word_rewards import WORD_REWARDS, Turn
from rlhf_lab.policies.beam import beam_search, select
from rlhf_lab.text.codec import unpack
from tests.helpers import command, finish, make_loop, quick, read_rows, train

DIRECT = "reward_model=composite"


def polite(turn):
    return turn.reply.count("like")


def broken(turn):
    return math.nan


def loop_of(tiny, *overrides):
    return make_loop(quick(*tiny.task("dialogue"), *overrides))


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dialogue")
    logged = "wandb.mode=offline", "wandb.text=true"
    return train(folder, *tiny.task("dialogue"), DIRECT, "algo=vhrl", *logged)


@pytest.mark.parametrize(
    ("reward", "reply", "expected"),
    [
        ("question", "How are you?", 1),
        ("question", "Can you show it?", 0),
        ("question", "How odd.", 0),
        ("you", "You're young, aren't you?", 2),
        ("bot_response_length", "Well, no... thanks!", 3),
        ("conversation_repetition", "Cats, cats and dogs; why the tea?", -2),
        ("utterance_repetition", "The dog's dog's the dog, why, why?", -3),
        ("word_similarity", "Why tea tea <unk> the?", 1 / 6),
        *((reward, "", 0) for reward in WORD_REWARDS),
    ],
)
def test_word_rewards(reward, reply, expected):
    heard = "Why the <unk> tea?"
    turn = Turn(("Dogs?", "Why the cats?", heard), reply, "", heard)
    assert WORD_REWARDS[reward](turn) == pytest.approx(expected)


def test_pretraining_nears_the_corpus_entropy_with_the_latent_in_use(run):
    # A line of 5.8 tokens holds 5.06 nats: a perplexity of 2.4, against 27 for blind guesses.
    first = read_rows(run)[0]
    assert 2.3 < first["pretraining/perplexity"] < 3.5
    assert first["pretraining/kl"] > 1


def test_a_model_is_pretrained_once_and_a_run_can_start_from_another(tiny, run, monkeypatch):
    monkeypatch.setattr(Pretraining, "fit", None)
    cached = loop_of(tiny, "seed=5").algo.policy.model
    onward = loop_of(tiny, f"env.checkpoint={run.folder}").algo.policy.model
    trained = rlhf_lab.load_policy(run).network
    assert torch.equal(cached.embed.weight, trained.start.embed.weight)
    assert torch.equal(onward.embed.weight, trained.model.embed.weight)
    with pytest.raises(LabError, match="not a saved dialogue model"):
        loop_of(tiny, f"env.checkpoint={run.folder / 'run.yaml'}")


def test_validation_leaves_out_dialogues_that_train_repeats():
    held = [["A", "b!", "c", "x"], ["a", "b", "y", "z"]]
    assert unseen(held, [["a", "b", "c"]]) == held[1:]


def test_the_user_hears_the_latest_lines_and_never_learns(tiny):
    loop = loop_of(tiny, DIRECT, "algo=reinforce", "env.turns=4", "steps=128", "algo.lr=1e-2")
    before = loop.env.user.embed.weight.clone()
    finish(loop)
    steps = loop.replay.latest(128)
    assert steps.truncated[:, 0].tolist() == [False, False, False, True]
    heard = unpack(steps.next_obs[3, 0])[0].split("\x1f")
    assert (len(heard), heard[3]) == (5, loop.env.codec.texts(steps.action[3, 0])[0])
    assert torch.equal(loop.env.user.embed.weight, before)
    assert not torch.equal(loop.algo.policy.model.embed.weight, before)


@pytest.mark.parametrize(
    "method",
    [
        [DIRECT, "algo=reinforce"],
        [DIRECT, "algo=vhrl"],
        [DIRECT, "algo=decoupled_vhrl", "algo.manager_lr=1e-2", "algo.manager_weight=1"],
        [DIRECT, "algo=awr"],
        [DIRECT, "algo=ppo"],
        ["reward_model=rime", "algo=vhrl", "labels.budget=300", "labels.rounds=4"],
    ],
    ids=" ".join,
)
def test_it_learns_to_ask_questions(tiny, method):
    only = "env.rewards.conversation_repetition=0", "env.rewards.utterance_repetition=0"
    loop = loop_of(tiny, *only, "steps=2880", "algo.lr=5e-3", *method)
    history = finish(loop)
    assert history[0]["rewards/question"] < 0.35
    assert loop.evaluate(40)["eval/rewards/question"] > 0.6
    assert history[0]["policy/kl"] == pytest.approx(0, abs=1e-4)
    assert history[-1]["policy/kl"] > 0.2


def test_decoupled_steps_move_the_worker_and_the_manager_in_turn(tiny):
    loop = loop_of(tiny, DIRECT, "algo=decoupled_vhrl")
    model = loop.algo.policy.model

    def moved():
        before = {name: p.clone() for name, p in model.named_parameters()}
        loop.iterate()
        return {n.split(".")[0] for n, p in model.named_parameters() if (p != before[n]).any()}

    assert moved() == {"to_decoder", "decoder", "to_embedding", "word_bias"}
    assert moved() == {"embed", "encoder", "history", "prior"}


def test_only_vhrl_has_the_managers_term(tiny):
    def prior_moves(algo):
        loop = loop_of(tiny, DIRECT, f"algo={algo}", "algo.policy.reparameterise=false")
        loop.iterate()
        policy = loop.algo.policy
        return not torch.equal(policy.model.prior[0].weight, policy.start.prior[0].weight)

    assert prior_moves("vhrl") and not prior_moves("reinforce")


def test_a_users_own_reward_is_weighted_into_the_score_and_logged_raw(tiny):
    own = "+env.rewards.polite={function:tests.language.test_dialogue.%s,weight:2}"
    scores = loop_of(tiny, own % "polite").evaluate(20)
    raw = {name.split("/")[-1]: value for name, value in scores.items()}
    repeats = raw["conversation_repetition"] + raw["utterance_repetition"]
    assert raw["polite"] > 0.5
    assert raw["score"] == pytest.approx(raw["question"] + repeats + 2 * raw["polite"])
    with pytest.raises(LabError, match="polite must give a finite number"):
        loop_of(tiny, own % "broken").evaluate(2)


def test_model_rewards_cope_with_empty_lines_and_unknown_words(tiny):
    names = "toxicity", "bot_deepmoji", "user_deepmoji", "deepmoji_coherence"
    names += "infersent_coherence", "USE_similarity", "word2vec_coherence"
    models = dict.fromkeys(["infersent", "use", "word_vectors"], tiny / "encoder")
    models |= {"toxicity": tiny / "judge", "toxic_label": "negative", "emotion": tiny / "judge"}
    settings = [f"env.models.{name}={value}" for name, value in models.items()]
    composite = loop_of(tiny, *settings, *(f"env.rewards.{n}=1" for n in names)).env.composite
    replies = "good soup", "old ship", "good <unk>", ""
    raw = composite([Turn(("good soup",), reply, "bad", "good soup") for reply in replies])
    same, other, unknown, empty = (dict(zip(composite.weights, row, strict=True)) for row in raw)
    assert len(same) == 13
    assert same["bot_deepmoji"] > 0.8 > -0.8 > max(other["bot_deepmoji"], same["user_deepmoji"])
    assert other["toxicity"] < -0.9 < -0.1 < same["toxicity"]
    assert all(other[name] < 0.999 < same[name] for name in names[3:])
    assert (unknown["bot_deepmoji"], empty["word2vec_coherence"]) == (-0.5, 0)


def test_a_corpus_that_is_too_small_is_refused(tiny, tmp_path):
    (tmp_path / "few.json").write_text(json.dumps([[f"hi {n}", "bye"] for n in range(15)]))
    with pytest.raises(LabError, match=r"too few.*env\.checkpoint"):
        loop_of(tiny, f"env.path={tmp_path / 'few.json'}")


def test_beams_are_distinct_and_ordered_by_probability(run):
    model = rlhf_lab.load_policy(run).network.model
    state = model.begin(model.context([["what old ship?"]]), torch.zeros(1, 4))
    beams = beam_search(model, state, 5)
    logp = model.logits(state.expand(1, 5, -1).contiguous(), beams).log_softmax(-1)
    each = logp.gather(1, beams[beams >= 0][:, None]).split((beams >= 0).sum(1).tolist())
    totals = [float(line.sum()) for line in each]
    assert len(set(model.texts(beams))) == 5
    assert totals == sorted(totals, reverse=True)


@pytest.mark.parametrize(("rule", "shares"), [("priority", [2, 1, 0]), ("length", [0.5, 1, 1.5])])
def test_selection_skips_empty_and_unknown_beams(rule, shares):
    beams = torch.tensor([[0, -1, -1], [2, 0, -1], [1, 1, 1], [3, 3, 0], [4, 4, 4]])
    rng = Stream(0)
    firsts = torch.stack([select(beams, rule, rng)[0] for _ in range(600)])
    assert (firsts.bincount(minlength=5) / 200).tolist() == pytest.approx([0, 0, *shares], abs=0.2)


@pytest.mark.parametrize("options", [{}, {"beams": 3, "select": "length"}])
def test_self_play_writes_each_message_with_its_reply(run, options):
    chat(run.folder, self_play=2, lines=4, **options)
    rows = list(csv.DictReader((run.folder / "self_play.csv").open()))
    assert [row["conversation"] for row in rows] == list("111222")
    assert rows[0]["reply"] == rows[1]["message"] != ""


def test_chat_answers_each_line_and_names_unknown_words(run):
    done = command(
        "chat", run.folder, typed="I like zebras.\n\n/new\nwhat old ship?\n/quit\nmore\n"
    )
    assert done.stdout.count("bot: ") == 2, done.stderr
    assert "zebras" in done.stderr
    assert rlhf_lab.load_policy(run).act(["hello", "", "what old ship?"]).endswith((".", "?"))


def test_samples_reach_wandb_as_a_table(run):
    (table,) = run.folder.glob("wandb/offline*/files/media/table/samples*.json")
    assert json.loads(table.read_text())["data"][0][0].count("bot: ") == 3
