"""Prints the largest difference between an audit's metrics and scikit-learn's for the same predictions."""

import collections
import csv
import json
import pathlib
import statistics
import sys

from sklearn import metrics

audit = pathlib.Path(sys.argv[1])
runs = collections.defaultdict(lambda: collections.defaultdict(list))
with open(audit / "predictions.csv", newline="") as file:
    for row in csv.DictReader(file):
        runs[row["sources"], row["corpus"]][row["seed"]].append((row["label"], row["predicted"]))


def scores(pairs):
    labels, predicted = zip(*pairs, strict=True)
    over = {"labels": sorted(set(labels)), "zero_division": 0}
    return {
        "accuracy": metrics.accuracy_score(labels, predicted),
        "weighted_f1": metrics.f1_score(labels, predicted, average="weighted", **over),
        "macro_f1": metrics.f1_score(labels, predicted, average="macro", **over),
        "balanced_accuracy": metrics.recall_score(labels, predicted, average="macro", **over),
    }


differences = []
for cell in json.loads((audit / "report.json").read_text())["cells"]:
    seeds = [scores(pairs) for pairs in runs["+".join(cell["sources"]), cell["target"]].values()]
    differences += [abs(cell[name] - statistics.mean(seed[name] for seed in seeds)) for name in seeds[0]]
print(max(differences))
