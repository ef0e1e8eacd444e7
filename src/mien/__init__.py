"""Learn sentiment, emotions, speaker traits, arousal and valence from words, voice and face."""

import os

import lazy_loader

# PyTorch's idle threads spin for milliseconds, which on a busy machine slows training about
# fortyfold. OpenMP reads this once, when PyTorch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")

# Names load on first use, so that `mien --help` does not wait for PyTorch. See `__init__.pyi`.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
