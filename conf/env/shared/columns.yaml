# @package _global_
env:
  columns:  # null: the usual names and spellings
    _target_: rlhf_lab.data.mapping.Mapping
    prompt: null  # a list of columns is joined
    chosen: null  # the better response
    rejected: null  # and the worse
    response_a: null  # or the first response
    response_b: null  # the second
    winner: null  # and which is better; a list of columns is one annotator each
    annotator: null  # who voted
    a_wins: null  # the label, or labels, for the first response
    b_wins: null  # for the second
    tie: null  # for a tie
    skip: null  # for no answer
    responses: null  # or a list of responses, or one response a row
    rating: null  # their ratings, where higher is better; two columns for two responses
    rank: null  # or their ranks, where lower is better
    order: null  # or their numbers, from the best to the worst
    ignore: null  # columns not to read
    encoding: null  # of the file, such as cp1251; null: detect it
