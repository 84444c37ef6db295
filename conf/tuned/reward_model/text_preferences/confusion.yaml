# @package _global_
defaults: [text_preferences/bradley_terry]
