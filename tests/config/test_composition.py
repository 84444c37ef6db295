import shlex

import pytest
import yaml

from rlhf_lab import LabError
from rlhf_lab.config.compose import compose_request
from rlhf_lab.config.keys import CONF, as_override, keys_changed_by_user, settings
from rlhf_lab.config.validate import check
from rlhf_lab.core.nodes import is_ref, parameters, parts_of, target
from rlhf_lab.denoisers.base import Denoiser
from rlhf_lab.queries.samplers import QuerySampler
from tests.helpers import finish, make_loop, quick, toy, train


class Slow(Denoiser):
    def __init__(self, lr: float = 0.5):
        self.lr = lr


class Peeking(Denoiser):
    def __init__(self, ground_truth):
        pass


class Hoarding(Denoiser):
    saved = ("seen",)

    def __init__(self):
        import numpy

        self.seen = [numpy.zeros(2)]


def own_files(folder, **files):
    for name, text in files.items():
        path = folder / f"{name.replace('__', '/')}.yaml"
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_text(text)
    return ["--config-dir", str(folder)]


def with_denoiser(name):
    node = f"reward_model.denoiser._target_={__name__}.{name}"
    return quick(*toy(), "reward_model=bradley_terry", node)


def test_a_parts_own_default_is_not_replaced_by_a_setting_of_the_same_name():
    trainer = make_loop(with_denoiser("Slow")).reward_model.trainer
    assert (trainer.denoiser.lr, trainer.lr) == (0.5, 3e-3)


def test_naming_the_ground_truth_does_not_get_it():
    with pytest.raises(LabError, match=r"denoiser\.ground_truth needs a value"):
        make_loop(with_denoiser("Peeking"))


def test_state_that_a_checkpoint_cannot_hold_is_refused_by_name(tmp_path):
    with pytest.raises(LabError, match=r"trainer\.denoiser\.seen holds a numpy\.ndarray"):
        train(tmp_path, *with_denoiser("Hoarding"))
    assert not [*tmp_path.glob("checkpoint/state*")]


@pytest.mark.parametrize("key", ["reward_model", "reward_model.denoiser"])
def test_the_threshold_can_be_set_on_the_reward_model_or_on_its_denoiser(key):
    loop = make_loop([*quick(*toy()), f"{key}.threshold_alpha=0.7"])
    assert loop.reward_model.trainer.denoiser.alpha == 0.7


@pytest.mark.parametrize(
    ("words", "lr", "left_out"),
    [
        ("reward_model=env", 5e-4, "reward_model"),
        ("algo=ppo reward_model=adaptive", 1e-3, "algo"),
        ("noise_model=stochastic", 5e-4, "noise_model"),
    ],
)
def test_any_method_runs_under_a_papers_preset(words, lr, left_out):
    request = compose_request(["experiment=rime_walker", *words.split()])
    check(request.config)
    assert request.config["steps"] == 1_000_000
    assert left_out == "algo" or request.config["algo"]["lr"] == lr
    assert (request.config["algo"]["n_steps"] == 1) == (left_out != "algo")
    assert left_out == "algo" or any(f"another {left_out}" in w for w in request.warnings)


@pytest.mark.parametrize(
    "task", ["env=pendulum", "env=dmc", "env=dialogue", "experiment=rime_walker"]
)
def test_a_task_gives_every_method_the_same_network_and_sampler(task):
    methods = "adaptive", "bradley_terry", "co_teaching", "rime"
    first, *rest = (compose_request([task, f"reward_model={m}"]).config for m in methods)
    for other in rest:
        assert other["reward_model"]["net"] == first["reward_model"]["net"]
        assert other["sampler"] == first["sampler"]


def test_a_network_goes_with_any_method_and_gives_way_to_the_users_keys(tmp_path):
    flags = own_files(
        tmp_path,
        reward_net__wide="defaults: [pebble, _self_]\nnet: {hidden: [99]}",
        reward_model__mine="defaults: [rime, _self_]\ntrainer: {weight_decay: 2.0}",
        tuned__reward_model__pendulum__mine="# @package _global_\nsteps: 7",
    )
    words = [*flags, "reward_net=wide", "reward_model.net.members=5"]
    config = compose_request([*words, "reward_model=mine"]).config
    net, trainer = (config["reward_model"][part] for part in ("net", "trainer"))
    assert (net["hidden"], net["members"], net["tanh_output"]) == ([99], 5, True)
    assert (trainer["lr"], trainer["weight_decay"], config["steps"]) == (3e-4, 2.0, 7)
    assert "net" not in compose_request([*words[:-1], "reward_model=env"]).config["reward_model"]


