import os

import pytest
from partners import program


@pytest.fixture(scope="session")
def needs():
    """Skips a test unless these programs are installed. In CI it fails instead."""

    def require(*names):
        if lacking := [name for name in names if not program(name)]:
            reason = f"{lacking[0]} is not installed; Debian has it in dcmtk, dicom3tools or orthanc"
            (pytest.fail if os.environ.get("REQUIRE_DICOM_TOOLS") else pytest.skip)(reason)

    return require
