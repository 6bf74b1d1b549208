"""PyTorch's side of networks.rs. Each command works in the current folder and prints JSON."""

import json
import pickle
import re
import sys

import timm
import torch
import torchvision
from facenet_pytorch import InceptionResnetV1
from safetensors.torch import load_file, save_file

VGGFACE2_RGB = [131.0912, 103.8827, 91.4953]


class Inception(InceptionResnetV1):
    """With its classifier under the name that the other networks use, and no dropout."""

    def __init__(self):
        super().__init__(classify=True, num_classes=7, dropout_prob=0)
        self.fc, self.logits = self.logits, torch.nn.Identity()

    def forward(self, faces):
        return self.fc(super().forward(faces))


def caffe_resnet50():
    model = torchvision.models.resnet50()
    model.maxpool = torch.nn.MaxPool2d(3, 2, ceil_mode=True)
    for stage in (model.layer2, model.layer3, model.layer4):
        stage[0].conv1.stride, stage[0].conv2.stride = (2, 2), (1, 1)
    model.conv1.weight.data /= 20
    return model


def build(name):
    if name in ("resnet18", "resnet50"):
        return timm.create_model(f"{name}.a1_in1k", pretrained=True)
    torch.manual_seed(0)
    model = Inception() if name == "inception" else caffe_resnet50()
    for module in model.modules():
        if isinstance(module, torch.nn.Conv2d | torch.nn.Linear) and name == "inception":
            module.weight.data *= 4
        if isinstance(module, torch.nn.BatchNorm2d | torch.nn.BatchNorm1d):
            module.weight.data.uniform_(0.3, 0.7)
            module.bias.data.uniform_(-0.2, 0.2)
            module.running_mean.uniform_(-0.2, 0.2)
            module.running_var.uniform_(0.5, 1.5)
    return model


def scaled(name, file, dtype):
    grey = load_file(file)["faces"].to(dtype)[:, None]
    if "vggface2" in name:
        mean, deviation = VGGFACE2_RGB if name.endswith("dag") else VGGFACE2_RGB[::-1], [1.0] * 3
    elif name == "inception":
        mean, deviation = [127.5] * 3, [128.0] * 3
    else:
        mean, deviation = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]
    return (grey - torch.tensor(mean, dtype=dtype).view(3, 1, 1)) / torch.tensor(deviation, dtype=dtype).view(3, 1, 1)


def dag_name(key):
    parts = {"1": "1x1_reduce", "2": "3x3", "3": "1x1_increase"}
    key = re.sub(r"^layer(\d)\.(\d)\.", lambda found: f"conv{int(found[1]) + 1}_{int(found[2]) + 1}_", key)
    key = re.sub(r"_(conv|bn)(\d)\.", lambda found: f"_{parts[found[2]]}{'_bn' if found[1] == 'bn' else ''}.", key)
    key = key.replace("downsample.0", "1x1_proj").replace("downsample.1", "1x1_proj_bn")
    for old, new in (("conv1.", "conv1_7x7_s2."), ("bn1.", "conv1_7x7_s2_bn."), ("fc.", "classifier.")):
        key = new + key[len(old) :] if key.startswith(old) else key
    return key


def save(name):
    state = {dag_name(key) if name.endswith("dag") else key: value for key, value in build(name).state_dict().items()}
    save_file(state, "weights.safetensors")
    # Published files hold tensors whose strides are in neither C nor Fortran order.
    odd = {
        key: value.permute(2, 3, 1, 0).contiguous().permute(3, 2, 0, 1) if value.dim() == 4 else value
        for key, value in state.items()
    }
    torch.save(odd, "legacy", _use_new_zipfile_serialization=False)
    torch.save({"epoch": 3, "state_dict": {f"module.{key}": value for key, value in odd.items()}}, "zip")
    protocols = (0, 2, 4, 5) if name == "resnet18" else (2,)
    for protocol in protocols:
        with open(f"numpy-{protocol}", "wb") as file:
            pickle.dump({key: value.numpy().copy("F") for key, value in state.items()}, file, protocol)
    return ["legacy", "zip", *(f"numpy-{protocol}" for protocol in protocols)]


def features(name):
    model = build(name).eval()
    model.fc = torch.nn.Identity()
    with torch.no_grad():
        return model(scaled(name, "faces.safetensors", torch.float32)).flatten().tolist()


def gradients(name, batches):
    model = build(name).train()
    model.fc = torch.nn.Linear(model.fc.in_features, 7)
    keys = [key for key, _ in model.named_parameters()]
    running = [key for key in model.state_dict() if "running" in key]

    def step(dtype, batch):
        model.to(dtype).load_state_dict(load_file("start.safetensors"))
        faces = scaled(name, f"faces-{batch}.safetensors", dtype)
        loss = torch.nn.functional.cross_entropy(model(faces), torch.arange(len(faces)) % 7)
        return dict(zip(keys, torch.autograd.grad(loss, list(model.parameters())), strict=True))

    def error(found, wanted, names):
        found, wanted = (torch.cat([tensors[key].double().flatten() for key in names]) for tensors in (found, wanted))
        return float((found - wanted).norm() / wanted.norm())

    errors = []
    for batch in range(int(batches)):
        ours, theirs, exact = (
            load_file(f"ours-{batch}.safetensors"),
            step(torch.float32, batch),
            step(torch.float64, batch),
        )
        errors.append([error(ours, exact, keys), error(theirs, exact, keys), error(ours, model.state_dict(), running)])
    return dict(zip(("ours", "pytorch", "running_statistics"), torch.tensor(errors).mean(0).tolist(), strict=True))


if __name__ == "__main__":
    print(json.dumps({"save": save, "features": features, "gradients": gradients}[sys.argv[1]](*sys.argv[2:])))
