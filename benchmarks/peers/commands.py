"""Times every command and kind of candidate, on a small and a large input, and prints benchmarks/README.md's table."""

import argparse
import csv
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
CLASSES = ["angry", "disgust", "fear", "happy", "sad", "surprise", "neutral"]
RECIPE = 'kind = "recipe"\nbackbone = "small"\nweights = "../trunk.safetensors"\ntrain = "head"\nflip = false\n'
ECHO = r'command = ["sed", "-u", "s/,.*/,\"label\":\"happy\"}/"]'


class Timer:
    """Keeps a row for each piece of work, with a cell for each size."""

    def __init__(self, program: Path, scratch: Path) -> None:
        self.program, self.scratch, self.folder = program, scratch, scratch
        self.rows: dict[str, list[str]] = {}

    def measure(self, *command: object) -> tuple[float, int]:
        """Seconds, and the peak of MiB besides mapped files."""
        with tempfile.TemporaryFile() as log:
            environment = os.environ | {"XDG_CONFIG_HOME": str(self.scratch / "config"), "KEY": "dummy"}
            words, start, peak = [str(word) for word in command], time.perf_counter(), 0
            child = subprocess.Popen(words, cwd=self.folder, env=environment, stdout=log, stderr=log)
            while child.poll() is None:
                fields = Path(f"/proc/{child.pid}/status").read_text().partition("RssAnon:")[2].split()
                peak = max(peak, int(fields[0]) if fields else 0)
                time.sleep(0.005)
            if child.returncode not in ((0, 1, 3) if command[0] == self.program else (0,)):
                log.seek(0)
                sys.exit(f"{words}\n{log.read().decode()}")
            return time.perf_counter() - start, peak // 1024

    def run(self, arguments: str, name: str = "", peer: str = "") -> None:
        seconds, memory = self.measure(self.program, *arguments.split())
        if name:
            theirs = (
                self.measure(sys.executable, Path(__file__).with_name("rivals.py"), *peer.split())[0] if peer else 0
            )
            beside = f"; peer {theirs:.2f} s, {theirs / seconds:.1f}x" if peer else ""
            self.rows.setdefault(name, []).append(f"{seconds:.2f} s, {memory} MiB{beside}")
            print(f"{self.folder.name}: {name}: {self.rows[name][-1]}", file=sys.stderr, flush=True)

    def certify(self, name: str, keys: str, peer: str = "") -> None:
        (self.folder / "it.toml").write_text(f'name = "it"\n{keys}\n')
        self.run("certify --candidate it.toml --device cpu", f"`certify`, {name}", peer)


def generate(folder: Path, faces: Path, share: float) -> None:
    """The paper's twelve corpora at a share of their sizes. Each image blends three real faces of its class."""
    random = numpy.random.default_rng(0)
    real = [
        numpy.stack([numpy.asarray(Image.open(path)) for path in sorted((faces / name).iterdir())]) for name in CLASSES
    ]
    suite = 'name = "generated"\nbaseline = "head.toml"\n'
    with (ROOT / "benchmarks/paper/corpora.csv").open() as file:
        for row in csv.DictReader(file):
            suite += f'[[corpus]]\nname = "{row["corpus"]}"\nroot = "data/{row["corpus"]}"\nlayout = "folders"\n'
            suite += f'setting = "{row["setting"]}"\nframing = "cropped"\nupload = true\n'
            for side in ("train", "validation", "test"):
                for number in range(max(2, round(int(row[side]) * share))):
                    parts = real[number % 7][random.integers(len(real[number % 7]), size=3)]
                    face = numpy.roll(parts.mean(0), random.integers(-3, 4, 2), (0, 1)).astype(numpy.uint8)
                    path = folder / "data" / row["corpus"] / side / CLASSES[number % 7] / f"{number}.pgm"
                    path.parent.mkdir(parents=True, exist_ok=True) if number < 7 else None
                    path.write_bytes(b"P5 48 48 255\n" + face.tobytes())
    (folder / "fer-audit.toml").write_text(suite)
    (folder / "head.toml").write_text(f'name = "head"\n{RECIPE}epochs = 3\n')
    os.sync()


def scale(timer: Timer, faces: Path) -> None:
    timer.run("demo demo", "`demo`, and again")
    timer.run("demo demo", "`demo`, and again")
    timer.run("--suite demo/fer-audit.toml export --candidate demo/demo.toml --sources studio --out trunk.safetensors")
    for name, share in (("tenth", 0.1), ("whole", 1.0)):
        timer.folder = timer.scratch / name
        generate(timer.folder, faces / "data/fer2013/train", share)
        timer.run("--suite found.toml init data/affectnet", "`init`")
        # Once untimed, so that at both sizes the files are read from memory.
        timer.run("lock")
        shutil.rmtree(timer.folder / "manifests")
        timer.run("lock", "`lock`", "hashes data")
        timer.run("lock --check", "`lock --check`")
        timer.run("prepare", "`prepare`")
        timer.run("plan --candidate head.toml --out plan.json", "`plan --out`, with the search for copies")
        timer.run("work plan.json --prepare", "`work --prepare`, the features")
        timer.run("work plan.json --index 179", "`work --index`, the shortest task")
        timer.run("launch slurm plan.json --no-submit", "`launch`")
        timer.run("status", "`status`")
        timer.run("baseline", "`baseline`")
        timer.run("certify --candidate head.toml", "`certify`, recipe, 180 fits")
        timer.run("certify --candidate head.toml", "`certify`, again")
        key = timer.scratch / "config/fer-audit/key.pub.pem"
        timer.run(f"verify audits/head --key {key}", "`verify`", "scores audits/head/predictions.csv")
        timer.run(f"co-sign audits/head --signer {key}", "`co-sign`")
        timer.run("diff audits/head audits/head", "`diff`")
        timer.run("analyse audits/head", "`analyse`, an audit")
        timer.run("export --candidate head.toml --sources affectnet --out fit.safetensors", "`export`")
        timer.certify("checkpoint", 'kind = "checkpoint"\nweights = "fit.safetensors"')
        timer.run("compare audits/head audits/it", "`compare`")
        shutil.copy(timer.folder / "audits/it/predictions.csv", timer.folder / "it.csv")
        timer.certify("recorded", 'kind = "recorded"\npredictions = "it.csv"')
        timer.run("blind --out blind", "`blind`")
        timer.run("clean", "`clean`")
        shutil.rmtree(timer.folder)


