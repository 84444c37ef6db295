"""Release 0.1's names, each with today's. Module paths are relative to the package."""

from typing import Any


def _in(module: str, names: str) -> dict[str, str]:
    return {name: f"compat.{module}.{name}" for name in names.split()}


MODULES = {
    "algos.anchor": "algos.kl",
    "annotators.human.desk": "annotators.human.queue",
    **{f"auditing.{name}": f"compat.audit_{name}" for name in ("crowd", "rate")},
    "auditing.wording": "auditing.summary",
    "core.ledger": "core.ground_truth",
    "data.actions": "compat.actions",
    "data.sketches": "data.thumbnails",
    "envs.diary": "envs.recorder",
    "envs.spaces": "data.spaces",
    **{f"labels.{name}": f"denoisers.{name}" for name in ("adaptive", "confusion", "rime")},
    "labels.denoiser": "denoisers.base",
    **{f"labels.{name}": f"queries.{name}" for name in ("epochs", "feedback", "samplers")},
    **{f"labels.{name}": f"queries.{name}" for name in ("source", "store")},
    "labels.noise": "noise.base",
    "labels.teachers": "noise.teachers",
    "labels.uneven": "noise.structured_noise",
    "run.build": "config.build",
    "run.compatibility": "config.combinations",
    "run.config": "config.compose",
    "run.outline": "core.nodes",
    "run.schema": "config.validate",
    "run.tuning": "config.loader",
    **{f"run.{name}": f"engine.{name}" for name in ("checkpoint", "evaluation", "folder")},
    **{f"run.{name}": f"engine.{name}" for name in ("hardware", "launch", "outputs")},
    **{f"run.{name}": f"engine.{name}" for name in ("saved", "selection", "signals")},
    "run.collector": "engine.rollout",
    "run.loop": "engine.online",
    "run.showing": "engine.media",
    "run.training": "engine.runner",
    **{f"run.{name}": f"tracking.{name}" for name in ("console", "dashboard", "metrics")},
    "run.tracking": "tracking.tracker",
    "run.plan": "sweeps.manifest",
    "run.survey": "sweeps.status",
    "run.sweep": "sweeps.sweep",
    "run.worker": "sweeps.worker",
    "run.chat": "commands.chat",
    "run.rescore": "commands.evaluate",
    "run.wrapper": "integrations.gymnasium",
}
PACKAGES = ("labels", "run")  # that are no more

