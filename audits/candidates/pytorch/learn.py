"""A learner for fer-audit: it trains on the images that it is handed, and then answers for others."""

import copy
import csv
import json
import sys

import numpy
import torch
from PIL import Image
from torch import nn

CLASSES = ["anger", "disgust", "fear", "happiness", "sadness", "surprise", "neutral"]


def faces(paths: list[str]) -> torch.Tensor:
    pixels = numpy.stack([numpy.asarray(Image.open(path).convert("L")) for path in paths])
    return torch.from_numpy(pixels)[:, None] / 127.5 - 1


def table(path: str) -> tuple[torch.Tensor, torch.Tensor]:
    with open(path, newline="") as file:
        rows = list(csv.DictReader(file))
    return faces([row["image"] for row in rows]), torch.tensor([CLASSES.index(row["label"]) for row in rows])


def block(before: int, after: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, 3, stride=2, padding=1), nn.BatchNorm2d(after), nn.ReLU())


lesson = json.loads(input())
torch.manual_seed(lesson["seed"])
(images, labels), (held_images, held_labels) = table(lesson["train"]), table(lesson["validation"])
model = nn.Sequential(block(1, 16), block(16, 32), block(32, 64), nn.Flatten(), nn.Linear(64 * 4 * 4, len(CLASSES)))
optimiser = torch.optim.AdamW(model.parameters(), lr=2e-3)
best, best_accuracy = model, -1.0
for _ in range(4):
    model.train()
    for batch in torch.randperm(len(labels)).tensor_split(len(labels) // 64 + 1):
        optimiser.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(model(images[batch]), labels[batch]))
        optimiser.step()
    with torch.no_grad():
        accuracy = float((model.eval()(held_images).argmax(1) == held_labels).float().mean())
    if accuracy > best_accuracy:
        best, best_accuracy = copy.deepcopy(model), accuracy

print(json.dumps({"ready": True}))
for line in sys.stdin:
    request = json.loads(line)
    with torch.no_grad():
        scores = best(faces([request["image"]])).softmax(1)[0].tolist()
    print(json.dumps({"id": request["id"], "scores": dict(zip(CLASSES, scores, strict=True))}))
