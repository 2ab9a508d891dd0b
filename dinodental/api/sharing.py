"""``share``: a copy of a set without its names and headers."""

import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from dinodental.arguments import takes
from dinodental.arguments.sharing import ShareArguments
from dinodental.console import say, warn
from dinodental.data.formats.classes import ClassRules
from dinodental.data.formats.metadata import metadata_column
from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.data.splits.patients import patients_of
from dinodental.data.tables.table import table_text
from dinodental.errors import UserError
from dinodental.files import replacing
from dinodental.outputs.shared_set import METADATA, SharedImage, write_shared_set
from dinodental.structures.records import Dataset


def _require_room(out: Path, key_file: Path) -> None:
    if os.path.lexists(out) and not (out.is_dir() and not any(out.iterdir())):
        raise UserError(f"{out}: is not an empty folder, and what is in it could leave too. Choose another --out.")
    if key_file.resolve().is_relative_to(out):
        raise UserError(f"--key {key_file}: lies in {out}, and would leave with it. Choose a place outside.")
    if os.path.lexists(key_file):
        raise UserError(f"{key_file}: would be overwritten, and may be another set's key. Move it, or give --key.")


def _reviewed(dataset: Dataset) -> Dataset:
    """Elsewhere, nothing would tell a model's predictions from a person's labels."""
    splits = {
        split: [record for record in records if not record.unreviewed] for split, records in dataset.splits.items()
    }
    if not any(splits.values()):
        raise UserError(f"{dataset.source}: has only unreviewed predictions for labels. Correct them first.")
    if count := sum(record.unreviewed for record in dataset.records):
        warn(f"{count} images have unreviewed predictions for labels, and are not shared.")
    return replace(dataset, splits={split: records for split, records in splits.items() if records})


def _summary(key: list[SharedImage], out: Path, key_file: Path) -> str:
    patients = len({image.patient for image in key} - {None})
    whose = f"of {patients} patients" if patients else "whose patients are unknown (see --patient and --metadata)"
    lines = [f"{out} has {len(key)} images {whose}. To train on it, give --metadata {out / METADATA}."]
    if marked := [image for image in key if image.text_in_border]:
        lines += [f"{len(marked)} images seem to have text burnt into their border. Look at them:"]
        lines += [f"  {out / image.file} (was {image.original})" for image in marked]
    lines.append("`share` does not remove burnt-in text or faces, and can miss them. Look before you send the set.")
    return "\n".join([*lines, f"The key back to the names is {key_file}. Keep it in the clinic."])


@takes(ShareArguments)
def share(arguments: ShareArguments) -> Path:
    """Writes the set into ``out``, whole or not at all, and returns the path of its key."""
    out = Path(arguments.out).resolve()
    key_file = Path(arguments.key or out.parent / f"{out.name}.key.csv")
    _require_room(out, key_file)
    options = DataOptions.of(arguments, ClassRules.read(arguments.classes, arguments.variant))
    dataset = _reviewed(open_dataset(arguments.data, options))
    records = dataset.records
    columns = [metadata_column(records, asked, "--keep") for asked in arguments.keep or ()]
    if "patient" in columns:
        raise UserError("--keep patient: would share the patients' ids. They go along as numbers, so leave it out.")
    patients = dict(zip((record.path for record in records), patients_of(records, arguments.patient), strict=True))
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=out.parent) as temporary:
            (folder := Path(temporary, "set")).mkdir()
            key = write_shared_set(folder, dataset, patients, columns)
            with replacing(key_file) as file:
                file.touch(mode=0o600)
                file.write_text(table_text([SharedImage._fields, *key]), "utf-8", "backslashreplace", newline="")
            if out.exists():
                out.rmdir()
            folder.rename(out)
    except OSError as error:
        raise UserError(f"{out}: cannot be written ({error.strerror}). Choose another --out.") from None
    say(_summary(key, out, key_file))
    return key_file
