"""adjx registers its effect in JAX's private tables, which change between releases."""

import jax

if jax.__version__.split(".")[:2] != ["0", "10"]:
    raise ImportError(f"adjx.jax needs JAX 0.10, and this is {jax.__version__}; "
                      "install 'jax>=0.10,<0.11'")
