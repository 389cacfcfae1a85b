"""What is installed for a machine's GPUs, and what is said of one that cannot be used.

The driver is a stand-in that only lists GPUs. CuPy and NVRTC 13 are the real ones.
"""

import ctypes
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from app.cluster.compatibility import survey
from app.cluster.discovery import with_devices
from app.cluster.messages import RayNode
from engine.backends.cuda import probe
from tests.engine.support.cuda_host import require_compilers
from tests.support.client import Client, job_body
from tests.support.data import blobs, linear_model, npz
from tests.support.server import ROOT, Server

VOLTA_REFUSED = (
    "The installed CUDA 13.0 cannot compile for `cuda:0` (Card 70, compute capability 7.0). "
    "Install Layersmith with the extra `cuda12`"
)


@pytest.fixture(scope="module")
def libcuda(tmp_path_factory):
    require_compilers()
    from cuda.pathfinder import find_nvidia_header_directory

    library = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    source, headers = Path(__file__).with_name("fake_driver.cpp"), find_nvidia_header_directory("cudart")
    subprocess.run(["g++", "-shared", "-fPIC", "-I", headers, source, "-o", library], check=True)
    return library


@pytest.fixture
def machine(libcuda, monkeypatch):
    """Gives a function that sets, by their architectures, the GPUs of this process and of its children."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libcuda.parent), prepend=os.pathsep)
    monkeypatch.setattr(probe, "_driver_library", lambda: ctypes.CDLL(libcuda))

    def equip(*architectures, cuda=13, status=0):
        monkeypatch.setenv("FAKE_DRIVER", " ".join(map(str, [cuda * 1000, status, *architectures])))
        probe.find_gpus.cache_clear()

    yield equip
    probe.find_gpus.cache_clear()


@pytest.mark.parametrize(
    ("architectures", "driver", "usable", "said"),
    [
        ([70, 90], {}, ["cuda:1"], re.escape(VOLTA_REFUSED)),
        ([61, 75, 61], {}, ["cuda:1"], r"for `cuda:0` \(.*6\.1\) and `cuda:2` \(.*extra `cuda12`"),
        ([37], {}, [], r"cannot compile.*needs compute capability 5\.0"),
        ([130], {}, [], "cannot compile.*a later version of Layersmith"),
        ([90], {"cuda": 12}, [], "too new for the driver.*extra `cuda12`"),
        ([90], {"cuda": 11}, [], "too new for the driver.*Update the NVIDIA driver"),
        ([90], {"status": 803}, [], "cuInit gave CUDA error 803.*nvidia-smi"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_named_with_the_remedy(machine, architectures, driver, usable, said):
    machine(*architectures, **driver)
    gpus = probe.find_gpus()
    assert [gpu.device for gpu in gpus.found] == usable
    assert re.search(said, gpus.problem)
    assert gpus.missing == ("" if usable else gpus.problem)


@pytest.mark.parametrize("architectures", [[], [75, 120]])
def test_neither_sound_gpus_nor_none_are_a_problem(machine, architectures):
    machine(*architectures)
    gpus = probe.find_gpus()
    assert ([gpu.name for gpu in gpus.found], gpus.problem) == ([f"Card {n}" for n in architectures], None)


def test_a_missing_or_broken_cupy_is_named(machine, monkeypatch):
    machine(90)
    monkeypatch.setitem(sys.modules, "cupy.cuda", None)
    assert re.search("CuPy or NVRTC does not load.*extra `cuda13`", probe.find_gpus().problem)
    machine(61)
    monkeypatch.setattr(probe, "find_spec", lambda name: None)
    assert re.search("CuPy is not installed.*extra `cuda12`", probe.find_gpus().problem)


def test_the_extras_range_is_that_of_the_locked_nvrtc():
    require_compilers()
    from cupy.cuda import nvrtc

    capabilities = [divmod(architecture, 10) for architecture in nvrtc.getSupportedArchs()]
    assert (min(capabilities), max(capabilities)) == (probe.MIN_CAPABILITY[13], probe.MAX_CAPABILITY)


def test_a_server_with_only_an_old_gpu_trains_on_the_cpu_and_says_why(machine, tmp_path):
    machine(70)
    with Server(tmp_path / "data") as server, Client(server.url) as api:
        model, dataset = api.model(linear_model()), api.dataset(npz(**blobs(60)))
        job = api.train(model, dataset, "y", epochs=1, device="auto")
        refusal = api.refusal("POST", "/jobs", job_body(model, dataset, "y", device="cuda"))
        health, (node,) = api.get("/health"), api.get("/nodes")["items"]
    assert job["backend"] == "cpu" and [device["name"] for device in health["devices"]] == ["cpu"]
    for text in (server.log, str(job["warnings"]), refusal, health["problems"][0], node["problem"]):
        assert VOLTA_REFUSED in text


@pytest.mark.parametrize("architectures", [[70], [70, 90]])
def test_doctor_names_an_old_gpu(machine, monkeypatch, capsys, architectures):
    from app.cli import doctor

    machine(*architectures)
    monkeypatch.setattr(doctor, "_checks", lambda device: [])
    doctor.doctor()
    assert VOLTA_REFUSED in capsys.readouterr().out.splitlines()[-1]


@pytest.mark.parametrize(
    ("architectures", "rays_gpus", "devices", "said"),
    [
        ([70], 1, ["cpu"], "extra `cuda12`"),
        ([70, 90], 2, ["cpu"], "CUDA_VISIBLE_DEVICES"),
        ([90, 70], 2, ["cpu"], "CUDA_VISIBLE_DEVICES"),
        ([90, 70], 1, ["cpu", "cuda:0"], None),
        ([70], 0, ["cpu"], None),
        ([], 1, ["cpu"], "nvidia-smi"),
    ],
)
def test_ray_never_gets_to_pick_a_gpu_that_cannot_be_used(machine, architectures, rays_gpus, devices, said):
    machine(*architectures)
    node = with_devices(RayNode("id", "name", "127.0.0.1", 4, rays_gpus, 2**30), survey())
    assert ([device["name"] for device in node.devices], node.gpus) == (devices, len(devices) - 1)
    assert said in node.problem if said else node.problem is None


def serve(checkout, cupy=None, failing=None):
    """Runs `scripts/serve` where `cupy` is the only build of CuPy. Stand-ins print what it asks of them."""
    packages = checkout / "packages"
    packages.mkdir()
    for package in Path(sysconfig.get_path("platlib")).iterdir():
        if not package.name.startswith("cupy"):
            (packages / package.name).symlink_to(package)
    if cupy:
        (record := packages / f"{cupy.replace('-', '_')}-14.2.0.dist-info").mkdir()
        (record / "METADATA").write_text(f"Name: {cupy}\n")
    for name, command in {
        "scripts/prepare": f'echo prepare "$1"; [ "$1" != {failing} ]',
        ".venv/bin/layersmith": 'echo layersmith "$@"',
        ".venv/bin/python": f'PYTHONPATH="{packages}:{ROOT}" exec "{sys.executable}" -S "$@"',
    }.items():
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).write_text(f"#!/bin/sh\n{command}\n")
        (checkout / name).chmod(0o755)
    script = shutil.copy(ROOT / "scripts" / "serve", checkout / "scripts")
    return subprocess.run([script, "--port", "1"], capture_output=True, text=True, check=True)


@pytest.mark.parametrize(
    ("architectures", "driver", "cupy", "extra"),
    [
        ([75], {}, None, "cuda13"),
        ([70], {}, None, "cuda12"),
        ([90, 61], {}, None, "cuda12"),
        ([90, 37], {}, None, "cuda13"),
        ([90], {"cuda": 12}, None, "cuda12"),
        ([90], {"cuda": 14}, "cupy-cuda13x", "cuda13"),
        ([70], {}, "cupy-cuda13x", None),
        ([90], {"cuda": 11}, None, None),
        ([90], {"status": 803}, None, None),
        ([37], {}, None, None),
        ([], {}, None, None),
    ],
)
def test_serve_installs_the_extra_that_fits(machine, tmp_path, architectures, driver, cupy, extra):
    machine(*architectures, **driver)
    prepared = [f"prepare {lock}" for lock in ("serve", extra) if lock]
    assert serve(tmp_path, cupy).stdout.splitlines() == [*prepared, "layersmith serve --port 1"]


@pytest.mark.parametrize(("architectures", "extra"), [([90], "cuda13"), ([], None)])
def test_a_half_installed_package_stops_nothing(machine, monkeypatch, tmp_path, architectures, extra):
    from app.cli import doctor

    (tmp_path / "broken-1.0.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    machine(*architectures)
    assert probe.extra_to_install() == extra
    assert "numpy" in str(doctor._versions())


def test_serve_starts_though_the_extra_does_not_install(machine, tmp_path):
    machine(90)
    done = serve(tmp_path, failing="cuda13")
    assert "could not be installed" in done.stderr and "layersmith serve" in done.stdout


def locked(name):
    lines = (ROOT / "requirements" / f"{name}.txt").read_text().splitlines()
    return {Requirement(line) for line in lines if not line.startswith("#")}


@pytest.mark.parametrize("cuda", probe.MIN_CAPABILITY)
def test_an_extras_lock_meets_its_bounds_and_changes_no_other_pin(cuda):
    project, pins = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"], locked(f"cuda{cuda}")
    versions = {pin.name: next(iter(pin.specifier)).version for pin in pins}
    for wanted in map(Requirement, project["optional-dependencies"][f"cuda{cuda}"]):
        assert versions[wanted.name] in wanted.specifier
    assert locked("serve") <= pins
