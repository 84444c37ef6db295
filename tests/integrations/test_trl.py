import pytest
from peft import LoraConfig

from tests.trl_task import THEIRS, logged, preferences, trainer

KINDS = "dpo", "reward"


@pytest.mark.parametrize(
    ("kind", "settings", "lora"),
    [
        ("dpo", {"gradient_accumulation_steps": 2}, False),
        ("dpo", {"loss_type": ["sigmoid", "sft"], "loss_weights": [0.5, 0.2]}, True),
        ("dpo", {"precompute_ref_log_probs": True}, False),
        ("reward", {"center_rewards_coefficient": 0.1}, False),
    ],
)
def test_losses_equal_trls_with_denoising_off(kind, settings, lora, tmp_path):
    data = preferences(32, [0.3]).add_column("margin", [0.0, 0.5] * 16)

    def run(**more):
        more |= {"peft_config": LoraConfig(target_modules=["v_proj"])} if lora else {}
        made = trainer(kind, data, tmp_path, settings, **more)
        made.train()
        return logged(made) + logged(made, "grad_norm")

    theirs = run(classes=THEIRS)
    assert run(denoiser=None) == pytest.approx(theirs, abs=1e-5)
    assert run(denoiser="bradley_terry") == pytest.approx(theirs, abs=1e-5)  # through our loss
    assert run(denoiser="adaptive") != pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["adaptive", "rime", "cdpo", "dr_dpo", "adt"])
def test_each_denoiser_gives_each_row_a_chance_of_being_wrong(kind, name, tmp_path):
    made = trainer(kind, preferences(24, [0.3]), tmp_path, denoiser=name)
    made.train()
    assert made.p_wrong.shape == (24,) and 0 <= made.p_wrong.min() < made.p_wrong.max() <= 1
