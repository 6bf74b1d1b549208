"""Loads an exported fit by its own card alone, and prints the share of its answers that it repeats, by corpus."""

import csv
import json

import numpy
import timm
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file

card = json.loads(safe_open("fit.safetensors", "pt").metadata()["fer-audit"])
model = timm.create_model(card["backbone"], num_classes=len(card["classes"])).eval()
model.load_state_dict(load_file("fit.safetensors"))
with open("out/predictions.csv", newline="") as file:
    rows = [row for row in csv.DictReader(file) if row["sources"] == "+".join(card["sources"]) and row["seed"] == "0"]
size = (card["size"], card["size"])
faces = [
    Image.open(f"data/{row['corpus']}/{row['path']}").convert("L").resize(size, Image.Resampling.BILINEAR)
    for row in rows
]
mean, deviation = (torch.tensor(card[key]).view(3, 1, 1) for key in ("mean", "deviation"))
with torch.no_grad():
    chosen = model((torch.from_numpy(numpy.stack(faces))[:, None] - mean) / deviation).argmax(1)
same = {row["corpus"]: [] for row in rows}
for index, row in zip(chosen, rows, strict=True):
    same[row["corpus"]].append(card["classes"][index] == row["predicted"])
print(json.dumps({corpus: numpy.mean(values) for corpus, values in same.items()}))
