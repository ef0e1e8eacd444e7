"""What decides a training's outcome, so that stored work is reused only for the same training."""

import hashlib
import json
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from mien.corpus import Corpus


def training_key(corpus: Corpus, *choices: object) -> str:
    """A digest of this view of a corpus, of the code, and of `choices`, which JSON must hold."""
    causes = [corpus.view_digest, repr(corpus.layouts), corpus.step, *choices, versions()]
    return hashlib.sha256(json.dumps(causes, sort_keys=True).encode()).hexdigest()[:24]


@cache
def versions() -> dict[str, str]:
    """Of the libraries that train, and a digest of the code, which changes between releases too."""
    code, root = hashlib.sha256(), Path(str(files("mien")))
    for package in ("nn", "models", "training"):
        for path in sorted((root / package).rglob("*.py")):
            code.update(path.read_bytes())
    packages = ("mien", "torch", "numpy", "numba", "scikit-learn")
    return {name: version(name) for name in packages} | {"code": code.hexdigest()[:12]}
