"""Prints the leave-one-out table of objectives and frozen backbones in docs/measurements.md."""

import argparse
import csv
import json
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OBJECTIVES = ["erm", "entropy-regularisation", "coral", "dann", "group-dro", "mixup"]
TUNED = {"backbone": "resnet18", "weights": "hf:timm/resnet18.a1_in1k", "size": 64, "epochs": 3, "learning_rate": 0.03}
FROZEN = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "dinov2": "facebook/dinov2-small",
    "vit": "google/vit-base-patch16-224",
}
RECIPES: dict[str, dict[str, object]] = {name: {**TUNED, "objective": name} for name in OBJECTIVES} | {
    name: {"backbone": name, "weights": f"hf:{model}", "size": 112, "train": "head", "flip": False}
    for name, model in FROZEN.items()
}


def lay_out(data: Path, work: Path, detector: Path) -> None:
    """Keeps every fourth of FER-2013's training images, so that two cores can run it all within an hour."""
    subprocess.run(["bash", data / "faces/unpack", work], check=True, stdout=subprocess.DEVNULL)
    for number, image in enumerate(sorted((work / "data/fer2013/train").rglob("*.jpg"))):
        if number % 4:
            image.unlink()
    suite = work / "fer-audit.toml"
    suite.write_text(f"detector = {json.dumps(str(detector.resolve()))}\n{suite.read_text()}")


def row(program: Path, work: Path, name: str) -> str:
    keys = {"name": name, "kind": "recipe", "seeds": 3, "batch_size": 64, **RECIPES[name]}
    (work / f"{name}.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
    command = [str(program), "certify", "--candidate", f"{name}.toml", "--conditions", "leave-one-out"]
    if subprocess.run(command, cwd=work, stdout=subprocess.DEVNULL, check=False).returncode not in (0, 1, 3):
        raise SystemExit(f"{name} reached no verdict")
    right: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    with (work / "audits" / name / "predictions.csv").open(newline="") as file:
        for answer in csv.DictReader(file):
            right[answer["corpus"]][answer["seed"]].append(answer["label"] == answer["predicted"])
    columns = [[100 * statistics.fmean(seed) for seed in seeds.values()] for _, seeds in sorted(right.items())]
    columns.append([statistics.fmean(seed) for seed in zip(*columns, strict=True)])
    cells = [f"{statistics.fmean(column):.1f} ± {statistics.stdev(column):.1f}" for column in columns]
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RECIPES))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=ROOT / "target/methods", help="kept, so that a rerun resumes")
    parser.add_argument("--program", type=Path, default=ROOT / "target/release/fer-audit")
    arguments = parser.parse_args()
    if not arguments.work.exists():
        lay_out(arguments.data, arguments.work, next((ROOT / "target/peers").glob("facenet_pytorch-*.whl")))
    print("| method | cmu-faces | facial_expressions | fer2013 | london | mean |\n|---|--:|--:|--:|--:|--:|")
    for name in arguments.names:
        print(row(arguments.program.resolve(), arguments.work, name), flush=True)


if __name__ == "__main__":
    main()
