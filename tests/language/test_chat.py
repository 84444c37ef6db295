"""`env=chat`, on a tiny model that must learn to praise."""

import io
import json
import math
import shlex
import shutil
import signal
from unittest.mock import patch

import numpy as np
import peft
import pytest
import torch
import transformers

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.commands.chat import chat
from rlhf_lab.commands.evaluate import rescore
from rlhf_lab.data.checks.gathering import with_checks
from rlhf_lab.engine.chat.job import ChatJob
from rlhf_lab.engine.chat.trainer import Order
from rlhf_lab.engine.runner import Runner
from rlhf_lab.text import dpo_format, hub
from rlhf_lab.text.judge import judge
from tests import chat_task
from tests.helpers import read_csv, read_result, read_rows, train
from tests.offline_wandb import OfflineRun
from tests.preferences import text_rows, write_lines

NOISY = "noise_model=crowd", "noise_model.rates=[0.05,0.5]", "algo.epochs=2"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("chat")


@pytest.fixture(scope="module")
def task(home):
    return chat_task.build(home)


@pytest.fixture(scope="module")
def reward_run(home, task):
    return train(home / "reward", *task, "algo=reward", "algo.lr=0.01", "algo.epochs=2")


@pytest.fixture(scope="module")
def run(home, task):
    reward = "algo=reward", "algo.reward_format=chat", "algo.lr=0.01", "algo.epochs=2"
    judged = (
        f"env.judge={train(home / 'judge', *task, *reward).folder / 'model'}",
        "env.samples=32",
        "wandb.mode=offline",
    )
    return train(home / "dpo", *task, *NOISY, *judged, drawn=True)


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_dpo_learns_from_a_noisy_crowd_and_finds_its_errors(run):
    assert (run.reward_model, run.initial_score, run.steps) == ("adaptive", 0.5, 34)
    assert run.score > 0.9 and run.noise_auroc > 0.8
    assert abs(run.noise_rate_estimated - run.noise_rate_true) < 0.1
    careful, spammer = (float(r["error_rate"]) for r in read_csv(run.folder / "annotators.csv"))
    assert careful < 0.2 < 0.35 < spammer
    given, labels = text_rows(320)[0], lines(run.folder / "labels.jsonl")
    assert len(labels) == run.labels
    for label in labels:
        assert label["response_a"] == given[label["row"]]["response_a"]
        assert label["truly_wrong"] == (label["winner"] != given[label["row"]]["winner"])
    suspects = read_csv(run.folder / "suspects.csv")[:20]
    assert np.mean([row["truly_wrong"] == "True" for row in suspects]) > 0.8


def test_the_run_says_whether_it_helped(run):
    samples = read_csv(run.folder / "samples.csv")
    wins = [{"base": 0, "tie": 0.5, "tuned": 1}[row["winner"]] for row in samples]
    assert len(samples) == 32 and run.win_rate == np.mean(wins) > 0.6
    assert run.judge_accuracy > 0.9 and 1 <= run.length <= 6
    assert run.kl == pytest.approx(np.mean([float(row["kl"]) for row in samples]), abs=1e-3)
    for name in "score", "win_rate", "length_controlled_win_rate", "judge_accuracy":
        low, high = run[f"{name}_interval"]
        assert low < run[name] <= high + 1e-9 and 0.05 < high - low < 0.7, name
    assert run.base_score < 0.8 < run.likelihood_score and run.check_score is None
    page = (run.folder / "samples.html").read_text()
    assert f"Always picking the longer: {run.longer_score:.0%}" in page
    assert page.count("preferred by the judge") == sum(win != 0.5 for win in wins)
    logged = OfflineRun(run.folder)
    assert logged.summary["win_rate"] == run.win_rate and len(logged.starts) == 1
    assert sum("algo/loss" in row for row in logged.history) == 34


