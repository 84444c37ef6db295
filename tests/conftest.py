import os

import pytest
import torch
from hypothesis import settings

# Tests reach no server, and child processes inherit this.
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", SDL_VIDEODRIVER="dummy")
for name in "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE":
    os.environ.pop(name, None)

torch.set_num_threads(1)
settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
