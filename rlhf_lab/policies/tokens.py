"""What policies that write share."""

from torch import Tensor


def score_tokens(logits: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """The log-probabilities and entropies of [B, T] tokens, and 0 where those are -1.

    `logits` has a row for each of `tokens[tokens >= 0]`.
    """
    present, options = tokens >= 0, logits.log_softmax(-1)
    logp = options.gather(1, tokens[present][:, None])[:, 0]
    entropy = -(options.exp() * options).sum(-1)
    blank = logp.new_zeros(tokens.shape)
    return blank.masked_scatter(present, logp), blank.masked_scatter(present, entropy)
