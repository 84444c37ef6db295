"""A suite is a module of `benchmarks/suites/`, with its cases and the tables made from them:

    def cases(results: Results) -> Iterator[Case]:
        for seed in range(1, 6):
            yield Case("ppo", seed, partial(train, "algo=ppo"))

    def scores(results: Results) -> str:
        rows = [[case, f"{median(results.values(case, 'score')):.0f}"] for case in results.cases]
        return markdown(["Case", "Median score"], rows)

    TABLES = [scores]

Cases run in the order given, each before the next is asked for. So `cases` may tune on what is
in `results` by then. An optional `FIGURES` lists functions that return a PNG, for docs/NAME.png.
The tests import every suite, so import the benchmark extra's packages where they are used.
"""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol, cast

from benchmarks import suites
from benchmarks.store import Measures, Results


class Case(NamedTuple):
    name: str
    seed: int
    measure: Callable[[int], Measures]  # takes the seed


class Suite(Protocol):
    TABLES: Sequence[Callable[[Results], str]]

    def cases(self, results: Results) -> Iterable[Case]: ...


def names() -> list[str]:
    return [each.name for each in pkgutil.iter_modules(suites.__path__) if each.name[0] != "_"]


def load(name: str) -> Suite:
    return cast(Suite, importlib.import_module(f"{suites.__name__}.{name}"))


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)
