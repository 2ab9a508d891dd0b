"""What ``private.json`` keeps so that a training goes on with what it began with: its pool of unlabelled images, and
the labels of a workspace, which people go on editing meanwhile."""

from dataclasses import replace
from typing import Any

from dinodental.console import warn
from dinodental.data.splits.duplicates import fingerprint_images
from dinodental.data.unlabelled import Pool
from dinodental.errors import UserError
from dinodental.run import Run
from dinodental.structures.record_json import plain_record, record_of
from dinodental.structures.records import Dataset


def snapshot_of(dataset: Dataset, pool: Pool) -> dict[str, Any]:
    splits = dataset.splits if dataset.workspaces else {}
    return {
        "labels": {split: list(map(plain_record, records)) for split, records in splits.items()},
        "unlabelled": [plain_record(own) | {"digest": pool.fingerprints[own.path].digest} for own in pool.records],
    }


def _damaged(run: Run) -> UserError:
    return UserError(f"{run.private_file}: is damaged. Start a new run with --init {run.folder}.")


def labels_as_begun(run: Run, dataset: Dataset) -> Dataset | None:
    """The set as the run began with it, if that was a workspace which this still is. Deleted images are dropped."""
    if not (dataset.workspaces and (stored := run.private().get("labels"))):
        return None
    try:
        splits = {split: list(map(record_of, records)) for split, records in stored.items()}
    except (AttributeError, LookupError, TypeError, ValueError):
        raise _damaged(run) from None
    now = {record.path.name: record.path for record in (*dataset.records, *dataset.unlabelled)}  # it may have moved
    if not any(record.path.name in now for records in splits.values() for record in records):
        return None
    moved = {
        split: [own if own.path.exists() else replace(own, path=now.get(own.path.name, own.path)) for own in records]
        for split, records in splits.items()
    }
    kept = {split: [record for record in records if record.path.exists()] for split, records in moved.items()}
    if not (kept["train"] and kept["val"]):
        return None
    if gone := sum(map(len, splits.values())) - sum(map(len, kept.values())):
        warn(f"{gone} images that {run.folder} began with have been removed. It goes on without them.")
    return replace(dataset, classes=run.info().categories, splits=kept)


def pool_as_begun(run: Run) -> Pool:
    info, stored = run.info(), run.private().get("unlabelled", [])
    if info.unlabelled and not stored:
        raise UserError(
            f"{run.private_file}: is missing, and named the run's unlabelled images. "
            f"Restore it, or start a new run with --init {run.folder}."
        )
    try:
        digests = [(record_of(own), own["digest"]) for own in stored]
    except (LookupError, TypeError, ValueError):
        raise _damaged(run) from None
    marks = fingerprint_images([record for record, _ in digests])[0]
    records = [record for record, digest in digests if record.path in marks and marks[record.path].digest == digest]
    if gone := len(digests) - len(records):
        warn(f"{gone} unlabelled images that {run.folder} began with are gone or changed. It goes on without them.")
    return Pool(records, marks, info.unlabelled_left_out)
