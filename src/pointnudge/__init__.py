"""Measure how easily point-cloud networks are fooled, and what defends them."""

import lazy_loader

__version__ = "0.2.0"

# The public names are listed in `__init__.pyi`. They load on first use, so `pointnudge --help` never imports torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
