"""Settings that differ between methods although nobody swept them."""

from collections.abc import Hashable

from rlhf_lab.comparison.study import Level, Study
from rlhf_lab.comparison.swept import Values, values_of
from rlhf_lab.config.keys import is_within

Differences = dict[str, dict[Level, str]]


def differences(study: Study) -> Differences:
    """By key, each method's value. A key counts if two methods have it, and disagree on a task."""
    strata: dict[tuple[Level, Level], dict[Level, Values]] = {}
    for (task, noise, method), setting in study.settings.items():
        strata.setdefault((task, noise), {})[method] = values_of(setting.runs[0])
    found: dict[str, dict[Level, list[Hashable]]] = {}
    tuned = {key for run in study.runs for key in run.tuned}
    for methods in strata.values():
        for key in dict.fromkeys(key for values in methods.values() for key in values):
            own = {method: values[key] for method, values in methods.items() if key in values}
            searched = any(is_within(key, other) for other in tuned)
            if key not in study.keys and not searched and len({*own.values()}) > 1:
                for method, value in own.items():
                    found.setdefault(key, {}).setdefault(method, []).append(value)
    return {
        key.removesuffix("._target_"): {m: _shown(key, values) for m, values in by_method.items()}
        for key, by_method in found.items()
        if not _goes_without_saying(key, study.keys, [*found])
    }


def confounders(study: Study, found: Differences) -> list[str]:
    """Those outside the swept parts, such as checked labels in a sweep over reward models."""
    swept = {key.split(".")[0] for key in study.method_keys}
    swept |= {"reward_model"} if "reward_net" in swept else set()  # which holds its keys
    return [
        key
        for key, by_method in found.items()
        if key.split(".")[0] not in swept
        and len({value for m, value in by_method.items() if m not in study.references}) > 1
    ]


def _goes_without_saying(key: str, swept: list[str], found: list[str]) -> bool:
    """The class of a swept option, or anything inside an option that is itself listed."""
    group = key.split(".")[0]
    return key.removesuffix("._target_") in swept or group in {*found} - {key}


def _shown(key: str, values: list[Hashable]) -> str:
    """With several tasks or noise levels, a method may have several values."""
    texts = (str(value).rpartition(".")[2] if "_target_" in key else str(value) for value in values)
    return " / ".join(dict.fromkeys(texts))