def test_its_samples_are_battles_with_each_model_on_each_side(run, home):
    samples, battles = read_csv(run.folder / "samples.csv"), lines(run.folder / "battles.jsonl")
    names = {str(home / "model"): "base", str(run.folder / "model"): "tuned"}
    assert len({one["id"] for one in battles}) == 32
    assert sum(names[one["model_a"]] == "tuned" for one in battles) == 16
    for sample, battle in zip(samples, battles, strict=True):
        assert names.get(battle.get(battle["winner"]), "tie") == sample["winner"]
        assert all(battle[f"response_{s}"] == sample[names[battle[f"model_{s}"]]] for s in "ab")


def test_rank_takes_the_run_and_finds_its_win_rate(run, home, tmp_path):
    ranking = rlhf_lab.rank(run.folder, out=tmp_path, propose=5)
    found = ranking.win_rate(str(run.folder / "model"), str(home / "model"))
    assert found.rate == pytest.approx(run.win_rate) and len(ranking.to_check) == 5


def test_a_battle_without_a_verdict_is_no_tie(task, reward_run, tmp_path):
    odds = np.array([1, np.nan, 1, np.nan, 1, 1, np.nan, -1])
    with patch("rlhf_lab.engine.chat.samples.opinions", return_value=odds):
        judged = f"env.judge={reward_run.folder / 'model'}", "env.samples=4", "steps=4"
        done = train(tmp_path, *task, *judged)
    winners = [battle["winner"] for battle in lines(tmp_path / "battles.jsonl")]
    assert (done.win_rate, winners) == (1, ["model_b", None] * 2)


def test_checks_are_scored_apart_and_leave_the_votes_yardstick_alone(task, tmp_path):
    rows = [row | {"response_b": row["response_b"] + " very" * 9} for row in text_rows(60)[0]]
    own = f"env.path={write_lines(tmp_path / 'votes.jsonl', rows)}", "steps=1", "env.samples=2"
    (tmp_path / "checks.csv").write_text("row,winner\n" + "".join(f"{n},a\n" for n in range(60)))
    plain = train(tmp_path / "plain", *task, *own)
    checked = train(tmp_path / "checked", *task, *own, f"env.checked={tmp_path / 'checks.csv'}")
    trained = {label["prompt"] for label in lines(plain.folder / "labels.jsonl")}
    longer_won = [row["winner"] == "b" for row in rows if row["prompt"] not in trained]
    for one in plain, checked:
        assert (one.held_out_votes, one.longer_score) == (len(longer_won), np.mean(longer_won))
    assert checked.base_score == plain.base_score
    assert (plain.held_out_checks, checked.check_longer_score) == (0, 0)
    assert checked.check_score_interval[0] <= checked.check_score
    assert plain.win_rate is None
    assert {one["winner"] for one in lines(plain.folder / "battles.jsonl")} == {None}


def test_the_model_and_its_adapter_load_elsewhere_and_give_the_runs_score(run, home):
    load = transformers.AutoModelForCausalLM.from_pretrained
    merged, base = load(run.folder / "model"), load(home / "model")
    adapted = peft.PeftModel.from_pretrained(load(home / "model"), run.folder / "adapter")
    tokenizer = transformers.AutoTokenizer.from_pretrained(run.folder / "model")
    trained = {label["prompt"] for label in lines(run.folder / "labels.jsonl")}
    held = [row for row in text_rows(320)[0] if row["prompt"] not in trained]
    texts = [
        f"user : {r['prompt']} [END] bot : {r[f'response_{s}']} [END]" for r in held for s in "ab"
    ]
    ids = torch.tensor(tokenizer(texts).input_ids)

    def logp(model):  # of three words and the end
        each = model(ids).logits[:, -5:-1].log_softmax(-1).gather(2, ids[:, -4:, None])
        return each.sum((1, 2)).view(-1, 2).detach()

    assert torch.allclose(logp(merged), logp(adapted), atol=1e-3)
    picks = (logp(merged) - logp(base)).argmax(1).tolist()
    assert np.mean(["ab"[p] == r["winner"] for p, r in zip(picks, held, strict=True)]) == run.score


