"""Runs steps one after another within a deadline, whatever becomes of each, and keeps their logs."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

DEADLINE_SECONDS = 540
# Of a longer output, so much is kept from each end. That holds every log under 16 MiB.
KEPT_BYTES = 1 << 20
SHOWN_LINES = 8
SHOWN_WIDTH = 200


class Failure(Exception):
    """Why a step failed, with the output of the command that did."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output


class OutOfTime(Failure):
    pass


@dataclass
class Shell:
    """Runs one step's commands, until a moment on the monotonic clock."""

    log: Path
    until: float

    def note(self, text: str) -> None:
        with self.log.open("a", encoding="utf-8") as log:
            print(text, file=log)

    def run(
        self,
        command: Sequence[str | Path],
        environment: Mapping[str, str] | None = None,
        accepted: Container[int] = (0,),
    ) -> str:
        """Returns stdout and stderr together."""
        seconds = self.until - time.monotonic()
        self.note(f"$ {shlex.join(map(str, command))}")
        if seconds <= 0:
            raise OutOfTime("no time was left")
        # A file and not a pipe, which a stray child could hold open.
        with tempfile.TemporaryFile() as file:
            status = run_for(seconds, command, environment, file)
            output = both_ends(file)
        self.note(output)
        if status is None:
            raise OutOfTime(f"stopped after {seconds:.0f} s", output)
        if status not in accepted:
            raise Failure(f"killed by signal {-status}" if status < 0 else f"exit status {status}", output)
        return output


def run_for(
    seconds: float, command: Sequence[str | Path], environment: Mapping[str, str] | None, output: IO[bytes]
) -> int | None:
    """The exit status, or None if the time ran out."""
    process = subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
    )
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        # Its children go too, so that none shares the GPU with the next step.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        # A process that is stuck in the driver may never end.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(3)


def both_ends(file: IO[bytes]) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    kept = file.read(KEPT_BYTES)
    if size > 2 * KEPT_BYTES:
        file.seek(-KEPT_BYTES, os.SEEK_END)
        kept += f"\n[{size - 2 * KEPT_BYTES} bytes left out]\n".encode()
    return (kept + file.read(KEPT_BYTES)).decode(errors="replace")


@dataclass(frozen=True)
class Step:
    name: str
    # The log's name, which related steps share.
    log: str
    # Returns the lines to show, or raises.
    action: Callable[[Shell], list[str]]
    # The seconds that earlier steps must leave it, even if they hang. With none, it runs only if time is left.
    reserved: int
    # The most seconds that it may take.
    limit: int


def attempt(step: Step, shell: Shell) -> tuple[str, list[str]]:
    """The step's outcome, and the lines to show."""
    try:
        return "ok", step.action(shell)
    except Failure as failure:
        is_spare = isinstance(failure, OutOfTime) and step.reserved == 0
        lines = [line for line in failure.output.splitlines() if line.strip()]
        telling = [line for line in lines if "FAIL" in line] or lines
        return "skipped" if is_spare else "failed", [str(failure), *telling[-SHOWN_LINES:]]
    except Exception as error:  # Such as a missing tool, or output of another form. The later steps must still run.
        return "failed", [f"{type(error).__name__}: {error}"]


def run_all(steps: list[Step], out: Path, measured: Callable[[], dict[str, object]]) -> int:
    start = time.monotonic()
    out.mkdir(parents=True, exist_ok=True)
    for name in {step.log for step in steps}:
        (out / f"{name}.log").write_text("")
    names: dict[str, list[str]] = {"ok": [], "failed": [], "skipped": []}
    with (out / "summary.log").open("w", encoding="utf-8") as summary:

        def show(line: str) -> None:
            print(line, flush=True)
            print(line, file=summary, flush=True)

        for index, step in enumerate(steps):
            began = time.monotonic()
            latest = start + DEADLINE_SECONDS - sum(later.reserved for later in steps[index + 1 :])
            shell = Shell(out / f"{step.log}.log", min(began + step.limit, latest))
            shell.note(f"== {step.name}")
            outcome, lines = attempt(step, shell)
            shell.note(f"== {step.name}: {outcome}\n")
            names[outcome].append(step.name)
            show(f"{outcome:<8}{time.monotonic() - began:6.1f} s  {step.name}")
            for line in lines:
                show(f"    {line[:SHOWN_WIDTH]}")
        seconds = round(time.monotonic() - start)
        show(json.dumps(measured() | {"failed": names["failed"], "skipped": names["skipped"], "seconds": seconds}))
    return 1 if names["failed"] else 0
