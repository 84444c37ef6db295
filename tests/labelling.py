"""Runs with annotator=human, and people for them, played by a script."""

import logging
import re
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from unittest.mock import patch

import httpx

from rlhf_lab.annotators.human.clips import Clips
from rlhf_lab.annotators.human.queue import QueryQueue
from rlhf_lab.annotators.human.server import serve
from rlhf_lab.commands import parser
from rlhf_lab.data.answers import AnswerLog
from rlhf_lab.engine.signals import StopRequests
from tests.helpers import ROOT, make_loop, quick, wait_for

HUMAN = "annotator=human", "annotator.port=0"


@contextmanager
def asking(folder, *overrides):
    """A loop in this process that has asked its first questions."""
    loop = make_loop(quick(*HUMAN, "annotator.batch=1", *overrides))
    with closing(loop.annotator):
        loop.annotator.open(folder)
        while not loop.annotator.asked:
            loop.iterate()
        yield loop


@contextmanager
def running(folder, *overrides):
    """Yields the process and the address that it printed."""
    output = folder.with_name(f"{folder.name}-{time.time_ns()}.txt")
    words = [sys.executable, "train.py", *overrides, f"hydra.run.dir={folder}"]
    with output.open("w") as file:
        process = subprocess.Popen(words, cwd=ROOT, stdout=file, stderr=subprocess.STDOUT)

    def address():
        assert process.poll() is None, output.read_text()
        return re.search(r"Label at (\S+)\n", output.read_text())

    try:
        yield process, wait_for(address)[1]
    finally:
        process.kill()
        process.wait()


@contextmanager
def serving(folder, questions=()):
    """Yields the queue and the address of a page that asks these, and any from before."""
    with closing(AnswerLog(folder / "answers.sqlite", upgrade=True)) as log:
        log.add(questions)
        with closing(Clips(None, log)) as clips:
            queue = QueryQueue(log, clips, len(list(log.questions())), "Pick the better reply.")
            with serve(queue, "127.0.0.1", 0) as url:
                yield queue, url


def query(folder, text, *values):
    with closing(sqlite3.connect(folder / "answers.sqlite", timeout=30)) as database:
        return database.execute(text, values).fetchall()


def right_key(folder, number):
    """What someone who judges by the true reward would press."""
    ((truth, swapped),) = query(
        folder, "SELECT truth, swapped FROM questions WHERE number = ?", number
    )
    return "tie" if truth == 0.5 else "right" if truth != swapped else "left"


def reviewing(folder, caplog, person, *flags):
    """Runs `rlhf-lab review` on a thread while `person` uses its address. Returns what it said."""
    caplog.clear()
    arguments = vars(parser().parse_args(["review", str(folder), "--port", "0", *flags]))
    stop = StopRequests()
    with (
        caplog.at_level(logging.INFO, "rlhf_lab"),
        patch("rlhf_lab.commands.review.UNDO_SECONDS", 0.2),
        patch("rlhf_lab.commands.review.StopRequests", lambda: stop),
        ThreadPoolExecutor(1) as pool,
    ):
        said = pool.submit(arguments.pop("command"), **arguments)
        try:
            wait_for(lambda: said.done() or "Label at" in caplog.text)
            url = re.search(r"Label at (\S+)", caplog.text)
            if url and person(url[1]) == "Ctrl-C":
                stop.signal_number = signal.SIGINT
            return said.result(120)
        finally:
            stop.signal_number = signal.SIGINT


class Person:
    def __init__(self, url, name="Ada"):
        self.url, self.name = httpx.URL(url), name

    def send(self, route, **values):
        reply = httpx.post(self.url.copy_with(path=f"/{route}"), json={"name": self.name, **values})
        return reply.raise_for_status().json()

    def question(self):
        return wait_for(lambda: self.send("next")["question"])

    def answer(self, folder):
        number = self.question()["number"]
        self.send("answer", number=number, key=right_key(folder, number))
        return number
