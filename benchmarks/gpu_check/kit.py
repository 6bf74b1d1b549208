"""Packs the kit: all that the check needs besides the repository."""

import json
import lzma
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

BINARY = "fer-audit.xz"
WEIGHTS = "resnet18.safetensors"
YARDSTICK = "torch_resnet50.py"
FACES = "fer2013.tar.gz"
FROM_DATA = (f"yardstick/{YARDSTICK}", f"faces/{FACES}")

MODEL = "timm/resnet18.a1_in1k"
MIB = 1 << 20
# The most that can be carried to the GPU, the repository included.
LIMIT = 64 * MIB


def pack(kit: Path, data: Path, binary: Path, weights: Path | None) -> int:
    try:
        kit.mkdir(parents=True, exist_ok=True)
        for name in FROM_DATA:
            shutil.copyfile(data / name, kit / Path(name).name)
        (kit / BINARY).write_bytes(lzma.compress(stripped(binary), preset=2))
        (kit / WEIGHTS).write_bytes(halved_trunk(weights.read_bytes() if weights else download_weights()))
        tracked = tracked_bytes()
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        print(f"cannot pack the kit: {error}", file=sys.stderr)
        return 1
    packed = sum(path.stat().st_size for path in kit.rglob("*") if path.is_file())
    print(f"{kit} holds {packed / MIB:.1f} MiB, or {(packed + tracked) / MIB:.1f} MiB with the tracked files")
    if packed + tracked > LIMIT:
        print(f"that is more than the {LIMIT // MIB} MiB that can be carried", file=sys.stderr)
        return 1
    return 0


def stripped(binary: Path) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "stripped"
        subprocess.run(["strip", "-o", copy, binary], check=True)
        return copy.read_bytes()


def download_weights() -> bytes:
    endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    with urllib.request.urlopen(f"{endpoint}/{MODEL}/resolve/main/model.safetensors", timeout=300) as reply:
        return bytes(reply.read())


def halved_trunk(file: bytes) -> bytes:
    """A safetensors file again, in half precision and without its classifier."""
    body_start = 8 + int.from_bytes(file[:8], "little")
    if body_start > len(file):
        raise ValueError("the weights are not a safetensors file")
    header = {}
    body = bytearray()
    for name, tensor in json.loads(file[8:body_start]).items():
        if name == "__metadata__" or name.startswith("fc."):
            continue
        start, end = tensor["data_offsets"]
        values = file[body_start + start : body_start + end]
        if tensor["dtype"] == "F32":
            count = len(values) // 4
            values = struct.pack(f"<{count}e", *struct.unpack(f"<{count}f", values))
            tensor["dtype"] = "F16"
        header[name] = tensor | {"data_offsets": [len(body), len(body) + len(values)]}
        body += values
    text = json.dumps(header).encode()
    # Padded, so that the tensors stay aligned.
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + body


def tracked_bytes() -> int:
    root = Path(__file__).resolve().parents[2]
    names = subprocess.run(["git", "ls-files", "-z"], cwd=root, check=True, stdout=subprocess.PIPE).stdout
    paths = (root / os.fsdecode(name) for name in names.split(b"\0"))
    return sum(path.stat().st_size for path in paths if path.is_file())
