"""recipe.toml in PyTorch, on FER-2013's folders. Only the epochs are timed, with the faces already in memory."""

import json
import pathlib
import sys
import time

import numpy
import timm
import torch
from PIL import Image

CLASSES = ["angry", "disgust", "fear", "happy", "sad", "surprise", "neutral"]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MEAN = torch.tensor([123.675, 116.28, 103.53], device=DEVICE).view(3, 1, 1)
DEVIATION = torch.tensor([58.395, 57.12, 57.375], device=DEVICE).view(3, 1, 1)

Part = tuple[torch.Tensor, torch.Tensor]


def load(root: pathlib.Path, prefix: str) -> Part:
    paths = sorted(root.rglob(f"{prefix}_*.jpg"))
    faces = numpy.stack(
        [numpy.asarray(Image.open(path).convert("L").resize((64, 64), Image.Resampling.BILINEAR)) for path in paths]
    )
    labels = [CLASSES.index(path.parent.name) for path in paths]
    return torch.from_numpy(faces)[:, None].to(DEVICE), torch.tensor(labels, device=DEVICE)


def scores(model: torch.nn.Module, faces: torch.Tensor) -> torch.Tensor:
    logits: torch.Tensor = model(((faces - MEAN) / DEVIATION).contiguous(memory_format=torch.channels_last))
    return logits


def accuracy(model: torch.nn.Module, part: Part) -> float:
    model.eval()
    with torch.no_grad():
        predicted = torch.cat([scores(model, faces).argmax(1) for faces in torch.split(part[0], 64)])
    return float((predicted == part[1]).float().mean())


def main() -> None:
    (faces, labels), validation, test = (
        load(pathlib.Path(sys.argv[1]), name) for name in ("Training", "PublicTest", "PrivateTest")
    )
    torch.manual_seed(0)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=7)
    model.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9)
    losses, results, spent = [], [], 0.0
    for _ in range(4):
        start, total = time.perf_counter(), 0.0
        model.train()
        for rows in torch.split(torch.randperm(len(faces), device=DEVICE), 64):
            flip = torch.rand(len(rows), 1, 1, 1, device=DEVICE) < 0.5
            loss = torch.nn.functional.cross_entropy(
                scores(model, torch.where(flip, faces[rows].flip(3), faces[rows])), labels[rows]
            )
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            total += loss.item() * len(rows)
        chosen_by = accuracy(model, validation)
        spent += time.perf_counter() - start
        losses.append(total / len(faces))
        results.append((chosen_by, accuracy(model, test)))
    print(json.dumps({"accuracy": max(results)[1], "losses": losses, "seconds": spent}))


if __name__ == "__main__":
    main()
