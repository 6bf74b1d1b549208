"""Writes near copies of real pictures with Pillow, and prints each one's source and how it was made."""

import csv
import json
import pathlib
import random

from PIL import Image, ImageOps

random.seed(5)
folder = pathlib.Path("planted/neutral")
folder.mkdir(parents=True)
sources = []
for corpus, table, count in (
    ("fer2013", "fer2013-test", 800),
    ("facial_expressions", None, 500),
    ("cmu-faces", None, 240),
    ("london", None, 60),
):
    with open(f"tables/{table or corpus}.csv", newline="") as file:
        sources += [f"{corpus}/{row['path']}" for row in random.sample(list(csv.DictReader(file)), count)]

planted = {}
for number, source in enumerate(sources):
    image = Image.open(f"data/{source}").convert("RGB")
    ways = random.choice([["rescaled"], ["recompressed"], ["mirrored"], ["rescaled", "recompressed", "mirrored"]])
    if "rescaled" in ways:
        factor = max(random.choice([0.5, 0.75, 1.5, 2]), 32 / min(image.size))
        method = random.choice([Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS])
        image = image.resize((round(image.width * factor) + 1, round(image.height * factor) + 1), method)
    if "mirrored" in ways:
        image = ImageOps.mirror(image)
    path = folder / f"{number}.{'jpg' if 'recompressed' in ways else 'bmp'}"
    image.save(path, quality=random.randint(50, 90))
    planted[path.as_posix()] = [source, "+".join(ways)]
print(json.dumps(planted))
