import json
import subprocess
import sys

import pytest

from tests.helpers import ROOT


@pytest.mark.slow
def test_the_gpu_check_rehearses_on_a_cpu(tmp_path):
    """The one test in which Inductor builds an update, so it needs a C++ compiler."""
    words = [sys.executable, "-m", "benchmarks.gpu_check", "--device", "cpu"]
    words += ["--out", tmp_path / "out.json"]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    report = json.loads((tmp_path / "out.json").read_text())
    assert not done.returncode, report
    assert report["gpu"] is None and "proves nothing" in done.stdout
    assert report["cuda_tests"]["skipped"] == report["cuda_tests"]["tests"] > 30
    assert report["rime_walker"]["milliseconds"].keys() == {"algo", "reward"}
    assert report["chat"]["bfloat16=True"]["score"] > 0.7 and report["audit_and_judge"]["passed"]
    assert report["captured_updates"]["ppo"]["captured"]["losses"]
