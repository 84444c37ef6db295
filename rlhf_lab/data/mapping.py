"""Which columns of a preference file hold what, and what its labels mean."""

import math
import re
import shlex
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields

from rlhf_lab.core.errors import LabError

Names = str | int | float | bool | list[str | int | float | bool] | None

MINUS = "\N{MINUS SIGN}"
NUMBER = r"-?\d+(?:\.\d+)?"
SIDE = r"(?:(?:model|response|answer|output|option|completion|text) ?)?"
SPELLINGS = {
    0.0: rf"(?:{SIDE}(?:a|left|first)|(?!1){SIDE}1)(?: wins| is better| better)?",
    1.0: rf"(?:{SIDE}(?:b|right|second)|(?!2){SIDE}2)(?: wins| is better| better)?",
    0.5: r"tied?(?: both ?bad)?|draw|equal|same|neither|both(?: ?bad| ?good)?",
    math.nan: r"|skip(?:ped)?|n a|na|nan|null",
}
GRADED = "overall_preference", "preference_strength"  # HelpSteer's, below 0 for the first


@dataclass(frozen=True)
class Mapping:
    """Which columns hold what, and what labels mean. None stands for the usual ones.

    Example:
        python train.py env=text_preferences env.path=votes.csv env.columns.winner=best

    Args:
        prompt: The column of prompts, or several to join. `data.prompt` is a field within `data`.
        chosen: The column of better responses.
        rejected: The column of worse responses.
        response_a: The column of first responses.
        response_b: The column of second responses.
        winner: The column that says which is better. Several are one annotator each.
        annotator: The column that says who voted.
        a_wins: Labels that mean that the first response is better.
        b_wins: Labels that mean that the second is.
        tie: Labels that mean a tie.
        skip: Labels that mean no answer.
        responses: The column with a list of responses, or with one response a row.
        rating: Their ratings, where higher is better; or two columns, for two responses.
        rank: Their ranks, where lower is better.
        order: Their numbers, from the best to the worst.
        ignore: Columns not to read.
        encoding: The file's, such as cp1251. By default it is detected.
    """

    prompt: Names = None
    chosen: Names = None
    rejected: Names = None
    response_a: Names = None
    response_b: Names = None
    winner: Names = None
    annotator: Names = None
    a_wins: Names = None
    b_wins: Names = None
    tie: Names = None
    skip: Names = None
    responses: Names = None
    rating: Names = None
    rank: Names = None
    order: Names = None
    ignore: Names = None
    encoding: Names = None

    def given(self, name: str) -> list[str]:
        value = getattr(self, name)
        values = value if isinstance(value, list | tuple) else [value]
        return [str(value) for value in values if value is not None]

    def single(self, name: str) -> str | None:
        """The value of an option that takes only one."""
        if len(given := self.given(name)) > 1:
            raise LabError(f"{self.option(name)} takes one value.")
        return given[0] if given else None

    def option(self, name: str, value: str = "") -> str:
        """How a user sets it."""
        plain = re.fullmatch(r"[\w.-]*", value, re.ASCII)
        node = "env.opinion" if name == "scores" else "env.columns"
        option = f"{node}.{name}{value and '='}{value if plain else repr(value)}"
        return option if plain else f'"{option}"'

    def meanings(
        self, labels: dict[str, str], scale: dict[str, float] | None = None
    ) -> dict[str, float]:
        """For each distinct label, given where it first stands: the chance that b is better."""
        scale = self.scale(labels) if scale is None else scale
        meanings = {label: self.meaning(label, where, scale) for label, where in labels.items()}
        self._check_both_sides(labels, meanings)
        return meanings

    def scale(
        self, labels: Collection[str], columns: Collection[str] = (), own_format: bool = False
    ) -> dict[str, float]:
        """The meanings that the options fix, or else these labels and the names of their columns.

        In a run's `own_format`, a fraction is the chance that b is better.
        """
        options = {"a_wins": 0.0, "b_wins": 1.0, "tie": 0.5, "skip": math.nan}
        known: dict[str, float] = {}
        for name, meaning in options.items():
            for label in self.given(name):
                if known.setdefault(_plain(label), meaning) is not meaning:
                    raise LabError(f"The label {label!r} is given two meanings.")
        if any(meaning in (0, 1) for meaning in known.values()):
            return known
        numbers = [float(number) for number in _numbers(labels) - known.keys()]
        from rlhf_lab.data.files.records import plain_name  # and so PyTorch, unlike --help

        if any(plain_name(column) in GRADED for column in columns):
            return {"-1": 0.0, "1": 1.0} | known
        if own_format and any(re.match(r"0\.\d", label) for label in labels):
            return {"0": 0.0, "1": 1.0} | known
        from_1_to_2 = numbers and 1 <= min(numbers) <= max(numbers) <= 2
        if from_1_to_2 and (len(numbers) > 1 or numbers[0] % 1):  # AlpacaEval has fractions too
            return {"1": 0.0, "2": 1.0} | known
        return known

    def _check_both_sides(self, labels: dict[str, str], meanings: dict[str, float]) -> None:
        """Told only that model_0 is the first, we must not take model_1 for the first as well."""
        for name, other, side in ("a_wins", "b_wins", 0), ("b_wins", "a_wins", 1):
            known = set(map(_plain, self.given(name)))
            same = {_plain(label) in known: label for label in labels if meanings[label] == side}
            if len(same) == 2 and not self.given(other) and 1 - side not in meanings.values():
                raise LabError(
                    f"{labels[same[False]]}: the label {same[False]!r} would mean the same side as "
                    f"{same[True]!r}, and no label the other. Add it to {self.option(other)} or "
                    f"{self.option(name)}."
                )

    def meaning(self, label: str, where: str, known: dict[str, float]) -> float:
        """Of one label, on the `scale` that is `known`."""
        if (plain := _plain(label)) in known:
            return known[plain]
        for name, side in ("response_a", 0.0), ("response_b", 1.0):
            if plain in map(_plain, self.given(name)):
                return side
        for low in 0, 1:  # a soft label lies between the two sides' numbers
            ends = known.get(str(low)), known.get(str(low + 1))
            fraction = re.fullmatch(r"\d\.\d+|[\d.]+e-\d+", plain)
            if ends in ((0, 1), (1, 0)) and fraction and 0 < (share := float(plain) - low) < 1:
                return round(share if ends == (0, 1) else 1 - share, 12)
        if re.fullmatch(NUMBER, plain) and (positive := _positive_side(known)) is not None:
            return 0.5 if float(plain) == 0 else positive if float(plain) > 0 else 1 - positive
        for meaning, pattern in SPELLINGS.items():
            if re.fullmatch(pattern, plain) and (plain or label in ("", "-")):
                return meaning
        if re.fullmatch(r"-[\d.]+", plain) and not known:
            raise LabError(
                f"{where}: the label {label} could mean either response. If numbers below 0 are "
                f"for the first, add {self.option('a_wins', '-1')} {self.option('b_wins', '1')}. "
                "Then the sign of any number picks the side, and 0 is a tie."
            )
        if re.fullmatch(r"0|1|0\.\d+", plain) and not known:
            raise LabError(
                f"{where}: the label {label} could mean either response. If 0 is the first, add "
                f"{self.option('a_wins', '0')} {self.option('b_wins', '1')}. If not, say which "
                f"is which with those options, and what a tie is with {self.option('tie')}."
            )
        options = ", ".join(map(self.option, ["a_wins", "b_wins", "tie"]))
        raise LabError(
            f"{where}: the label {label[:40]!r} is not a, b or tie. "
            f"Say what it means with {options} or {self.option('skip')}."
        )


