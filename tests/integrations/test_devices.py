"""What TRL and accelerate would do on several GPUs, as far as one CPU can show it."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from trl import DPOConfig
from trl.trainer import dpo_trainer

from rlhf_lab.algos.chat import DPO
from rlhf_lab.core.errors import LabError
from rlhf_lab.engine.chat import trainer as in_run
from rlhf_lab.integrations.trl import RobustDPOTrainer, denoising
from tests.tiny import _tokenizer
from tests.trl_task import model, preferences, trainer


@pytest.mark.parametrize("given", [{}, {"device_map": "cpu"}])
def test_the_reference_is_not_left_to_trls_automatic_device_map(given, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(
        dpo_trainer, "create_model_from_path", lambda _, **how: asked.append(how) or model("dpo")
    )
    args = DPOConfig(str(tmp_path), use_cpu=True, bf16=False, model_init_kwargs=given or None)
    RobustDPOTrainer(model("dpo"), None, args, None, preferences(4), None, _tokenizer())
    assert [how["device_map"] for how in asked] == [given.get("device_map")]


def test_the_probe_gathers_an_embedding_table_that_zero3_has_split(tmp_path, monkeypatch):
    data, start = preferences(100, [0.1]), dpo_trainer.DPOTrainer.__init__
    expected = trainer("dpo", data, tmp_path).p_wrong

    def split(self, *args, **kwargs):
        start(self, *args, **kwargs)
        table = self.model.get_input_embeddings().weight
        table.whole, table.data = table.data, torch.empty(0)

    @contextmanager
    def gathered(table):
        table.data = table.whole
        yield
        table.data = torch.empty(0)

    monkeypatch.setattr(dpo_trainer.DPOTrainer, "__init__", split)
    monkeypatch.setattr(denoising, "maybe_gather_lm_head_ctx", gathered)
    assert trainer("dpo", data, tmp_path).p_wrong == pytest.approx(expected)


def test_a_run_refuses_zero3(monkeypatch):
    monkeypatch.setattr(in_run, "is_deepspeed_zero3_enabled", lambda: True)
    settings = SimpleNamespace(steps=1, seed=0, bfloat16=False)
    with pytest.raises(LabError, match="ZeRO-3"):
        in_run.trainer_config(DPO(), settings, torch.device("cpu"))


@pytest.mark.parametrize("name", ["encoder", "judge"])
def test_zero3_takes_no_model_that_one_process_would_load(name, tmp_path, monkeypatch):
    monkeypatch.setattr(denoising, "is_deepspeed_zero3_enabled", lambda: True)
    with pytest.raises(LabError, match="ZeRO-3"):
        trainer("dpo", preferences(4), tmp_path, **{name: "any"})
