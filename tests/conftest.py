import os
from pathlib import Path

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def data():
    """The folder of real data."""
    if not os.environ.get("MIEN_DATA"):
        pytest.skip("MIEN_DATA does not name a folder of real data")
    return Path(os.environ["MIEN_DATA"])
