# @package _global_
defaults: [gym]
