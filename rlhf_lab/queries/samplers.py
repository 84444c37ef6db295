"""Which pairs are worth a label: B-Pref's samplers (Lee et al., 2021), and one of our own."""

import torch
from torch import Tensor
from torch.nn import functional

from rlhf_lab.core.errors import LabError, check_shape
from rlhf_lab.core.parts import Part
from rlhf_lab.core.preference_model import PreferenceModel
from rlhf_lab.core.records import Segments
from rlhf_lab.core.spec import Spec
from rlhf_lab.nets.ensemble import MIN_STD
from rlhf_lab.nets.layers import Normaliser
from rlhf_lab.nets.sparse import with_sizes

RANDOM_SHARE = 0.3  # of a promising round, so that a model that has gone astray finds out
PROMISING_SHARE = 0.3  # of the candidates


class QuerySampler(Part):
    """Picks the pairs to ask about, out of random candidates. The first round is always random.

    Override `score` to rank the candidates, or `select` for any other way of picking.

    Example:
        ```python
        class Closest(QuerySampler):
            def score(self, logp):
                return -logp.diff().abs().mean(0).flatten()
        ```
    """

    random = False  # True if it has no use for candidates, which then need not be drawn
    picks_hard_pairs = True  # on which the model's mistakes say little about the labels

    def score(self, logp: Tensor) -> Tensor:
        """Each member's log-probabilities, [member, pair, 1, 2], to each pair's score."""
        raise LabError(f"{type(self).__name__} needs a score method, or a select method.")

    def select(
        self, count: int, candidates: Segments, labelled: Segments, model: PreferenceModel
    ) -> Tensor:
        """The rows of `count` candidates. `labelled` are the pairs answered so far."""
        scores = self.score(model.log_probs(candidates))
        check_shape(self, "score", scores, (len(candidates),), "[pair]")
        return scores.topk(count).indices


class Uniform(QuerySampler):
    """Picks pairs at random."""

    random = True


class Disagreement(QuerySampler):
    """Ranks by the spread of the members' probabilities: B-Pref (Lee et al., 2021)."""

    def score(self, logp: Tensor) -> Tensor:
        return logp[:, :, 0, 0].exp().std(0, correction=0)


class Entropy(QuerySampler):
    """Ranks by the mean of the members' entropies: B-Pref (Lee et al., 2021)."""

    def score(self, logp: Tensor) -> Tensor:
        return -(logp.exp() * logp).sum((-2, -1)).mean(0)


class KCenter(QuerySampler):
    """Picks the pairs that lie farthest from those labelled: B-Pref (Lee et al., 2021).

    Args:
        shortlist: A sampler that first narrows the candidates down to half.
    """

    def __init__(self, spec: Spec, shortlist: QuerySampler | None = None) -> None:
        if spec.text:
            raise LabError("A k-center sampler cannot measure texts. Use sampler=disagreement.")
        self.shortlist = shortlist

    def select(
        self, count: int, candidates: Segments, labelled: Segments, model: PreferenceModel
    ) -> Tensor:
        rows = torch.arange(len(candidates), device=candidates.id.device)
        if self.shortlist is not None:
            rows = self.shortlist.select(max(count, len(rows) // 2), candidates, labelled, model)
        return rows[k_center(_points(candidates[rows]), _points(labelled), count)]


class Promising(QuerySampler):
    """Of the pairs in which both segments look good, picks those that differ most.

    A policy ends up among the best segments, and a large difference shows through noise. It
    measures vectors, so on pictures and text it picks at random.
    """

    picks_hard_pairs = False

    def __init__(self, spec: Spec) -> None:
        self.random = spec.text or spec.pixels
        self.idle_settings = ("sampler",) if self.random else ()

    def select(
        self, count: int, candidates: Segments, labelled: Segments, model: PreferenceModel
    ) -> Tensor:
        rows = torch.arange(len(candidates), device=candidates.id.device)
        drawn = int(RANDOM_SHARE * count)
        worse = model.all_logits(candidates[drawn:]).mean(0)[:, 0].amin(-1)
        good = drawn + worse.topk(max(count - drawn, int(PROMISING_SHARE * len(worse)))).indices

        std, mean = torch.std_mean(_inputs(labelled)[labelled.mask], 0, correction=0)
        inputs = (_inputs(candidates[good]) - mean) / std.clamp(min=MIN_STD)
        features = with_sizes(inputs.clamp(-Normaliser.limit, Normaliser.limit), -1)
        first, second = (features * candidates.mask[good, ..., None]).sum(2).unbind(1)
        widest = (first - second).norm(dim=1).topk(count - drawn).indices
        return torch.cat([rows[:drawn], good[widest]])


def k_center(points: Tensor, taken: Tensor, count: int) -> Tensor:
    """Greedily pick the points that lie farthest from all those taken or picked before."""
    nearest = torch.cdist(points, taken).amin(1)
    picks = []
    for _ in range(count):
        picks.append(nearest.argmax(0, keepdim=True))
        nearest = torch.minimum(nearest, (points - points[picks[-1]]).norm(dim=1))
        nearest = nearest.index_fill(0, picks[-1], -1.0)
    return torch.cat(picks)


def coarse(pictures: Tensor) -> Tensor:
    """[B, C, H, W] pictures as vectors short enough to measure distances between."""
    pieces = pictures.split(256)
    return torch.cat([functional.adaptive_avg_pool2d(p / 255, 12).flatten(1) for p in pieces])


def _inputs(pairs: Segments) -> Tensor:
    return torch.cat([pairs.obs, pairs.action.reshape(*pairs.mask.shape, -1)], -1)


def _points(pairs: Segments) -> Tensor:
    if pairs.obs.dtype == torch.uint8:
        return coarse(pairs.obs.flatten(0, -3)[:, None]).view(len(pairs), -1)
    return pairs.obs.flatten(1)
