import json

import pytest

from rlhf_lab.data import public
from rlhf_lab.data.language import tabmwp
from tests.helpers import public_data

PROBLEM = {"table": "a | 1", "table_title": "T", "question": "How many?", "unit": "cats"}
PROBLEM |= {"choices": ["one", "two"], "answer": "one", "solution": "Count.\nStop."}


def test_the_papers_prompt(tmp_path):
    (tmp_path / "p.json").write_text(json.dumps({"7": PROBLEM}))
    (problem,) = tabmwp.read_problems(tmp_path / "p.json")
    asked = "Table: [TITLE]: T\na | 1\nQuestion: How many? (Unit: cats)\nOptions: (A) one (B) two"
    assert tabmwp.solved(problem, False) == f"{asked}\nAnswer: The answer is one."
    assert tabmwp.solved(problem, True) == f"{asked}\nAnswer: Count.\\nStop. The answer is one."


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("So 2 + 2 = 4. the answer is $1,250.50.\nThe answer is 9", "1250.5"),
        ("The answer is $\\frac{2}{3}$.", "0.667"),
        ("The table shows that 12 cats ate 3 fish.", "12"),
        ("7 - 9 = \N{MINUS SIGN}2, of 5", "-2"),
        ("There were 3, and there are 8 of 9", "8"),
        ("It leaves at 3:05 P.M.", "3:05 p.m"),
        ("maybe 4, maybe 100 cats", "100"),
        ("The answer is 5.0 cats.", "5"),
        ("1/0", "1/0"),
        ("", ""),
    ],
)
def test_free_answers(output, expected):
    assert tabmwp.normalise(tabmwp.extract(output), "cats") == expected


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("B", "red hat"),
        ("(c) something", "Bob"),
        ("the answer is (B).", "red hat"),
        ("The answer is Bob.", "Bob"),
        ("A red hat, I think", "red hat"),
        ("Z", "hat"),
    ],
)
def test_multiple_choice(output, expected):
    assert tabmwp.extract(output, ("hat", "red hat", "Bob")) == expected


def test_each_real_problems_own_solution_is_marked_right():
    problems = tabmwp.read_problems(public.fetch(public_data("tabmwp/problems_test1k.json")))
    outputs = [tabmwp.solved(problem, True).removeprefix(problem.text) for problem in problems]
    assert sum(map(tabmwp.is_right, problems, outputs)) == len(problems) == 1000
    assert sum(map(tabmwp.is_right, problems, outputs[1:])) < 150
