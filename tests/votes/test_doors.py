"""The audit, `fit_reward`, a run and the TRL trainers give one answer to the same votes."""

import numpy as np
import pytest
import torch
from datasets import Dataset
from sklearn.metrics import roc_auc_score

import rlhf_lab
from rlhf_lab.auditing import command
from rlhf_lab.auditing.predictions import AuditPredictions
from rlhf_lab.integrations.trl.adaptive import AdaptiveReviewer
from rlhf_lab.rewards.cross_validation import CrossValidation
from rlhf_lab.text.codec import unpack
from tests.helpers import read_csv, toy, train
from tests.preferences import aim_log, aim_pairs, write_arrays
from tests.tiny import PRAISE
from tests.trl_task import preferences, trainer


def merit(text):
    """A weak opinion, which every door is given in place of its own."""
    return sum(word in PRAISE for word in text.split()) + sum(text.strip().encode()) % 5


@pytest.mark.parametrize("rates", [[0.2], [0.1, 0.3]])
@pytest.mark.parametrize("checks", [0, 5, 30])
def test_every_door_returns_the_same_estimate(rates, checks, tiny, tmp_path, monkeypatch):
    rows = [row | {"checked": False} for row in preferences(300, rates).to_list()]
    for row in rows[:checks]:
        better, worse = [row["chosen"], row["rejected"]][:: -1 if row["wrong"] else 1]
        rows.append(row | {"chosen": better, "rejected": worse, "checked": True})
    shown = np.array([[merit(row["chosen"]), merit(row["rejected"])] for row in rows], float)

    def for_audit(votes, *_):
        return AuditPredictions(votes.for_items(shown), alike=np.zeros(votes.table.items, bool))

    def for_folds(self, items, fold):
        scores = [merit(text) for text in unpack(items.action.flatten(0, 2).numpy())]
        return torch.tensor(scores).float().view(-1, 1, 2).log_softmax(-1)

    def for_probe(self, features):
        return torch.from_numpy(-np.diff(self.table.for_items(shown))[:, 0]).float()

    monkeypatch.setattr(command, "predict", for_audit)
    monkeypatch.setattr(CrossValidation, "held_out", for_folds)
    monkeypatch.setattr(AdaptiveReviewer, "probe", for_probe)
    monkeypatch.setattr(
        rlhf_lab.denoisers.adaptive, "Predictions", lambda x, *_: AuditPredictions(x)
    )
    audited, encoder = rlhf_lab.audit(rows), {"name": str(tiny / "encoder")}
    fitted = rlhf_lab.fit_reward(rlhf_lab.Preferences.load(rows), rounds=1, encoder=encoder)
    tuned = trainer("reward", Dataset.from_list(rows), tmp_path)
    for door in fitted, tuned:
        assert door.noise_rate == pytest.approx(audited.noise_rate, abs=1e-4)
        assert door.noise_rate_interval == pytest.approx(audited.noise_rate_interval, abs=1e-4)
        assert door.p_wrong == pytest.approx(audited.p_wrong, abs=1e-4, nan_ok=True)
    if len(rates) == 1:
        assert tuned.denoiser.rate_intervals[0].tolist() == pytest.approx(tuned.noise_rate_interval)


def test_four_votes_a_pair_show_the_flips_where_no_model_can_learn():
    rng = np.random.default_rng(0)
    obs, act = rng.normal(size=(2, 2, 250, 3, 2)).repeat(4, 2)
    wrong = rng.random(1000) < 0.15
    arrays = {"obs_a": obs[0], "obs_b": obs[1], "act_a": act[0], "act_b": act[1]}
    label = (rng.random(250) < 0.5).repeat(4) ^ wrong
    data = rlhf_lab.Preferences.from_arrays(**arrays, label=label)
    for found in rlhf_lab.audit(data), rlhf_lab.fit_reward(data, rounds=3):
        assert found.noise_rate == pytest.approx(wrong.mean(), abs=0.03)
        assert roc_auc_score(wrong, found.p_wrong) > 0.95


def test_a_runs_suspects_are_held_out_or_else_it_says_so(tmp_path, monkeypatch):
    """The held-out view is made upside down, so figures from any other would look good."""
    settings = *toy("Pick"), "labels.budget=300", "labels.rounds=2", "steps=500"
    fitted = train(tmp_path / "rime", *settings, "reward_model=bradley_terry")
    assert fitted.noise_held_out is False and "was fitted to them" in fitted.noise_summary

    predict = CrossValidation.predict
    monkeypatch.setattr(CrossValidation, "predict", lambda *given: predict(*given).flip(-1))
    held = train(tmp_path / "adaptive", *settings, "reward_model=adaptive")
    assert held.noise_held_out and held.noise_basis == "nothing" and held.noise_auroc is None
    assert not (tmp_path / "adaptive/suspects.csv").exists() and fitted.noise_auroc > 0.7


@pytest.mark.parametrize("method", ["adaptive", "rime"])
def test_soft_labels_count_in_a_runs_metrics(method, tmp_path):
    arrays, wrong = aim_pairs(400, rates=(0.15,))
    labels = write_arrays(tmp_path / "soft.npz", arrays | {"label": 0.1 + 0.8 * arrays["label"]})
    log = write_arrays(tmp_path / "log.npz", aim_log(200))
    task = "env=offline", f"env.path={log}", f"annotator.path={labels}", "labels.rounds=3"
    result = train(
        tmp_path / "run", *task, "steps=200", "labels.budget=null", f"reward_model={method}"
    )
    assert result.noise_rate_estimated == pytest.approx(wrong.mean(), abs=0.2)
    assert len(read_csv(tmp_path / "run/suspects.csv")) == 50
