"""Finds the GPUs, what stands in the way of using one, and the extra that fits them.

The driver itself is asked, which needs no CuPy and makes no context on any GPU.
"""

import ctypes
import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec

from engine.backends.cuda.toolkit import DRIVER_LIBRARY
from engine.kernels.dtypes import Precision

Capability = tuple[int, int]

FIRST_WITH_BF16 = (8, 0)  # the compute capability of Ampere, which also brought tf32
# For the extra `cudaN`, the oldest compute capability that its NVRTC and its cuDNN both support.
MIN_CAPABILITY = {13: (7, 5), 12: (5, 0)}
MAX_CAPABILITY = (12, 1)  # the newest that either extra compiles for
NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: Capability
    number: int

    @property
    def device(self) -> str:
        return f"cuda:{self.number}"

    @property
    def precisions(self) -> list[Precision]:
        return ["fp32", "tf32", "bf16"] if self.capability >= FIRST_WITH_BF16 else ["fp32"]


@dataclass(frozen=True)
class Gpus:
    found: tuple[Gpu, ...] = ()
    """These are the GPUs that can train."""
    unusable: tuple[Gpu, ...] = ()
    problem: str | None = None
    """This says why a GPU that is there cannot be used, and the remedy. Having no GPU is not a problem."""

    @property
    def missing(self) -> str:
        """Says why there is no GPU to train on, and is empty if there is one."""
        absent = "no NVIDIA driver with a GPU was found. Check that `nvidia-smi` lists one."
        return "" if self.found else self.problem or absent


class DriverError(Exception):
    """The driver is installed, but does not work."""


@functools.cache
def find_gpus() -> Gpus:
    try:
        driver, gpus = _installed_gpus()
    except DriverError as error:
        advice = "Check that `nvidia-smi` works. After a driver's update, restart the machine."
        return Gpus(problem=f"The NVIDIA driver does not answer ({error}). {advice}")
    if not gpus:
        return Gpus()
    obstacles, groups = _obstacles(driver, gpus), defaultdict(list)
    for gpu, obstacle in obstacles.items():
        name = f"`{gpu.device}` ({gpu.name}, compute capability {gpu.capability[0]}.{gpu.capability[1]})"
        groups[obstacle, _remedy(gpu, driver, gpus)].append(name)
    problems = [f"{what} for {' and '.join(names)}. {remedy}" for (what, remedy), names in groups.items()]
    usable = tuple(gpu for gpu in gpus if gpu not in obstacles)
    return Gpus(usable, tuple(obstacles), " ".join(problems) or None)


def extra_to_install() -> str | None:
    """Returns the extra that fits this machine, unless it would clash with the CuPy that is installed."""
    try:
        cuda = _best_cuda(*_installed_gpus())
    except DriverError:  # `find_gpus` reports it.
        return None
    if cuda is None:
        return None
    names = (each.name or "" for each in metadata.distributions())  # A broken install has no name.
    builds = {name.replace("_", "-") for name in names if name.startswith("cupy")}
    return f"cuda{cuda}" if builds <= {f"cupy-cuda{cuda}x"} else None


def driver_version() -> tuple[int, int] | None:
    """Returns the newest CUDA that the driver runs."""
    if (library := _driver_library()) is None:
        return None
    version = ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000, version.value % 1000 // 10


def _supports(cuda: int, gpu: Gpu) -> bool:
    return MIN_CAPABILITY[cuda] <= gpu.capability <= MAX_CAPABILITY


def _best_cuda(driver: int, gpus: Sequence[Gpu]) -> int | None:
    """Returns the newest CUDA among those that run on the driver and support the most GPUs."""
    counts = {cuda: sum(_supports(cuda, gpu) for gpu in gpus) for cuda in MIN_CAPABILITY if cuda <= driver}
    count, cuda = max(((count, cuda) for cuda, count in counts.items()), default=(0, 0))
    return cuda if count else None


def _obstacles(driver: int, gpus: Sequence[Gpu]) -> dict[Gpu, str]:
    """Returns what is wrong for each GPU that the installed packages cannot train on."""
    if find_spec("cupy") is None:
        return dict.fromkeys(gpus, "CuPy is not installed")
    try:
        from cupy.cuda import nvrtc

        (major, minor), architectures = nvrtc.getVersion(), nvrtc.getSupportedArchs()
    except (ImportError, OSError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        return dict.fromkeys(gpus, f"CuPy or NVRTC does not load ({cause})")
    if major > driver:
        return dict.fromkeys(gpus, f"The installed CUDA {major}.{minor} is too new for the driver")
    capabilities = {divmod(architecture, 10) for architecture in architectures}
    refused = (gpu for gpu in gpus if gpu.capability not in capabilities)
    return dict.fromkeys(refused, f"The installed CUDA {major}.{minor} cannot compile")


def _remedy(gpu: Gpu, driver: int, gpus: Sequence[Gpu]) -> str:
    if gpu.capability > MAX_CAPABILITY:
        return "That needs a later version of Layersmith."
    if not any(_supports(cuda, gpu) for cuda in MIN_CAPABILITY):
        return "Layersmith needs compute capability {}.{} or later.".format(*min(MIN_CAPABILITY.values()))
    if (cuda := _best_cuda(driver, gpus)) is None:
        return f"Update the NVIDIA driver to one for CUDA {min(MIN_CAPABILITY)} or later."
    return (
        f"Install Layersmith with the extra `cuda{cuda}` in a new environment. "
        "In a checkout, delete `.venv` and run `scripts/serve`."
    )


def _driver_library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(DRIVER_LIBRARY)
    except OSError:
        return None


def _installed_gpus() -> tuple[int, list[Gpu]]:
    """Returns the driver's major CUDA version and the visible GPUs, numbered as CuPy numbers them."""
    library, version = _driver_library(), driver_version()
    if library is None or version is None or (status := library.cuInit(0)) == NO_DEVICE:
        return 0, []
    _check("cuInit", status)

    def ask(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        _check(function, library[function](ctypes.byref(answer), *arguments))
        return answer.value

    gpus = []
    for number in range(ask("cuDeviceGetCount")):
        handle, name = ask("cuDeviceGet", number), ctypes.create_string_buffer(256)
        _check("cuDeviceGetName", library.cuDeviceGetName(name, len(name), handle))
        major, minor = (ask("cuDeviceGetAttribute", each, handle) for each in CAPABILITY_ATTRIBUTES)
        gpus.append(Gpu(name.value.decode(), (major, minor), number))
    return version[0], gpus


def _check(function: str, status: int) -> None:
    if status:
        raise DriverError(f"{function} gave CUDA error {status}")
