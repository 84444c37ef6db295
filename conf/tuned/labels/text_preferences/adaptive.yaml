# @package _global_
labels: {together: true}  # it learns from the checks how the other votes err
