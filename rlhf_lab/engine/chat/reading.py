"""A file's rows as the model reads them, and what is wrong with that, before any update."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from rlhf_lab.algos.chat import ChatAlgo
from rlhf_lab.core.errors import LabError
from rlhf_lab.data.preferences.base import TextPreferences
from rlhf_lab.text.dpo_format import Side


def tokenised(algo: ChatAlgo, file: TextPreferences, rows: np.ndarray) -> dict[int, Side]:
    """The sides of these rows. If the model cannot read some, the error says which."""
    try:
        return _tokenised(algo, file, rows)
    except LabError:
        refusals = dict(_refusals(algo, file, rows))
        if not refusals:
            raise
    first, *others = refusals
    lines = ", ".join(map(str, file.lines[others[:5]])) + ", ..." * (len(others) > 5)
    more = f" So it is with {len(others):,} more of its rows ({lines})." if others else ""
    why = refusals[first].rstrip(".")
    raise LabError(f"{file.where(first)}: {why}.{more} Mend or remove such rows.")


def losses(
    algo: ChatAlgo, file: TextPreferences, rows: np.ndarray, tokens: dict[int, Side]
) -> list[str]:
    """What the votes on these rows lose on their way to the model, as warnings."""
    pairs = file.sides[rows].tolist()
    if all(tokens[a][:2] == tokens[b][:2] for a, b in pairs):
        raise LabError(
            f"No two responses differ in the {algo.limit:,} tokens that are read. Raise "
            "env.max_tokens, or see whether the chat template leaves out what they differ in."
        )
    cut = f"are cut to {algo.limit:,} tokens (env.max_tokens). Oldest turns go first."
    faults = {
        side: algo.faults(*map(file.texts.content, file.parts[side]))
        | ({cut} if read.cut else set())
        for side, read in tokens.items()
    }
    counts = Counter(fault for a, b in pairs for fault in sorted(faults[a] | faults[b]))
    return [f"{n:,} of the {len(pairs):,} votes to train on {fault}" for fault, n in counts.items()]


def _tokenised(algo: ChatAlgo, file: TextPreferences, rows: np.ndarray) -> dict[int, Side]:
    by_prompt = defaultdict(list)
    tokens: dict[int, Side] = {}
    for side in np.unique(file.sides[rows]).tolist():
        by_prompt[file.parts[side, 0]].append(side)
    for prompt, sides in by_prompt.items():
        responses = [file.texts.content(at) for at in file.parts[sides, 1]]
        read = algo.tokenise(file.texts.content(prompt), responses)
        last = max(max(side.prompt + side.response, default=0) for side in read)
        if last >= algo.start.vocabulary:
            raise LabError(
                f"{algo.start.name} has no embedding for its tokenizer's token "
                f"{algo.tokenizer.convert_ids_to_tokens(last)!r}, which was added without "
                "resize_token_embeddings."
            )
        tokens |= dict(zip(sides, read, strict=True))
    return tokens


def _refusals(algo: ChatAlgo, file: TextPreferences, rows: np.ndarray) -> Iterator[tuple[int, str]]:
    for row in np.unique(rows).tolist():
        try:
            _tokenised(algo, file, np.array([row]))
        except LabError as error:
            yield row, str(error)
