"""The closing summary of `edgeunidg stream`."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from edgeunidg.cli import console
from edgeunidg.config import CameraConfig
from edgeunidg.runtime.feed import Feed
from edgeunidg.streams.sinks.scoring import Score
from edgeunidg.teaching.audits import describe
from edgeunidg.types import Place, Summary, Value


def report(
    feeds: Sequence[Feed],
    cameras: Mapping[str | None, CameraConfig],
    scores: Mapping[Place, Score],
    values: Mapping[Place, Value],
) -> None:
    for feed in feeds:
        if feed.name:
            console.say(f"Camera {feed.name}", "bold")
        regions = cameras[feed.name].all_regions()
        own = {name: scores[feed.name, name] for name in regions}
        _run(feed.tally.summary(), _why_no_steps(feed))
        if flagged := Score.total(own.values()).flagged:
            console.say("Not to be trusted: " + ", ".join(f"{n} {status}" for status, n in flagged.most_common()))
        if len(own) > 1:
            _regions(own)
        elif labels := Score.total(own.values()).labels:
            console.say("Commonest labels: " + ", ".join(f"{label} ({n})" for label, n in labels.most_common(3)))
        for name, config in cameras[feed.name].values.items():
            console.say(f"Value {name}: {_last_state(values.get((feed.name, name)), config.decimals)}")
    if any(camera.labels for camera in cameras.values()):
        _accuracy(Score.total(scores.values()), "frames" if len(scores) == 1 else "crops")


def _last_state(value: Value | None, decimals: int) -> str:
    if value is None:
        return "unknown"
    state = "unknown" if value.state is None else f"{value.state:.{decimals}f} {value.unit or ''}".rstrip()
    return state if value.status == "ok" else f"{state}, and the last frame was {value.status}"


def _why_no_steps(feed: Feed) -> str:
    if not any(runner.backend.classes for runner in feed.runners):
        return "without a model only the head follows the site"
    if not any(runner.backend.adapts for runner in feed.runners):
        return "the method is `none`"
    return "there were too few frames that it could learn from"


def _run(summary: Summary, why: str) -> None:
    lost = [(summary.dropped, "dropped to keep up"), (summary.skipped, "unreadable and skipped")]
    console.say(
        f"Frames: {summary.frames} in {summary.seconds:.1f} s, {summary.fps:.1f} fps"
        + "".join(f"; {count} {why}" for count, why in lost if count)
    )
    console.say(f"Latency: p50 {summary.latency_p50_ms:.1f} ms, p99 {summary.latency_p99_ms:.1f} ms")
    why = "the state is frozen" if summary.frozen else why
    console.say(f"Adaptation steps: {summary.steps or f'none, as {why}'}")
    if summary.steps and summary.learn_seconds is not None:
        console.say(f"Learnt from: {summary.learnt} frames, in {summary.learn_seconds:.1f} s")
    if summary.undone:
        console.say(f"Steps undone, as they were on unfamiliar pictures: {summary.undone}")
    if summary.outages:
        console.say(f"Outages: {summary.outages}")
    if summary.rollbacks:
        console.say(f"Rollbacks: {summary.rollbacks}")
    if summary.shift is not None:
        console.say(f"Shift: {summary.shift:.2f} at the end, {summary.peak_shift:.2f} at its peak")
    if summary.examples or summary.version:
        console.say(f"Taught: {summary.examples} examples, and version {summary.version} of the model")
    if summary.questions:
        console.say(f"Questions waiting: {summary.questions}")
    if summary.accuracy:
        console.say(describe(summary.accuracy))


def _regions(scores: Mapping[str | None, Score]) -> None:
    rows, total = [], Score.total(scores.values())
    for name, score in scores.items():
        commonest = "".join(f"{label} ({count})" for label, count in score.labels.most_common(1))
        correct = f"{score.accuracy(score.correct):.1%}" if score.scored else ""
        frozen = f"{score.accuracy(score.frozen_correct):.1%}" if score.compared else ""
        rows.append([str(name), commonest, correct, frozen])
    width = 4 if total.compared else 3 if total.scored else 2
    header = ["Region", "Commonest label", "Correct", "Frozen"]
    console.table(header[:width], [row[:width] for row in rows], text_columns=2)


def _accuracy(score: Score, unit: str) -> None:
    if not score.scored:
        return console.say("Accuracy: unknown, as none of these frames has a label")
    scope = f"on {score.scored.total()} labelled {unit}"
    if score.taught:
        scope += f", leaving out {score.taught} that were taught"
    console.say(f"Accuracy: {_beside_frozen(score, score.accuracy)}, {scope}")
    console.say(f"Mean over classes: {_beside_frozen(score, score.class_mean)}")


def _beside_frozen(score: Score, measure: Callable[[Counter[str]], float]) -> str:
    ours, frozen = 100 * measure(score.correct), 100 * measure(score.frozen_correct)
    return (
        f"{ours:.1f}%, frozen model {frozen:.1f}% ({ours - frozen:+.1f} points)" if score.compared else f"{ours:.1f}%"
    )
