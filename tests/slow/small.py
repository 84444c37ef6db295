"""Makes any run tiny, with stand-ins for the models and files that it names."""

import copy
import json

import numpy as np

from tests.data.test_tabmwp import PROBLEM
from tests.preferences import aim_log, aim_pairs, write_arrays

# Each replaces the value of any key of that name, in the parts that learn.
LEARNING = {"num_envs": 4, "n_steps": 6, "batch_size": 8, "unlabelled_batch_size": 4, "epochs": 1}
LEARNING |= {"policy_updates": 1, "critic_updates": 1, "hand_over_updates": 1, "learning_starts": 0}
LEARNING |= {"max_epochs": 1, "min_epochs": 1, "warm_start_updates": 1, "updates_per_step": 0.1}
LEARNING |= {"bc_updates": 1, "hidden": [8], "critic_hidden": [8]}


def stand_ins(env, tiny):
    """Overrides that give this environment small data and models."""
    if env == "tabmwp":
        problems = {n: PROBLEM | {"question": f"How many {n}?"} for n in range(30)}
        (path := tiny / "problems.json").write_text(json.dumps(problems))
        own = [f"env.path={path}", "env.test_path=null", f"env.answerer.name={tiny / 'seq2seq'}"]
        own += ["env.candidates=6", "env.answerer.max_new_tokens=1"]
        return [f"encoder.name={tiny / 'encoder'}", *own]
    if env == "chat":
        own = [f"env.path={tiny / 'preferences.jsonl'}", f"env.model={tiny / 'causal'}"]
        return [*own, "env.judge=null", "env.test_path=null", "env.samples=2", "env.max_tokens=32"]
    if env == "offline":
        log = write_arrays(tiny / "log.npz", aim_log(100) | {"rewards": np.arange(100) % 7.0})
        pairs = write_arrays(tiny / "pairs.npz", aim_pairs(20)[0])
        return [f"env.path={log}", f"annotator.path={pairs}", "env.segment_steps=3"]
    if env in ("topics", "ner", "text_preferences", "prompting", "dialogue", "completion"):
        own = {"dialogue": ["env.pretraining.updates=2"], "text_preferences": ["env.clean=20"]}
        return [*tiny.task(env)[1:], *own.get(env, [])]
    return ["env.segment_steps=3", "env.episode_steps=8", "env.max_noops=1"][: 2 + (env == "atari")]


def shrunk(config):
    """Two iterations, each with a round of labels."""
    config = copy.deepcopy(config)
    for group in "algo", "reward_model":
        _replace(config[group], LEARNING)
    if config["choices"]["env"] == "atari":  # each copy is slow to start
        config["algo"]["num_envs"] = 1
    config["steps"] = 2 * config["algo"].get("num_envs", 1) * config["algo"].get("n_steps", 1)
    config["labels"]["budget"] = 6 if config["choices"]["annotator"] == "scripted" else 60
    _replace(config["labels"], {"rounds": 2, "every": 1, "wait_steps": 0})
    config["eval"] |= {"episodes": 2, "times": 0}
    config["wandb"]["mode"] = "disabled"
    return config | {"device": "cpu", "threads": 1}


def _replace(node, values):
    for key, value in node.items():
        if isinstance(value, dict):
            _replace(value, values)
        elif key in values and value not in (None, []):
            node[key] = values[key]
