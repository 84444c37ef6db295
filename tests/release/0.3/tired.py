# tired.py
from rlhf_lab.noise.base import Noise, flip


class Tired(Noise):
    saved = ("answered",)  # kept in checkpoints

    def __init__(self, rng, stamina: int):
        super().__init__(rng)
        self.stamina, self.answered = stamina, 0

    def __call__(self, labels, truth):
        self.answered += len(labels)
        return flip(labels, self.happens(min(0.5, self.answered / self.stamina), labels))
