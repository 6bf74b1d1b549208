"""Finds the machine's tools and libraries, and makes the environments in which commands run."""

import os
import shutil
import sys
from pathlib import Path

LIBRARIES = ("libcuda", "libnvrtc", "libcudnn", "libcublasLt")
# The libraries then say why they refuse a call. That costs time, so no timed step has these.
LIBRARY_LOGS = {"CUDNN_LOGLEVEL_DBG": "2", "CUDNN_LOGDEST_DBG": "stderr", "CUBLASLT_LOG_LEVEL": "1"}


def tool(name: str) -> str:
    found = shutil.which(name) or shutil.which(name, path="/usr/local/cuda/bin:/sbin")
    if found is None:
        raise FileNotFoundError(f"{name} is not on the PATH")
    return found


def library_path() -> list[Path]:
    return [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]


def copies_in(folders: list[Path], library: str) -> list[Path]:
    return [path for folder in folders for path in sorted(folder.glob(f"{library}.so*"))]


def installed_copies(library: str, ldconfig_listing: str) -> list[Path]:
    """Those on LD_LIBRARY_PATH, and then the system's."""
    lines = [line for line in ldconfig_listing.splitlines() if line.strip().startswith(f"{library}.so")]
    return copies_in(library_path(), library) + [Path(line.split(" => ")[-1]) for line in lines]


def wheel_copies(library: str) -> list[Path]:
    """Those that pip installed for this Python, as it does with PyTorch."""
    return copies_in([folder for site in sys.path for folder in Path(site).glob("nvidia/*/lib")], library)


def with_library_path(folders: list[Path]) -> dict[str, str]:
    return os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, folders))}


def pytorch_environment(device: str) -> dict[str, str]:
    """Gives PyTorch the device that fer-audit times, which is the first that it is given."""
    # PyTorch brings the cuDNN that it was built for, and may not start with another.
    environment = with_library_path([folder for folder in library_path() if not copies_in([folder], "libcudnn")])
    if device == "cpu":
        environment["CUDA_VISIBLE_DEVICES"] = ""
    elif device.startswith("cuda:"):
        number = device.removeprefix("cuda:").split(",")[0]
        visible = environment.get("CUDA_VISIBLE_DEVICES")
        environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[int(number)] if visible else number
    return environment
