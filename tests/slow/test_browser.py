"""The labelling page in Chromium. RLHF_LAB_SCREENSHOTS names a folder for pictures of it."""

import gzip
import json
import os
import re
import shutil
import signal
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import rlhf_lab
from rlhf_lab.data.answers import Question, question_texts
from rlhf_lab.data.mapping import Mapping
from rlhf_lab.data.preferences.base import read_text_preferences
from rlhf_lab.engine.outputs import export_answers
from tests.helpers import public_data, quick, read_csv, read_result, read_rows, toy, wait_for
from tests.labelling import Person, asking, query, reviewing, right_key, running, serving
from tests.preferences import write_lines

pytestmark = pytest.mark.slow

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
QUIET += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
HUMAN = "annotator=human", "annotator.port=0", "annotator.batch=1", "wandb.mode=disabled"
KEYS = {"left": "ArrowLeft", "right": "ArrowRight", "tie": "t"}
INSTRUCTION = "Better means upright and still, with little effort."
NO_PAUSE = "{ const set = setTimeout; window.setTimeout = (then) => set(then, 0); }"
PHONE = {"width": 390, "height": 720}
SIZES = {"desktop": {"width": 1200, "height": 760}, "phone": PHONE}
CODE = "```python\ndef mean(xs):\n    return sum(xs) / len(xs)  # <b>not bold</b>\n```"
TABLE = "| Statistic | Cost | Robust to outliers |\n|---|---|---|\n| mean | O(n) | no |\n"
TABLE += "| median | O(n log n) | **yes** |"
ARABIC = "Python لغة سهلة، والدالة `mean(xs)` تحسب المتوسط.\n\n1. اجمع القيم.\n2. اقسم على عددها."
HEBREW = "מה ההבדל בין ממוצע לחציון?"
REMOTE = "![chart](/chart.png) [docs](/docs) <img src=/pixel.png onerror=fail()>"
TURNS = [("system", "You teach statistics, in the language of the question.")]
TURNS += [("user", "How do I average a list?"), ("assistant", f"Like this:\n\n{CODE}")] * 4
TURNS += [("user", HEBREW), ("assistant", ARABIC), ("user", "Compare it with the *median*.")]
CHAT = {
    "prompt": [{"role": role, "content": content} for role, content in TURNS],
    "response_a": [{"role": "assistant", "content": f"{TABLE}\n\n" + f"{CODE}\n\n" * 12}],
    "response_b": f"{ARABIC}\n\n{CODE}\n\n{REMOTE}\n\n{'x' * 300}",
}


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    errors = []
    with closing(browser.new_context()) as context:
        context.set_default_timeout(120_000)
        context.on("weberror", errors.append)
        yield context.new_page()
    assert not errors


@pytest.fixture(scope="module")
def pendulum(tmp_path_factory):
    """A folder and an address, with many questions open. Each test gives a name of its own."""
    folder = tmp_path_factory.mktemp("pendulum")
    settings = "env=pendulum", "labels.budget=90", f"annotator.instruction='{INSTRUCTION}'"
    with asking(folder, *settings, "steps=4000") as loop:
        yield folder, loop.annotator.url


def begin(page, url, name="Ada"):
    page.goto(url)
    page.fill("#name", name)
    page.keyboard.press("Enter")


def answer(page, key, status="Saved"):
    number = shown(page)
    page.keyboard.press(KEYS.get(key, key))
    expect(page.locator("#status")).to_contain_text(status)
    return number


def standing(folder, name):
    asked = "SELECT question, label FROM answers WHERE annotator = ? AND NOT undone"
    return query(folder, asked, name)


def shown(page):
    expect(page.locator("[data-key=left]")).to_be_enabled()
    return int(page.get_attribute("#question", "data-number"))


def photograph(page, name):
    if folder := os.environ.get("RLHF_LAB_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png")


def expect_usable(page):
    """Every button is in view, and nothing runs off the side."""
    for button in page.locator("#pair button:visible, #keys > button").all():
        expect(button).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def test_a_hundred_answers_reach_the_reward_model_while_it_trains(page, tmp_path):
    folder = tmp_path / "run"
    page.add_init_script(NO_PAUSE)
    with running(folder, *HUMAN, "labels.budget=100", "labels.every=3200") as (process, url):
        begin(page, url)
        for count in range(1, 101):
            key = right_key(folder, shown(page))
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


