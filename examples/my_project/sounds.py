"""The data: DIR/<split>/<class>/*.wav. Like every reader it needs no Paddle, so workers start quickly."""

import hashlib
import wave
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from readers.dataset import Dataset, Description, Sample, Split
from readers.errors import DataError
from readers.files import list_folder
from readers.findings import Findings
from readers.settings import DataConfig, FromList


class SoundSettings(DataConfig):
    rate: PositiveInt = Field(8000, description="Sample rate in Hz, which every file must have.")
    frames: int = Field(512, ge=32, description="Length in audio frames of the excerpt that the model gets.")


class SoundClasses(Description):
    classes: Annotated[tuple[str, ...], FromList]


def read_wave(path: Path, settings: SoundSettings) -> np.ndarray:
    try:
        with wave.open(str(path)) as file:
            form = file.getparams()
            content = file.readframes(file.getnframes())
    except (OSError, EOFError, wave.Error) as error:
        raise DataError(f"{path}: is not a readable WAV file ({str(error) or 'truncated'}); save it again.") from error
    if (form.nchannels, form.sampwidth, form.framerate) != (1, 2, settings.rate):
        raise DataError(f"{path}: is not 16-bit mono at {settings.rate} Hz; convert it, or set data.rate.")
    if len(content) != 2 * form.nframes or form.nframes < settings.frames:
        raise DataError(f"{path}: is truncated or has under {settings.frames} frames; replace it or lower data.frames.")
    return np.frombuffer(content, "<i2").astype(np.float32) / 2**15


class Sounds(Dataset):
    def __init__(self, files: Sequence[tuple[Path, int]], settings: SoundSettings, training: bool = False) -> None:
        self.files = files
        self.settings = settings
        self.training = training

    def __len__(self) -> int:
        return len(self.files)

    def name(self, index: int) -> str:
        return str(self.files[index][0])

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        path, label = self.files[index]
        sound = read_wave(path, self.settings)
        spare = len(sound) - self.settings.frames
        start = rng.integers(spare + 1) if self.training else spare // 2  # only `rng`, so that resuming is exact
        return {"wave": sound[start : start + self.settings.frames], "label": np.int64(label)}


def read_split(folder: Path, classes: Sequence[str], settings: SoundSettings, training: bool = False) -> Split:
    files = []
    findings = Findings()
    fingerprint = hashlib.sha256()
    for name in list_folder(folder)[0]:
        if name not in classes:
            raise DataError(f"{folder / name}: training has no such class; rename or remove the folder.")
        for file_name in list_folder(folder / name)[1]:
            path = folder / name / file_name
            try:
                fingerprint.update(name.encode() + read_wave(path, settings).tobytes())
            except DataError as error:
                findings.skip("unusable sound", str(error))
            else:
                files.append((path, classes.index(name)))
    findings.enforce(str(folder), len(files), settings)
    return Split(Sounds(files, settings, training), fingerprint.hexdigest(), findings)


def write_tones(folder: Path) -> None:
    """Synthetic data: three waveforms at random pitches, in noise."""
    rng = np.random.default_rng(0)
    shapes = {"sawtooth": lambda x: x / np.pi % 2 - 1, "sine": np.sin, "square": lambda x: np.sign(np.sin(x))}
    for split, count in (("train", 40), ("val", 10)):
        for name, shape in shapes.items():
            (folder / split / name).mkdir(parents=True)
            for number in range(count):
                tone = rng.uniform(0.3, 0.7) * shape(rng.uniform(0.1, 0.3) * np.arange(1000))
                with wave.open(str(folder / split / name / f"{number}.wav"), "wb") as file:
                    file.setparams((1, 2, 8000, 0, "NONE", ""))
                    file.writeframes(((tone + rng.normal(0, 0.02, 1000)) * 2**15).astype("<i2").tobytes())
