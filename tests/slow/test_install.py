"""The package as a user gets it, away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.helpers import ROOT, read_result

pytestmark = pytest.mark.slow


def run(*words, **options):
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_command_runs_the_main_job(source, tmp_path):
    project = tmp_path / "project"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, project / name)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", project)  # by way of the sdist
        (package,) = project.glob("dist/*.whl")
    else:
        author = "-c", "user.name=test", "-c", "user.email=test@localhost"
        for words in ["init"], ["add", "."], [*author, "commit", "-m", "Add the project"]:
            run("git", *words, cwd=project)
        package = f"git+{project.as_uri()}"

    # A new environment that borrows this one's dependencies, but not its link to the checkout.
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python, options = (
        tmp_path / "venv/bin/python",
        ["--no-deps", "--no-index", "--no-build-isolation"],
    )
    run(python, "-m", "pip", "install", "--ignore-installed", *options, package)
    shutil.rmtree(project)

    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    where = run(
        python, "-c", "import rlhf_lab; print(rlhf_lab.__file__)", cwd=tmp_path, env=variables
    )
    assert where.startswith(str(site))
    run(
        python.with_name("rlhf-lab"),
        "train",
        "reward_model=rime",
        "algo=awr",
        cwd=tmp_path,
        env=variables,
    )
    (folder,) = tmp_path.glob("outputs/*/*")
    result = read_result(folder)
    assert (result["status"], result["labels"]) == ("finished", 1000)
    assert result["score"] > result["initial_score"] + 500