def test_a_users_option_inherits_its_bases_tuning_but_keeps_its_own_keys(tmp_path):
    flags = own_files(
        tmp_path,
        env__mine="# @package _global_\ndefaults: [completion, _self_]\nalgo: {gamma: 0.25}",
        algo__my_ppo="defaults: [ppo, _self_]\nbatch_size: 7",
    )
    algo = compose_request([*flags, "env=mine", "algo=my_ppo"]).config["algo"]
    assert [algo[key] for key in ("lr", "kl_coef", "batch_size", "gamma")] == [3e-5, 0.05, 7, 0.25]


def test_a_repeated_command_keeps_its_folders_settings_when_defaults_change(tmp_path, capsys):
    first = train(tmp_path, *toy(), "steps=28")
    stored = yaml.safe_load((tmp_path / "run.yaml").read_text())
    stored["config"]["algo"]["temperature"] = 0.9  # as if that had been the default then
    del stored["config"]["reward_model"]["trainer"]["max_grad_norm"]  # and this no key yet
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(stored))
    (tmp_path / "result.json").unlink()
    assert train(tmp_path, *toy(), "steps=28").weights_sha256 == first.weights_sha256
    assert "It keeps its algo.temperature." in capsys.readouterr().out
    assert "temperature: 0.9" in (tmp_path / "run.yaml").read_text()
    with pytest.raises(LabError, match=r"differs in algo\.temperature"):
        train(tmp_path, *toy(), "steps=28", "algo.temperature=0.5")


def test_what_the_user_changes_makes_another_run(tmp_path):
    def config(text, *words):
        flags = own_files(tmp_path, algo__mine=text)
        return compose_request([*flags, "algo=mine", *words]).config

    text = "defaults: [awr, _self_]\nlr: 0.1"
    first = config(text, "seed=1")
    assert keys_changed_by_user(first, config(text)) == ["seed"]
    assert keys_changed_by_user(first, config(text + "5", "seed=1")) == ["algo.lr"]
    assert keys_changed_by_user(first, config(text, "seed=1", "sampler=entropy"))
    assert keys_changed_by_user(first, config(text, "seed=1", "reward_net=mlp"))
    assert keys_changed_by_user(first, config(text.replace("awr", "ppo"), "seed=1"))
    walker, cheetah = (compose_request([f"experiment=rime_{t}"]) for t in ("walker", "cheetah"))
    assert "env.id" in keys_changed_by_user(walker.config, cheetah.config)


@pytest.mark.parametrize("text", ["/a/José/b", "/a b,c=[d]", 'it\'s "x"\\', "/${x}/y", "/a/b-1.2"])
def test_a_printed_override_can_be_pasted(text):
    assert compose_request(shlex.split(as_override("resume", text))).config["resume"] == text


def test_the_constructors_defaults_are_those_of_the_base_presets():
    def mismatches(node):
        taken = parameters(target(node, ""))
        for key, value in node.items():
            if key in taken and key not in parts_of(node) and not is_ref(value):
                default = taken[key].default
                if (list(default) if isinstance(default, tuple) else default) != value:
                    yield key
        for part in parts_of(node).values():
            yield from mismatches(part)

    rime = compose_request([]).config["reward_model"]["denoiser"]
    config = compose_request(["reward_model=bradley_terry", "reward_net=mlp"]).config
    nodes = rime, config["reward_model"], config["labels"], config["noise_model"]
    assert [key for node in nodes for key in mismatches(node)] == []


@pytest.mark.parametrize(
    "words",
    [
        "env=reacher reward_model=rime",
        "env=topics reward_model=adaptive",
        "env=dmc algo=sac reward_model=adaptive",
        "env=pendulum algo=ppo reward_model=confusion",
    ],
)
def test_options_that_only_name_their_bases_are_those_bases(words, tmp_path):
    files = {}
    for group, option in (word.split("=") for word in words.split()):
        header = (CONF / group / f"{option}.yaml").read_text().partition("\n")[0]
        files[f"{group}__my_{option}"] = f"{header}\ndefaults: [{option}, _self_]"
    mine = compose_request([*own_files(tmp_path, **files), *words.replace("=", "=my_").split()])
    assert settings(mine.config) == settings(compose_request(words.split()).config)


def test_a_baseline_under_rimes_preset_is_that_baselines_own_preset():
    under, own = ["experiment=rime_walker", "reward_model=pebble"], ["experiment=pebble_walker"]
    assert settings(compose_request(under).config) == settings(compose_request(own).config)


class Spendthrift(QuerySampler):
    def select(self, count, candidates, labelled, model):
        return [*range(len(candidates))]


class Averaging(Denoiser):
    def loss(self, logits, verdict):
        return super().loss(logits, verdict).mean()


def test_an_extension_that_returns_the_wrong_shape_is_named():
    with pytest.raises(LabError, match=r"Spendthrift\.select .* shape \[10\], not \[100\]"):
        finish(make_loop(quick(*toy(), f"sampler._target_={__name__}.Spendthrift")))
    with pytest.raises(LabError, match=r"Averaging\.loss must return \[member, batch, position\]"):
        finish(make_loop(with_denoiser("Averaging")))
