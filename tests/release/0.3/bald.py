# bald.py
from rlhf_lab.queries.samplers import QuerySampler


def entropy(probs):
    return -probs.xlogy(probs).sum((-2, -1))


class Bald(QuerySampler):
    def score(self, logp):
        probs = logp.exp()
        return entropy(probs.mean(0)) - entropy(probs).mean(0)
