import re
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import rlhf_lab
from rlhf_lab import LabError, Preferences, fit_reward
from rlhf_lab.config.compose import compose_request
from rlhf_lab.config.methods import PARTS
from rlhf_lab.core.preference_model import PreferenceModel
from rlhf_lab.core.rng import Stream
from rlhf_lab.denoisers.adaptive import Adaptive
from rlhf_lab.denoisers.rime import Rime
from rlhf_lab.rewards.trainer import RewardTrainer
from tests.helpers import ROOT, toy, train


def truth(obs, actions):
    return obs[..., 0] - actions[..., 0] ** 2


def pairs(count, rate=0.2, seed=0):
    """The arrays, and which labels are wrong."""
    rng = np.random.default_rng(seed)
    obs, act = rng.normal(size=(2, count, 5, 3)), rng.uniform(-1, 1, (2, count, 5, 1))
    wrong, (a, b) = rng.random(count) < rate, truth(obs, act).sum(-1)
    arrays = {"obs_a": obs[0], "obs_b": obs[1], "act_a": act[0], "act_b": act[1]}
    return arrays | {"label": (b > a) ^ wrong}, wrong


ARRAYS, WRONG = pairs(600)
DATA, FEW = Preferences.from_arrays(**ARRAYS), Preferences.from_arrays(**pairs(30)[0])
OBS, ACTIONS = (pairs(500, seed=1)[0][name][:, 0] for name in ("obs_a", "act_a"))


def correlation(reward):
    return np.corrcoef(reward(OBS, ACTIONS), truth(OBS, ACTIONS))[0, 1]


