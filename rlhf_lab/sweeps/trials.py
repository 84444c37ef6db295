"""From the words of `rlhf-lab tune` to the same number of trials for each method."""

import math
import random
from collections.abc import Sequence
from itertools import product

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override
from hydra.errors import HydraException

from rlhf_lab.config.compose import explain
from rlhf_lab.config.keys import REFERENCES, TASK_KEYS, is_circumstance, is_noise, key_of
from rlhf_lab.core.errors import LabError
from rlhf_lab.sweeps.sweep import choices
from rlhf_lab.sweeps.tuning import Method, Words

MOST_TRIALS = 1000

Space = dict[str, Override]


def grid_of(words: Sequence[str]) -> dict[str, Words]:
    """By key, an override for each of its values."""
    parsed = [*map(_parsed, words)]
    if ranges := [one.input_line for one in parsed if one.is_interval_sweep()]:
        raise LabError(f"{ranges[0]} is a range to search, so put --search before it.")
    return {one.key_or_group: choices(one) for one in parsed}


def is_setting(key: str) -> bool:
    """Whether it says what methods are compared on, and so is no part of one."""
    return key in TASK_KEYS or is_noise(key)


def methods_of(grid: dict[str, Words], searches: Sequence[str], budget: int | None) -> list[Method]:
    """One for each combination in the grid. With no budget, every choice is tried."""
    methods = [Method([*words], []) for words in product(*grid.values())]
    spaces = _spaces(methods, searches)
    searched = [(m, space) for m, space in zip(methods, spaces, strict=True) if space is not None]
    sizes = {name_of(method): _size(space) for method, space in searched}
    least, most = min(sizes.values(), default=1), max(sizes.values(), default=1)
    if least == 1:
        name = min(sizes, key=sizes.__getitem__, default="a method")
        raise LabError(f"There is nothing to search for {name}. Add --search KEY=A,B,C.")
    if budget is None and math.isinf(most):
        raise LabError("An interval needs --trials N, the number of trials for each method.")
    if (budget or most) > least:
        counts = ", ".join(f"{name} has {n:,}" for name, n in sizes.items() if math.isfinite(n))
        raise LabError(
            f"Each method gets the same number of trials, but of settings to try, {counts}. "
            f"Add values, or give --trials {least}."
        )
    if (count := budget or int(most)) > MOST_TRIALS:
        raise LabError(f"A method can have {MOST_TRIALS:,} trials at most. Give a lower --trials.")
    for method, space in searched:
        method.trials = _drawn(space, count)
        if len({*map(tuple, method.trials)}) < count:
            raise LabError(f"Trials of {name_of(method)} repeat. Give it more, distinct values.")
    return methods


def name_of(method: Method) -> str:
    return " ".join(method.overrides) or "the method"


def _spaces(methods: list[Method], searches: Sequence[str]) -> list[Space | None]:
    """None for a yardstick that no search names."""
    values = [{word.partition("=")[2] for word in method.overrides} for method in methods]
    yardsticks = {f"reward_model={name}" for name in REFERENCES}
    spaces: list[Space] = [{} for _ in methods]
    is_yardstick = [bool(yardsticks & {*method.overrides}) for method in methods]
    # A method's own search of a key replaces the one for all.
    for search in sorted(searches, key=lambda search: ":" in search.partition("=")[0]):
        names = search.partition("=")[0].rpartition(":")[0]
        one, named = _parsed(search.removeprefix(f"{names}:")), {*filter(None, names.split(","))}
        if unknown := named.difference(*values):
            known = ", ".join(sorted(set().union(*values))) or "none"
            raise LabError(f"--search names {min(unknown)}, but the swept methods are: {known}.")
        key = one.key_or_group
        swept = key in map(key_of, methods[0].overrides)
        if swept or key == "seed" or is_setting(key) or is_circumstance(key):
            raise LabError(f"{key} cannot be searched, since it is no setting of one method.")
        for own, space, yardstick in zip(values, spaces, is_yardstick, strict=True):
            if named & own or not (named or yardstick):
                space[key] = one
    pairs = zip(spaces, is_yardstick, strict=True)
    return [None if yardstick and not space else space for space, yardstick in pairs]


def _size(space: Space) -> float:
    return math.prod(math.inf if o.is_interval_sweep() else len(choices(o)) for o in space.values())


def _drawn(space: Space, count: int) -> list[Words]:
    """Of a grid, a sample. With an interval, a Latin hypercube that is seeded by the keys."""
    if math.isinf(size := _size(space)):
        columns = []
        for key, one in space.items():
            places = random.Random(key).sample(range(count), count)
            columns.append([_at(one, (place + 0.5) / count) for place in places])
        return [[*trial] for trial in zip(*columns, strict=True)]
    trials = []
    for number in sorted(random.Random(0).sample(range(int(size)), count)):
        trial: Words = []
        for words in map(choices, reversed(space.values())):
            number, at = divmod(number, len(words))
            trial.insert(0, words[at])
        trials.append(trial)
    return trials


def _at(one: Override, share: float) -> str:
    """The value this far through its range, or through its choices."""
    if not isinstance(sweep := one.value(), IntervalSweep):
        return (words := choices(one))[int(share * len(words))]
    low, high = sweep.start or 0, sweep.end or 0
    if "log" in sweep.tags and min(low, high) <= 0:
        raise LabError(f"{one.input_line}: a logarithmic interval must lie above 0.")
    value = low * (high / low) ** share if "log" in sweep.tags else low + share * (high - low)
    shown = round(value) if isinstance(sweep.start, int) else float(f"{value:.4g}")
    return f"{one.get_key_element()}={shown}"


def _parsed(word: str) -> Override:
    try:
        return OverridesParser.create().parse_override(word)
    except HydraException as error:
        raise LabError(explain(error)) from error
