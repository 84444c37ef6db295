import sys

import pytest
import torch

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.config.compose import compose_request
from rlhf_lab.config.keys import CONF, differing_keys
from rlhf_lab.config.validate import check
from tests.helpers import make_loop

REFUSED = {
    "algo=nope": "Available options",
    "algo.temprature=1": "no setting algo.temprature",
    "+algo.temprature=1": "Did you mean temperature",
    "+algo.policy.depth=3": "no setting algo.policy.depth",
    "+algo.rng=3": "no setting algo.rng",
    "+colour=red": "no setting colour",
    "+wandb.colour=red": "no setting wandb.colour",
    "reward_model=bradley_terry +reward_model.denoiser.flipping_tau=0.1": "no setting .*flipping",
    "reward_model=env +noise_model.rat=0.1": "Did you mean rate",
    "noise_model=none noise_model.rate=0.1": "add noise_model=flip",
    "noise_model.rate=1.5": "noise_model.rate=1.5: .*less than or equal to 1",
    "noise_model.rate=nan": "noise_model.rate=nan",
    "noise_model=crowd noise_model.rates=[0.1,2]": "noise_model.rates",
    "noise_model=systematic noise_model.low=1": "where=region",
    "labels.budget=0": "labels.budget=0",
    "labels.budget=true": "labels.budget=True",
    "sampler=best": "disagreement",
    "steps=-5": "steps=-5",
    "seed=one": "seed=one",
    "algo.gamma=1": "algo.gamma=1",
    "algo.lr=inf": "algo.lr=inf",
    "algo.policy.hidden=[]": "hidden",
    "reward_model.denoiser.threshold_variance=big": "'kl' or 'prob'",
    "reward_model.denoiser.threshold_beta_min=5": "above threshold_beta_init",
    "reward_model.trainer.max_epochs=2": "above max_epochs",
    "reward_model.reset_critic=true": "explore=true",
    "reward_model.denoiser._target_=no.Such": "cannot be loaded",
    "reward_model=pdeil": "reward_model.demonstrations needs a value",
    "reward_model=pdeil reward_model.demonstrations=absent.npz": "no such file",
    "+reward_model.denoiser.threshold_alpha=-1": "denoiser.threshold_alpha=-1",
    "reward_model.threshold_alpha=-1": "reward_model.threshold_alpha=-1",
    "reward_model.trainer.net._ref_=reward_model.nett": "there is no part there",
    "+reward_model.denoisr._target_=rlhf_lab.denoisers.rime.Rime": "Nothing takes the part",
    "env.id=José(1)": """quote it .* 'env.id="José\\(1\\)"'""",
    "env=gym": "env.id needs a value",
    "env.id=Pendelum-v1": "Did you mean",
    "env=cartpole algo=sac": "algo=sac needs bounded continuous actions.*algo=ppo",
    "device=gpu": "choose auto, cpu",
    f"device=cuda:{torch.cuda.device_count()}": "CUDA devices",
    "wandb.mode=sometimes": "wandb.mode=sometimes",
    "resume=nowhere": "not a run's folder",
}


@pytest.mark.parametrize(("overrides", "message"), REFUSED.items())
def test_a_bad_config_is_refused_before_any_work(overrides, message, tmp_path):
    with pytest.raises(LabError, match=message):
        rlhf_lab.train([*overrides.split(), f"hydra.run.dir={tmp_path}"])
    assert {path.name for path in tmp_path.iterdir()} <= {".lock"}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("reward_net=scorer", "reward_net=scorer is for another kind of task"),
        ("env=completion reward_net=sparse", "reward_net=sparse is for another kind of task"),
        ("reward_net.members=5", "under reward_model.net"),
        ("+reward_net.members=5", "under reward_model.net"),
    ],
)
def test_a_misplaced_network_is_refused(overrides, message, tmp_path):
    with pytest.raises(LabError, match=message):
        rlhf_lab.train([*overrides.split(), f"hydra.run.dir={tmp_path}"])


@pytest.mark.parametrize(("env", "module"), [("atari", "ale_py"), ("dmc", "envpool")])
def test_a_missing_extra_gets_its_install_line(env, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(LabError, match=rf'pip install "rlhf-lab\[{env}\]"'):
        make_loop([f"env={env}"])


@pytest.mark.parametrize(
    "path",
    sorted([*CONF.glob("tuned/algo/*/*.yaml"), *CONF.glob("tuned/reward_model/*/*.yaml")]),
    ids=lambda path: str(path.relative_to(CONF)),
)
def test_each_tuned_file_is_valid_and_takes_effect(path):
    (group, option), env = path.parts[-3:-1], {"labelled": "ner"}.get(path.stem, path.stem)
    overrides = [f"env={env}", f"{group}={option}"]
    overrides += ["reward_model.demonstrations=x"] if option == "pdeil" else []
    overrides += ["env.path=x"] if env == "text_preferences" else []
    overrides += ["env.id=MountainCarContinuous-v0"] if env == "gym" else []
    tuned = compose_request(overrides).config
    check(tuned)
    assert differing_keys(tuned, compose_request([*overrides, f"tuned/{group}=untuned"]).config)


def test_the_command_line_wins_over_tuned_settings():
    tuned, overridden = (make_loop(["algo=ppo", *more]) for more in ([], ["algo.gamma=0.5"]))
    untuned = make_loop(["algo=ppo", "tuned/algo=untuned"])
    assert untuned.algo.gamma != tuned.algo.gamma != overridden.algo.gamma == 0.5
