"""`rlhf-lab eval`: plays a saved policy again."""

from pathlib import Path

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import Env
from rlhf_lab.core.rng import Stream
from rlhf_lab.data.demonstrations import write_demonstrations
from rlhf_lab.data.video import check_video_path, write_video
from rlhf_lab.run import evaluation
from rlhf_lab.run.hardware import threads
from rlhf_lab.run.saved import SavedRun
from rlhf_lab.run.schema import check_settings


def rescore(
    run: Path,
    episodes: int | None = None,
    seed: int | None = None,
    device: str = "auto",
    video: Path | None = None,
    record: Path | None = None,
) -> str:
    """By default these are the episodes of the run's own last evaluation."""
    for path in video, record:
        if path is not None and (path.is_dir() or not path.resolve().parent.is_dir()):
            raise LabError(f"{path} cannot be written: name a file in a folder that exists.")
    if video is not None:
        check_video_path(video)
    saved = SavedRun(run, device)
    settings = check_settings(saved.config)
    env: Env = saved.builder.part("env")
    episodes = episodes or settings.eval.episodes
    seed = settings.seed if seed is None else seed
    rng, first = Stream(seed, "evaluation", saved.device), evaluation.episode_seed(seed)
    act = evaluation.actor(saved.policy(), rng, settings.eval.greedy)

    with threads(settings.threads):
        played = env.play(act, episodes, first, keep_steps=record is not None)
    scores = evaluation.summarise(played)
    lines = [
        f"Score {scores['eval/score']:,.2f} ({env.score_name}; mean of {episodes} episodes, "
        f"standard deviation {scores['eval/score_std']:,.2f})"
    ]
    if "eval/success_rate" in scores:
        lines.append(f"Success in {scores['eval/success_rate']:.0%} of episodes")
    if record is not None:
        write_demonstrations(record, played)
        lines.append(f"Demonstrations: {record}")
    if video is not None:
        write_video(video, env.film(act, first), env.frames_per_second)
        lines.append(f"Video: {video}")
    return "\n".join(lines)
