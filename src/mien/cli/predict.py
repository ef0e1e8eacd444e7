"""`mien predict`"""

from pathlib import Path
from typing import Annotated

from typer import Option

import mien
from mien.cli import options


def predict(
    model: options.ModelPath,
    corpus: options.CorpusPath,
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.csv", help="The file to write.")],
    split: Annotated[str | None, Option(metavar="NAME", help="Only this split.")] = None,
    device: options.Device = "cpu",
) -> None:
    """Write one row of predictions per clip or frame."""
    from mien.formats.csv_output import write_csv

    trained, clips = mien.load(model, device=device), mien.Corpus.open(corpus)
    write_csv(trained.predict(clips.split(split) if split else clips), output)
