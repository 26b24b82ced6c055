"""Figures from Sutton and Barto's *Reinforcement Learning* (2018), made with rlnb's own agents."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