class Service(BaseHTTPRequestHandler):
    """Answers as Face++ does, after 300 ms."""

    protocol_version, arrivals = "HTTP/1.1", list[float]()

    def do_POST(self) -> None:
        self.arrivals.append(time.perf_counter())
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(0.3)
        self.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\n{"faces": []}')


def kinds(timer: Timer, faces: Path) -> None:
    timer.run("analyse", "`analyse`, the paper's tables", "mixed")
    timer.measure(sys.executable, Path(__file__).with_name("rivals.py"), "models")
    runtime = next(Path(sys.prefix).glob("lib/*/site-packages/onnxruntime/capi/libonnxruntime.so.*"))
    onnx = (
        (ROOT / "audits/candidates/onnx.toml").read_text().partition('kind = "onnx"')[2].replace("model.", "../model.")
    )
    ThreadingHTTPServer.request_queue_size = 256
    server = ThreadingHTTPServer(("127.0.0.1", 0), Service)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    images = sorted((faces / "data/fer2013/train").rglob("*.jpg"))

    def lay_out(count: int, keys: str = 'split = "test"') -> None:
        timer.folder = Path(tempfile.mkdtemp(dir=timer.scratch))
        for image in images[:: len(images) // count][:count]:
            (timer.folder / "data" / image.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(image, timer.folder / "data" / image.parent.name)
        corpus = 'name = "a"\nroot = "data"\nlayout = "folders"\nsetting = "wild"\nframing = "cropped"\nupload = true'
        (timer.folder / "fer-audit.toml").write_text(f'name = "timed"\n[[corpus]]\n{corpus}\n{keys}\n')

    for count in (900, 9000):
        lay_out(count)
        timer.certify("command that answers at once, 900 and 9,000 images", f'kind = "command"\n{ECHO}')
    for count in (50, 500):
        lay_out(count)
        timer.certify("ONNX ResNet-18, 50 and 500", f'kind = "onnx"\nruntime = "{runtime}"\n{onnx}', "onnx")
    for count in (10, 100):
        for model in ("resnet", "vit"):
            lay_out(count)
            timer.certify(f"hub {model}, 10 and 100", f'kind = "hub"\nmodel = "../{model}"', f"hub ../{model}")
    for count in (30, 300):
        lay_out(count, "")
        recipe = (
            'kind = "recipe"\nbackbone = "dinov2"\nweights = "hf:facebook/dinov2-small"\ntrain = "head"\nflip = false'
        )
        timer.certify("frozen DINOv2, 30 and 300", f"{recipe}\nseeds = 1", "hub facebook/dinov2-small")
    for rate in (5, 50):
        lay_out(20 * rate)
        Service.arrivals.clear()
        credentials = '[credentials]\napi_key = { env = "KEY" }\napi_secret = { env = "KEY" }'
        name = "service with 300 ms of latency, 100 images at 5 a second and 1,000 at 50"
        timer.certify(
            name, f'kind = "facepp"\nendpoint = "http://127.0.0.1:{server.server_port}"\nrate = {rate}\n{credentials}'
        )
        times = numpy.sort(Service.arrivals)
        busiest = (numpy.searchsorted(times, times + 1) - numpy.arange(len(times))).max()
        held = (len(times) - 1) / (times[-1] - times[0]) / rate
        timer.rows[f"`certify`, {name}"][-1] += f"; {held:.0%} of the rate, at most {busiest} in any second"


def main() -> None:
    works: dict[str, Callable[[Timer, Path], None]] = {"scale": scale, "kinds": kinds}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="+", choices=list(works))
    parser.add_argument("--data", type=Path, required=True, help="the folder with faces/")
    parser.add_argument("--program", type=Path, default=ROOT / "target/release/fer-audit")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        faces = Path(scratch) / "faces"
        subprocess.run(["bash", arguments.data / "faces/unpack", faces], check=True, stdout=subprocess.DEVNULL)
        for work in arguments.work:
            timer = Timer(arguments.program.resolve(), Path(scratch))
            works[work](timer, faces)
            print("\n".join(f"| {name} | {' | '.join(cells)} |" for name, cells in timer.rows.items()), flush=True)


if __name__ == "__main__":
    main()
