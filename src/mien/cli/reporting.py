"""The report that a command leaves beside its results."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mien.report import Report

logger = logging.getLogger(__name__)


def add_report(folder: Path, draw: Callable[[], "Report"]) -> None:
    """The results are already saved, so no fault in drawing them fails the command."""
    from mien.scratch import REPORT

    path = folder / REPORT
    try:
        path.unlink(missing_ok=True)
        draw().save(path)
    except Exception as error:
        logger.warning("The results in %s are whole, but have no report: %r.", folder, error)
    else:
        print(f"The report is {path}.")
