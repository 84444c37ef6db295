import re

from tests.helpers import ROOT, command, read_result


def test_the_examples_of_extending_work_together(tmp_path):
    page = (ROOT / "docs/extending.md").read_text()
    for source, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", page, re.DOTALL):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    (line,) = re.findall(r"```sh\nrlhf-lab (.*)\n```", page)
    done = command(*line.split(), "wandb.mode=disabled", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (run,) = tmp_path.glob("outputs/*/*")
    result = read_result(run)
    assert (result["reward_model"], result["noise_model"]) == ("mixture", "tired")
    assert 0.1 < result["noise_rate_true"] < 0.5
    assert result["score"] > result["initial_score"] / 2


def test_links_between_pages_lead_somewhere():
    for page in ROOT / "README.md", *ROOT.glob("docs/*.md"):
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
