import json

import numpy as np
import pytest

from rlhf_lab import LabError
from rlhf_lab.data.battles import BattleVotes, read_battles
from rlhf_lab.data.mapping import BattleArguments

X_Y = {"model_a": "x", "model_b": "y"}


def read(rows, **options):
    return BattleVotes(read_battles(rows, BattleArguments(**options)))


def talk(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": x} for at, x in enumerate(texts)]


@pytest.mark.parametrize(
    ("row", "labels", "texts"),
    [
        (X_Y | {"winner": "b"}, [1], None),
        (X_Y | {"winner": "Y"}, [1], None),
        ({"Model A": "x", "Model B": "y", "Winner": "tie (bothbad)"}, [0.5], None),
        (X_Y | {"winner_model_a": 0, "winner_model_b": 1, "winner_tie": 0}, [1], None),
        (
            X_Y
            | {"prompt": '["Q"]', "response_a": '["A"]', "response_b": '["B"]'}
            | {"winner_model_a": 1, "winner_model_b": 0, "winner_tie": 0},
            [0],
            ["Q", "A", "B"],
        ),
        (
            X_Y
            | {"question_id": 81, "turn": 1, "winner": "tie (inconsistent)", "judge": "gpt4_pair"}
            | {
                "conversation_a": talk("Q", "A", "R", "C"),
                "conversation_b": talk("Q", "B", "R", "D"),
            },
            [0.5],
            ["Q", "A", "B"],
        ),
        (
            {"question_id": 81, "model_1": "x", "model_2": "y", "judge": ["gpt-4", "pair-v2"]}
            | {"g1_winner": "model_2", "g2_winner": "error", "turn": 1},
            [1, np.nan],
            None,
        ),
        *(
            (
                {"instruction": "Q", "output_1": "A", "generator_1": "x", "output_2": "B"}
                | {"generator_2": "y", "annotator": "weighted", "preference": given},
                [label],
                ["Q", "A", "B"],
            )
            for given, label in [(1.97, 0.97), (2.0, 1), (1, 0), (0, 0.5), (None, np.nan)]
        ),
    ],
)
def test_layouts_are_read_as_their_tools_mean_them(row, labels, texts):
    votes = read([row])
    assert votes.file.votes.label == pytest.approx(labels, nan_ok=True)
    assert votes.texts(0) == texts if texts else votes.texts(0)[1:] == ["x", "y"]


def test_other_columns_are_named_by_options():
    row = {"left": "x", "right": "y", "best": 1, "game": 7}
    votes = read([row], model_a="left", model_b="right", winner="best", id="game", b_wins=1)
    assert (votes.texts(0), votes.file.votes.label[0]) == (["7", "x", "y"], 1)


def test_rows_are_one_battle_by_id_or_by_text_whichever_way_round():
    turned = {"model_a": "y", "model_b": "x"}
    rows = [X_Y | {"id": 1}, turned | {"id": "1"}, X_Y | {"id": 2}, X_Y, X_Y]
    assert read(rows).item.tolist() == [0, 0, 1, 2, 3]
    rows = [
        X_Y | {"id": 1, "prompt": "Q", "response_a": "A", "response_b": "B"},
        turned | {"id": 2, "prompt": "Q", "response_a": "B", "response_b": "A"},
        turned | {"id": 1},
        turned | {"id": 3, "prompt": "Q", "response_a": "A", "response_b": "B"},
    ]
    votes = read(rows)
    assert votes.item.tolist() == [0, 0, 0, 1] and votes.texts(2) == ["Q", "B", "A"]


def test_battles_share_a_prompt_by_its_text_or_its_id():
    rows = [{"question_id": 1, "turn": 1}, {"question_id": 1, "turn": 2, "prompt": "Q"}]
    rows += [{"question_id": 2, "prompt": "Q"}, {"question_id": 3}, {}, {}]
    votes = read([X_Y | row for row in rows])
    assert votes.table.items == 6
    assert np.unique(votes.file.prompt, return_inverse=True)[1].tolist() == [0, 0, 0, 1, 2, 3]


def test_a_battle_keeps_its_stored_id():
    rows = [X_Y | {"id": 1}, X_Y | {"prompt": "Q", "response_a": "A", "response_b": "B"}, X_Y]
    stored = [2733925534211922090, 8441703002484195941, 7134224471463938825]
    assert read(rows).ids[:, 0].tolist() == stored


def test_a_row_with_no_id_is_not_taken_for_another_after_an_edit():
    rows = [X_Y | {"winner": winner} for winner in "abba"]
    ids = read(rows).ids
    assert (read([*rows, rows[0]]).ids[:4] == ids).all()
    assert not np.isin(read(rows[1:]).ids, ids).any()


def test_short_responses_without_a_prompt_are_told_apart_by_id():
    rows = [X_Y | {"id": at, "response_a": "Yes", "response_b": "No"} for at in range(2)]
    assert read(rows).table.items == 2


def test_a_model_or_a_judge_is_one_however_it_is_capitalised():
    file = read([X_Y | {"judge": "j"}, {"model_a": "Y ", "model_b": "X", "judge": "J."}]).file
    assert file.votes.names == ["j"]
    assert file.models == ["x", "y"] and "'X' is taken for 'x'" in str(file.reading)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"winner": "a"}], "no 'model_a'.*model_a="),
        ([X_Y, {"model_a": "x"}], "line 2 has no model_b"),
        ([X_Y | {"winner": "best"}], "line 1: the label 'best'"),
        ([X_Y | {"winner": "z"}, X_Y | {"model_b": "z"}], "line 1: the winner 'z' is neither"),
        ([X_Y | {"model_b": "x"}], "two different models"),
        ([X_Y | {"model_b": at} for at in range(1000)], "more than 1,000 models"),
        ([X_Y | {"ask": "Is it?", "output_a": "Yes", "output_b": "No"}], "'ask' could be one"),
        ([X_Y, [1]], "line 2: expected an object"),
    ],
)
def test_a_broken_file_is_refused_by_its_line(rows, message, tmp_path):
    (path := tmp_path / "battles.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(LabError, match=message):
        read(path)
