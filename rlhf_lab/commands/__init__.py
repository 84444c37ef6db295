"""The commands other than `train`. Each imports what it needs only when it runs."""

import argparse
from pathlib import Path
from typing import Any

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.terminal import say
from rlhf_lab.data.mapping import BATTLE_HELP, HELP, Flags


def parser() -> argparse.ArgumentParser:
    """Its `command` takes the other arguments, and returns what to print."""
    main = argparse.ArgumentParser(
        "rlhf-lab", description="Reinforcement learning from noisy feedback."
    )
    commands = main.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("train", help="one run, or with -m a sweep; see rlhf-lab train --help")
    for name, command, add_arguments in [
        ("tune", _tune, _tune_arguments),
        ("eval", _eval, _eval_arguments),
        ("report", _report, _report_arguments),
        ("dashboard", _dashboard, _dashboard_arguments),
        ("audit", _audit, _audit_arguments),
        ("rank", _rank, _rank_arguments),
        ("review", _review, _review_arguments),
        ("labels", _labels, _labels_arguments),
        ("chat", _chat, _chat_arguments),
    ]:
        one = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        one.set_defaults(command=command)
        add_arguments(one)
    return main


def _tune(**arguments: Any) -> str:
    """search for each method's settings on some seeds, and test the winners on fresh ones"""
    from rlhf_lab.commands.tune import tune

    return tune(**arguments)


def _tune_arguments(command: argparse.ArgumentParser) -> None:
    command.epilog = (
        "All other words are those of train -m. A swept task or noise is pooled over, and any "
        "other swept key makes the methods."
    )
    add = command.add_argument
    add("--out", type=Path, metavar="DIR", required=True, help="the same one again resumes")
    add(
        "--search",
        action="append",
        required=True,
        metavar="[METHOD:]KEY=VALUES",
        help="such as algo.lr=0.001,0.01 or 'rime:reward_model.threshold_alpha=interval(0.1,3)'",
    )
    add("--trials", type=_count, metavar="N", help="for each method; default: its whole grid")
    add("--search-seeds", metavar="SEEDS", default="101,102,103", help="default: 101,102,103")
    add("--test-seeds", metavar="SEEDS", default="range(1,11)", help="default: range(1,11)")
    add(
        "--test",
        action="append",
        default=[],
        metavar="KEY=VALUES",
        help="for the test alone, such as other tasks or more steps",
    )
    _add_metric(command)


def _eval(**arguments: Any) -> str:
    """score a saved run again"""
    from rlhf_lab.commands.evaluate import rescore

    return rescore(**arguments)


def _eval_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("run", type=Path, help="the run's folder")
    add("--episodes", type=_count, help="default: as many as the run used")
    add("--seed", type=int, help="picks the episodes; default: the run's seed")
    add("--video", type=Path, metavar="FILE", help="film one episode: .gif or .mp4")
    add("--record", type=Path, metavar="FILE", help="save the episodes as demonstrations: .npz")
    _add_device(command)


def _report(wandb: bool, project: str, entity: str | None, name: list[Any], **options: Any) -> str:
    """compare the runs of a sweep, in plots and tables"""
    from rlhf_lab.comparison.command import report

    made = report(names=dict(name), **options)
    if wandb:
        made.log_to_wandb(project, entity)
    return made.text


def _report_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("directory", type=Path, metavar="DIR", help="a sweep's folder, or one that holds several")
    add("--x", metavar="KEY", help="plot against this swept key, and compare at equal values of it")
    add("--y", metavar="KEY", help="the swept key for the heat map's rows; --x is for its columns")
    _add_metric(command)
    add(
        "--name",
        nargs=2,
        action="append",
        default=[],
        metavar=("METHOD", "NAME"),
        help="what to call a method or a task",
    )
    add("--order", nargs="+", default=(), metavar="METHOD", help="list these first, in this order")
    add("--pdf", action="store_true", help="also write each plot as a PDF")
    add("--wandb", action="store_true", help="also log the report as a W&B run")
    _add_project(command)


def _dashboard(**arguments: Any) -> str:
    """create a W&B workspace for the runs of a project"""
    from rlhf_lab.tracking.dashboard import dashboard

    return dashboard(**arguments)


def _dashboard_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    _add_project(command)
    add("--name", default="Noisy feedback", help="the workspace's; default: Noisy feedback")
    add("--out", type=Path, metavar="FILE", help="write it as JSON instead, with no server")


def _audit(file: str, out: Path | None, fail_above: float | None, **arguments: Any) -> str:
    """estimate the noise in a file of preferences or classes, and find the wrong rows"""
    from rlhf_lab.auditing.command import from_flags, summary
    from rlhf_lab.votes.words import against_limit

    out = out or _named_after(file, "audit")
    given = {name: value for name, value in arguments.items() if value is not None}
    found = from_flags(file, out, **given)
    why = None if fail_above is None else against_limit(found.estimate, fail_above)
    return _gated(summary(found, out), why)


def _audit_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", help="a table of preferences or classes; or .npz for trajectories")
    add("--out", type=Path, metavar="DIR", help="default: the file's name, with -audit")
    _add_checks(command, "an audit's folder, or any table of row and winner (or label)")
    add("--aim", choices=["rate", "rows"], help="narrow the rate (default), or put most rows right")
    add(
        "--fail-above",
        type=_share,
        metavar="RATE",
        help="exit with 1 unless checks prove the rate no higher",
    )
    add("--scores", nargs=2, metavar=("A", "B"), help="columns that score each row's two sides")
    _add_judge(command, "add a reward model's or a language model's opinion")
    add("--text", metavar="COLUMN", help="for classes: the column of texts")
    add("--label", metavar="COLUMN", help="for classes: the column of labels")
    add(
        "--encoder",
        metavar="MODEL",
        help="a Hugging Face name or folder; default: all-MiniLM-L6-v2",
    )
    add("--max-tokens", type=_count, metavar="N", help="read of each text; default: 256")
    add("--seed", type=int, help="default: 0")
    _add_device(command)
    _add_mapping(command, HELP)


