"""Extracting videos into a folder, and saying what was done."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from readers.errors import DataError
from readers.video.listing import ListedVideo, list_videos
from zoo.extracting.folder import FeatureFolder, opened
from zoo.extracting.models import ModelOpener
from zoo.extracting.pipeline import Pipeline
from zoo.extracting.settings import ExtractSettings
from zoo.runtime import devices


def extract_videos(
    inputs: Sequence[str], names: Sequence[str], path: Path, settings: ExtractSettings, opener: ModelOpener
) -> dict[str, Any]:
    """`names` are those of the models. Returns what `extract --json` prints."""
    console = opener.console
    listed = list_videos(inputs)
    models = [opener(name, settings) for name in names]
    timing = settings.timing(has_i3d=any(one.described.kind != "image" for one in models))
    pipeline = Pipeline(models, timing, settings, console)
    with opened(path, pipeline.extraction) as folder:
        listed = folder.named(listed)
        wanted = [video for video in listed if not folder.has(video)]
        for line in pipeline.extraction.lines():
            console.say(line)
        skipped = _run(pipeline, wanted, len(listed), folder) if wanted else {}
    done = [folder.videos[video.name] for video in listed if video.path not in skipped]
    if not done:
        raise DataError(f"No video could be extracted. {next(iter(skipped.values()))}")
    counts = {"extracted": len(wanted) - len(skipped), "reused": len(listed) - len(wanted)}
    console.say(
        f"{folder.features}: {counts['extracted']:,} extracted, {counts['reused']:,} already done, {len(skipped):,} "
        f"skipped. Put annotations.json in {path}, and give that folder as --data."
    )
    return {
        "path": str(path),
        **timing.model_dump(),
        "models": [one.described.model_dump() for one in models],
        **counts,
        "skipped": [{"input": source, "error": message} for source, message in skipped.items()],
        "videos": [video.model_dump(include={"name", "rows", "duration_s", "fps", "source"}) for video in done],
    }


def _run(pipeline: Pipeline, wanted: Sequence[ListedVideo], num_listed: int, folder: FeatureFolder) -> dict[str, str]:
    device = devices.start(pipeline.settings.device, pipeline.settings.cpu)
    pipeline.start(device)
    pipeline.console.say(f"Extracting {len(wanted):,} of {num_listed:,} videos on {device.label}.")
    try:
        return pipeline.run(wanted, folder)
    except KeyboardInterrupt:
        pipeline.console.say(f"The finished videos are kept in {folder.features}; the same command resumes.")
        raise
