"""A DICOM's patient id as a code, which nobody without the workspace's key can work out from an id."""

import hmac
import secrets
from collections.abc import Iterable
from pathlib import Path

from dinodental.errors import UserError
from dinodental.files import read_text, replacing
from dinodental.structures.names import name_key

KEY = "patients.key"
CODE_LENGTH = 12  # hexadecimal digits


class PatientCodes:
    def __init__(self, folder: Path, is_in_use: bool) -> None:
        """Once a key ``is_in_use``, a new one would silently make two people of each patient."""
        path = folder / KEY
        if not path.exists():
            if is_in_use:
                raise UserError(f"{path}: is missing. Restore it, or put in any long secret, which gives new codes.")
            with replacing(path, private=True) as temporary:
                temporary.write_text(secrets.token_hex(32) + "\n")
        self._key = read_text(path).strip().encode()
        if not self._key:
            raise UserError(f"{path}: is empty. Restore it, or put in any long secret, which gives new codes.")

    def of(self, patient: str | None) -> str:
        """Case and spacing do not matter. No id has no code."""
        text = name_key(patient or "").encode(errors="replace")
        return hmac.new(self._key, text, "sha256").hexdigest()[:CODE_LENGTH] if text else ""


def with_codes(patient: str, codes: Iterable[PatientCodes]) -> list[str]:
    """All that a patient may be known by: the id, and its code in each of those workspaces."""
    return [patient, *(own.of(patient) for own in codes)]


def codes_of(folders: Iterable[Path]) -> list[PatientCodes]:
    """Of those of the workspaces that have a key. Nothing is written."""
    return [PatientCodes(folder, is_in_use=True) for folder in folders if (folder / KEY).exists()]