# Classes, functions and constants, in whichever module defines or imports them.
GLOBALS = {
    "Copies": "VecEnv",
    "Desk": "QueryQueue",
    "Diary": "EpisodeRecorder",
    "EVALUATION_COPIES": "EVALUATION_ENVS",
    "FrameReplay": "FrameReplayBuffer",
    "GymCopies": "GymVecEnv",
    "Ledger": "GroundTruth",
    "Loop": "OnlineLoop",
    "PoolCopies": "PoolVecEnv",
    "Replay": "ReplayBuffer",
    "PATIENCE": "MIN_EVIDENCE_GAIN",
    "Steps": "Transitions",
    "Trainer": "RewardTrainer",
    "Training": "Runner",
    "distance_from_start": "kl_from_reference",
    "read_plan": "read_manifest",
    "sketch_pair": "thumbnails",
    "survey": "find_runs",
    "write_plan": "write_manifest",
}
# What has left a module, and where it is now.
ELSEWHERE = {
    "auditing.biases": _in("auditing", "MOVED PROGRESS_SHARE progress_part"),
    "auditing.command": {"OUTPUTS": "auditing.folder.OUTPUTS"},
    "auditing.comparisons": _in("auditing", "Ballots")
    | {"COPIES_BELOW": "auditing.poll.COPIES_BELOW"},
    "auditing.findings": {"FEW_VOTES": "denoisers.label_model.FEW_LABELS"},
    "auditing.judgement": _in("auditing", "Judgement Progress judge"),
    "comparison.command": {"SIGNATURE": "comparison.outputs.SIGNATURE"},
    "config.compose": {
        "differing_keys": "config.keys.differing_keys",
        "flatten": "core.nodes.flatten",
        "has_choices": "config.keys.has_choices",
    },
    "denoisers.adaptive": {
        "Estimate": "compat.estimators.Estimate",
        "OUTLIERS": "denoisers.label_model.OUTLIERS",
        "RATES": "compat.estimators.GRID_SIZE",
        "SCALES": "denoisers.label_model.SCALES",
        "estimate": "compat.estimators.estimate",
    },
    "core.nodes": _in("retired", "ATTRIBUTES LIGHT Outline PACKAGE outline outline_of"),
    "config.loader": _in("retired", "lost_tuning"),
    "engine.hardware": _in("removed", "compile_layers"),
    "core.parts": {"Scene": "core.capabilities.Scene"},
    "engine.evaluation": _in("retired", "reward_sample"),
    "data.arrays": _in("retired", "finite_floats"),
    "data.json_records": _in(
        "readers.json_records", "JsonRecord is_json json_records with_members"
    ),
    "data.tables": _in("readers.tables", "DELIMITERS HEADER_WITHIN Keys Layout Sheet read_sheet"),
    "data.text_files": _in("readers.text_files", "MARKS MAX_LINES TextFile read_text"),
    "data.text_preferences": _in("readers.text_preferences", "KINDS Messages USUAL")
    | _in("readers.text_preferences", "ANNOTATOR FIRST PROMPTS SECOND VERSION")
    | {"read_text_preferences": "data.preference_tables.read_text_preferences"},
    "data.votes": _in("votes", "Preferences"),
    "envs.text_preferences": _in("retired", "BYTES_A_TOKEN"),
    "text.endpoint": _in("retired", "FIRST_WAIT LONGEST_WAIT PASSING retry_after"),
    "rewards.trainer": {"Trainer": "compat.removed.Trainer"},
    "queries.samplers": {
        name: f"compat.removed.{name}"
        for name in ("RULES", "Sampler", "choose", "disagreement", "entropy", "promising")
    },
}
METHODS = {
    "lessons": "train_sets",
    "opinions": "member_rewards",
    "plan": "set_rounds",
    "starting_logp": "ref_log_probs",
}
# Of functions and constructors, and so the last word of config keys too.
ARGUMENTS = {
    "buffer_steps": "buffer_size",
    "clip": "clip_range",
    "copies": "num_envs",
    "desk": "queue",
    "entropy_weight": "ent_coef",
    "kl_weight": "kl_coef",
    "label_margin": "label_smoothing",
    "lam": "gae_lambda",
    "ledger": "ground_truth",
    "max_passes": "max_epochs",
    "min_passes": "min_epochs",
    "random_steps": "learning_starts",
    "rollout": "n_steps",
    "threshold_decay_passes": "threshold_decay_epochs",
    "value_weight": "vf_coef",
}
# Arguments that were renamed in one function alone.
OWN_ARGUMENTS = {
    "Bonus.__call__": {"opinions": "member_rewards"},
    "Builder.part": {"name": "path"},
    **{
        name: {"path": "source"} for name in ("read_prompts", "read_table", "read_text_preferences")
    },
    "EpisodeRecorder.begin": {"copy": "env"},
    "audit": {"file": "source"},
}
# Classes whose first argument was a random stream.
WITHOUT_RNG = ("LabelledEnv", "PreferenceEnv", "Tagging", "Topics")
# By class: methods that it no longer has, each now a function.
LOST_METHODS = {
    "TwinQ": _in("removed", "lower"),
    "Arrays": _in("retired", "without"),
    "Row": {"place": "compat.readers.tables.row_place"},
    "Builder": _in("retired", "build"),
    "LabelledEnv": _in("retired", "judge"),
    "OnlineLoop": {"reward_sample": "compat.retired.loops_reward_sample"},
    "PreferenceEnv": _in("retired", "judge"),
}
# By class. One that takes a renamed argument has its attribute renamed too, and is not listed.
ATTRIBUTES = {
    "Builder": {"ledger": "ground_truth"},
    "Comparisons": {"pair": "item"},
    "Job": {"ledger": "ground_truth"},
    "Poll": {"by_pair": "by_item", "pair": "item", "pairs": "items"},
    "RewardTrainer": {"warmup_updates": "warmup_length"},
    "Rime": {"decay_passes": "decay_epochs", "passes": "epochs"},
    "Simulator": {"copies": "envs", "diary": "recorder"},
}

