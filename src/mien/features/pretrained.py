"""Fetching Hugging Face models once, and loading them without running code that comes with them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from mien.errors import MienError, needs_extra

# Apart from the weights, so that a model of the wrong kind is refused before those are fetched.
_SMALL_FILES = [
    *("config.json", "generation_config.json", "*processor_config.json", "normalizer.json"),
    *("tokenizer*", "*tokens*.json", "*vocab*", "merges.txt", "*.model"),
]
_WEIGHTS = ["model.safetensors", "model.safetensors.index.json", "model-*.safetensors"]


def load_network(auto_class: str, name: str) -> Any:
    """The float32 network in the hub model or folder `name`, through a transformers Auto class."""
    with _loading(name, weights=True) as (transformers, folder):
        network = getattr(transformers, auto_class).from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, dtype="float32"
        )
    from mien.features.onednn import on_onednn  # It imports PyTorch.

    return on_onednn(network)


def load_part(auto_class: str, name: str, **options: bool) -> Any:
    """The configuration, tokenizer or processor in the hub model or folder `name`."""
    with _loading(name, weights=False) as (transformers, folder):
        return getattr(transformers, auto_class).from_pretrained(
            folder, trust_remote_code=False, **options
        )


@contextmanager
def quiet_transformers() -> Iterator[Any]:
    """Yield the transformers package, with its advice and progress bars off for the block."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    with needs_extra("media", "A pretrained model"):
        import transformers
    log = transformers.utils.logging
    verbosity, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield transformers
    finally:
        log.set_verbosity(verbosity)
        if bars:
            log.enable_progress_bar()


@contextmanager
def _loading(name: str, *, weights: bool) -> Iterator[tuple[Any, Path]]:
    with quiet_transformers() as transformers:
        try:
            yield transformers, Path(name) if Path(name).is_dir() else _fetch(name, weights)
        except (OSError, ValueError, SafetensorError) as error:
            cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
            raise MienError(
                f"The model {name!r} cannot be loaded ({cause}); check the name and the"
                " connection, or name a folder that holds it with safetensors weights."
            ) from error


def _fetch(name: str, weights: bool) -> Path:
    """The hub is asked only for what its cache lacks, so that a model does not change in use."""
    from huggingface_hub import snapshot_download

    if Path(name).is_absolute():
        raise FileNotFoundError("there is no such folder")
    files = _SMALL_FILES + _WEIGHTS if weights else _SMALL_FILES
    snapshot = partial(snapshot_download, name, allow_patterns=files, ignore_patterns="*/*")
    with suppress(FileNotFoundError):
        # A cache that another program filled does not list the files that it lacks.
        folder = Path(snapshot(local_files_only=True))
        if any(folder.glob("model*.safetensors" if weights else "config.json")):
            return folder
    try:
        return Path(snapshot())
    except Exception as error:  # Those of the hub's HTTP client are no OSError.
        raise OSError(error) from error
