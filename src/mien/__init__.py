"""Learn sentiment, emotions, speaker traits, arousal and valence from words, voice and face."""

import lazy_loader

# Names load on first use, so that `mien --help` does not wait for PyTorch. See `__init__.pyi`.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
