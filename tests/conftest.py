import os

import pytest
import torch
from hypothesis import settings

# Tests reach no server, and child processes inherit this.
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", SDL_VIDEODRIVER="dummy")
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0")
os.environ["RLHF_LAB_TRUST"] = "tests"  # for stored runs on its toys
os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))
for name in "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE", "OPENAI_API_KEY":
    os.environ.pop(name, None)

torch.set_num_threads(1)
settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["RLHF_LAB_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    for name in "WANDB_DATA_DIR", "WANDB_CACHE_DIR":
        os.environ[name] = str(tmp_path_factory.mktemp("wandb"))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A folder of tiny models and data: see `tests/tiny.py`."""
    from tests.tiny import build

    return build(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def meta(monkeypatch):
    """A device that holds no data, so that reading from it fails, as does mixing it with a CPU."""
    from rlhf_lab.core.rng import CPU, Stream

    start = Stream.__init__

    def with_the_cpus_generator(stream, seed, name="", device=CPU):
        start(stream, seed, name)
        stream.device = device

    monkeypatch.setattr(Stream, "__init__", with_the_cpus_generator)
    monkeypatch.setattr(Stream, "seed", lambda stream: 0)
    return torch.device("meta")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
