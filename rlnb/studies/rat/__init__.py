"""The virtual rat: how networks, or real animals, switch between the Pro and Anti rules."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
