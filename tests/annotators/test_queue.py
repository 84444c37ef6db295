"""Who is asked what, and what the log keeps of it."""

import json
import time
from contextlib import closing

import pytest

from rlhf_lab.annotators.human.clips import Clips
from rlhf_lab.annotators.human.queue import HELD_SECONDS, PRESENT_SECONDS, QueryQueue
from rlhf_lab.data.answers import AnswerLog, Question, question_texts
from rlhf_lab.data.mapping import Mapping
from rlhf_lab.data.preferences.base import read_text_preferences
from tests.labelling import Person, serving

TEXTS = {"prompt": "Why?", "response_a": "Because.", "response_b": "Why not?"}


@pytest.fixture
def queue(tmp_path):
    """Questions 3 to 0, of which 2 and 0 are asked twice."""
    with closing(AnswerLog(tmp_path / "answers.sqlite")) as log:
        log.add([Question(n, False, texts=TEXTS, twice=n % 2 == 0) for n in range(4)])
        with closing(Clips(None, log)) as clips:
            yield QueryQueue(log, clips, 4)


def work(queue, name, key="left", most=99):
    """The questions that this person is given."""
    numbers = []
    while len(numbers) < most and (question := queue.screen(name)["question"]):
        numbers.append(question["number"])
        queue.answer(name, question["number"], key)
    return numbers


def let_pass(queue, seconds):
    queue.heard = {name: then - seconds for name, then in queue.heard.items()}


def again(queue):
    return QueryQueue(queue.log, queue.clips, 4)


def test_second_opinions_come_first_and_blind(queue):
    unanswered = queue.screen("Bo", 2)
    let_pass(queue, HELD_SECONDS)
    assert work(queue, "Ada", most=2) == [3, 2]
    assert (queue.log.open_questions(), queue.log.second_opinions_wanted()) == ([1, 0], [2])
    second = again(queue).screen("Bo")
    assert second == unanswered | {"done": 2, "waiting": 3}
    assert work(queue, "Bo", "right") == [2, 0]  # Ada has 1 on her screen
    assert work(queue, "Ada") == [1, 0]
    assert work(queue, "Cy") == queue.log.second_opinions_wanted() == []


def test_a_lone_reviewer_finishes_and_a_second_can_come_later(queue):
    assert work(queue, "Ada Lee") == [3, 2, 1, 0]
    assert queue.finished() and queue.log.second_opinions_wanted() == [2, 0]

    later = again(queue)
    assert work(later, "Ada Lee") == work(later, "ada  LEE") == []
    assert not later.finished()
    assert work(later, "Bo", most=1) == [2] and not later.finished()
    assert work(later, "Bo", "skip") == [0] and later.log.second_opinions_wanted() == [0]
    let_pass(later, PRESENT_SECONDS)
    assert later.finished()
    assert work(later, "Cy") == [0] and again(queue).finished()


def test_a_hold_lasts_as_long_as_its_page_calls(queue):
    work(queue, "Ada", most=3)
    work(queue, "Bo")
    for _ in range(3):
        let_pass(queue, HELD_SECONDS - 10)
        queue.status("Ada")
        assert queue.screen("Bo")["question"] is None
    let_pass(queue, HELD_SECONDS)
    assert queue.screen("Bo")["question"]["number"] == 0


def test_skips_go_to_others_last_and_can_be_taken_back_later(queue):
    assert work(queue, "Ada", "skip", most=3) == [3, 2, 1]
    assert queue.log.questions_for("Bo") == [0, 3, 2, 1]
    work(queue, "Ada")
    assert queue.log.open_questions() == [] and not queue.finished()
    assert work(queue, "Bo", most=2) == [0, 3]

    later = again(queue)
    assert later.screen("Ada")["skipped"] == 2 and not later.finished()
    assert later.unskip("Ada")["skipped"] == 0
    assert work(later, "Ada") == [2, 1]


def test_an_undo_outlives_a_restart_and_stays_in_the_history(tmp_path):
    began = time.time()
    with serving(tmp_path, [Question(n, False, texts=TEXTS) for n in range(2)]) as (_, url):
        Person(url).send("answer", number=1, key="skip")
        Person(url).send("answer", number=0, key="right")
    with serving(tmp_path) as (_, url):
        assert Person(url).send("undo")["question"]["number"] == 0
    with serving(tmp_path) as (queue, url):
        assert queue.log.open_questions() == [0]
        Person(url).send("answer", number=0, key="tie")
        Person(url).send("unskip")
        history = queue.log.history()
    assert [(*entry[:4], entry.undone) for entry in history] == [
        (1, 1, "Ada", None, True),
        (2, 0, "Ada", 1, True),
        (3, 0, "Ada", 0.5, False),
    ]
    assert all(began <= entry.time <= time.time() for entry in history)


def test_a_question_that_is_added_again_stands_but_may_be_asked_twice(queue):
    queue.log.add([Question(n, True, texts=TEXTS, twice=n == 1) for n in range(4)])
    assert [one.twice for one in queue.log.questions()] == [True, True, True, False]
    assert not any(one.swapped for one in queue.log.questions())


def test_only_its_owner_can_read_the_log_and_its_journal(queue, tmp_path):
    queue.log.database.execute("UPDATE run SET port = 1")  # a write that is under way
    modes = {file.name: file.stat().st_mode & 0o777 for file in tmp_path.iterdir()}
    assert modes == {"answers.sqlite": 0o600, "answers.sqlite-journal": 0o600}


def test_a_conversation_keeps_its_turns_and_gives_no_vote_away(tmp_path):
    def says(role, content, **more):
        return {"role": role, "content": content, **more}

    start = [says("user", "Hi"), says("assistant", "Hello", reasoning="Greet."), says("user", "?")]
    row = {
        "chosen": [*start, says("assistant", "Half \ud83d", rating=5)],
        "rejected": [*start, says("assistant", "No", rating=1)],
    }
    (source := tmp_path / "chats.jsonl").write_text(json.dumps(row))
    texts = question_texts(read_text_preferences(source, Mapping()), 0)
    sides = {"response_a": [says("assistant", "Half ?")], "response_b": [says("assistant", "No")]}
    assert texts == {"prompt": start, **sides}
    with serving(tmp_path, [Question(0, True, texts=texts)]) as (queue, url):
        turns = Person(url).send("next")["turns"]
        Person(url).send("answer", number=0, key="left")
        queue.log.export(out := tmp_path / "labels.jsonl")
    assert [turn["role"] for turn in turns["prompt"]] == ["user", "assistant", "user"]
    assert "Greet." in turns["prompt"][1]["more"] and turns["left"][0]["text"] == "No"
    exported = read_text_preferences(out, Mapping())
    assert question_texts(exported, 0) == texts and exported.votes.label.tolist() == [1]