# Keys that were on `reward_model`, by the part that has them now.
MOVED_KEYS = {
    "trainer": (
        *("lr", "lr_warmup", "weight_decay", "penalty", "batch_size", "max_passes", "min_passes"),
        *("max_updates", "stop_accuracy", "max_grad_norm", "label_margin"),
    ),
    "denoiser": (
        *("threshold_beta_init", "threshold_beta_min", "threshold_decay_passes"),
        *("threshold_variance", "flipping_tau", "trust_sample", "label_flipping"),
        *("estimate", "io", "smoothing"),
    ),
    "augmentation": (
        *("crop_share", "unlabelled_ratio", "unlabelled_batch_size", "confidence"),
        "unlabelled_weight",
    ),
    "bonus": ("bonus_weight", "bonus_decay"),
    "net": ("value", "alpha"),
}
# What `labels.sampler` could be: the class, and that of its shortlist.
SAMPLERS = {
    "uniform": ("Uniform", None),
    "disagreement": ("Disagreement", None),
    "entropy": ("Entropy", None),
    "kcenter": ("KCenter", None),
    "kcenter_disagreement": ("KCenter", "Disagreement"),
    "kcenter_entropy": ("KCenter", "Entropy"),
    "promising": ("Promising", None),
}
# Defaults that have changed. A run of 0.1 did not record which of its keys the user gave.
# Each entry is the choices that it holds for, and the keys or groups of keys.
CHANGED_DEFAULTS: list[tuple[dict[str, tuple[str, ...]], tuple[str, ...]]] = [
    ({"env": ("gym",)}, ("steps", "algo.gamma", "algo.policy.hidden", "algo.critic_hidden")),
    ({"env": ("dmc", "metaworld")}, ("sampler", "env.segment_steps", "reward_model.net.members")),
    (  # under RIME's presets, other methods got its warm start
        {
            "env": ("dmc", "metaworld"),
            "reward_model": ("adaptive", "bradley_terry", "pebble", "rune", "surf"),
        },
        (
            *(f"reward_model.{k}" for k in ("warm_start", "warm_start_updates", "explore")),
            "reward_model.trainer.min_epochs",
        ),
    ),
    ({"env": ("gym", "dmc", "metaworld"), "algo": ("sac",)}, ("steps", "algo")),
    (
        {"env": ("dmc", "metaworld"), "algo": ("sac",)},
        (
            "eval.episodes",
            *(f"labels.{k}" for k in ("rounds", "history", "wait_steps", "candidates")),
        ),
    ),
]
# Constructors' defaults that were not those of the presets.
TRAINER_DEFAULTS: dict[str, Any] = {"weight_decay": 0.0, "max_epochs": 20, "max_updates": None}
# What gives the old behaviour, by part, where a run of 0.1 lacks a key whose default does not.
OLD_BEHAVIOUR: dict[str, dict[str, Any]] = {
    "encoder": {"reward_format": "pair"},
    "env": {
        "reader": {"_target_": "rlhf_lab.compat.readers.text_preferences.Reader"},
        "judge_format": "pair",
    },
    "reward_model.trainer": {"lr_warmup_unit": "update"},
}
