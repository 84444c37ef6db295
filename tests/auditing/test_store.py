"""A check is never lost or misplaced, whatever becomes of the data and the folder."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import rlhf_lab
from rlhf_lab import LabError
from rlhf_lab.auditing import command, models, predictions, summary
from rlhf_lab.auditing.predictions import AuditPredictions
from rlhf_lab.commands.review import open_review
from rlhf_lab.core.files import write_csv
from rlhf_lab.data.checks.keys import Keys
from rlhf_lab.data.file_votes import FileVotes
from tests.helpers import read_csv
from tests.preferences import aim_pairs, as_ranked, text_rows, write_arrays, write_lines

CASES = Path(__file__).with_name("cases")
ROWS = [as_ranked(row) for row in text_rows(300, flipped=0.25)[0]]
RATE = np.mean(["bad" in row["chosen"] for row in ROWS])


@pytest.fixture(autouse=True)
def no_model(monkeypatch, tmp_path):
    def predict(votes, *_):
        items = votes.table.items
        return AuditPredictions(np.zeros((items, 2)), alike=np.zeros(items, bool))

    monkeypatch.setattr(command, "predict", predict)
    monkeypatch.chdir(tmp_path)


def audit(rows, out="out", **options):
    return rlhf_lab.audit(write_lines(Path("votes.jsonl"), rows), out, **options)


def truth(line):
    return "b" if "bad" in line["response_a"] else "a"


def fill(path="out/to_check.csv", part=slice(None), **columns):
    lines = [dict.fromkeys(columns, "") | line for line in read_csv(Path(path))]
    for line in lines[part]:
        line |= {"winner": truth(line), **columns}
    write_csv(Path(path), lines)
    return lines


def assert_on_their_pairs(found, rows):
    judged = [(p, "bad" in row["chosen"]) for p, row in zip(found.p_wrong, rows, strict=True)]
    sure = [(p, wrong) for p, wrong in judged if p in (0, 1)]
    assert len(sure) >= found.checks > 0 and all(p == wrong for p, wrong in sure)


def test_a_table_with_texts_finds_its_pairs_after_a_row_is_deleted(tiny, monkeypatch):
    monkeypatch.setattr(command, "predict", predictions.predict)
    monkeypatch.setattr(models, "FOLDS", 3)
    whole, less = (
        rlhf_lab.audit(CASES / name, checked=CASES / "answered.csv", encoder=str(tiny / "encoder"))
        for name in ("votes.csv", "first_row_deleted.csv")
    )
    assert less.basis == "checks" and less.noise_rate == pytest.approx(whole.noise_rate, abs=0.01)
    assert less.noise_rate == pytest.approx(0.22, abs=0.04) and not less.spammers


def test_proposals_are_blind_where_the_chosen_side_comes_first():
    lines = audit(ROWS, propose=100).to_check
    first = np.mean([line["response_a"] == ROWS[line["row"]]["chosen"] for line in lines])
    assert 0.35 < first < 0.65
    with pytest.raises(LabError, match="shuffled sides"):
        audit(ROWS, checked={line["row"]: truth(line) for line in lines})
    by_the_data = {x["row"]: "ab"["bad" in ROWS[x["row"]]["chosen"]] for x in lines}
    assert_on_their_pairs(found := audit(ROWS, checked=by_the_data), ROWS)
    assert found.basis == "checks"


def test_checks_of_pairs_that_are_gone_are_kept_and_come_back():
    audit(ROWS, propose=80)
    fill()
    whole, half = audit(ROWS), audit(ROWS[::2])
    assert half.checks + half.checks_gone == 80 == len(read_csv(Path("out/all_checks.csv")))
    assert half.basis == "checks" and "no longer in the data" in summary.checks(half)
    assert_on_their_pairs(half, ROWS[::2])
    assert audit(ROWS[::-1]).noise_rate_interval == pytest.approx(whole.noise_rate_interval, 1e-3)


def test_pairs_that_were_added_widen_the_interval_until_a_round_reaches_them():
    audit(ROWS[:200], propose=80)
    fill()
    before, after = audit(ROWS[:200]), audit(ROWS, propose=60)
    assert np.diff(after.noise_rate_interval) > 0.3 > np.diff(before.noise_rate_interval)
    assert "added since" in summary.checks(after)
    fill()
    low, high = audit(ROWS).noise_rate_interval
    assert low < RATE < high < low + 0.25


@pytest.mark.parametrize("name", ["cleaned", "corrected"])
def test_checks_prove_nothing_of_a_file_that_was_mended_by_them(name):
    audit(ROWS, propose=60)
    fill()
    audit(ROWS)
    found = rlhf_lab.audit(f"out/{name}.jsonl", checked="out")
    assert found.rounds_spoiled == 1 and found.basis != "checks"


def test_proposing_again_keeps_a_half_filled_table_and_its_added_columns():
    audit(ROWS, propose=20)
    before = fill(part=slice(8), note="Ada: easy")
    assert "finish the 12 pairs" in command.summary(audit(ROWS), Path())
    assert len(audit(ROWS, propose=20).to_check) == 20
    after = read_csv(Path("out/to_check.csv"))
    assert after[:20] == before and 20 < len(after) <= 28
    assert len({line["item_id"] for line in after}) == len(after)


def test_two_audits_at_once_keep_the_checks_of_both():
    write_lines(Path("votes.jsonl"), ROWS)
    tables = [dict.fromkeys(range(start, start + 40), "a") for start in (0, 40)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda own: rlhf_lab.audit("votes.jsonl", "out", own), tables))
    assert len(read_csv(Path("out/all_checks.csv"))) == 80


def test_a_table_of_rows_alone_is_not_read_again_for_other_rows():
    lines = [{"row": at, "winner": "ab"["bad" in ROWS[at]["chosen"]]} for at in range(30)]
    write_csv(Path("mine.csv"), lines)
    audit(ROWS, checked="mine.csv")
    assert_on_their_pairs(audit(ROWS[1:], checked="mine.csv"), ROWS[1:])
    write_csv(Path("mine.csv"), [*lines, {"row": 50, "winner": "a"}])
    with pytest.raises(LabError, match="was another pair"):
        audit(ROWS[1:], checked="mine.csv")


def test_an_old_copy_of_the_export_changes_nothing_and_restores_a_new_folder():
    audit(ROWS, propose=30)
    row = int(fill(reviewer="Ada")[0]["row"])
    then = audit(ROWS)
    shutil.copy("out/all_checks.csv", "old.csv")
    audit(ROWS, checked={row: "tie"})
    shutil.copy("old.csv", "out/all_checks.csv")
    assert audit(ROWS).checks_tied == 1
    restored = audit(ROWS[::-1], "new", checked="old.csv")
    assert restored.reviewers == ["Ada"]
    assert restored.noise_rate == pytest.approx(then.noise_rate, abs=1e-3)


def test_checks_of_trajectories_follow_their_pairs_when_rows_are_mirrored_and_sorted():
    arrays, wrong = aim_pairs(60, rates=(0.3,))
    lines = rlhf_lab.audit(write_arrays("pairs.npz", arrays), "out", propose=60).to_check
    right = arrays["label"].astype(bool) ^ wrong
    write_csv(Path("out/to_check.csv"), [x | {"winner": "ab"[int(right[x["row"]])]} for x in lines])
    sides = {
        f"{kind}_{a}": arrays[f"{kind}_{b}"] for kind in ("obs", "act") for a, b in ("ab", "ba")
    }
    turned = {name: x[::-1] for name, x in (sides | {"label": 1 - arrays["label"]}).items()}
    found = rlhf_lab.audit(write_arrays("moved.npz", turned), "out")
    assert (found.p_wrong == wrong[::-1]).all() and found.noise_rate == pytest.approx(wrong.mean())


def test_a_second_person_who_picks_what_to_look_at_is_no_measure_of_error():
    audit(ROWS, propose=100)
    lines = fill(reviewer="Ada")
    alone = audit(ROWS)
    other = [x | {"reviewer": "Bo", "winner": "ab"[x["winner"] == "a"]} for x in lines[::8]]
    picked = audit(ROWS, checked=other)
    assert len(picked.disagreements) == 13 and picked.estimate.checks.reviewer_error is None
    assert picked.noise_rate == pytest.approx(alone.noise_rate, abs=0.02)
    whole = audit(ROWS, "both", checked=lines + [x | {"reviewer": "Cy"} for x in lines[:40]])
    assert whole.estimate.checks.reviewer_error == (0, 40)


@pytest.mark.parametrize("name", ["cleaned", "corrected", "grown"])
def test_a_table_without_its_folder_proves_no_rate_of_changed_data(name):
    audit(ROWS[:250], propose=60)
    lines = fill()
    assert audit(ROWS[:250]).basis == audit(ROWS[249::-1], None, checked=lines).basis == "checks"
    write_lines(Path("out/grown.jsonl"), ROWS)
    assert rlhf_lab.audit(f"out/{name}.jsonl", checked=lines).basis != "checks"


@pytest.mark.parametrize(
    "kept", [["row", "winner"], ["item_id", "winner"], ["row", "winner", "round", "pick_chance"]]
)
def test_to_check_may_lose_columns_and_have_its_chances_rounded(kept):
    audit(ROWS, propose=60)
    whole = audit(ROWS, None, checked=(lines := fill()))
    lines = [{name: (x | {"pick_chance": "0.00"})[name] for name in kept} for x in lines]
    write_csv(Path("out/to_check.csv"), lines)
    assert_on_their_pairs(found := audit(ROWS), ROWS)
    assert found.noise_rate_interval == pytest.approx(whole.noise_rate_interval)
    if "round" in kept:
        with pytest.raises(LabError, match="sides are shuffled"):
            audit(ROWS, None, checked=lines)


def test_a_check_can_be_edited_back_in_the_export_which_keeps_peoples_columns():
    audit(ROWS, checked={3: "a"})
    write_csv(path := Path("out/all_checks.csv"), [read_csv(path)[0] | {"note": "hard"}])
    audit(ROWS)
    assert audit(ROWS, checked={3: "b"}).p_wrong[3] == 1
    write_csv(path, [read_csv(path)[0] | {"winner": "a"}])
    assert audit(ROWS).p_wrong[3] == 0 and read_csv(path)[0]["note"] == "hard"


def test_what_was_answered_elsewhere_is_not_asked_again():
    first = audit(ROWS, propose=20).to_check
    audit(ROWS, checked=[x | {"winner": truth(x)} for x in first], propose=20)
    rows = [int(line["row"]) for line in read_csv(Path("out/to_check.csv"))]
    assert len(rows) == 20 and not {*rows} & {line["row"] for line in first}


def test_the_rows_of_proposals_that_wait_follow_an_edit():
    arrays, wrong = aim_pairs(80, rates=(0.3,))
    rlhf_lab.audit(write_arrays("pairs.npz", arrays), "out", propose=30)
    rlhf_lab.audit(write_arrays("pairs.npz", {name: x[1:] for name, x in arrays.items()}), "out")
    right, lines = (arrays["label"].astype(bool) ^ wrong)[1:], read_csv(Path("out/to_check.csv"))
    rows = [int(line["row"]) for line in lines]
    answers = [x | {"winner": "ab"[int(right[at])]} for x, at in zip(lines, rows, strict=True)]
    write_csv(Path("out/to_check.csv"), answers)
    assert (rlhf_lab.audit("pairs.npz", "out").p_wrong[rows] == wrong[1:][rows]).all()


def test_an_audit_never_reads_its_own_outputs_as_votes():
    Path("shards").mkdir()
    write_lines(Path("shards/0.jsonl"), ROWS[:50])
    for _ in range(2):
        assert rlhf_lab.audit("shards", "shards").rows_read == 50
        assert rlhf_lab.audit("shards/**/*.jsonl", "shards/audit").rows_read == 50


class Team:
    """People who work on one folder, and what each pair's answer should be by now."""

    def __init__(self, seed):
        self.rng, self.moves = random.Random(seed), 0
        self.rows, self.spare = ROWS[:25], ROWS[25:60]
        self.events = []  # [pair, winner, question or None], oldest first
        self.save()
        self.propose()

    def save(self):
        self.moves += 1
        self.path = write_lines(Path(f"votes-{self.moves % 2}.jsonl"), self.rows)

    def edit(self):
        rng, rows = self.rng, list(self.rows)
        self.spare.append(rows.pop(rng.randrange(len(rows))))
        rows.append(self.spare.pop(rng.randrange(len(self.spare))))
        rows[0] = rows[0] | {"chosen": rows[0]["rejected"], "rejected": rows[0]["chosen"]}
        self.rows = rng.sample(rows, len(rows))
        self.save()

    def audit(self):
        return rlhf_lab.audit(self.path, "out")

    def propose(self):
        rlhf_lab.audit(self.path, "out", propose=6)

    def together(self):
        with ThreadPoolExecutor(2) as pool:
            for done in [pool.submit(self.audit), pool.submit(self.propose)]:
                done.result()

    def type_in(self):
        lines = read_csv(Path("out/to_check.csv"))
        line = self.rng.choice(lines)
        if not line["winner"]:
            line["winner"] = self.rng.choice("ab")
            write_csv(Path("out/to_check.csv"), lines)
            self.note(line, line["winner"])

    def correct(self):
        row, side = self.rng.randrange(len(self.rows)), self.rng.choice("ab")
        prompt, a, b = self.rows[row].values()
        rlhf_lab.audit(self.path, "out", {row: side})
        self.note({"prompt": prompt, "response_a": a, "response_b": b}, side)

    def review(self):
        """It is killed: the audit is not brought up to date."""
        with closing(self.log()) as log:
            for number in log.open_questions()[:2]:
                log.answer(number, "Ada", label := self.rng.randrange(2))
                self.note(log.question(number).texts, "ab"[label], number)

    def undo(self):
        with closing(self.log()) as log:
            if (number := log.undo("Ada")) is not None:
                self.events = [one for one in self.events if one[2] != number]

    def log(self):
        return open_review(Path("out"), Keys(FileVotes(rlhf_lab.Preferences.load(self.path))))

    def note(self, texts, side, question=None):
        pair = texts["prompt"], frozenset([texts["response_a"], texts["response_b"]])
        winner = texts[f"response_{side}"]
        if question is not None or self.expected().get(pair) != winner:
            self.events.append((pair, winner, question))

    def expected(self):
        return {pair: winner for pair, winner, _ in self.events}


@pytest.mark.parametrize("seed", range(8))
def test_no_answer_is_lost_and_none_is_on_another_pair(seed):
    team = Team(seed)
    steps = [
        "edit",
        "edit",
        "propose",
        "audit",
        "together",
        "type_in",
        "type_in",
        "correct",
        "review",
        "review",
        "undo",
    ]
    for step in team.rng.choices(steps, k=30):
        getattr(team, step)()
    team.rows += team.spare
    team.save()
    found, expected = team.audit(), team.expected()
    assert (found.checks, found.checks_gone) == (len(expected), 0) and expected
    for row, chance in zip(team.rows, found.p_wrong, strict=True):
        winner = expected.get((row["prompt"], frozenset([row["chosen"], row["rejected"]])))
        assert chance == (winner != row["chosen"]) if winner else chance not in (0, 1)