def test_the_readmes_five_lines_fit_and_save_a_reward(tmp_path):
    lines = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert len([*filter(None, lines.splitlines())]) <= 5
    np.savez(tmp_path / "arrays.npz", **ARRAYS)
    program = f"""import numpy, rlhf_lab
globals().update(numpy.load("arrays.npz"))
{lines}
numpy.save("p_wrong", [reward.noise_rate, *reward.p_wrong])"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    rate, *p_wrong = np.load(tmp_path / "p_wrong.npy")
    assert rate == pytest.approx(WRONG.mean(), abs=0.04)
    assert roc_auc_score(WRONG, p_wrong) > 0.93
    assert correlation(rlhf_lab.load_reward(tmp_path / "reward")) > 0.93


@pytest.mark.parametrize(
    "method",
    ["adt", "bradley_terry", "cdpo", "co_teaching", "dr_dpo", "mae", "rime", "t_ce"],
)
def test_each_method_learns_the_reward_from_noisy_labels(method):
    reward = fit_reward(DATA, method, rounds=3)
    assert correlation(reward) > 0.85 and roc_auc_score(WRONG, reward.p_wrong) > 0.85


def test_the_defaults_are_the_command_lines():
    config = compose_request(["reward_model=rime", *toy()]).config["reward_model"]
    fitted = fit_reward(FEW, "rime", rounds=1).config["reward_model"]
    assert fitted == {name: config[name] for name in PARTS}


def test_segments_are_scored_step_by_step():
    reward, obs, actions = fit_reward(FEW, "mae", rounds=1), ARRAYS["obs_a"], ARRAYS["act_a"]
    assert reward(obs, actions)[:, 2] == pytest.approx(reward(obs[:, 2], actions[:, 2]), abs=1e-6)
    assert reward(torch.tensor(obs[None]), actions[None]).shape == (1, 600, 5)
    with pytest.raises(LabError, match="must start alike"):
        reward(obs, actions.swapaxes(0, 1))


@pytest.mark.parametrize("saved_by", ["this release", "0.2"])
def test_a_loaded_reward_is_fitted_further_from_its_weights(saved_by, tmp_path):
    first = fit_reward(DATA, "rime", rounds=3)
    if saved_by == "0.2":  # which kept the network's settings alone
        first.config = {"seed": 0, "reward_model": {"net": first.config["reward_model"]["net"]}}
    first.save(tmp_path)
    loaded = rlhf_lab.load_reward(tmp_path).fit(FEW, rounds=1)
    assert type(loaded.trainer.denoiser) is (Adaptive if saved_by == "0.2" else Rime)
    assert not np.array_equal(loaded(OBS, ACTIONS), first(OBS, ACTIONS))
    assert correlation(loaded) > 0.85 > correlation(fit_reward(FEW, "rime", rounds=1))
    assert len(loaded.p_wrong) == len(FEW)


def test_a_few_new_labels_do_not_undo_a_loaded_reward(tmp_path):
    fit_reward(DATA, "bradley_terry").save(tmp_path)
    assert correlation(rlhf_lab.load_reward(tmp_path).fit(FEW)) > 0.85


def test_a_denoiser_object_is_not_replaced_unasked_when_its_reward_is_loaded(tmp_path):
    fit_reward(FEW, Rime(threshold_alpha=2), rounds=1).save(tmp_path)
    with pytest.raises(LabError, match="method="):
        rlhf_lab.load_reward(tmp_path).fit(FEW)
    own = Rime()
    assert rlhf_lab.load_reward(tmp_path, method=own).fit(FEW, 1).trainer.denoiser is own


def test_a_seed_decides_the_fit_and_leaves_the_callers_randomness_alone():
    state = torch.get_rng_state()
    seeds, obs = (0, np.int64(0), 1), torch.tensor(OBS, requires_grad=True)
    with torch.no_grad():
        a, b, c = (fit_reward(FEW, "mae", seed, rounds=1)(obs, ACTIONS) for seed in seeds)
    assert np.array_equal(a, b) and not np.array_equal(a, c)
    assert torch.equal(state, torch.get_rng_state())


def test_a_denoiser_object_gets_the_settings_of_its_kind():
    named, built = (fit_reward(FEW, method, rounds=1) for method in ("adaptive", Adaptive()))
    assert all(map(torch.equal, named.net.parameters(), built.net.parameters()))


def test_fitting_further_keeps_the_old_labels_and_reaches_a_wrapped_environment(tmp_path):
    reward = fit_reward(FEW, "bradley_terry", rounds=3)
    env = rlhf_lab.LearnedRewardWrapper(gymnasium.make("Pendulum-v1"), reward)
    before = correlation(reward)
    assert correlation(reward.fit(DATA)) > max(0.9, before) and len(reward.p_wrong) == 630
    obs, action = env.reset(seed=0)[0], np.zeros(1, np.float32)
    assert env.step(action)[1] == reward([obs], [action])[0]
    reward.save(tmp_path)
    assert np.array_equal(rlhf_lab.load_reward(tmp_path)(OBS, ACTIONS), reward(OBS, ACTIONS))
    (tmp_path / "reward.pt").write_bytes(b"cut")
    with pytest.raises(LabError, match="is damaged"):
        rlhf_lab.load_reward(tmp_path)


def test_dict_observations_are_taken_by_name_and_odd_labels_get_no_p_wrong():
    def split(obs):
        return {"x": obs[..., :1], "rest": obs[..., 1:]}

    label = np.r_[np.nan, 0.5, ARRAYS["label"][2:]]
    given = {name: split(ARRAYS[name]) for name in ("obs_a", "obs_b")} | {"label": label}
    data = Preferences.from_arrays(**ARRAYS | given, checked=np.arange(600) == 2)
    reward = fit_reward(data, "bradley_terry", rounds=3)
    assert correlation(lambda obs, act: reward(dict(reversed(split(obs).items())), act)) > 0.85
    assert reward(split(ARRAYS["obs_a"]), ARRAYS["act_a"]).shape == (600, 5)
    assert np.isnan(reward.p_wrong[:2]).all() and reward.p_wrong[2] == 0


def test_texts_are_fitted_saved_and_scored(tiny, tmp_path):
    rows = [{"prompt": f"film {n}", "chosen": "good", "rejected": "bad"} for n in range(40)]
    settings = {"encoder": {"name": str(tiny / "encoder")}, "trainer": {"lr": 0.03}}
    reward = fit_reward(Preferences.load(rows), "bradley_terry", **settings)
    reward.save(tmp_path)
    good, bad = scores = rlhf_lab.load_reward(tmp_path)(["film", "film"], ["good", "bad"])
    assert good > bad and reward(["film", "film"], ["good", "bad"]) == pytest.approx(scores)
    further = rlhf_lab.load_reward(tmp_path).fit(Preferences.load(rows), rounds=1)
    assert not np.array_equal(further(["film", "film"], ["good", "bad"]), scores)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": ARRAYS}, "data is a dict"),
        ({"method": "surf"}, "method='surf'.*adaptive"),
        ({"method": Rime}, "a Denoiser object"),
        ({"seed": -1}, "seed=-1"),
        ({"rounds": 0}, "rounds=0"),
        ({"trainer": {"lr": -1}}, r"^trainer\.lr=-1"),
        ({"net": {"hiden": [8]}}, r"no setting net\.hiden\. Did you mean hidden"),
        ({"net": {"members": 1}}, r"so net\.members must be 2"),
        ({"encoder": {"name": "x"}}, "between texts"),
    ],
)
def test_errors_speak_of_arguments(arguments, message):
    with pytest.raises(LabError, match=message):
        fit_reward(**{"data": FEW} | arguments)


def test_a_run_starts_from_an_earlier_policy_and_reward(tmp_path):
    first = train(tmp_path / "first", *toy())
    start = f"init.policy={first.folder}", f"init.reward={first.folder}"
    second = train(tmp_path / "second", *toy(), *start, "steps=1", "reward_model.trainer.lr=1e-9")
    assert second.initial_score == first.score != first.initial_score
    rewards = [
        rlhf_lab.load_reward(run)([[0.3], [-0.6]], [[0.1], [0.9]]) for run in (first, second)
    ]
    assert rewards[1] == pytest.approx(rewards[0], abs=1e-4)
    further = rlhf_lab.load_reward(first).fit(Preferences.load(first.folder / "labels.npz"), 1)
    assert not np.array_equal(further([[0.3], [-0.6]], [[0.1], [0.9]]), rewards[0])
    with pytest.raises(LabError, match=r"init\.policy names a network of another shape"):
        train(tmp_path / "third", *toy(), *start, "algo.policy.hidden=[3]")


def test_a_policys_log_probabilities_can_be_the_preference_model():
    class Implicit(PreferenceModel):
        def __init__(self):
            super().__init__()
            self.mean = torch.nn.Parameter(torch.tensor(0.9))

        def logits(self, items):
            return -(items.action[..., 0] - self.mean).square().sum(-1).unsqueeze(-2)

    model = Implicit()
    RewardTrainer(model, Rime(), Stream(0), lr=0.05, weight_decay=0, max_updates=150).fit(
        DATA.labels()
    )
    assert abs(model.mean.item()) < 0.3  # from 0.9; the best action is 0
