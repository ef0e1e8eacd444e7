"""Loading Hugging Face models quietly, and without running code that comes with them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mien.errors import MienError, needs_extra


def load_network(auto_class: str, name: str) -> Any:
    """The float32 network in the hub model or folder `name`, through a transformers Auto class."""
    with _loading(name) as transformers:
        return getattr(transformers, auto_class).from_pretrained(
            name, use_safetensors=True, trust_remote_code=False, dtype="float32"
        )


def load_part(auto_class: str, name: str, **options: bool) -> Any:
    """The configuration, tokenizer or processor in the hub model or folder `name`."""
    with _loading(name) as transformers:
        return getattr(transformers, auto_class).from_pretrained(
            name, trust_remote_code=False, **options
        )


@contextmanager
def quiet_transformers() -> Iterator[Any]:
    """Yield the transformers package, with its advice and progress bars off for the block."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # Otherwise transformers asks a server to convert a model that has no safetensors file.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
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
def _loading(name: str) -> Iterator[Any]:
    with quiet_transformers() as transformers:
        from safetensors import SafetensorError

        try:
            yield transformers
        except (OSError, ValueError, SafetensorError) as error:
            cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
            raise MienError(
                f"The model {name!r} cannot be loaded ({cause}); check the name and the"
                " connection, or name a folder that holds it with safetensors weights."
            ) from error
