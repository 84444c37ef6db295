"""Generated preference files, whose right answers are known."""

import json
import random

import numpy as np

from tests.tiny import FILLERS, NOUNS, PRAISE


def text_rows(count, flipped=0.0, seed=0):
    """The response with a word of praise is the better. Returns rows, and which are wrong."""
    rng, rows, wrong = random.Random(seed), [], []
    for _ in range(count):
        good, bad = (
            " ".join([rng.choice(FILLERS), verdict, rng.choice(NOUNS)])
            for verdict in (rng.choice(PRAISE), "bad")
        )
        first = rng.random() < 0.5
        wrong.append(rng.random() < flipped)
        a, b = (good, bad) if first else (bad, good)
        prompt, winner = " ".join(rng.sample(NOUNS, 2)), "a" if first != wrong[-1] else "b"
        rows.append({"prompt": prompt, "response_a": a, "response_b": b, "winner": winner})
    return rows, np.array(wrong)


def as_ranked(row):
    chosen, rejected = ("a", "b") if row["winner"] == "a" else ("b", "a")
    sides = {"chosen": row[f"response_{chosen}"], "rejected": row[f"response_{rejected}"]}
    return {"prompt": row["prompt"], **sides}


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def aim_pairs(count, rates=(0.0,), seed=0):
    """Of `toys.Aim`, by annotators who err at these rates. Returns arrays, and which are wrong."""
    rng = np.random.default_rng(seed)
    obs, aim = rng.uniform(-1, 1, (2, 2, count, 3, 1))
    returns = -((aim - obs) ** 2).sum((2, 3))
    who = np.arange(count) % len(rates)
    wrong = rng.random(count) < np.array(rates)[who]
    arrays = {"obs_a": obs[0], "obs_b": obs[1], "act_a": 12 + 2 * aim[0], "act_b": 12 + 2 * aim[1]}
    label = ((returns[1] > returns[0]) != wrong).astype(float)
    return arrays | {"label": label, "annotator": who}, wrong


def aim_log(steps, seed=0):
    """Random play, in episodes of ten steps."""
    rng = np.random.default_rng(seed)
    obs, actions = rng.uniform(-1, 1, (steps, 1)), rng.uniform(10, 14, (steps, 1))
    return {"obs": obs, "actions": actions, "truncated": np.arange(steps) % 10 == 9}


def write_arrays(path, arrays):
    np.savez(path, **arrays)
    return path
