"""These tests need CUDA, but neither Ray, MLflow nor a download."""

import gc
import os

import pytest
import torch
from torch._subclasses.fake_tensor import is_fake


@pytest.fixture(autouse=True, scope="session")
def _needs_a_gpu():
    if not torch.cuda.is_available():
        if os.environ.get("NEEDS_GPU") == "1":
            pytest.exit("torch finds no GPU: see `bench doctor`", returncode=1)
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


@pytest.fixture
def on_device():
    """Lists the tensors on the GPU that were made during the test.

    The compiler keeps fake ones, which have a device but no memory.
    """

    def listed():
        tensors = (own for own in gc.get_objects() if issubclass(type(own), torch.Tensor))
        return [tensor for tensor in tensors if tensor.is_cuda and not is_fake(tensor)]

    gc.freeze()
    yield listed
    gc.unfreeze()
