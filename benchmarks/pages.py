"""Fills the docs' tables from the stored results. A page asks for one by suite and function:

<!-- table: papers.scores -->
<!-- /table -->
"""

import re
from pathlib import Path

from benchmarks import ROOT, suite
from benchmarks.store import FOLDER, Results

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MARKED = re.compile(r"(<!-- table: (\w+)\.(\w+) -->\n).*?(<!-- /table -->)", re.DOTALL)


def filled(page: str, folder: Path = FOLDER) -> str:
    def table(marked: re.Match[str]) -> str:
        opening, name, function, closing = marked.groups()
        results = Results(name, folder)
        tables = {each.__name__: each for each in suite.load(name).TABLES}
        commits = ", ".join(dict.fromkeys(each.commit for each in results.stored.values()))
        source = f"*Suite `{name}`, measured at {commits}.*"
        return f"{opening}\n{tables[function](results)}\n\n{source}\n{closing}"

    return MARKED.sub(table, page)