def test_a_reward_model_is_the_same_to_load_reward_and_to_the_judge(reward_run):
    assert reward_run.score > 0.9 and reward_run.kl is None
    reward, asked = rlhf_lab.load_reward(reward_run), [{"role": "user", "content": "rice soup"}]
    bad, good, again = reward(["rice soup"] * 2 + [asked], ["a bad goal", *["a good goal"] * 2])
    assert good > bad and again == pytest.approx(good)
    (odds,) = judge(str(reward_run.folder / "model"), [("rice soup", "a bad goal", "a good goal")])
    assert odds == pytest.approx(good - bad, abs=1e-4)


def test_the_adapter_alone_is_enough(run, reward_run, task, tmp_path):
    for finished in run, reward_run:
        shutil.copytree(finished, tmp_path / finished.algo, ignore=shutil.ignore_patterns("model"))
    pair = ["rice"], ["a good goal"]
    alone, merged = (rlhf_lab.load_reward(f)(*pair) for f in (tmp_path / "reward", reward_run))
    assert alone == pytest.approx(merged, abs=1e-5)
    assert rlhf_lab.load_policy(tmp_path / "dpo").act("rice") == rlhf_lab.load_policy(run).act(
        "rice"
    )
    lean = "algo.merge=false", "algo.lora_layers=1", "bfloat16=true", "steps=2"
    made = train(tmp_path / "lean", *task, *lean, "algo.gradient_checkpointing=true").folder
    names = peft.utils.load_peft_weights(str(made / "adapter"))
    assert not (made / "model").exists() and all(".layers.1." in name for name in names)


def test_chat_keeps_the_conversation(run, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("rice\nsoup\n/new\ngoal\n"))
    with patch("rlhf_lab.engine.chat.saved.write", return_value=[[4, 3]]) as write:
        chat(run.folder, device="cpu")
    heard = [call.args[1].decode(call.args[2][0]) for call in write.call_args_list]
    assert heard[1:] == [
        "user : rice [END] bot : good [END] user : soup [END] bot :",
        "user : goal [END] bot :",
    ]
    assert capsys.readouterr().out == "bot: good\n" * 3
    chat(run.folder, self_play=1, lines=3, device="cpu")
    assert len(read_csv(run.folder / "self_play.csv")) == 2


@pytest.mark.slow
def test_a_run_that_dies_goes_on_to_the_same_weights(run, task, tmp_path):
    save, iterate = ChatJob.save, Runner._record

    def saving(runner, *arguments):
        runner.next_save = 0 if runner.loop.clock.step in (3, 20, 23) else math.inf
        iterate(runner, *arguments)

    def dying(job, folder):  # in the second epoch, with a checkpoint that no state names
        save(job, folder)
        if job.clock.step == 23:
            raise KeyboardInterrupt

    with patch.object(Runner, "_record", saving):
        with patch.object(ChatJob, "save", dying), pytest.raises(KeyboardInterrupt):
            train(tmp_path, *task, *NOISY)
        weights = tmp_path / "checkpoint/checkpoint-20/adapter_model.safetensors"
        whole = weights.read_bytes()
        weights.write_bytes(whole[:99])
        with pytest.raises(LabError, match="checkpoint-20 cannot be loaded"):
            rlhf_lab.train([f"resume={tmp_path}"])
        weights.write_bytes(whole)
        resumed = rlhf_lab.train([f"resume={tmp_path}"])
    assert resumed.weights_sha256 == run.weights_sha256
    ours, theirs = ([row.get("algo/loss") for row in read_rows(one)] for one in (resumed, run))
    assert ours == theirs and len([*tmp_path.glob("checkpoint/checkpoint-*")]) == 2
    longer = rlhf_lab.train([f"resume={tmp_path}", "steps=36"])
    assert longer.steps == 36 and longer.weights_sha256 != run.weights_sha256


