# @package _global_
annotator: {vetted: 100}
