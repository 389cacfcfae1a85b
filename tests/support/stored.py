import numpy as np


def arrays_of(lease):
    """The weights of a checkpoint's lease, read whole."""
    return {
        tensor.name: np.frombuffer(b"".join(tensor.chunks), tensor.dtype).reshape(tensor.shape)
        for tensor in lease.streams()
    }
