"""Offers real datasets to start with: small ones from scikit-learn, and classics that are downloaded."""

import tarfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from app.data.dataset import Column, Dataset
from app.data.downloads import Download, fetch
from app.data.readers import read_files
from app.data.tables import TableOptions
from app.data.uploads import ReportProgress, progress_stage
from app.errors import NotFound
from engine.errors import suggest

_FASHION = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"
_MNIST = "https://storage.googleapis.com/cvdf-datasets/mnist"
_CIFAR_SHAPE = (3, 32, 32)
_CIFAR_BATCHES = {"train": [f"data_batch_{number}.bin" for number in range(1, 6)], "test": ["test_batch.bin"]}


@dataclass(frozen=True)
class Sample:
    name: str
    title: str
    description: str
    target: str
    template: str
    downloads: tuple[Download, ...] = ()
    classes: tuple[str, ...] = ()
    """Names the classes where the files give only their numbers."""

    @property
    def download_bytes(self) -> int | None:
        return sum(file.size for file in self.downloads) or None


def _idx_files(site: str, *files: tuple[int, str], sum_is_of_content: bool = False) -> tuple[Download, ...]:
    names = ("train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1")
    return tuple(
        Download(f"{site}/{name}-ubyte.gz", size, sha256, sum_is_of_content)
        for name, (size, sha256) in zip(names, files, strict=True)
    )


SAMPLES = (
    Sample(
        name="digits",
        title="Handwritten digits",
        description="1,797 images of the digits 0 to 9, each 8×8 with grey levels from 0 to 16.",
        target="label",
        template="small-cnn",
    ),
    Sample(
        name="wine",
        title="Wine",
        description="13 chemical measurements of 178 Italian wines from three cultivars.",
        target="cultivar",
        template="table-mlp",
    ),
    Sample(
        name="diabetes",
        title="Diabetes",
        description="10 measurements of 442 patients, and how far the disease had progressed a year later.",
        target="progression",
        template="table-mlp",
    ),
    Sample(
        name="fashion-mnist",
        title="Fashion-MNIST",
        description="70,000 grey 28×28 images of clothes, shoes and bags in 10 classes, from Zalando.",
        target="label",
        template="small-cnn",
        downloads=_idx_files(
            _FASHION,
            (26_421_880, "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888"),
            (29_515, "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9"),
            (4_422_102, "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b"),
            (5_148, "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"),
            sum_is_of_content=True,
        ),
        classes=(
            *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
            *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
        ),
    ),
    Sample(
        name="mnist",
        title="MNIST",
        description="70,000 grey 28×28 images of handwritten digits.",
        target="label",
        template="small-cnn",
        downloads=_idx_files(
            _MNIST,
            (9_912_422, "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"),
            (28_881, "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"),
            (1_648_877, "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"),
            (4_542, "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"),
        ),
    ),
    Sample(
        name="cifar-10",
        title="CIFAR-10",
        description="60,000 colour 32×32 photos of animals and vehicles in 10 classes, from Alex Krizhevsky.",
        target="label",
        template="resnet-20",
        downloads=(
            # The better known archive for Python holds pickles.
            Download(
                "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
                170_052_171,
                "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
            ),
        ),
    ),
)


def find_sample(name: str) -> Sample:
    by_name = {sample.name: sample for sample in SAMPLES}
    if name not in by_name:
        raise NotFound(f"There is no sample `{name}`. {suggest(name, by_name)}")
    return by_name[name]


@dataclass(frozen=True)
class SampleSource:
    sample: Sample
    local: Path
    """A person without a connection puts the files here, in a folder for each sample."""

    def read(self, folder: Path, scratch: Path, progress: ReportProgress) -> Dataset:
        sample = self.sample
        if not sample.downloads:
            return _read_shipped(sample)
        files = fetch(sample.downloads, self.local / sample.name, scratch, progress_stage(progress, 0, 0.9))
        if sample.name == "cifar-10":
            return _read_cifar(files[0].path)
        dataset = read_files(files, TableOptions.model_construct(), scratch, progress_stage(progress, 0.9, 1))
        label = replace(dataset["label"], labels=sample.classes or dataset["label"].labels)
        return replace(dataset, columns=[dataset["image"], label])


def _read_shipped(sample: Sample) -> Dataset:
    from sklearn import datasets  # Takes a second and 100 MB, so only the importing process loads it.

    options = {"scaled": False} if sample.name == "diabetes" else {}
    source = getattr(datasets, f"load_{sample.name}")(**options)
    if "images" in source:
        features = [Column("image", "image", source.images.astype(np.uint8)[:, np.newaxis])]
    else:
        named = zip(source.feature_names, source.data.T, strict=True)
        features = [Column(name, "number", values) for name, values in named]
    if "target_names" not in source:
        return Dataset([*features, Column(sample.target, "number", source.target)])
    classes = tuple(str(name) for name in source.target_names)
    return Dataset([*features, Column(sample.target, "category", source.target.astype(np.int32), classes)])


def _read_cifar(path: Path) -> Dataset:
    """Reads CIFAR-10, whose records are a byte for the class and then the red, green and blue planes."""
    with tarfile.open(path, "r|gz") as archive:
        files = {
            member.name.rpartition("/")[2]: stream.read()
            for member in archive
            if (stream := archive.extractfile(member))
        }
    record = np.dtype([("label", np.uint8), ("pixels", np.uint8, _CIFAR_SHAPE)])
    splits = {
        split: sum(len(files[name]) for name in names) // record.itemsize
        for split, names in _CIFAR_BATCHES.items()
    }
    records = np.frombuffer(
        b"".join(files.pop(name) for names in _CIFAR_BATCHES.values() for name in names), record
    )
    classes = tuple(files["batches.meta.txt"].decode().split())
    label = Column("label", "category", records["label"].astype(np.int32), classes)
    return Dataset([Column("image", "image", records["pixels"]), label], splits)
