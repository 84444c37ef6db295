"""`rlhf-lab chat`: talks with a chat model or a dialogue policy, or lets it talk to itself."""

import sys
from itertools import cycle
from pathlib import Path

import torch

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import check_output_path, write_csv
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.terminal import say
from rlhf_lab.engine.chat.saved import TunedChat
from rlhf_lab.engine.saved import SavedRun
from rlhf_lab.policies.beam import Selection, beam_search, select
from rlhf_lab.policies.dialogue import DialoguePolicy
from rlhf_lab.text import words

TRIES = 5  # at a sampled reply that is not empty
GREETING = "Hello."  # from the user, where a chat model has to bot first


class DialogueBot:
    """A dialogue policy."""

    def __init__(self, saved: SavedRun, beams: int | None, rule: Selection, seed: int) -> None:
        policy = saved.policy() if saved.spec.task == "dialogue" else None
        if not isinstance(policy, DialoguePolicy):
            name = saved.config["choices"]["env"]
            raise LabError(f"Only runs with env=chat or env=dialogue can chat, not env={name}.")
        self.model, self.beams, self.rule = policy.model, beams, rule
        self.rng = Stream(seed, "chat", saved.device)

    def __call__(self, lines: list[str]) -> str:
        model, context = self.model, self.model.context([lines])
        latent, sampled, _ = model.reply(context.expand(TRIES, -1), self.rng)
        if self.beams is None:
            return next(filter(None, model.texts(sampled)), "")
        found = beam_search(model, model.begin(context, latent[:1]), self.beams)
        return model.texts(select(found, self.rule, self.rng)[None])[0]

    def unknown(self, line: str) -> list[str]:
        return [word for word in words.split(line) if word not in self.model.numbers]


class ChatBot:
    """A tuned chat model. The last line is the user's, and the speakers take turns."""

    def __init__(self, saved: SavedRun, seed: int) -> None:
        self.model = TunedChat(saved.folder, saved.config, saved.device)
        self.rng = Stream(seed, "chat")

    def __call__(self, lines: list[str]) -> str:
        lines = lines if len(lines) % 2 else [GREETING, *lines]
        roles = cycle(["user", "assistant"])
        messages = [{"role": next(roles), "content": line} for line in lines]
        return self.model.act(messages if len(lines) > 1 else lines[0], self.rng.seed())

    def unknown(self, line: str) -> list[str]:
        return []


@torch.no_grad()
def chat(
    run: Path,
    self_play: int | None = None,
    lines: int = 10,
    out: Path | None = None,
    beams: int | None = None,
    select: Selection | None = None,
    seed: int = 0,
    device: str = "auto",
) -> str:
    if (select and not beams) or (out and not self_play):
        raise LabError("--select goes with --beams, and --out with --self-play.")
    if lines < 2:
        raise LabError("A conversation needs --lines of at least 2.")
    check_output_path(out)
    saved = SavedRun(run, device)
    tuned = saved.spec.task == "chat"
    if tuned and beams:
        raise LabError("--beams is for env=dialogue. A chat model samples its replies.")
    rule = select or "priority"
    bot = ChatBot(saved, seed) if tuned else DialogueBot(saved, beams, rule, seed)
    if self_play is None:
        _converse(bot)
        return ""
    rows = []
    for number in range(1, self_play + 1):
        history = [bot([])]
        for turn in range(1, lines):
            history.append(bot(history))
            rows.append(
                {"conversation": number, "turn": turn, "message": history[-2], "reply": history[-1]}
            )
    write_csv(out := out or run / "self_play.csv", rows)
    return f"{self_play} conversations of {lines} lines: {out}"


def _converse(bot: DialogueBot | ChatBot) -> None:
    prompt = "you: " if sys.stdin.isatty() else ""
    if prompt:
        say("Type a line. /new starts over, and /quit or Ctrl-D ends.")
    history: list[str] = []
    while True:
        try:
            line = input(prompt).strip()
        except EOFError:
            return
        if line == "/quit":
            return
        if line == "/new":
            history = []
        elif line:
            if unknown := bot.unknown(line):
                say(f"(not in its vocabulary: {' '.join(dict.fromkeys(unknown))})", file=sys.stderr)
            history += [line, bot([*history, line])]
            say(f"bot: {history[-1]}")
