import pickle

import gymnasium
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer

from rlhf_lab import LabError
from rlhf_lab.core.spec import Spec
from rlhf_lab.data.control.demonstrations import read_demonstrations
from rlhf_lab.data.public import fetch
from tests.helpers import public_data

BOX, DISCRETE = Spec((3,), low=(-2.0,), high=(2.0,)), Spec((3,), choices=2)
OBS, ACTIONS = np.arange(15.0).reshape(5, 3), np.linspace(-1, 1, 5)[:, None]


def read(tmp_path, spec=BOX, **arrays):
    np.savez(tmp_path / "shown.npz", **arrays)
    return read_demonstrations(str(tmp_path / "shown.npz"), spec)


def test_plain_arrays_are_read_and_actions_clipped_as_the_environment_would(tmp_path, caplog):
    shown = read(tmp_path, obs=OBS, actions=3 * ACTIONS[:, 0])
    assert shown.obs.tolist() == OBS.tolist()
    assert shown.actions.tolist() == [[-2], [-1.5], [0], [1.5], [2]]
    assert "40% of the file's actions are outside" in caplog.text


def test_the_imitation_librarys_last_observations_and_pickled_infos_are_left_out(tmp_path):
    infos = np.array([{}] * 3, dtype=object)
    shown = read(tmp_path, obs=OBS, acts=ACTIONS[:3], indices=[2], infos=infos)
    assert shown.obs.tolist() == OBS[[0, 1, 3]].tolist()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_data_set_is_read_by_id_or_by_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    ends = {"terminations": [False] * 4, "truncations": [False] * 3 + [True]}
    episode = EpisodeBuffer(observations=OBS, actions=ACTIONS[:4], rewards=[0.0] * 4, **ends)
    minari.create_dataset_from_buffers("toy/shown-v0", [episode] * 2, gymnasium.make("Pendulum-v1"))
    for source in "toy/shown-v0", str(tmp_path / "toy/shown-v0"):
        shown = read_demonstrations(source, BOX)
        assert shown.obs.tolist() == OBS[:4].tolist() * 2
        assert shown.actions.tolist() == ACTIONS[:4].tolist() * 2
    with pytest.raises(LabError, match="Minari cannot read it"):
        read_demonstrations("toy/absent-v0", BOX)


@pytest.mark.parametrize(
    ("spec", "arrays", "message"),
    [
        (BOX, {"obs": OBS[:, :2], "actions": ACTIONS}, "obs .* width 2, .* width is 3"),
        (BOX, {"obs": OBS, "actions": OBS}, "actions .* width 3, .* width is 1"),
        (BOX, {"obs": OBS[:0], "actions": ACTIONS[:0]}, "empty"),
        (BOX, {"obs": OBS, "actions": ACTIONS[:4]}, "5 observations but 4 actions"),
        (BOX, {"obs": np.where(OBS == 7, np.nan, OBS), "actions": ACTIONS}, "NaN .* row 2"),
        (BOX, {"obs": OBS.astype(object), "actions": ACTIONS}, "obs is a pickled"),
        (BOX, {"obs": OBS.astype(str), "actions": ACTIONS}, "must hold numbers"),
        (BOX, {"states": OBS}, "needs the arrays obs and actions, but holds states"),
        (BOX, {"obs": OBS, "acts": ACTIONS, "indices": [2]}, "do not line up"),
        (BOX, {"obs": OBS, "actions": ACTIONS, "format": 99}, "newer format"),
        (DISCRETE, {"obs": OBS, "actions": [0, 1, 2, 0, 0]}, "0 to 1, but row 2 has 2"),
    ],
)
def test_bad_arrays_are_named(spec, arrays, message, tmp_path):
    with pytest.raises(LabError, match=message):
        read(tmp_path, spec, **arrays)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (pickle.dumps([1]), "is a pickle"),
        (b"a,b", "not an .npz"),
        (b"PK\3\4", "damaged"),
    ],
)
def test_other_files_are_named(content, message, tmp_path):
    (tmp_path / "shown.npz").write_bytes(content)
    with pytest.raises(LabError, match=message):
        read_demonstrations(str(tmp_path / "shown.npz"), BOX)


def test_the_imitation_librarys_real_file():
    path = fetch(public_data("imitation_rollouts/pendulum_0/final.npz"))
    shown = read_demonstrations("imitation_rollouts/pendulum_0/final.npz", BOX)
    angle = np.arctan2(shown.obs[:, 1], shown.obs[:, 0])
    cost = angle**2 + 0.1 * shown.obs[:, 2] ** 2 + 0.001 * shown.actions[:, 0] ** 2
    assert -cost == pytest.approx(np.load(path)["rews"], abs=1e-3)  # so the rows line up