def test_a_second_press_does_not_answer_a_question_unseen(page, pendulum):
    folder, url = pendulum
    page.clock.install()
    begin(page, url, "Hasty")
    first = shown(page)
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#question")).not_to_have_attribute("data-number", str(first))
    page.clock.run_for(180)
    page.keyboard.press("ArrowLeft")
    page.clock.resume()
    second = answer(page, "right", "Saved: B.")
    assert sorted(standing(folder, "Hasty")) == sorted([(first, 0), (second, 1)])


def test_a_reloaded_tab_keeps_its_name_and_undoes_its_own_answer(page, pendulum):
    (folder, url), other = pendulum, page.context.new_page()
    for tab, name in (page, "Bo"), (other, "Cy"):
        begin(tab, url, name)
        answer(tab, "tie")
    page.reload()
    expect(page.locator("#who")).to_have_text("Bo")
    answer(page, "u", "taken back")
    assert (len(standing(folder, "Bo")), len(standing(folder, "Cy"))) == (0, 1)


def test_a_second_answer_to_a_question_says_which_is_kept(page, pendulum):
    (folder, url), other = pendulum, page.context.new_page()
    for tab in page, other:
        begin(tab, url, "Twice")
    assert shown(page) == shown(other)
    number = answer(page, "left", "Saved: A.")
    answer(other, "right", "already answered that one with A, which is kept")
    assert standing(folder, "Twice") == [(number, 0)]


def test_the_page_says_what_better_means(page, pendulum):
    page.set_viewport_size({"width": 1000, "height": 660})
    begin(page, pendulum[1])
    answer(page, "left")
    shown(page)
    expect(page.get_by_text(INSTRUCTION)).to_be_in_viewport()
    photograph(page, "clips")


def test_on_a_phone_both_clips_are_large_and_in_view(page, pendulum):
    page.set_viewport_size(PHONE)
    begin(page, pendulum[1], "Di")
    shown(page)
    page.get_by_role("button", name="B is better").click()
    expect(page.locator("#status")).to_have_text("Saved: B.")
    shown(page)
    photograph(page, "clips-phone")
    top, bottom = (page.locator(f"#{side} img").bounding_box() for side in ("left", "right"))
    assert min(top["width"], top["height"]) >= 260  # the clips are square
    assert page.locator("#left").bounding_box()["height"] < top["height"] + 5
    assert bottom["y"] + bottom["height"] <= page.locator("#keys").bounding_box()["y"]
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_a_number_that_is_none_is_refused_and_a_lost_answer_says_so(page, pendulum):
    folder, url = pendulum
    begin(page, url, "Ed")
    body = '{"name": "Ed", "number": NaN, "key": "left"}'
    page.route("**/answer?*", lambda route: route.continue_(post_data=body))
    with page.expect_response("**/answer?*") as reply:
        answer(page, "left", "Not saved")
    assert reply.value.status == 422
    page.route("**/answer?*", lambda route: route.abort())
    answer(page, "left", "Not saved. The run did not answer.")
    assert not standing(folder, "Ed")


def test_a_clip_that_fails_can_only_be_skipped(page, pendulum):
    page.route("**/clip/**", lambda route: route.abort())
    begin(page, pendulum[1], "Flo")
    expect(page.locator("[data-key=skip]")).to_be_enabled()
    expect(page.locator("[data-key=left]")).to_be_disabled()


def test_texts_stay_text_come_once_and_export_on_the_side_shown(page, tiny, tmp_path):
    prompts, seen = tmp_path / "prompts.txt", []
    prompts.write_text("".join(f"<img src=x onerror=fail()> <b>{n}</b>\n" for n in range(40)))
    page.add_init_script(NO_PAUSE)
    settings = f"env.path={prompts}", "labels.budget=50", "labels.rounds=2", "labels.every=1"
    with asking(tmp_path, *tiny.task("completion"), *settings) as loop:
        while loop.annotator.asked < 50:
            loop.iterate()
        begin(page, loop.annotator.url)
        page.click("#view")  # as plain text
        for count in range(1, 51):
            shown(page)
            seen.append([page.text_content(f"#{part}") for part in ("prompt", "left", "right")])
            if count == 2:
                photograph(page, "texts")
            page.keyboard.press("ArrowLeft")
            expect(page.locator("#counts")).to_contain_text(f"{count} by you")
    assert seen[0][0].startswith("<img src=x onerror=fail()> <b>")
    assert len({(prompt, frozenset(sides)) for prompt, *sides in seen}) == 50
    export_answers(tmp_path)
    rows = map(json.loads, (tmp_path / "labels.jsonl").read_text().splitlines())
    assert [[row["prompt"], row["response_a"], row["response_b"]] for row in rows] == seen


