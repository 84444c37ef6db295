import json
import signal
import socket
import sqlite3
from contextlib import closing
from dataclasses import replace

import httpx
import numpy as np
import pytest

from rlhf_lab import LabError
from rlhf_lab.config.compose import compose_request
from rlhf_lab.data.control.thumbnails import thumbnails
from rlhf_lab.engine.folder import RunFolder
from rlhf_lab.engine.launch import _resumed_config
from rlhf_lab.engine.outputs import export_answers
from tests.helpers import make_loop, pairs_of, quick, read_result, toy
from tests.labelling import HUMAN, Person, asking, query, right_key, running

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def loop(tmp_path):
    with asking(tmp_path, *toy()) as loop:
        yield loop


def test_training_waits_only_while_it_has_no_labels(loop, tmp_path):
    ada = Person(loop.annotator.url)
    assert f"10 open at {loop.annotator.url}" in loop.annotator.awaited()
    ada.send("answer", number=ada.question()["number"], key="skip")
    assert "9 open" in loop.annotator.awaited()
    ada.answer(tmp_path)
    assert loop.annotator.awaited() is None
    assert loop.iterate()["labels/count"] == 1


def test_small_rounds_are_joined_and_the_later_ones_keep_their_time(tmp_path):
    def asked_at(folder, *settings):
        folder.mkdir()
        small = *HUMAN, "labels.budget=40", "labels.rounds=10", "labels.every=200"
        loop, steps = make_loop(quick(*toy(), *small, "steps=4000", *settings)), []
        with closing(loop.annotator):
            loop.annotator.open(folder)
            while len(steps) < 40:
                loop.iterate()
                steps += [loop.clock.step] * (len(loop.annotator.log.open_questions()) - len(steps))
        return steps

    usual, joined = asked_at(tmp_path / "a", "annotator.batch=1"), asked_at(tmp_path / "b")
    assert len(set(usual)) > 2
    assert joined == [usual[0]] * 20 + [usual[20]] * 20


def test_answers_join_the_right_pair_once_in_any_order_and_on_either_side(loop, tmp_path):
    ada, order = Person(loop.annotator.url), [7, 0, 3, 9, 1, 8, 2, 6, 4, 5]
    for number in order:
        for key in right_key(tmp_path, number), "tie":  # as a repeated request would
            ada.send("answer", number=number, key=key)
    assert {right_key(tmp_path, number) for number in order} == {"left", "right"}
    loop.iterate()
    labels = loop.reward_model.labels()
    returns = loop.ground_truth.segment_rewards(labels.items).sum(-1)
    assert len(labels) == 10
    assert (labels.target[:, 0].argmax(-1) == returns.argmax(-1)).all()


def test_people_get_different_questions_and_undo_only_their_own(loop, tmp_path):
    ada, bo = Person(loop.annotator.url), Person(loop.annotator.url, "=Bo")
    assert ada.question() != bo.question()
    answered = ada.answer(tmp_path)
    bo.answer(tmp_path)
    loop.iterate()
    screen = ada.send("undo")
    assert (screen["question"]["number"], screen["done"], screen["mine"]) == (answered, 1, 0)
    loop.iterate()
    assert loop.reward_model.labels().mask[:, 0].tolist() == [False, True]
    export_answers(tmp_path)
    assert np.load(tmp_path / "labels.npz")["annotator"].tolist() == ["=Bo"]


def test_only_the_printed_address_is_served(loop):
    url = httpx.URL(loop.annotator.url)
    assert (url.host, httpx.get(url).status_code) == ("127.0.0.1", 200)
    answer, body = url.copy_with(path="/answer"), {"name": "Ada", "number": 0, "key": "left"}
    refused = [
        httpx.get(url.copy_remove_param("token")),
        httpx.get(url.copy_with(path="/clip/0/left").copy_set_param("token", "é")),
        httpx.post(answer.copy_set_param("token", "guess"), json=body),
        httpx.post(answer, json=body, headers={"Origin": "http://other.example"}),
        httpx.post(answer, json=body, headers={"Host": "other.example"}),
        httpx.post(answer, json=body | {"padding": "x" * 5000}),
    ]
    assert [reply.status_code for reply in refused] == [403] * 6
    assert httpx.post(answer, json=body | {"number": 99}).status_code == 404
    assert httpx.post(answer, json=body | {"name": " "}).status_code == 422
    for bad in '"number": NaN, "key": "left"', '"number": 0, "key": "\\ud800"':
        sent = {"content": f'{{"name": "Ada", {bad}}}', "headers": JSON}
        assert httpx.post(answer, **sent).status_code == 422
    assert httpx.post(answer, json=body | {"key": 0}).status_code == 404
    assert loop.annotator.collect() is None


def test_a_port_that_is_taken_is_named(loop, tmp_path):
    port = httpx.URL(loop.annotator.url).port
    with pytest.raises(LabError, match=f"port {port}"), asking(tmp_path, f"annotator.port={port}"):
        pass


