# @package _global_
defaults: [ner/bradley_terry]