def _described(options: type[Mapping]) -> dict[str, str | None]:
    """Each option's line in the docstring is also its help on the command line."""
    lines = dict(re.findall(r"^ +(\w+): (.+)$", options.__doc__ or "", re.MULTILINE))
    return {field.name: lines.get(field.name) for field in fields(options)}


HELP = _described(Mapping)


class Flags(Mapping):
    """The same, as the audit takes it."""

    def option(self, name: str, value: str = "") -> str:
        return f"--{name.replace('_', '-')} {value and shlex.quote(value)}".strip()


class Arguments(Mapping):
    """The same, as `Preferences.load` takes it."""

    def option(self, name: str, value: str = "") -> str:
        return f"{name}={value if re.fullmatch(r'-?[0-9]*', value) else repr(value)}"


@dataclass(frozen=True)
class BattleMapping(Mapping):
    """The same for battles.

    Args:
        model_a: The column that names the first model.
        model_b: The column that names the second.
        id: The column in which all the verdicts on one battle have the same value.
    """

    model_a: Names = None
    model_b: Names = None
    id: Names = None


_OF_OTHER_LAYOUTS = "chosen", "rejected", "responses", "rating", "rank", "order"
BATTLE_HELP = {
    name: meaning or HELP.get(name)
    for name, meaning in _described(BattleMapping).items()
    if name not in _OF_OTHER_LAYOUTS
}


class BattleFlags(BattleMapping, Flags):
    """As `rlhf-lab rank` takes it."""


class BattleArguments(BattleMapping, Arguments):
    """As `rlhf_lab.rank` takes it."""


def names_a_side(label: str) -> bool:
    """Or a tie, or no answer: whether it could be a winner's label."""
    return any(re.fullmatch(one, _plain(label)) for one in (*SPELLINGS.values(), NUMBER, "none"))


def _plain(label: str) -> str:
    label = unicodedata.normalize("NFKC", label)
    try:
        return f"{float(label.replace(',', '.').replace(MINUS, '-')):g}"
    except ValueError:
        words = re.findall(r"[^\W_]+|[<>=+]+", label.casefold())
        return " ".join(words) if words else label.strip("- ")


def _positive_side(known: dict[str, float]) -> float | None:
    """Where one side's labels are below 0 and the other's above, what those above mean."""
    signs = {(float(n) > 0, known[n]) for n in _numbers(known) if known[n] in (0, 1) and float(n)}
    zero_takes_a_side = known.get("0") in (0, 1)
    for side in 0.0, 1.0:
        if signs == {(True, side), (False, 1 - side)} and not zero_takes_a_side:
            return side
    return None


def _numbers(labels: Iterable[str]) -> set[str]:
    return {plain for plain in map(_plain, labels) if re.fullmatch(NUMBER, plain)}
