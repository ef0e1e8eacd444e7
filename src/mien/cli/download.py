"""`mien download`"""

from typing import Annotated

from typer import Argument, Option

import mien
from mien.cli import options
from mien.cli.inspect import print_corpus


def download(
    name: Annotated[str, Argument(help="mosi, ict-mmmo, youtube or pom.")],
    output: options.OutputFolder,
    mirror: Annotated[
        str | None,
        Option(metavar="URL|DIR", help="A copy of the source repository, to fetch from instead."),
    ] = None,
) -> None:
    """Fetch a published benchmark, and store it as a corpus."""
    from mien.ingest.download import citations

    print_corpus(mien.download(name, output, mirror=mirror))
    data, features = citations(name)
    print(f"\nPlease cite, for the data:\n  {data}\nand for its features:\n  {features}")
