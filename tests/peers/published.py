"""PyTorch's side of published.rs. Each command works in the current folder and prints JSON."""

import json
import pathlib
import sys

import numpy
import timm
import torch
from onnx import TensorProto, helper, numpy_helper, save_model
from PIL import Image
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from transformers import AutoImageProcessor, AutoModel, AutoModelForImageClassification

CLASSES = ["anger", "disgust", "fear", "happiness", "sadness", "surprise", "neutral"]
torch.set_grad_enabled(False)


def features(name):
    processor, grey = AutoImageProcessor.from_pretrained(name), load_file("faces.safetensors")["faces"][:, None] / 255
    mean, deviation = (torch.tensor(values).view(3, 1, 1) for values in (processor.image_mean, processor.image_std))
    more = {"interpolate_pos_encoding": True} if "vit" in name else {}
    model = AutoModel.from_pretrained(name).eval()
    return model((grey - mean) / deviation, **more).last_hidden_state[:, 0].flatten().tolist()


def pictures():
    """The test images that the workspace's manifests list, and others to learn from."""
    tests = [
        (manifest.stem, json.loads(line)["path"])
        for manifest in sorted(pathlib.Path("manifests").iterdir())
        for line in manifest.read_text().splitlines()[1:]
    ]
    return tests, sorted(pathlib.Path("data/fer2013/train").rglob("*.jpg"))


def finish(head, trunk, prepare, lessons):
    """Fits the head on FER-2013, and returns its class for each test image, from Pillow's own decoding."""
    tests, paths = pictures()
    paths = paths[:: len(paths) // lessons]

    def run(paths):
        batches = (paths[first : first + 8] for first in range(0, len(paths), 8))
        return torch.cat([trunk(prepare([Image.open(path).convert("RGB") for path in batch])) for batch in batches])

    labels = [next(n for n, name in enumerate(CLASSES) if name[:3] == path.parent.name[:3]) for path in paths]
    fit = LogisticRegression(max_iter=2000).fit(run(paths), labels)
    head.weight.copy_(torch.tensor(fit.coef_))
    head.bias.copy_(torch.tensor(fit.intercept_))
    chosen = head(run([f"data/{corpus}/{path}" for corpus, path in tests])).argmax(1)
    return {f"{corpus},{path}": CLASSES[index] for (corpus, path), index in zip(tests, chosen, strict=True)}


def onnx():
    model, config = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=7).eval(), timm.data
    mean, deviation = (255 * torch.tensor(v) for v in (config.IMAGENET_DEFAULT_MEAN, config.IMAGENET_DEFAULT_STD))

    def prepare(batch):
        pixels = numpy.stack([picture.resize((112, 112), Image.Resampling.BILINEAR) for picture in batch])
        return ((torch.from_numpy(pixels) - mean) / deviation).permute(0, 3, 1, 2)

    answers = finish(model.fc, lambda batch: model.forward_head(model.forward_features(batch), True), prepare, 700)
    torch.onnx.export(model, (torch.zeros(1, 3, 112, 112),), "model.onnx", verbose=False)
    return answers


def external(chosen):
    """Saves a model that always gives one class, with each tensor in a file of its own beside it."""
    bias = numpy.eye(len(CLASSES), dtype=numpy.float32)[CLASSES.index(chosen)]
    tensors = {"weights": numpy.zeros((3 * 8 * 8, len(CLASSES)), numpy.float32), "bias": bias}
    graph = helper.make_graph(
        [helper.make_node("Flatten", ["image"], ["flat"]), helper.make_node("Gemm", ["flat", *tensors], ["logits"])],
        "constant",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 8, 8])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, len(CLASSES)])],
        [numpy_helper.from_array(values, name) for name, values in tensors.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    for name in tensors:
        pathlib.Path(name).unlink(missing_ok=True)
    save_model(model, "model.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)


def hub(name, side):
    """At a smaller side than it was trained at, if one is given, so that many faces can be compared."""
    more = {"id2label": dict(enumerate(CLASSES)), "ignore_mismatched_sizes": True}
    model = AutoModelForImageClassification.from_pretrained(name, **more).eval()
    processor = AutoImageProcessor.from_pretrained(name, backend="pil")
    if "vit" in name:
        positions = model.vit.embeddings.interpolate_pos_encoding(torch.zeros(1, 1, 768), int(side), int(side))
        state = model.state_dict() | {"vit.embeddings.position_embeddings": positions}
        model.config.image_size, processor.size = int(side), {"height": int(side), "width": int(side)}
        model = AutoModelForImageClassification.from_config(model.config).eval()
        model.load_state_dict(state)
        head, trunk = model.classifier, lambda batch: model.vit(batch).last_hidden_state[:, 0]
    else:
        processor.size = {"shortest_edge": int(side)}
        head, trunk = model.classifier[1], lambda batch: model.resnet(batch).pooler_output.flatten(1)
    model.save_pretrained("classifier")
    processor.save_pretrained("classifier")
    processor = AutoImageProcessor.from_pretrained("classifier", backend="pil")
    answers = finish(head, trunk, lambda batch: processor(batch, return_tensors="pt").pixel_values, 200)
    model.save_pretrained("classifier")
    return answers


def resized(sizes):
    """The picture through each of Pillow's filters, at each size."""
    picture, kinds = Image.open("picture.png"), Image.Resampling
    filters = (kinds.NEAREST, kinds.BILINEAR, kinds.BICUBIC, kinds.LANCZOS)
    return [[list(picture.resize(size, kind).tobytes()) for kind in filters] for size in json.loads(sizes)]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