@pytest.mark.parametrize(
    ("task", "kind"), [(["env=pendulum"], "gif"), (toy("Lamp"), "gif"), (toy(), "svg+xml")]
)
def test_a_side_is_a_clip_or_where_nothing_can_be_filmed_a_trace(task, kind, tmp_path):
    with asking(tmp_path, *task) as loop:
        url = httpx.URL(loop.annotator.url)
        sides = [
            httpx.get(url.copy_with(path=f"/clip/1/{s}"), timeout=60) for s in ("left", "right")
        ]
    assert {side.headers["content-type"] for side in sides} == {f"image/{kind}"}
    assert sides[0].content != sides[1].content


def test_texts_are_asked_once_and_export_as_they_were_shown(tiny, tmp_path):
    with asking(tmp_path, *tiny.task("completion"), "labels.budget=80") as loop:
        ada, shown = Person(loop.annotator.url), []
        while question := ada.send("next")["question"]:
            shown.append((question["prompt"], question["left"], question["right"]))
            ada.send("answer", number=question["number"], key="left")
        asked = loop.annotator.collect().items
    assert len({(prompt, frozenset(sides)) for prompt, *sides in shown}) == len(shown) > 20
    assert all(left != right for _, left, right in shown)
    export_answers(tmp_path)
    rows = list(map(json.loads, (tmp_path / "labels.jsonl").read_text().splitlines()))
    assert [(row["prompt"], row["response_a"], row["response_b"]) for row in rows] == shown
    assert {(row["winner"], row["shown_first"]) for row in rows} == {("a", "a")}

    with closing(annotator := loop.annotator):  # as when the run is resumed
        annotator.seen = set()
        annotator.open(tmp_path)
        assert len(annotator.worth_asking(asked)) == 0
        annotator.repeats = True
        assert len(annotator.worth_asking(asked)) == len(shown)


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_log_is_exported_untouched_and_migrated_to_go_on(version, loop, tmp_path):
    Person(loop.annotator.url).send("answer", number=0, key="left")
    loop.annotator.close()
    with closing(sqlite3.connect(path := tmp_path / "answers.sqlite")) as database:
        database.executescript(
            "ALTER TABLE run DROP COLUMN port;"
            * (version == 1)
            + "ALTER TABLE questions DROP COLUMN twice; UPDATE questions SET swapped = 1; "
            f"PRAGMA user_version = {version}"
        )
    for file in tmp_path.iterdir():
        file.chmod(0o644)
    before, token = path.read_bytes(), loop.annotator.log.token
    export_answers(tmp_path)
    assert path.read_bytes() == before

    loop.annotator.open(tmp_path)
    assert loop.annotator.url.endswith(token)
    assert Person(loop.annotator.url).send("answer", number=1, key="left")["mine"] == 2
    assert query(tmp_path, "PRAGMA user_version") == [(3,)]
    assert query(tmp_path, "SELECT DISTINCT twice FROM questions") == [(0,)]
    modes = {file.name: file.stat().st_mode & 0o777 for file in tmp_path.iterdir()}
    assert modes == {"answers.sqlite": 0o600, "train.log": 0o600, "labels.npz": 0o644}
    export_answers(tmp_path)
    with np.load(tmp_path / "labels.npz") as saved:
        assert (saved["label"].tolist(), saved["shown_first"].tolist()) == ([0, 1], ["b", "b"])


def test_a_resumed_run_keeps_its_port_or_says_that_it_is_taken(loop, tmp_path, caplog):
    annotator, url = loop.annotator, loop.annotator.url
    annotator.close()
    annotator.open(tmp_path)
    assert annotator.url == url
    annotator.close()
    with socket.create_server(("127.0.0.1", httpx.URL(url).port)):
        annotator.open(tmp_path)
    assert annotator.url != url and "is taken" in caplog.text


@pytest.mark.slow
def test_answers_survive_sigkill_and_are_not_asked_for_again(tmp_path):
    folder, settings = tmp_path / "run", quick(*toy(), *HUMAN, "annotator.wait=all")
    with running(folder, *settings) as (process, url):
        before = [Person(url).answer(folder) for _ in range(14)]
        process.send_signal(signal.SIGKILL)
    with running(folder, *settings) as (process, url):
        after = [Person(url).answer(folder) for _ in range(16)]
        assert process.wait(120) == 0
    assert sorted(before + after) == list(range(30))
    result = read_result(folder)
    assert (result["status"], result["labels"], result["noise_rate_true"]) == ("finished", 30, 0)


@pytest.mark.parametrize("task", ["algo=awr", "algo=sac", "env=reacher", "env=cartpole"])
def test_a_run_is_long_enough_for_a_person(task):
    assert compose_request([*HUMAN, task]).config["steps"] == 3_200_000


@pytest.mark.parametrize("again", [[], ["annotator=human"]])
def test_a_resumed_run_may_listen_on_another_port(again, tmp_path):
    (folder := RunFolder(tmp_path)).write_config(compose_request([*HUMAN, "algo=ppo"]).config)
    request = compose_request([f"resume={tmp_path}", *again, "annotator.port=9000"])
    assert _resumed_config(request, folder)["annotator"]["port"] == 9000


def test_traces_say_how_many_features_they_leave_out():
    pair = pairs_of(np.zeros((1, 2, 3)))[0]
    assert b"not shown" not in thumbnails(pair)[0].content
    assert b"and 2 more" in thumbnails(replace(pair, obs=pair.obs.expand(2, 3, 50)))[0].content
