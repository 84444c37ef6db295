"""What a checker would say of each battle, learned from the battles that were checked.

    P(b wins) = σ(weights · features + bias[b] - bias[a])

The features are the judges' verdicts and ratings, and length. A model's `bias` is what they miss
about it. Most biases are small and a few are large, as where a judge favours its own kind, so their
prior is a mixture. The likelihood is taken as normal about its peak (Laplace's method).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, softmax

from rlhf_lab.ranking.bradley_terry import ELO, laplacian, normal_draws
from rlhf_lab.ranking.panel import Panel, centred_variances

# The prior mean and standard deviation of each kind of weight.
VERDICT, EACH_VERDICT, GAP, EACH_GAP, LENGTH = (1.5, 3), (0, 1), (0.5, 0.3), (0, 0.3), (0, 0.5)
USUAL_BIAS, USUAL_SPREAD = 12 / ELO, 0.7  # the median and log-sd of the small biases' own sd
LARGE_BIAS, LARGE_SHARES = np.array([100, 300]) / ELO, np.array([0.9, 0.1])
LARGE_ALONE, LARGE_AMONG = 0.5, 0.1  # the share of large biases with one judge, and with more
FEWEST_LARGE = 2  # models with one: so few models cannot show that the usual bias is small
DISPUTED, DISPUTED_BIAS = 0.1, 60 / ELO  # the share of models that one judge is far off about
LEAST_DISPUTE, LARGE_DISPUTE = (
    10 / ELO,
    80 / ELO,
)  # the sd of a usual shift, at least, and of theirs
PRIOR_CHECKS = 4  # with the variance of a coin, beside those that show how checks really vary
CHAINS, WARM_UP, KEPT = 200, 10, 20
DRAWS = CHAINS * KEPT


@dataclass(frozen=True)
class Calibration:
    """Parameters are the weights, and then the biases.

    Attributes:
        predicted: [battles], at the parameters about which everything is linearised.
        dispersion: A check's variance, over that of a coin with its predicted chance. Ties lower
            it, and checks that share a prompt raise it.
        shifts: [draws, parameters], from those parameters to draws of the posterior.
    """

    predicted: np.ndarray
    dispersion: float
    shifts: np.ndarray


class Calibrator:
    """It holds what does not depend on the checks."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self.schedule = panel, panel.schedule
        judges = len(panel.verdict)
        priors = [VERDICT, *[EACH_VERDICT] * judges, GAP, *[EACH_GAP] * judges, LENGTH]
        self.mean, self.sd = np.array(priors, float).T
        large = LARGE_AMONG if judges > 1 else LARGE_ALONE
        self.large = max(large, (FEWEST_LARGE / self.schedule.models))

    @cached_property
    def features(self) -> np.ndarray:
        """[weights, battles]. Each changes its sign with the sides."""
        panel, judges = self.panel, len(self.panel.verdict)
        features = np.zeros((len(self.mean), len(self.schedule)))
        features[judges + 1] = self.schedule.gap(together := panel.together[0])
        for at, own in enumerate(panel.apart[0]):
            features[1 + at] = panel.steadied(at) - 0.5
            features[0] += features[1 + at] / judges
            features[judges + 2 + at] = self.schedule.gap(own - together)
        features[-1] = np.tanh(panel.longer)
        return features

    def given(
        self, outcome: np.ndarray, weight: np.ndarray, rng: np.random.Generator
    ) -> Calibration:
        """From each battle's check, and what it counts for: 0 if it has none."""
        used, count = np.flatnonzero(weight), len(self.mean)
        checked, y, weight = self.schedule.subset(used), outcome[used], weight[used]
        features, design = self.features[:, used], checked.design
        doubt = centred_variances(self.panel.together[1])
        mean = np.r_[self.mean, 0 * doubt]
        spread = USUAL_BIAS**2 + self.large * LARGE_SHARES @ LARGE_BIAS**2 + doubt
        precision, peak = np.diag(1 / np.r_[self.sd**2, spread]), mean.copy()
        for _ in range(100):
            chance = expit(peak[:count] @ features + checked.gap(peak[count:]))
            variance, residual = weight * chance * (1 - chance), weight * (y - chance)
            mixed = (features * variance) @ design
            own = (features * variance) @ features.T, laplacian(checked.totals(variance))
            information = np.block([[own[0], mixed], [mixed.T, own[1]]])
            score = np.r_[features @ residual, residual @ design]
            step = np.linalg.solve(information + precision, score - precision @ (peak - mean))
            if (largest := np.abs(step).max()) < 1e-6:
                break
            peak += step / max(largest, 1)

        # Rao and Scott's design effect, of the ratings' own scores.
        scores = checked.by_prompt @ (design * residual[:, None])
        fitted = np.trace(np.linalg.solve(information + precision, information))
        left = max(1 - fitted / len(used), 0) * (1 - 1 / max(scores.shape[0], 1))
        coins = PRIOR_CHECKS / 4
        dispersion = ((scores.data**2).sum() / 2 + coins) / (variance.sum() * left + coins)

        information, score = information / dispersion, score / dispersion
        prior = BiasPrior(self.large, *self._disputes(peak[:count]), doubt)
        draws = self._posterior(information, information @ peak + score, prior, rng)
        predicted = expit(peak[:count] @ self.features + self.schedule.gap(peak[count:]))
        return Calibration(predicted, float(dispersion), draws - peak)

    def _disputes(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[models] each: the chance that one judge is far off about it, and its bias if so.

        That bias is what leaving the judge out would do to the judges' joint rating.
        """
        ratings, judges = self.panel.apart[0], len(self.panel.verdict)
        if judges < 2:
            return np.zeros(self.schedule.models), np.zeros(self.schedule.models)
        say = (weights[0] / judges + weights[1 : judges + 1]).clip(min=0.01)
        parts = (ratings - ratings.mean(1, keepdims=True)) * (say / say.sum())[:, None]
        joint = parts.sum(0)
        others = joint - parts
        scale = others @ joint / ((others**2).sum(1) + 1e-9)
        shifts = others * scale[:, None] - joint
        shift = shifts[np.abs(shifts).argmax(0), range(len(joint))]
        usual = max(1.5 * np.median(np.abs(shift)), LEAST_DISPUTE) ** 2
        wider = usual + LARGE_DISPUTE**2
        evidence = np.log(usual / wider) + shift**2 * (1 / usual - 1 / wider)
        return expit(logit(DISPUTED) + evidence / 2), shift

    def _posterior(
        self,
        information: np.ndarray,
        pull: np.ndarray,
        prior: "BiasPrior",
        rng: np.random.Generator,
    ) -> np.ndarray:
        """[draws, parameters], where the log-likelihood is pull·x - x·information·x / 2."""
        count = len(self.mean)
        inverse = np.linalg.inv(information[:count, :count] + np.diag(1 / self.sd**2))
        own_pull, mixed = pull[:count] + self.mean / self.sd**2, information[:count, count:]
        rest = information[count:, count:] - mixed.T @ inverse @ mixed
        biases = prior.draws(rest, pull[count:] - mixed.T @ inverse @ own_pull, rng)
        weights = (own_pull - biases @ mixed.T) @ inverse + normal_draws(inverse, DRAWS, rng)
        return np.hstack([weights, biases])


@dataclass(frozen=True)
class BiasPrior:
    """A bias is small, large, very large, or near the `shift` of a dispute among the judges.

    Attributes:
        large: The chance of a large or very large one, where there is no dispute.
        disputed: [models], the chance of the last kind.
        shift: [models].
        doubt: [models], added to the variance of each kind.
    """

    large: float
    disputed: np.ndarray
    shift: np.ndarray
    doubt: np.ndarray

    def draws(
        self, information: np.ndarray, pull: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """[draws, models] of the posterior, by Gibbs sampling."""
        usual, own = self._usual(information, pull), np.diag(information).clip(min=0)
        kinds = np.stack([usual, *np.maximum.outer([*LARGE_BIAS, DISPUTED_BIAS], usual)]) ** 2
        prior = kinds + self.doubt[:, None, None]  # [models, kinds, chains]
        mean = np.outer(self.shift, [0, 0, 0, 1])[..., None]
        shares = np.outer(1 - self.disputed, [1 - self.large, *self.large * LARGE_SHARES])
        shares = np.c_[shares, self.disputed].clip(min=1e-300)[..., None]
        variance, own_pull = prior / (1 + own[:, None, None] * prior), mean / prior
        base = np.log(shares) + (np.log(variance / prior) - mean * own_pull) / 2

        others, chains = information - np.diag(own), np.arange(CHAINS)
        start = np.linalg.solve(information + np.diag(1 / (shares * prior).sum(1).mean(1)), pull)
        biases, draws = np.repeat(start[:, None], CHAINS, 1), []
        for _ in range(WARM_UP + KEPT):
            odds, noise = base + rng.gumbel(size=base.shape), rng.standard_normal(biases.shape)
            for model, spread in enumerate(variance):
                pulls = pull[model] - others[model] @ biases + own_pull[model]
                kind = (odds[model] + pulls**2 * spread / 2).argmax(0), chains
                biases[model] = pulls[kind] * spread[kind] + np.sqrt(spread[kind]) * noise[model]
            draws.append(biases.T.copy())
        return np.concatenate(draws[WARM_UP:])

    def _usual(self, information: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """[chains]: the sd of the small biases. It is drawn as if all were small, so a large one
        widens the other intervals too.
        """
        steps, evidence = np.linspace(-2.5, 4, 27), []
        for step, sd in zip(steps, sds := USUAL_BIAS * np.exp(USUAL_SPREAD * steps), strict=True):
            prior = sd**2 + self.doubt
            precision = information + np.diag(1 / prior)
            volume = np.linalg.slogdet(precision)[1] + np.log(prior).sum()
            evidence.append((pull @ np.linalg.solve(precision, pull) - volume - step**2) / 2)
        return sds[np.searchsorted(softmax(evidence).cumsum(), (np.arange(CHAINS) + 0.5) / CHAINS)]
