"""Times resuming a command whose folder holds 500 MB, for each binary that is given."""

import argparse
import os
import random
import resource
import subprocess
import tempfile
import time
from pathlib import Path

BYTES = 500_000_000
IMAGES = 700
REPEATS = 3
CLASSES = ["anger", "disgust", "fear", "happiness", "sadness", "surprise", "neutral"]
SUITE = """name = "timed"
[[corpus]]
name = "a"
root = "a"
layout = "folders"
setting = "lab"
framing = "cropped"
split = "test"
"""
# It answers 400 images in one start, so an audit takes two runs.
CANDIDATE = """name = "it"
kind = "command"
command = ["bash", "serve.sh"]
restarts = 0
"""
SERVE = r"""head -400 | sed 's/,.*/,"label":"happy"}/'"""


def lay_out(folder: Path, files: int) -> None:
    draw = random.Random(0)
    for number in range(IMAGES):
        image = folder / "a" / CLASSES[number % len(CLASSES)] / f"{number}.pgm"
        image.parent.mkdir(parents=True, exist_ok=True)
        image.write_bytes(b"P5\n16 16\n255\n" + draw.randbytes(256))
    for number in range(files):
        weights = folder / "model" / str(number // 100) / f"{number}.bin"
        weights.parent.mkdir(parents=True, exist_ok=True)
        weights.write_bytes(os.urandom(BYTES // files))
    (folder / "fer-audit.toml").write_text(SUITE)
    (folder / "model/it.toml").write_text(CANDIDATE)
    (folder / "model/serve.sh").write_text(SERVE)


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def certify(program: Path, folder: Path, codes: tuple[int, ...]) -> tuple[float, float]:
    """Seconds on the clock, and of the processor."""
    words = [str(program), "certify", "--candidate", "model/it.toml", "--device", "cpu"]
    environment = os.environ | {"XDG_CONFIG_HOME": str(folder.parent / "config")}
    start, used = time.perf_counter(), processor_seconds()
    ran = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if ran.returncode not in codes:
        raise SystemExit(ran.stderr)
    return time.perf_counter() - start, processor_seconds() - used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", type=Path)
    programs = [program.resolve() for program in parser.parse_args().programs]
    for files in (5, 5_000, 50_000):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch) / "work"
            lay_out(folder, files)
            for program in programs:
                times = []
                for _ in range(REPEATS):
                    certify(program, folder, (4,))
                    times.append(certify(program, folder, (0, 1, 3)))
                clock, processor = (min(column) for column in zip(*times, strict=True))
                print(f"{files} files, {program}: {clock:.2f} s, and {processor:.2f} s of the processor", flush=True)


if __name__ == "__main__":
    main()
