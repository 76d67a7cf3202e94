"""Batches for PyTorch, which is imported only once a loader is made."""

from scitfds.torch.api import loader

__all__ = ["loader"]
