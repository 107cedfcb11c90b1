"""Keep an image classifier accurate after it is deployed.

The names in `__init__.pyi` are the public API, which docs/library.md describes. Every submodule is private.
They load on first use, so that importing this package does not import torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
