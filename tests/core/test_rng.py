import torch

from rlhf_lab.core.rng import Stream


def test_streams_differ_by_seed_and_by_name_and_by_nothing_else():
    draws = [
        Stream(seed, name).uniform(3).tolist() for seed, name in [(0, "a"), (1, "a"), (0, "b")]
    ]
    assert len({*map(tuple, draws)}) == 3
    assert Stream(0, "a").uniform(3).tolist() == draws[0]


def test_initialising_is_seeded_and_leaves_the_global_generator_alone():
    before, weights = torch.get_rng_state(), []
    for seed in 0, 0, 1:
        with Stream(seed).initialising():
            weights.append(torch.nn.Linear(2, 2).weight.tolist())
    assert weights[0] == weights[1] != weights[2]
    assert torch.equal(torch.get_rng_state(), before)


def test_a_state_from_another_kind_of_device_loads_without_repeating_the_stream():
    stream = Stream(0)
    stream.load_state_dict({"device": "cuda", "generator": torch.arange(16, dtype=torch.uint8)})
    assert stream.uniform(3).tolist() != Stream(0).uniform(3).tolist()
