"""An `onnx-raw` file takes a waveform of any length, and hears it in the server's windows."""

import numpy as np
import pytest

from app.learning.features import AudioFeature
from app.learning.nested import nested_column
from tests.app.exporting.raw_parts import encoder_of, outputs_of, raw_file_of
from tests.app.exporting.test_downloads import csv_file
from tests.support.data import chain, layer
from tests.support.images import zipped
from tests.support.sounds import CALLS, call, cell_of, file_of, recording

CLIPS = [
    call("rise"),
    call("fall", seconds=0.003),
    np.zeros(900),
    np.zeros(9000),
    recording(2, {0: call("flat")}, noise=0.002) + 0.1,
    recording(2, {1.75: call("fall")}),
    recording(3, {}, noise=0.1),
    recording(
        6, {1: call("rise"), 1.4: call("flat") / 4, 2.5: call("fall") / 2, 4.5: call("rise")}, noise=0.002
    ),
]


def as_cell(clip):
    return cell_of(file_of(clip, subtype="FLOAT")) if len(clip) else None


def test_the_loudest_window_has_the_levels_of_the_server():
    feature = AudioFeature("clip", 8000, 20, 80, 33)
    encode = encoder_of(feature)
    for clip in [*CLIPS, np.zeros(0), recording(90, {85: call("rise")}, noise=0.002)]:
        expected = feature.encode(nested_column(feature.cell, [(as_cell(clip), "clip")], None), np.array([0]))
        np.testing.assert_allclose(encode(clip.astype(np.float32)), expected, atol=1e-4)


@pytest.fixture(scope="module")
def calls(api):
    kinds = [*CALLS] * 70
    files = {f"{n}.wav": file_of(call(kind, seed=n)) for n, kind in enumerate(kinds)}
    rows = [
        {"clip": f"{n}.wav", "age": n % 9, "kind": kinds[n + (n % 7 == 0) - 1], "pitch": n % 3 + n / 999}
        | {"rises": kind == "rise" or n % 8 == 0, "falls": kind == "fall"}
        for n, kind in enumerate(kinds)
    ]
    return api.dataset(zipped(files | dict([csv_file(rows)])))


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("kind", {}),
        ("rises", {"loss": {"type": "BCEWithLogitsLoss", "pos_weight": [2.0]}}),
        ("pitch", {}),
        (["rises", "falls"], {}),
    ],
    ids=str,
)
def test_a_long_clip_beside_a_table_gets_the_answer_of_the_server(api, calls, target, settings):
    graph = chain(
        layer("sound", "Input", shape=[1, 8, 32]),
        layer("flat", "Flatten"),
        layer("row", "Input"),
        layer("join", "Concat") | {"inputs": ["flat", "row"]},
        layer("head", "Linear", out_features="$outputs"),
    )
    data = {"inputs": {"sound": ["clip"], "row": ["age"]}, "validation": 0.5}
    ref, file = raw_file_of(api, graph, calls, target, data, epochs=3, optimizer={"lr": 0.02}, **settings)
    assert file.signature["inputs"][0]["sample_rate"] == 8000
    answers = api.predict(ref, rows=[{"clip": as_cell(clip), "age": 3} for clip in CLIPS])["predictions"]
    assert sum(window["weight"] > 0 for window in answers[-1]["windows"]) > 2
    for clip, expected in zip(CLIPS, answers, strict=True):
        found = outputs_of(file, clip=clip.astype(np.float32), age=np.array([3.0]))
        if "value" in found:
            assert found["value"] == pytest.approx([expected["value"]], abs=1e-4)
        else:
            shares = [expected["probabilities"][each] for each in file.signature["outputs"][0]["classes"]]
            np.testing.assert_allclose(found["probabilities"], [shares], atol=1e-4)
