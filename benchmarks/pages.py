"""Fills the docs' tables from the stored results. A page asks for one by suite and function:

<!-- table: papers.scores -->
<!-- /table -->
"""

import re
from pathlib import Path

from benchmarks import ROOT, suite
from benchmarks.store import FOLDER, Results
from rlhf_lab.core.files import write_bytes, write_text

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MARKED = re.compile(r"(<!-- table: (\w+)\.(\w+) -->\n).*?(<!-- /table -->)", re.DOTALL)


def filled(page: str, folder: Path = FOLDER) -> str:
    def table(marked: re.Match[str]) -> str:
        opening, name, function, closing = marked.groups()
        results = Results(name, folder)
        tables = {each.__name__: each for each in suite.load(name).TABLES}
        return f"{opening}\n{tables[function](results)}\n\n{_source(name, results)}\n{closing}"

    return MARKED.sub(table, page)


def write() -> None:
    for page in PAGES:
        write_text(page, filled(page.read_text()))
    for name in suite.names():
        results = Results(name)
        for figure in getattr(suite.load(name), "FIGURES", []) if results.stored else []:
            write_bytes(ROOT / f"docs/{figure.__name__}.png", figure(results))


def _source(name: str, results: Results) -> str:
    commits = list(dict.fromkeys(each.commit for each in results.stored.values()))
    if not commits:
        return f"*Suite `{name}` has no results yet.*"
    where = ", ".join(commits) if len(commits) <= 3 else f"{len(commits)} commits"
    return f"*Suite `{name}`, measured at {where}.*"
