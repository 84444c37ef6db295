"""What the stored checks say of the data as it is now."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from rlhf_lab.data.checks.keys import Keys
from rlhf_lab.data.checks.store import Answer, CheckStore, StoredRound, agreed, first_two, standing
from rlhf_lab.votes.checks import UNCHECKED, Checks, Round

LEAST_CHANGED = 3  # checked items whose wrong votes have gone, for a round to prove nothing
UNBROKEN = 0.9
ONE_SIDED = 4  # times as many as the checked items that changed the other way


@dataclass(frozen=True)
class Resolved:
    checks: Checks
    open: list[str]  # the proposals that wait for an answer
    gone: int  # checks whose item is not in the data. They stay in the store
    split: dict[int, list[Answer]]  # by item: reviewers who disagree, with no majority
    spoiled: int  # rounds that prove no rate, since the data may have been edited by their answers
    added: int  # unchecked items that came after every round


def resolve(store: CheckStore, keys: Keys) -> Resolved:
    marked, histories = Checks.among(keys.table), store.histories()
    answer, first, split, gone, names = marked.answer, marked.first_two, {}, 0, set()
    unselective = _unselective(store)
    for key, history in histories.items():
        item, winners = keys.item(key), [keys.choice(key, one) for one in agreed(history)]
        if item is None or None in winners:
            gone += 1
            continue
        answer[item] = winners[0] if len(winners) == 1 else UNCHECKED
        if len(winners) > 1:
            split[item] = standing(history)
        for at, one in enumerate(first_two(history, unselective)):
            first[item, at] = UNCHECKED if (own := keys.choice(key, one.winner)) is None else own
        names |= {one.reviewer for one in history}
    sound = [
        one
        for one in store.rounds
        if one.frame is not None and not _errors_removed(one, histories, keys)
    ]
    rounds = [_round(one, histories, keys) for one in sound]
    checks = Checks(answer, first, tuple(r for r in rounds if r.chance.any()), tuple(sorted(names)))
    waiting = [key for key in store.proposals() if key not in histories and keys.tally(key)]
    unseen = keys.table.counted.tally.any(1) & ~checks.checked
    reached = [one.frame | one.known for one in checks.rounds]
    added = int((unseen & ~np.any(reached, 0)).sum()) if reached else 0
    return Resolved(checks, waiting, gone, split, len(store.rounds) - len(sound), added)


def _unselective(store: CheckStore) -> set[str]:
    """Those who answered a stretch of the proposals with hardly a gap, and so picked none out."""
    place, answered = {item: at for at, item in enumerate(store.proposals())}, defaultdict(set)
    for one in store.answers:
        if one.reviewer and one.item in place:
            answered[one.reviewer].add(place[one.item])
    return {
        name for name, own in answered.items() if len(own) >= UNBROKEN * (max(own) - min(own) + 1)
    }


def _round(stored: StoredRound, histories: dict[str, list[Answer]], keys: Keys) -> Round:
    """Proposals are answered in random order, so any first part of them is a sample too."""
    answered = [one for one in stored.proposals if one.item in histories]
    if len(answered) < len(stored.proposals):  # the user's own picks among them are no part of it
        answered = [one for one in answered if not all(a.picked for a in histories[one.item])]
    chance, known = np.zeros(keys.table.items), keys.mask(stored.known)
    for one in answered:
        if (item := keys.item(one.item)) is not None:
            chance[item] = min(one.chance * len(answered), 1)
    frame = np.isin(keys.digests, np.frombuffer(stored.frame or b"", "<i8")) & ~known
    return Round(chance, frame, known)


def _errors_removed(stored: StoredRound, histories: dict[str, list[Answer]], keys: Keys) -> bool:
    """Whether the data has lost just the errors that these checks found, as `corrected.*` has.

    The round's items then no longer stand for the others. Any other edit goes both ways.
    """
    counts = [
        [(sum(n for name, n in votes.items() if name != winner), sum(votes.values()))
         for votes in (one.votes, keys.tally(one.item))]
        for one in stored.proposals
        if one.item in histories and (winner := histories[one.item][-1].winner)
    ]  # fmt: skip
    if not counts:
        return False
    then, now = np.array(counts).transpose(1, 0, 2)  # [proposals, wrong and all votes] each
    change = (now - then) @ [1, -then[:, 0].sum() / max(then[:, 1].sum(), 1)]
    better, worse = (change < 0).sum(), (change > 0).sum()
    return bool(better >= LEAST_CHANGED and better > ONE_SIDED * worse)
