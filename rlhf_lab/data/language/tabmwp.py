"""TabMWP's problems, prompts and answers (Lu et al., 2023; arXiv:2209.14610)."""

import re
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from string import ascii_uppercase

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.files.tables import Column, read_table
from rlhf_lab.data.language.questions import Question

COLUMNS = [
    *(Column([name], name) for name in ("table", "question", "answer")),
    *(Column([name], None) for name in ("table_title", "unit", "solution", "choices")),
]
NUMBER = r"-?\$?\d[\d,]*(?:\.\d+)?(?:/\d+)?"
CLOCK = r"\d{1,2}:\d\d(?: [AP]\.M\.)?"
VALUE = rf"({CLOCK}|{NUMBER})"
RULES = (  # for free text: the last match of the first that matches
    r".*the answer is:? (.+)",
    rf"the table shows that {VALUE}",
    rf"= ?{VALUE}",
    *(rf"\b(?:{verbs}) {VALUE}" for verbs in ("be|is", "are|was", "were")),
    f"({CLOCK})",
    f"({NUMBER})",
)


@dataclass(frozen=True)
class Problem(Question):
    unit: str
    solution: str
    choices: tuple[str, ...]


def read_problems(path: Path) -> list[Problem]:
    problems = []
    for row in read_table(path, COLUMNS):
        table, question, answer, title, unit, solution = map(row.text, range(6))
        choices = row.values[6] or []
        if not isinstance(choices, list) or len(choices) > len(ascii_uppercase):
            raise LabError(f"{row.where}: choices must be a list of at most 26, or null.")
        if not (question and answer):
            raise LabError(f"{row.where} has no {'answer' if question else 'question'}.")
        table = f"[TITLE]: {title}\n{table}" if title else table
        question += f" (Unit: {unit})" if unit else ""
        if choices:
            options = zip(ascii_uppercase, choices, strict=False)
            question += "\nOptions: " + " ".join(f"({letter}) {text}" for letter, text in options)
        text = f"Table: {table}\nQuestion: {question}\nAnswer:"
        problems.append(Problem(text, answer, unit, solution, tuple(map(str, choices))))
    return problems


def solved(problem: Problem, with_solution: bool) -> str:
    working = problem.solution.replace("\n", "\\n") + " " if with_solution else ""
    return f"{problem.text} {working}The answer is {problem.answer}."


def is_right(problem: Problem, output: str) -> bool:
    predicted = extract(output, problem.choices)
    return normalise(predicted, problem.unit) == normalise(problem.answer, problem.unit)


def extract(output: str, choices: tuple[str, ...] = ()) -> str:
    line = output.strip().partition("\n")[0].strip().replace("\N{MINUS SIGN}", "-")
    line = re.sub(r"\$?\\frac\{([^{}]+)\}\{([^{}]+)\}\$?", r"\1/\2", line)
    line = re.sub(r"(?<![AP]\.M)\.$", "", line)
    if choices:
        return _choose(line, choices)
    for rule in RULES:
        if found := re.findall(rule, line, re.IGNORECASE):
            return found[-1]
    return line


def normalise(answer: str, unit: str = "") -> str:
    text = re.sub(r"[,./]$", "", re.sub(r"^(-?)\$", r"\1", answer.strip()))
    text = (text.replace(unit, "") if unit else text).strip()
    if re.fullmatch(r"-?[\d,]{1,30}(\.\d{1,30}|/[1-9]\d{0,30})?", text) and text.strip("-,"):
        return f"{float(Fraction(text.replace(',', ''))) + 0.0:.3f}".rstrip("0").rstrip(".")
    return text.casefold()


def _choose(line: str, choices: tuple[str, ...]) -> str:
    said = re.split(r"(?i)the answer is:? ", line)[-1].strip()
    if said.casefold() not in map(str.casefold, choices):  # an option may itself be a letter
        letter = re.match(r"(?i)\(([a-z])\)|([a-z])(?:$|[.):])", said)
        at = (
            ascii_uppercase.index(letter[letter.lastindex or 0].upper()) if letter else len(choices)
        )
        if at < len(choices):
            return choices[at]
    return max(choices, key=lambda choice: _similarity(choice.casefold(), said.casefold()))


def _similarity(first: str, second: str) -> float:
    a, b = first.split(), second.split()
    return 2.0 if first == second else len(set(a) & set(b)) / max(len(a), len(b), 1)
