"""Logged steps go through the same spaces as live ones, and their units do not matter."""

import minari
import numpy as np
import pytest
import torch
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from rlhf_lab import LabError, Preferences
from rlhf_lab.data.control.demonstrations import read_demonstrations
from rlhf_lab.data.control.spaces import Codec, spec_for
from rlhf_lab.nets.ensemble import RewardEnsemble
from tests.helpers import make_loop, quick, toy
from tests.preferences import aim_log, aim_pairs, write_arrays
from tests.toys import Aim

BOX = spaces.Box(-200, 200, (1,))
WALK = spaces.Dict([("position", BOX), ("battery", BOX)])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_log_is_encoded_as_the_environment_is(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    seen = {"position": np.float32([[1], [2], [3]]), "battery": np.float32([[99], [98], [97]])}
    acts, actions = spaces.MultiDiscrete([2, 3]), np.array([[1, 2], [0, 1]])
    ends = {"terminations": [False, True], "truncations": [False, False]}
    episode = EpisodeBuffer(observations=seen, actions=actions, rewards=[0.0, 0.0], **ends)
    minari.create_dataset_from_buffers(
        "walk-v0", [episode], observation_space=WALK, action_space=acts
    )
    logged = read_demonstrations("walk-v0", spec_for(WALK, acts, 2, 2))
    assert (logged.obs.tolist(), logged.actions.tolist()) == ([[1, 99], [2, 98]], [5, 1])


def test_an_npz_log_may_hold_a_dict_and_actions_that_start_below_zero(tmp_path):
    arrays = {"obs.battery": [99, 98], "obs.position": [1, 2], "actions": [-1, 1]}
    spec = spec_for(WALK, spaces.Discrete(3, start=-1), 2, 2)
    logged = read_demonstrations(str(write_arrays(tmp_path / "a.npz", arrays)), spec)
    assert (logged.obs.tolist(), logged.actions.tolist()) == ([[1, 99], [2, 98]], [0, 2])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_an_action_at_its_bound_is_inside_its_space(dtype):
    space = spaces.Box(-0.1, 0.1, (2,), dtype)
    (action,) = Codec.of(spec_for(BOX, space, 1, 1)).raw_actions(np.float32([[0.1, -0.1]]))
    assert action.dtype == dtype and action in space


def test_a_dict_that_holds_a_picture_is_refused():
    both = spaces.Dict({"camera": spaces.Box(0, 255, (64, 64, 3), np.uint8), "speed": BOX})
    with pytest.raises(LabError, match=r"picture \('camera'\)"):
        spec_for(both, BOX, 1, 1)


def rewards(arrays, unit=1):
    """Of one untrained network, once it has seen the arrays."""
    data = Preferences.from_arrays(**arrays)
    torch.manual_seed(0)
    net = RewardEnsemble(data.spec)
    net.calibrate_on_items(data.labels().items)
    return net(torch.linspace(-1, 1, 9)[:, None] * unit, torch.full((9, 1), 12.0))


def test_neither_a_wild_cell_nor_tiny_units_change_what_a_network_sees(caplog):
    arrays = aim_pairs(200)[0]
    plain = rewards(arrays)
    tiny = arrays | {name: arrays[name] * 1e-5 for name in ("obs_a", "obs_b")}
    assert torch.allclose(rewards(tiny, 1e-5), plain, atol=1e-5)
    assert not caplog.text
    arrays["obs_b"][123, 1] = 999
    assert torch.allclose(rewards(arrays), plain, atol=0.01 * float(plain.std()))
    assert "999 in row 123" in caplog.text


def test_a_wild_cell_in_a_log_sets_neither_scales_nor_bounds(tmp_path, caplog):
    log = aim_log(300)
    log["obs"][7], log["actions"][8] = 999, -999
    files = [write_arrays(tmp_path / f"{at}.npz", x) for at, x in enumerate([log, aim_pairs(9)[0]])]
    env = make_loop(quick("env=offline", f"env.path={files[0]}", f"annotator.path={files[1]}")).env
    assert env.log.obs.max() <= 1 and env.spec.low[0] >= 10
    assert "999 in row 7" in caplog.text and "-999 in row 8" in caplog.text


def test_huge_values_are_named_as_the_cause(monkeypatch):
    arrays = aim_pairs(4)[0]
    with pytest.raises(LabError, match=r"as large as .*e\+\d\d, first in row 0.*Rescale"):
        Preferences.from_arrays(**arrays | {"obs_a": arrays["obs_a"] * 1e25})
    env = make_loop(quick(*toy())).env
    monkeypatch.setattr(Aim, "step", lambda self, action: (np.zeros(1), 1e30, False, False, {}))
    with pytest.raises(LabError, match=r"a reward as large as 1e\+30"):
        env.step(np.full((len(env.obs), 1), 12.0))