def test_the_page_notices_a_pause_a_resumption_and_the_finish(page, tmp_path):
    folder, state = tmp_path / "run", page.locator("#state")
    settings = quick(*toy(), *HUMAN, "annotator.wait=all", "labels.budget=3", "labels.rounds=1")
    with running(folder, *settings) as (process, url):
        begin(page, url)
        answer(page, "s", "Skipped")
        answer(page, "u", "taken back")
        answer(page, "t", "a tie")
        process.send_signal(signal.SIGTERM)
        expect(state).to_have_text("Paused")
        photograph(page, "paused")
        process.wait(120)
    with running(folder, f"resume={folder}") as (process, again):
        assert again == url
        expect(page.locator("#status")).to_have_text("The run has resumed.")
        photograph(page, "traces")
        answer(page, "left", "Saved: A.")
        answer(page, "right", "")
        assert process.wait(120) == 0
    with page.expect_event("requestfailed"):  # the server has gone, which must change nothing
        pass
    expect(state).to_have_text("Finished")
    expect(page.locator(".bad")).to_have_count(0)
    photograph(page, "finished")
    assert read_result(folder)["labels"] == 3


def test_classes_are_reviewed_by_key_and_by_button(page, tiny, tmp_path, caplog):
    classes, chosen = ["<b>food</b>", "sport", "travel"], {}
    rows = [{"text": f"text {at}", "label": classes[at % 3]} for at in range(12)]
    source = write_lines(tmp_path / "topics.jsonl", rows)
    rlhf_lab.audit(source, tmp_path / "audit", propose=2, encoder=str(tiny / "encoder"))

    def person(url):
        begin(page, url)
        button = page.get_by_role("button", name=classes[0])
        expect(button).to_be_enabled()
        expect(page.locator("#sides")).to_be_hidden()
        photograph(page, "classes")
        chosen[page.inner_text("#prompt")] = classes[2]
        page.keyboard.press("ArrowLeft")
        page.keyboard.press("3")
        expect(page.locator("#status")).to_have_text("Saved: travel.")
        expect(button).to_be_enabled()
        chosen[page.inner_text("#prompt")] = classes[0]
        button.click()
        expect(page.locator("#state")).to_have_text("Finished")

    reviewing(tmp_path / "audit", caplog, person)
    checks = read_csv(tmp_path / "audit/all_checks.csv")
    assert {f"text {check['row']}": check["label"] for check in checks} == chosen


@pytest.mark.parametrize("size", SIZES)
def test_a_long_chat_is_shown_as_one_and_scrolls_under_the_buttons(size, page, tmp_path):
    page.set_viewport_size(SIZES[size])
    fetched = []
    page.on("request", lambda request: fetched.append(request.resource_type))
    with serving(tmp_path, [Question(n, False, texts=CHAT) for n in range(2)]) as (queue, url):
        begin(page, url)
        shown(page)
        photograph(page, f"chat-{size}")
        assert page.locator("#prompt .role").all_inner_texts() == [role for role, _ in TURNS]
        for part in "#prompt em", ".side:has(#left) > h2", "#left table":
            expect(page.locator(part)).to_be_in_viewport()
        expect_usable(page)
        assert "\n    return sum(xs) / len(xs)  # <b>" in page.inner_text("#right pre")
        for text in "#right p >> nth=0", "#right ol", f"#prompt p:text('{HEBREW}')":
            expect(page.locator(text)).to_have_css("direction", "rtl")
        expect(page.locator("#right pre")).to_have_css("direction", "ltr")
        assert REMOTE in page.inner_text("#right") and not page.locator("a, img").count()

        page.get_by_role("button", name=f"Show all {len(TURNS)} turns").click()
        expect(page.get_by_text(TURNS[0][1])).to_be_in_viewport()
        photograph(page, f"chat-open-{size}")
        page.keyboard.press("ArrowDown")
        wait_for(lambda: page.evaluate("scrollY"))
        if size == "phone":
            page.get_by_role("button", name="Go to B").click()
            expect(page.locator(".side:has(#right) > h2")).to_be_in_viewport()
            photograph(page, "chat-b-phone")
        expect_usable(page)
        assert not queue.log.history()

        page.get_by_role("button", name="Plain text").click()
        assert page.text_content("#right") == CHAT["response_b"]
        page.get_by_role("button", name="B is better").click()
        expect(page.locator("#status")).to_have_text("Saved: B.")
        shown(page)
        page.keyboard.press("Space")
        wait_for(lambda: page.evaluate("scrollY"))
        assert [entry.label for entry in queue.log.history()] == [1]
    assert set(fetched) == {"document", "fetch"}