def _rank(file: str, out: Path | None, fail_below: list[str] | None, **arguments: Any) -> str:
    """rate the models in a file of battles, by judges' verdicts and a few checks"""
    from rlhf_lab.ranking.command import IN_A_RUN, from_flags, is_run
    from rlhf_lab.ranking.summary import against_rate, summary

    try:
        limit = fail_below and (fail_below[0], fail_below[1], _share(fail_below[2]))
    except (ValueError, argparse.ArgumentTypeError):
        raise LabError("--fail-below takes two models and a share, such as 0.5 or 50%.") from None
    out = out or (Path(file) / IN_A_RUN if is_run(file) else _named_after(file, "ranking"))
    given = {name: value for name, value in arguments.items() if value is not None}
    found = from_flags(file, out, **given)
    return _gated(summary(found, out), against_rate(found, *limit) if limit else None)


def _rank_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", help="a table of model_a, model_b and winner; or a chat run's folder")
    add("--out", type=Path, metavar="DIR", help="default: NAME-ranking, or RUN/ranking")
    _add_checks(command, "a ranking's folder, or any table of row and winner")
    add(
        "--fail-below",
        nargs=3,
        metavar=("MODEL", "RIVAL", "RATE"),
        help="exit with 1 unless checks prove that MODEL beats RIVAL at least so often",
    )
    _add_judge(command, "ask this model about the battles that have text and no verdict")
    add("--seed", type=int, help="default: 0")
    _add_device(command)
    _add_mapping(command, BATTLE_HELP)


def _review(**arguments: Any) -> str:
    """check an audit's or a ranking's proposals in a browser, and bring it up to date"""
    from rlhf_lab.commands.review import review

    return review(**arguments)


def _review_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("folder", type=Path, metavar="DIR", help="of an audit or a ranking made with --propose")
    add("--instruction", metavar="TEXT", help="tells people what makes an answer right")
    add("--host", default="127.0.0.1", help="default: this machine alone; 0.0.0.0: your network")
    add("--port", type=_port, help="default: the last one used, or 8642, or any that is free")


def _labels(**arguments: Any) -> str:
    """export the answers that people have given a run, even while it trains"""
    from rlhf_lab.engine.outputs import export_answers

    return export_answers(**arguments)


def _labels_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("run", type=Path, help="the run's folder")
    command.add_argument(
        "--out", type=Path, metavar="FILE", help="default: RUN/labels.npz, or for text labels.jsonl"
    )


def _chat(**arguments: Any) -> str:
    """talk with a tuned chat model or a dialogue policy"""
    from rlhf_lab.commands.chat import chat

    return chat(**arguments)


def _chat_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("run", type=Path, help="the run's folder")
    add("--self-play", type=_count, metavar="N", help="write N conversations with itself instead")
    add("--lines", type=_count, default=10, help="in each of those; default: 10")
    add("--out", type=Path, metavar="FILE", help="default: RUN/self_play.csv")
    add("--beams", type=_count, help="search with so many; default: sample")
    add("--select", choices=["priority", "length"], help="among the beams; default: priority")
    add("--seed", type=int, default=0, help="default: 0")
    _add_device(command)


def _add_metric(command: argparse.ArgumentParser) -> None:
    metrics = "score", "success_rate", "win_rate"
    command.add_argument("--metric", choices=metrics, default="score", help="default: score")


def _named_after(file: str, kind: str) -> Path:
    return Path(f"{Path(file).name.partition('.')[0].replace('*', '')}-{kind}")


def _gated(summary: str, why_not: str | None) -> str:
    """A command that fails its gate still says what it found."""
    if why_not:
        say(summary)
        raise LabError(why_not)
    return summary


def _add_checks(command: argparse.ArgumentParser, others: str) -> None:
    add = command.add_argument
    add("--propose", type=_count, metavar="N", help="pick N items to check, in DIR/to_check.csv")
    add("--checked", nargs="+", action="extend", metavar="CSV", help=f"that, filled in; {others}")


def _add_judge(command: argparse.ArgumentParser, use: str) -> None:
    add = command.add_argument
    add("--judge", metavar="MODEL", help=use)
    add("--judge-url", metavar="URL", help="the OpenAI-compatible endpoint that serves it")
    add("--judge-tokens", type=_count, metavar="N", help="that it may write there; default: 4096")


def _add_mapping(command: argparse.ArgumentParser, options: dict[str, str | None]) -> None:
    mapping = command.add_argument_group("for other column names and labels")
    for name, meaning in options.items():
        mapping.add_argument(
            Flags().option(name), nargs="+", action="extend", metavar="X", help=meaning
        )


def _add_project(command: argparse.ArgumentParser) -> None:
    command.add_argument("--project", default="rlhf-lab", help="the W&B project; default: rlhf-lab")
    command.add_argument("--entity", help="the W&B team; default: your own")


def _add_device(command: argparse.ArgumentParser) -> None:
    command.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text} is not a port, from 0 to 65535")
    return int(text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


def _share(text: str) -> float:
    share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= share <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not a share, such as 0.1 or 10%")
    return share
