"""Message passing that can run backwards. Import adjx.jax or adjx.torch."""

from importlib.metadata import version

__version__ = version("adjx")


class Error(RuntimeError):
    """A call failed. The message names the rank, the cause and the remedy."""
