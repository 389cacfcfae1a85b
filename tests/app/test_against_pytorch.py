"""Whole roads over HTTP, checked against PyTorch and on real data."""

import csv
import gzip
from collections import OrderedDict

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.datasets import load_digits
from torch import nn

from tests.support.data import FASHION_MNIST, assert_within, chain, example_model, layer, npz, shared_file


def small_cnn():
    graph = chain(
        layer("image", "Input", shape=[1, 8, 8]),
        layer("conv", "Conv2d", out_channels=5, kernel_size=3, padding=1),
        layer("norm", "BatchNorm2d"),
        layer("relu", "ReLU"),
        layer("pool", "MaxPool2d", kernel_size=2),
        layer("flat", "Flatten"),
        layer("head", "Linear", out_features=10),
    )
    modules = [
        nn.Conv2d(1, 5, 3, padding=1),
        nn.BatchNorm2d(5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(80, 10),
    ]
    return graph, named_like(graph, modules)


def fashion_cnn():
    graph = example_model("cnn")
    first = [nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return graph, named_like(
        graph, [*first, *second, nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10)]
    )


def named_like(graph, modules):
    return nn.Sequential(
        OrderedDict(zip((each["name"] for each in graph["layers"][1:]), modules, strict=True))
    )


def compare_download(api, job, name, network, images):
    api.patch(f"/checkpoints/{job['last_checkpoint_id']}", {"name": name})
    network.load_state_dict(safetensors.torch.load(api.download(name)), strict=True)
    batch = torch.tensor((images - images.mean()) / images.std(), dtype=torch.float32)[:, None]
    ours = api.predict(name, tensors={"image": batch.tolist()})["outputs"]["head"]
    return assert_within(ours, network.eval()(batch).detach(), 1e-4)


def test_a_named_download_loads_in_pytorch_and_gives_the_same_outputs(api, digits):
    graph, network = small_cnn()
    job = api.train(api.model(graph), digits, "label", epochs=2)
    print(f"outputs differ by {compare_download(api, job, 'digits', network, load_digits().images[:37]):.1e}")


@pytest.mark.parametrize(
    "loss", [{}, {"weight": "balanced", "label_smoothing": 0.1}], ids=["plain", "balanced"]
)
def test_five_sgd_steps_from_uploaded_weights_with_a_short_last_batch(api, loss):
    torch.manual_seed(0)
    graph, network = small_cnn()
    x, y = torch.randn(4 * 16 + 7, 1, 8, 8), torch.arange(4 * 16 + 7) % 13 % 10
    model = api.model(graph)
    start = api.checkpoint(model, {name: value.numpy() for name, value in network.state_dict().items()})
    sgd = {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01}
    job = api.train(
        model,
        api.dataset(npz(x=x.numpy(), y=y.numpy())),
        "y",
        {"validation": 0, "normalize": False},
        epochs=1,
        batch_size=16,
        shuffle=False,
        optimizer={"type": "SGD", **sgd},
        loss=loss,
        init_from={"checkpoint": start["id"]},
    )
    assert job["step"] == 5

    criterion = (
        nn.CrossEntropyLoss(len(y) / (10 * y.bincount()), label_smoothing=0.1)
        if loss
        else nn.CrossEntropyLoss()
    )
    optimizer = torch.optim.SGD(network.parameters(), **sgd)
    for inputs, targets in zip(x.split(16), y.split(16), strict=True):
        optimizer.zero_grad()
        criterion(network(inputs), targets).backward()
        optimizer.step()
    ours = api.weights(job["last_checkpoint_id"])
    worst = max(assert_within(ours[name], theirs, 1e-3) for name, theirs in network.state_dict().items())
    print(f"weights differ by {worst:.1e}")


def test_penguins_as_they_stand(api):
    path = shared_file("penguins.csv")
    data = {"dataset_id": api.dataset(path)["id"], "target": "species"}
    job = api.finish(
        api.create("/jobs", {"model_id": api.model(example_model("table"))["id"], "data": data, "epochs": 30})
    )
    accuracy = api.metrics(job)[-1]["val_accuracy"]
    print(f"validation accuracy {accuracy:.3f}")
    assert accuracy >= 0.95
    with path.open() as file:
        rows = list(csv.DictReader(file))
    rows = [rows[0], rows[200], rows[-1]]
    species = [row.pop("species") for row in rows]
    predictions = api.predict(job["best_checkpoint_id"], rows=rows)["predictions"]
    assert [prediction["label"] for prediction in predictions] == species == ["Adelie", "Gentoo", "Chinstrap"]


@pytest.mark.full
def test_fashion_mnist_from_its_four_files(api):
    if not FASHION_MNIST.is_dir():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    dataset = api.dataset(*FASHION_MNIST.glob("*-ubyte.gz"))
    assert dataset["splits"] == {"train": 60_000, "test": 10_000}
    graph, network = fashion_cnn()
    job = api.submit(
        api.model(graph), dataset, "label", epochs=3, batch_size=128, optimizer={"type": "Adam", "lr": 1e-3}
    )
    job = api.finish(job, seconds=1800)
    assert job["backend"] == "cpu"
    result = api.evaluate(job["last_checkpoint_id"], dataset)
    assert result["rows"] == 10_000
    pixels = gzip.decompress((FASHION_MNIST / "t10k-images-idx3-ubyte.gz").read_bytes())
    images = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28)[:100]
    difference = compare_download(api, job, "fashion", network, images)
    print(f"test accuracy {result['metrics']['accuracy']:.4f}, outputs differ by {difference:.1e}, ", end="")
    print(f"{job['samples_per_second']:,.0f} samples a second")
    assert result["metrics"]["accuracy"] >= 0.89
