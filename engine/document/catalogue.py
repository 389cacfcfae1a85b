"""Lists what a person can start from: the layer types and the templates."""

import json
from importlib import resources
from typing import Any

from engine.layers.standard import LAYER_TYPES

FAMILIES = (
    "Input",
    "Dense",
    "Convolution",
    "Pooling",
    "Activation",
    "Normalization",
    "Regularization",
    "Table",
    "Sequence",
    "Merge",
    "Shape",
    "Resizing",
    "Arithmetic",
    "Loss",
)
TEMPLATES = {
    "table-resnet": ("Table ResNet", "Learns a curve for each number and a vector for each category."),
    "table-periodic": ("Periodic embeddings", "Describes each number of a row by learnt waves."),
    "table-mlp": ("Table network", "Two hidden layers for rows of numbers and categories."),
    "small-cnn": ("Small CNN", "Two convolutions and a dense head, for small images such as digits."),
    "photo-cnn": ("Photo CNN", "Six convolutions that learn from a few thousand photographs in minutes."),
    "resnet-20": ("ResNet-20", "A residual network for images of about 32×32."),
    "resnet-18": ("ResNet-18", "The usual residual network for photographs, with torchvision's names."),
    "mobilenet": ("MobileNet", "A light network for images, built from depthwise convolutions."),
    "vision-transformer": (
        "Vision transformer",
        "Cuts an image into patches, and lets them attend to one another.",
    ),
    "picture-and-table": ("Image and table", "Learns from an image together with the rest of its row."),
    "audio-cnn": ("Sound CNN", "Finds patterns in a spectrogram, wherever in the clip they are."),
    "audio-and-table": ("Sound and table", "Learns from a clip together with the rest of its row."),
    "u-net": ("U-Net", "Gives a class for every pixel. The image's sides must be multiples of 4."),
    "detector": ("Detector", "Finds a box for each object. The image's sides must be multiples of 32."),
    "autoencoder": ("Autoencoder", "Squeezes each row through a short code, and learns to restore it."),
    "text-average": (
        "Text average",
        "Averages a vector for each word. Quick, and hard to beat on short texts.",
    ),
    "text-cnn": ("Text CNN", "Finds phrases of three and of five words."),
    "text-transformer": ("Text transformer", "Lets the words of a text attend to one another."),
    "gpt": ("Small GPT", "Learns to write, by predicting each next token of a text."),
    "forecaster": (
        "Forecaster",
        "Reads a series' history and what is known ahead, and gives each step to come with a band.",
    ),
    "lstm-forecaster": ("LSTM forecaster", "Reads a window of a time series, and predicts what follows."),
    "temporal-cnn": ("Temporal CNN", "Forecasts a time series with causal, dilated convolutions."),
    "vae": (
        "Variational autoencoder",
        "Learns a smooth code for each row, with no labels. Its task is Reconstruction.",
    ),
    "contrastive": ("Contrastive embeddings", "Learns vectors that lie close for rows of one class."),
    "siamese": ("Siamese pair", "Compares two samples through one shared encoder."),
}
TEMPLATE_GROUPS = {
    "Predict from a table": ("table-resnet", "table-periodic", "table-mlp", "picture-and-table"),
    "Classify images": (
        "small-cnn",
        "photo-cnn",
        "resnet-20",
        "resnet-18",
        "mobilenet",
        "vision-transformer",
    ),
    "Find objects": ("detector",),
    "Classify sound": ("audio-cnn", "audio-and-table"),
    "Classify text": ("text-average", "text-cnn", "text-transformer"),
    "Write text": ("gpt",),
    "Forecast a series": ("forecaster", "lstm-forecaster", "temporal-cnn"),
    "Segment, reconstruct or compare": ("u-net", "autoencoder", "siamese"),
    "Learn embeddings": ("vae", "contrastive"),
}


def catalogue() -> list[dict[str, Any]]:
    """Returns the description of each type of layer, in the order of the palette."""
    return [
        kind.describe() for kind in sorted(LAYER_TYPES.values(), key=lambda kind: FAMILIES.index(kind.family))
    ]


def template_graph(name: str) -> dict[str, Any]:
    return dict(json.loads((resources.files("engine.document") / "templates" / f"{name}.json").read_bytes()))


def templates() -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "title": TEMPLATES[name][0],
            "description": TEMPLATES[name][1],
            "group": group,
            "graph": template_graph(name),
        }
        for group, names in TEMPLATE_GROUPS.items()
        for name in names
    ]
