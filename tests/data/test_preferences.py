import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces

from rlhf_lab import LabError, Preferences
from rlhf_lab.data.control.spaces import Codec, describe
from rlhf_lab.text.codec import unpack
from tests.preferences import aim_pairs, text_rows, write_arrays, write_lines

ARRAYS = aim_pairs(4)[0]


def test_arrays_give_a_label_for_each_row_and_soft_ones_stay_soft():
    given = {"label": [0, 0.9, 0.5, np.nan], "annotator": list("xyxy"), "checked": [1, 0, 0, 0]}
    data = Preferences.from_arrays(**ARRAYS | given)
    labels = data.labels()
    assert len(data) == 4
    assert labels.target[:3, 0, 1].tolist() == pytest.approx([0, 0.9, 0.5])
    assert labels.mask[:, 0].tolist() == [True, True, True, False]
    assert labels.annotator.tolist() == [0, 1, 0, 1]
    assert labels.vetted.tolist() == [True, False, False, False]
    assert np.allclose(labels.items.action[:, 1], ARRAYS["act_b"])


def test_a_file_of_arrays_reads_as_the_arrays_do(tmp_path):
    loaded = Preferences.load(write_arrays(tmp_path / "a.npz", ARRAYS))
    direct = Preferences.from_arrays(**ARRAYS)
    assert loaded.spec == direct.spec
    assert torch.equal(loaded.labels().items.obs, direct.labels().items.obs)


def test_dicts_and_discrete_actions_pass_through_the_given_spaces():
    space = spaces.Dict([("z", spaces.Box(-9, 9, (1,))), ("gear", spaces.Discrete(2, start=1))])
    obs = {"gear": np.array([[2]]), "z": np.array([[[7.0]]])}
    arrays = {"obs_a": obs, "obs_b": obs, "act_a": [[-1]], "act_b": [[1]], "label": [0]}
    data = Preferences.from_arrays(
        **arrays, observation_space=space, action_space=spaces.Discrete(3, start=-1)
    )
    assert data.labels().items.obs[0, 0, 0].tolist() == [7, 0, 1]
    # Data that came without spaces is encoded for an earlier fit's.
    items = Preferences.from_arrays(**arrays).labels(data.spec).items
    assert (items.obs[0, 0, 0].tolist(), items.action.ravel().tolist()) == ([7, 0, 1], [0, 2])


def test_a_batched_dict_is_encoded_as_gymnasium_flattens_each():
    parts = spaces.MultiDiscrete([2, 3], start=[1, 0]), spaces.Box(0, 1, (2, 2))
    space = spaces.Dict([("b", parts[0]), ("a", spaces.Dict({"x": parts[1]}))], seed=0)
    each = [space.sample() for _ in range(5)]
    batch = {"a": {"x": np.stack([o["a"]["x"] for o in each])}, "b": [o["b"] for o in each]}
    codec = Codec(describe(space), describe(spaces.Discrete(2)))
    flat = np.array([spaces.flatten(space, one) for one in each], np.float32)
    assert (codec.observations(batch) == flat).all()
    assert (codec.observations(each) == flat).all()


def test_adding_keeps_the_order_and_pads_shorter_segments():
    short = {name: x[:2, :1] if x.ndim > 1 else x[:2] for name, x in ARRAYS.items()}
    both = Preferences.from_arrays(**ARRAYS) + Preferences.from_arrays(**short)
    labels = both.labels()
    assert labels.items.mask[:, 0].sum(-1).tolist() == [3, 3, 3, 3, 1, 1]
    assert labels.target[:, 0, 1].tolist() == [*ARRAYS["label"], *short["label"]]


def test_texts_read_the_same_from_a_list_a_frame_and_a_file(tmp_path):
    rows = text_rows(3)[0]
    path = write_lines(tmp_path / "a.jsonl", rows)
    data = Preferences.load(rows) + Preferences.load(pd.DataFrame(rows)) + Preferences.load(path)
    labels = data.labels()
    assert unpack(labels.items.action[:, 1]) == [row["response_b"] for row in rows] * 3
    assert labels.target[:, 0, 1].tolist() == [row["winner"] == "b" for row in rows] * 3


def test_a_row_of_several_votes_has_their_mean():
    row = {"prompt": "p", "response_a": "x", "response_b": "y", "u": "a", "v": "b", "w": "b"}
    data = Preferences.load([row], winner=["u", "v", "w"])
    assert data.labels().target[:, 0, 1].tolist() == pytest.approx([2 / 3])
    assert data.labels(each_vote=True).target[:, 0, 1].tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": [0, 1, 2, 0]}, "row 2 has the label 2"),
        ({"obs_a": [[[0.0]], [[0.0], [1.0]]]}, "rows of obs_a differ in shape"),
        ({"obs_a": {"x": ARRAYS["obs_a"]}}, "only one of obs_a and obs_b"),
        ({"checked": [0, 3]}, "checked must be true or false"),
        ({"action_space": spaces.Discrete(2)}, "act_a or act_b must be whole numbers"),
    ],
)
def test_errors_speak_of_arguments(change, message):
    with pytest.raises(LabError, match=message):
        Preferences.from_arrays(**ARRAYS | change)


def test_a_soft_label_in_a_table_needs_its_sides_named():
    rows = [{"prompt": "p", "response_a": "x", "response_b": "y", "label": 0.9}]
    with pytest.raises(LabError, match="a_wins=0 b_wins=1"):
        Preferences.load(rows)
    assert Preferences.load(rows, a_wins=1, b_wins=0).votes.label == pytest.approx([0.1])
