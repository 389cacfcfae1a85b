"""Whether NVIDIA's libraries load, which is asked before any time goes to checks that need them."""

from benchmarks.gpu.runner import Result, failed
from engine.backends.cuda.toolkit import LibraryError, Toolkit


def check_libraries() -> Result:
    toolkit = Toolkit()
    try:
        return {
            "cupy": toolkit.cupy.__version__,
            "cublaslt": toolkit.cublaslt.cublasLtGetVersion(),
            "cudnn": toolkit.cudnn.backend_version(),
            "cudnn_frontend": toolkit.cudnn.__version__,
        }
    except LibraryError as error:
        return failed(f"Nothing was checked, as {error}. Install the extra `cuda12` or `cuda13`.")