def test_a_signal_stops_after_the_update_and_leaves_no_model_yet(task, tmp_path):
    record = Runner._record

    def signalled(runner, *arguments):
        record(runner, *arguments)
        signal.raise_signal(signal.SIGTERM)

    with patch.object(Runner, "_record", signalled), pytest.raises(KeyboardInterrupt):
        train(tmp_path, *task)
    assert read_result(tmp_path)["status"] == "interrupted"
    assert (tmp_path / "checkpoint/checkpoint-1/trainer_state.json").exists()
    with pytest.raises(LabError, match="no model yet"):
        rlhf_lab.load_policy(tmp_path)


def test_plain_dpo_is_the_same_in_pieces_and_without_sharing_repeats(task, tmp_path):
    path = write_lines(tmp_path / "votes.jsonl", text_rows(40)[0] * 4)
    plain = *task, f"env.path={path}", "reward_model=bradley_terry", "steps=3", "env.samples=0"
    plain += "algo.lora_rank=null", "algo.lr=0.003"
    train(tmp_path / "whole", *plain)
    with patch("rlhf_lab.engine.chat.trainer.compute_repeats_once"):
        train(tmp_path / "pieces", *plain, "algo.gradient_accumulation_steps=2")
    whole, pieces = (
        [row["algo/loss"] for row in read_rows(tmp_path / name)[1:]] for name in ("whole", "pieces")
    )
    assert whole[0] == pytest.approx(np.log(2)) != whole[2]
    assert whole == pytest.approx(pieces, abs=1e-4)


def test_length_bias_and_checks_reach_the_labels(task, tmp_path):
    rows = [row | {"response_b": row["response_b"] * 2} for row in text_rows(60)[0]]
    path = write_lines(tmp_path / "votes.jsonl", rows)
    (tmp_path / "checks.csv").write_text("row,winner\n" + "".join(f"{n},a\n" for n in range(20)))
    biased = "noise_model=length_bias", "noise_model.rate=1", "steps=1", "env.samples=0"
    own = f"env.path={path}", f"env.checked={tmp_path / 'checks.csv'}"
    labels = lines(train(tmp_path / "run", *task, *own, *biased).folder / "labels.jsonl")
    assert {(one["row"] < 20, one["checked"], one["winner"]) for one in labels} == {
        (True, True, "a"),
        (True, False, "b"),
        (False, False, "b"),
    }


@pytest.mark.parametrize("algo", ["dpo", "reward"])
def test_cut_votes_are_counted_and_those_made_alike_left_out(task, tmp_path, algo):
    long = {"response_a": "rice " * 30 + "good", "response_b": "rice " * 30 + "bad"}
    rows = [row | long for row in text_rows(3)[0]] + text_rows(9, seed=1)[0]
    files = write_lines(tmp_path / "a.jsonl", rows[:9]), write_lines(tmp_path / "b.jsonl", rows[9:])
    own = f"env.path={files[0]}", f"env.test_path={files[1]}", "env.max_tokens=20"
    done = train(tmp_path / "run", *task, *own, f"algo={algo}", "algo.batch_size=2")
    assert "3 of the 9 votes to train on are cut" in done.warnings[0]
    assert (done.left_out, done.steps) == (3, 3)


def test_each_checked_pair_gains_one_vote_whichever_way_it_is_shown(tmp_path):
    def vote(a, b):
        return {"prompt": "p", "response_a": a, "response_b": b, "winner": "a"}

    file = rlhf_lab.Preferences.load([vote(*pair) for pair in ("xy", "yx", "xz", "yz", "zy")])
    (path := tmp_path / "checks.csv").write_text("row,winner\n1,A\n0,b\n2,\n3,a\n4,a\n")
    votes = with_checks(file, str(path))[0].votes
    assert (votes.row[5:].tolist(), votes.label[5:].tolist()) == ([1, 3], [0, 0.5])
    assert votes.checked.tolist() == [False] * 5 + [True] * 2
    for table, message in ("5,a", "from 0 to 4"), ("0,yes", "a, b or tie"), ("0,", "no answers"):
        path.write_text(f"row,winner\n{table}\n")
        with pytest.raises(LabError, match=message):
            with_checks(file, str(path))


