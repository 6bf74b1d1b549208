"""Writes near copies of real pictures with Pillow, and prints each one's source and how it was made."""

import csv
import json
import pathlib
import random

from PIL import Image, ImageEnhance, ImageOps

SMOOTH = [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC]
FILLS = ["black", "white"]


def resaved(image):
    if random.random() < 0.5:
        factor = max(random.choice([0.5, 0.75, 1.5]), 32 / min(image.size))
        size = (round(image.width * factor) + 1, round(image.height * factor) + 1)
        return image.resize(size, random.choice([*SMOOTH, Image.Resampling.LANCZOS]))
    return ImageOps.mirror(image)


def tilted(image, degrees, method, fill="black"):
    return image.rotate(random.choice([-degrees, degrees]), method, fillcolor=fill)


def cropped(image, shares):
    left, top, right, bottom = (round(share * size) for share, size in zip(shares, image.size * 2, strict=True))
    part = image.crop((left, top, image.width - right, image.height - bottom))
    return random.choice([part, part.resize(image.size, random.choice(SMOOTH))])


def covered(image):
    left, top = (round(random.uniform(0.2, 0.6) * size) for size in image.size)
    image.paste("grey", (left, top, left + image.width // 5, top + image.height // 5))
    return image


WAYS = {
    "rescaled, recompressed or mirrored": resaved,
    "20% brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "30% more contrast": lambda image: ImageEnhance.Contrast(image).enhance(1.3),
    "tilted 5 degrees, by nearest pixels": lambda image: tilted(image, 5, Image.Resampling.NEAREST),
    "tilted 5 degrees, smoothly": lambda image: tilted(image, 5, random.choice(SMOOTH), random.choice(FILLS)),
    "cropped by 6% at one side": lambda image: cropped(image, random.sample([0.06, 0, 0, 0], 4)),
    "cropped by 3% at each side": lambda image: cropped(image, [0.03] * 4),
    "cropped by 6% at each side": lambda image: cropped(image, [0.06] * 4),
    "beyond: tilted 10 degrees": lambda image: tilted(image, 10, random.choice(SMOOTH)),
    "beyond: tilted 20 degrees": lambda image: tilted(image, 20, random.choice(SMOOTH)),
    "beyond: cropped by 12% at each side": lambda image: cropped(image, [0.12] * 4),
    "beyond: partly covered": covered,
}

random.seed(5)
folder = pathlib.Path("planted/neutral")
folder.mkdir(parents=True)
sources = []
for corpus, table, count in (
    ("fer2013", "fer2013-test", 1296),
    ("facial_expressions", None, 780),
    ("cmu-faces", None, 252),
    ("london", None, 72),
):
    with open(f"tables/{table or corpus}.csv", newline="") as file:
        sources += [f"{corpus}/{row['path']}" for row in random.sample(list(csv.DictReader(file)), count)]

planted = {}
for number, source in enumerate(sources):
    way = list(WAYS)[number % len(WAYS)]
    image = WAYS[way](Image.open(f"data/{source}").convert("RGB"))
    path = folder / f"{number}.{random.choice(['jpg', 'bmp'])}"
    image.save(path, quality=random.randint(50, 90))
    planted[path.as_posix()] = [source, way]
print(json.dumps(planted))