@pytest.mark.parametrize("size", SIZES)
def test_many_classes_leave_skip_and_undo_in_view(size, page, tmp_path):
    page.set_viewport_size(SIZES[size])
    texts = {"prompt": f"{HEBREW}\n" * 60, "classes": [f"topic number {n}" for n in range(77)]}
    with serving(tmp_path, [Question(0, False, texts=texts)]) as (queue, url):
        begin(page, url)
        expect(page.locator("[data-key=skip]")).to_be_enabled()
        photograph(page, f"classes-{size}")
        expect_usable(page)
        page.get_by_role("button", name="topic number 76").click()
        expect(page.locator("#status")).to_have_text("Saved: topic number 76.")
        assert [entry.label for entry in queue.log.history()] == [76]


def test_an_open_page_keeps_its_question_and_skips_come_back(page, tmp_path):
    page.clock.install()
    with serving(tmp_path, [Question(0, False, texts=CHAT, twice=True)]) as (queue, url):
        begin(page, url, "Åsa & Bo")
        shown(page)
        queue.heard["Åsa & Bo"] = long_ago = queue.heard["Åsa & Bo"] - 1000
        wait_for(lambda: queue.heard["Åsa & Bo"] > long_ago)
        assert Person(url).send("next")["question"] is None
        with page.expect_request(lambda request: "name=" not in request.url):
            page.clock.fast_forward("16:00")

        answer(page, "s", "Skipped")
        back = page.get_by_role("button", name="Bring back the 1 that you skipped")
        expect(back).to_be_enabled()
        photograph(page, "skipped")
        back.click()
        answer(page, "left")
        expect(page.locator("#message")).to_have_text("That was the last one. Thank you.")
        page.click("#who")
        page.fill("#name", "Cy")
        page.keyboard.press("Enter")
        expect(page.locator("#counts")).to_contain_text("1 for a second look")
        answer(page, "right", "Saved: B.")
        assert [(one.annotator, one.label) for one in queue.log.labelled()] == [
            ("Åsa & Bo", 0),
            ("Cy", 1),
        ]


@pytest.mark.parametrize("size", SIZES)
def test_real_answers_show_every_word_and_start_in_view(size, page, tmp_path):
    name = public_data("llmbar/votes.jsonl.gz")
    with gzip.open(Path(os.environ["RLHF_LAB_DATA"]) / name) as lines:
        rows = [json.loads(line) for line in lines]
    chosen = [rows[at] for at in range(0, len(rows), 2500)]
    for mark in "```", "| --", "\n    ", "**":
        chosen.append(next(row for row in rows if mark in row["response_a"] + row["response_b"]))
    chosen.append(max(rows, key=lambda row: len(row["prompt"])))
    file = read_text_preferences(write_lines(tmp_path / "some.jsonl", chosen), Mapping())
    questions = [Question(at, False, texts=question_texts(file, at)) for at in range(len(file))]
    page.set_viewport_size(SIZES[size])
    page.add_init_script(NO_PAUSE)
    with serving(tmp_path, questions) as (_, url):
        begin(page, url)
        for count in range(1, len(file) + 1):
            number = shown(page)
            photograph(page, f"llmbar-{number}-{size}")
            expect_usable(page)
            expect(page.locator("#left")).to_be_in_viewport()
            for part, text in zip(["#prompt", "#left", "#right"], file.row(number), strict=True):
                words = re.findall("[A-Za-z]+", page.inner_text(part))
                assert words == re.findall("[A-Za-z]+", text)
            page.keyboard.press("t")
            expect(page.locator("#counts")).to_contain_text(f"{count} by you")