def test_long_texts_lose_their_oldest_turns_and_then_their_ends(task, home):
    tokenizer = hub.load_tokenizer(str(home / "model"))
    said = zip(["user", "assistant", "user"], ["rice " * 9, "soup", "goal"], strict=True)
    prompt = [{"role": role, "content": text} for role, text in said]
    short, long = dpo_format.sides(tokenizer, prompt, ["good", "bad " * 20], 12)
    assert (
        tokenizer.decode(short.prompt) == "user : goal [END] bot :" and long.prompt == short.prompt
    )
    assert tokenizer.decode([short.response, long.response]) == [
        "good [END]",
        " ".join(["bad"] * 6),
    ]
    assert not dpo_format.sides(tokenizer, prompt, ["good"], 30)[0].cut and short.cut


def test_an_epoch_keeps_groups_together_in_an_order_of_its_own():
    groups = np.arange(40) % 8
    first, second = ([*Order(groups, 0, lambda epoch=epoch: epoch)] for epoch in range(2))
    assert sorted(first) == [*range(40)] and first != second
    assert np.count_nonzero(np.diff(groups[first])) == 7


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("algo=ppo", "Use algo=dpo"),
        ("reward_model=co_teaching", "Use reward_model=adaptive"),
        ("algo.gradient_accumulation_steps=3", "multiple of 3"),
        ("+algo.trainer_args.warm_up=1", "no argument of TRL"),
        ("+algo.trainer_args.learning_rate=1", "key of its own"),
        ("algo.lora_rank=null algo.merge=false", "needs algo.lora_rank"),
        ("algo.loss_type=ip0", "no loss_type 'ip0'"),
        ("env.opinion.scores=[x,y]", "env.opinion.scores"),
        ("env.opinion.judge=any reward_model=rime", "env.opinion has no effect"),
        ("env.max_tokens=1", "No two responses differ"),
    ],
)
def test_refusals_leave_no_run(task, tmp_path, words, message):
    own = [word for word in task if not (word.startswith("algo.") and words == "algo=ppo")]
    with pytest.raises(LabError, match=message):
        train(tmp_path, *own, *words.split())
    assert not (tmp_path / "run.yaml").exists()


@pytest.mark.slow
def test_ipo_trains_with_the_scores_that_the_audit_was_given(task, tiny, tmp_path):
    """The scores alone know the truth, since it is the reverse of the text's half of the time."""
    rows, rng = text_rows(240)[0], np.random.default_rng(0)
    for row, truth, wrong in zip(
        rows, rng.integers(2, size=240), rng.random(240) < 0.25, strict=True
    ):
        row |= {
            "winner": "ab"[truth ^ wrong],
            "x": 0,
            "y": (2 * int(truth) - 1) * rng.uniform(1, 3),
        }
    path, own = write_lines(tmp_path / "scored.jsonl", rows), {"encoder": str(tiny / "encoder")}
    words = shlex.split(
        rlhf_lab.audit(path, tmp_path / "audit", scores=["x", "y"], **own).train_command
    )
    assert words[-1] == "env.opinion.scores=[x,y]"
    words = *task, *words[3:], "algo.loss_type=ipo", "steps=1", "env.samples=0"
    result = train(tmp_path / "run", *words)
    assert result.noise_rate_estimated == pytest.approx(0.25, abs=0.08)
    losses = [
        line["algo/loss"] for line in lines(tmp_path / "run/metrics.jsonl") if "algo/loss" in line
    ]
    assert losses == pytest.approx([25])  # IPO starts at 1 / (2 beta), squared


def test_dpo_on_a_task_that_brings_a_policy_points_to_env_chat(tmp_path):
    with pytest.raises(LabError, match="It is for env=chat"):
        rlhf_lab.train(["env=completion", "algo=dpo", f"hydra.run.dir={tmp_path}"])


def test_the_wrong_loader_names_the_right_one(run, reward_run):
    for load, folder, message in [
        (rlhf_lab.load_reward, run, "use load_policy"),
        (rlhf_lab.load_policy, reward_run, "use load_reward"),
        (rescore, run, "result.json"),
    ]:
        with pytest.raises(LabError, match=message):
            load(folder)
