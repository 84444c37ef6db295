"""`rlhf-lab eval`: plays a saved policy again."""

from pathlib import Path

from rlhf_lab.config.validate import check_settings
from rlhf_lab.core.capabilities import Filmable, HasBaselines, Playable
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import check_output_path
from rlhf_lab.core.records import summarise
from rlhf_lab.core.rng import Stream
from rlhf_lab.data.control.demonstrations import write_demonstrations
from rlhf_lab.data.control.video import check_video_path, no_display, write_video
from rlhf_lab.engine import evaluation
from rlhf_lab.engine.hardware import computing
from rlhf_lab.engine.saved import SavedRun
from rlhf_lab.tracking.console import number

RECORDED_EPISODES = 100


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
        check_output_path(path)
    if video is not None:
        check_video_path(video)
    saved = SavedRun(run, device)
    settings = check_settings(saved.config)
    episodes, seed = episodes or settings.eval.episodes, settings.seed if seed is None else seed
    with computing(settings):  # from the start: an encoder names its cache after the precision
        env = saved.env()
        if env.score_name is None:
            raise LabError("This run has no environment to be scored in: it was given no env.id.")
        if video is not None and not isinstance(env, Filmable):
            raise LabError("Only control tasks can be filmed.")
        policy = saved.policy()
        act, first = evaluation.trial(policy, seed, settings.eval.greedy, saved.device)
        if record is None:
            scores = env.evaluate(act, episodes, first)
        elif not isinstance(env, Playable):
            raise LabError("Only control tasks have episodes to record.")
        else:
            played = env.play(act, episodes or RECORDED_EPISODES, first, keep_steps=True)
            scores = summarise(played)
        lines = _describe(scores, env.score_name, episodes)
        rng = Stream(seed, "baselines", saved.device)
        baselines = policy.baselines(rng) if isinstance(policy, HasBaselines) else {}
        for name, baseline in baselines.items():
            score = env.evaluate(evaluation.on_arrays(baseline, saved.device), episodes, first)
            lines.append(f"With {name}: {number(score['eval/score'])}")
    if (step := saved.state["clock"]["step"]) < (settings.steps or 0):
        lines.append(f"The run is unfinished: this is step {step:,} of {settings.steps:,}.")
    if record is not None:
        write_demonstrations(record, played)
        lines.append(f"Demonstrations: {record}")
    if video is not None and isinstance(env, Filmable):
        with no_display():
            write_video(video, list(env.film(act, first)), env.frames_per_second)
        lines.append(f"Video: {video}")
    return "\n".join(lines)


def _describe(scores: dict[str, float], score_name: str, episodes: int | None) -> list[str]:
    spread = ""
    if episodes and "eval/score_std" in scores:
        spread = (
            f"; mean of {episodes} episodes, standard deviation {scores['eval/score_std']:,.2f}"
        )
    lines = [f"Score {number(scores['eval/score'])} ({score_name}{spread})"]
    if "eval/success_rate" in scores:
        lines.append(f"Success in {scores['eval/success_rate']:.0%} of episodes")
    return lines
