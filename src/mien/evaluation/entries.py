"""From the names that a user gives to the models, settings and modalities that they stand for."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from pydantic import JsonValue

from mien.corpus import Corpus
from mien.errors import MienError, unknown
from mien.manifests import Frozen
from mien.models.early import Unimodal
from mien.models.network import Problem
from mien.models.registry import DEFAULT_MODEL, MODELS, find_model, settings_for
from mien.training.config import Variant

BASELINE = "constant"


class Entry(Frozen):
    """One row of a comparison."""

    model: str
    modalities: list[str]
    settings: dict[str, JsonValue]
    """All of them, defaults included."""

    @classmethod
    def of(cls, corpus: Corpus, variant: Variant) -> "Entry":
        """Raise now whatever the model would raise on being built."""
        name = variant.model or DEFAULT_MODEL
        model = find_model(name, corpus.task)
        settings = settings_for(name, variant.preset, variant.settings)
        corpus = corpus.select(modalities=variant.modalities)
        widths = {name: len(layout.columns) for name, layout in corpus.layouts.items()}
        speakers = corpus.clips["speaker"].nunique()
        with torch.random.fork_rng(devices=[]):
            model(Problem(task=corpus.task, widths=widths, speakers=speakers), settings)
        return cls(model=name, modalities=list(widths), settings=settings.model_dump(mode="json"))

    def changed(self, settings: Mapping[str, Any]) -> "Entry":
        return self.model_copy(update={"settings": {**self.settings, **settings}})

    def sparing_validation(self) -> "Entry":
        """Such that nothing learns from the validation clips, which can then be scored."""
        settings = settings_for(self.model, changes=self.settings).sparing_validation()
        return self.changed(settings.model_dump(mode="json"))


def resolve(
    corpus: Corpus,
    names: Sequence[str],
    variants: Mapping[str, Variant],
    preset: str | None,
    settings: Mapping[str, Any],
) -> dict[str, Entry]:
    """The entries by name, with the baseline among them.

    `preset` and `settings` go to the models that have them, and a variant's own go before both.
    """
    chosen = dict(pair for name in names for pair in _expand(corpus, name, variants))
    models = {name: find_model(variant.model or name) for name, variant in chosen.items()}
    presets = ["default", *(name for model in models.values() for name in model.presets)]
    if preset is not None and preset not in presets:
        raise unknown("preset", preset, dict.fromkeys(presets))
    keys = dict.fromkeys(key for model in models.values() for key in model.Settings.model_fields)
    for key in settings:
        if key not in keys:
            raise unknown("setting", key, keys)

    entries = {}
    for name, variant in chosen.items():
        model = models[name]
        shared = {k: value for k, value in settings.items() if k in model.Settings.model_fields}
        filled = {
            "preset": variant.preset or (preset if preset in model.presets else None),
            "settings": shared | variant.settings,
        }
        entries[name] = Entry.of(corpus, variant.model_copy(update=filled))
    return entries | {BASELINE: Entry.of(corpus, Variant(model=BASELINE))}


def _expand(
    corpus: Corpus, name: str, variants: Mapping[str, Variant]
) -> Iterator[tuple[str, Variant]]:
    """Read `NAME` or `NAME:MODALITY+MODALITY`. A model of one modality is tried on each."""
    base, restricted, listed = name.partition(":")
    if base not in variants and base not in MODELS:
        raise unknown("model", base, [*variants, *MODELS])
    variant = variants.get(base, Variant())
    model = variant.model or base
    if base in variants and (model not in MODELS or base == BASELINE):
        raise MienError(
            f'The variant {base!r} needs a name of its own and a model, such as model = "hgmn".'
        )
    modalities = listed.split("+") if restricted else variant.modalities
    parts = {name: modalities}
    if not modalities and issubclass(find_model(model), Unimodal) and len(corpus.layouts) > 1:
        parts = {f"{name}:{modality}": [modality] for modality in corpus.layouts}
    for label, own in parts.items():
        yield label, variant.model_copy(update={"model": model, "modalities": own})
