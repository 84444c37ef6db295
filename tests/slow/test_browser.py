"""The labelling page in Chromium. RLHF_LAB_SCREENSHOTS names a folder for pictures of it."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import quick, read_result, read_rows, wait_for
from tests.labelling import query, right_key, running

pytestmark = pytest.mark.slow

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
QUIET += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
HUMAN = "annotator=human", "annotator.port=0", "wandb.mode=disabled"
KEYS = {"left": "ArrowLeft", "right": "ArrowRight", "tie": "ArrowDown"}


@pytest.fixture
def page():
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        errors = []
        page.on("pageerror", errors.append)
        yield page
        assert not errors


def begin(page, url):
    page.goto(url)
    page.fill("#name", "Ada")
    page.keyboard.press("Enter")


def shown(page):
    expect(page.locator("[data-key=left]")).to_be_enabled()
    return int(page.get_attribute("#question", "data-number"))


def photograph(page, name):
    if folder := os.environ.get("RLHF_LAB_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png")


def test_a_hundred_answers_reach_the_reward_model_while_it_trains(page, tmp_path):
    folder = tmp_path / "run"
    with running(folder, *HUMAN, "labels.budget=100", "labels.every=3200") as (process, url):
        begin(page, url)
        for count in range(1, 101):
            key = right_key(folder, shown(page))
            if count == 50:
                photograph(page, "clips")
            if count % 2:
                page.click(f"[data-key={key}]")
            else:
                page.keyboard.press(KEYS[key])
            expect(page.locator("#counts")).to_have_text(f"{count} of 100 done, {count} by you")
        expect(page.locator("#message")).to_contain_text("the last one")
        fit = wait_for(lambda: [row for row in read_rows(folder) if row.get("labels/count") == 100])
        process.send_signal(signal.SIGTERM)
        process.wait(120)
    assert fit[0]["labels/noise_rate_true"] == 0 and fit[0]["reward/correlation"] > 0.7
    assert len({row["step"] for row in read_rows(folder) if "labels/count" in row}) >= 10
    assert read_result(folder)["labels"] == 100
    assert set(np.load(folder / "labels.npz")["annotator"]) == {"Ada"}


def test_text_stays_text_and_an_answer_that_is_not_saved_says_so(page, tiny, tmp_path):
    prompts, folder = tmp_path / "prompts.txt", tmp_path / "run"
    prompts.write_text("".join(f"<img src=x onerror=fail()> <b>{n}</b>\n" for n in range(40)))
    settings = quick(*tiny.task("completion"), f"env.path={prompts}", *HUMAN, "annotator.wait=all")
    with running(folder, *settings) as (_, url):
        begin(page, url)
        first = shown(page)
        expect(page.locator("#prompt")).to_contain_text("<img src=x onerror=fail()> <b>")
        photograph(page, "texts")
        for key, status in ("s", "Skipped"), ("u", "taken back"), ("t", "a tie"):
            assert shown(page) == first or key == "u"
            page.keyboard.press(key)
            expect(page.locator("#status")).to_contain_text(status)
        shown(page)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#status")).to_contain_text("Not saved")
    assert query(folder, "SELECT label, undone FROM answers") == [(None, 1), (0.5, 0)]
