"""The report's opening: which method wins, and how sure that is."""

from rlhf_lab.comparison.statistics import Estimate, Spread, beats
from rlhf_lab.comparison.study import Level, Study, noise_name
from rlhf_lab.tracking.console import number

ENOUGH_SEEDS = 5
MOST_NAMES = 3


def verdict(study: Study) -> str:
    """A method wins if it scores highest, and a rank test puts it above each of the others."""
    if not study.scored:
        return f"No run has finished with a {study.metric_name}."
    if not study.overall:
        return "No winner: there is no task and noise level at which every method has a score."
    tasks = listed([*dict.fromkeys(task.name for task, _ in study.shared_strata)])
    leader, *rivals = study.contenders
    measure = f"{'normalised ' * study.normalised}{study.metric_name}"
    if not rivals:
        opening = f"On {tasks}, the {measure} of {_named(leader)} is {shown(study.overall[leader])}"
        return f"{opening}.{_references(study)}"

    first, second = (number(study.overall[method].value) for method in (leader, rivals[0]))
    lead = f"the highest {measure}, {first} against {second} for {_named(rivals[0])}"
    seeds = min(len(runs) for method in study.contenders for runs in study.strata(method))
    if study.overall[leader].value == study.overall[rivals[0]].value:
        opening = f"No winner on {tasks}: {_named(leader)} and {_named(rivals[0])} tie at {first}."
    elif seeds < ENOUGH_SEEDS:
        opening = f"No winner yet on {tasks}: {_named(leader)} has {lead}, but with "
        opening += f"{'one seed' if seeds == 1 else f'{seeds} seeds'} that may be luck."
    elif close := [r for r in rivals if not beats(study.strata(leader), study.strata(r))]:
        opening = f"No clear winner on {tasks}: {_named(leader)} has {lead}, but these runs do not "
        opening += f"show that it beats {listed([*map(_named, close)], 'or')}."
    else:
        opening = f"{_named(leader)} wins on {tasks}, with {lead}."
    return opening + _losses(study, leader, rivals) + _absent(study, leader) + _references(study)


def shown(estimate: Estimate | None, digits: int | None = None) -> str:
    """Such as `-156.2 (-170.0 to -148.9)`."""
    if estimate is None:
        return ""
    text = number if digits is None else f"{{:.{digits}f}}".format
    ends = f" ({' to '.join(map(text, estimate.interval))})" if estimate.interval else ""
    return text(estimate.value) + ends


def plus_minus(spread: Spread | None) -> str:
    """Such as `-156.2 ± 12.0`."""
    if spread is None:
        return ""
    mean = number(spread.mean)
    digits = len(mean.partition(".")[2])
    return mean if spread.sd is None else f"{mean} ± {spread.sd:,.{digits}f}"


def listed(names: list[str], conjunction: str = "and") -> str:
    if len(names) > MOST_NAMES + 1:
        names = [*names[:MOST_NAMES], f"{len(names) - MOST_NAMES} others"]
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _losses(study: Study, leader: Level, rivals: list[Level]) -> str:
    """Where the leader is clearly behind, which a pooled score would hide."""
    if len(study.shared_strata) < 2:
        return ""
    losses = []
    for task, noise in study.shared_strata:
        own = study.scores(task, noise, leader)
        for rival in rivals:
            theirs = study.scores(task, noise, rival)
            if min(len(own), len(theirs)) >= ENOUGH_SEEDS and beats([theirs], [own]):
                level = noise_name(noise, study.noise_keys)
                where = [f"on {task.name}"] * (len(study.tasks) > 1) + [f"at {level}"] * bool(level)
                losses.append(" ".join(["to", _named(rival), *where]))
    return f" It loses {listed(losses)}." if losses else ""


def _absent(study: Study, leader: Level) -> str:
    own = [setting for (_, _, method), setting in study.settings.items() if method == leader]
    absent = sum(len(setting.runs) - len(setting.finished) for setting in own)
    return f" Its {study.metric_name} leaves out unfinished runs: {absent}." if absent else ""


def _references(study: Study) -> str:
    others = [method for method in study.overall if method not in study.contenders]
    scores = [f"{_named(method)} has {number(study.overall[method].value)}" for method in others]
    return f" Of the yardsticks that use no labels, {listed(scores)}." if scores else ""


def _named(method: Level) -> str:
    """So that a name with a comma in it reads as one."""
    first, _, rest = method.name.partition(", ")
    if rest and "=" in first:
        return f"({method.name})"
    return f"{first} ({rest})" if rest else first
