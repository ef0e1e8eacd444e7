"""`mien prepare`"""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import mien
from mien.cli import options
from mien.cli.inspect import print_corpus


def prepare(
    source: Annotated[Path, Argument(help="Your table, or a published corpus.")],
    output: options.OutputFolder,
    targets: options.Targets = None,
    features: Annotated[
        list[str] | None,
        Option(metavar="NAME[=FILE]", help="A column of feature files, or an .npz keyed by id."),
    ] = None,
    rate: Annotated[
        list[str] | None, Option(metavar="NAME=HZ", help="The clock of a modality's arrays.")
    ] = None,
    reliability: Annotated[
        list[str] | None,
        Option(metavar="NAME=COLUMN", help="The column that says how far to trust each step."),
    ] = None,
    word_vectors: Annotated[
        Path | None, Option(metavar="FILE", help="Word vectors, in GloVe's text format.")
    ] = None,
    task: Annotated[
        Literal["regression", "classes", "multilabel"] | None,
        Option(help="By default numbers are regressed and text is classified."),
    ] = None,
    step: Annotated[str | None, Option(metavar="word|HZ", help="The grid of steps.")] = None,
    modalities: options.Modalities = None,
    distinct_speakers: Annotated[
        bool, Option("--distinct-speakers", help="Each row is another person.")
    ] = False,
) -> None:
    """Read, align and split a source, and store it as a corpus."""
    named = (entry.partition("=") for entry in features or ())
    unparsed: dict[str, Any] = {"step": step, "rates": options.pairs("--rate", rate)}
    corpus = mien.prepare(
        source,
        output,
        targets=options.names(targets),
        task=task,
        features={name: file or None for name, _, file in named},
        reliability=options.pairs("--reliability", reliability),
        word_vectors=word_vectors,
        modalities=options.names(modalities),
        distinct_speakers=distinct_speakers,
        **unparsed,
    )
    print_corpus(corpus)
