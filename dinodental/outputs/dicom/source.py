"""The DICOM files on both sides: the image that results are about, what they take over from it, and saving them."""

from pathlib import Path

import pydicom
from pydicom import Dataset

from dinodental.errors import UserError
from dinodental.files import replacing
from dinodental.images import dicom
from dinodental.structures.images import ImageFacts

MANUFACTURER = "dinodental"
KINDS = {"capture": "picture", "state": "presentation state", "report": "report"}  # of results, and their plain names
REQUIRED = (  # of the patient and the study; they are empty in a result where the source lacks them
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyID", "StudyDate", "StudyTime", "AccessionNumber", "ReferringPhysicianName"),
)
OPTIONAL = (
    *("IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence"),
    *("IssuerOfAccessionNumberSequence", "StudyDescription"),
)


class NoStudy(UserError):
    """A DICOM image that no result can refer to."""


def is_own_result(path: Path) -> bool:
    """Whether dinodental made the file. It goes by the maker's name, since an archive may give it new UIDs."""
    if not dicom.is_dicom(path):
        return False
    with dicom.reading(path):
        header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=["Manufacturer"], force=True)
        return header.get("Manufacturer") == MANUFACTURER


def read_source(path: Path, facts: ImageFacts) -> Dataset:
    """The file from which the image with these ``facts`` was read. Raises NoStudy if results cannot refer to it."""
    try:
        with dicom.reading(path):
            source = pydicom.dcmread(path, force=True)
            for keyword in (*REQUIRED, *OPTIONAL):  # so that a damaged one shows here
                source.get(keyword)
            references = dicom.reference_in(source)
    except UserError as error:
        raise NoStudy(str(error)) from None
    if references != facts.dicom:  # the results would go to another patient
        raise NoStudy(f"{path}: was replaced while it was examined, so it gets no DICOM results.")
    if lacking := [tag for tag in dicom.REFERENCE_TAGS if not source.get(tag)]:
        raise NoStudy(f"{path}: has no {lacking[0]}, so no DICOM result can refer to it. Export it again.")
    return source


def anonymous(source: Dataset) -> Dataset:
    """The source's UIDs and size alone. highdicom is given this, as it refuses the flaws and the private classes that
    real headers have. ``copy_identity`` then fills in the rest."""
    header = Dataset()
    for keyword in REQUIRED:
        setattr(header, keyword, None)
    for keyword in ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "Rows", "Columns"):
        header.add(source[keyword])
    header.SOPClassUID, header.SamplesPerPixel = pydicom.uid.SecondaryCaptureImageStorage, 1
    return header


def copy_identity(source: Dataset, result: Dataset) -> None:
    """Gives the result the source's patient and study exactly as they are spelt, so that an archive files it there."""
    result.SpecificCharacterSet = "ISO_IR 192"
    identity = Dataset(
        {source[keyword].tag: source[keyword] for keyword in (*REQUIRED, *OPTIONAL) if keyword in source}
    )
    identity.SpecificCharacterSet = source.get("SpecificCharacterSet")
    identity.decode()
    del identity.SpecificCharacterSet
    result.update(identity)
    for element in result.iterall():
        if element.keyword == "ReferencedSOPClassUID":
            element.value = source.SOPClassUID


def save_result(result: Dataset, path: Path) -> None:
    """Only its owner can read the file, since it names the patient."""
    with replacing(path, private=True) as temporary:
        result.save_as(temporary, enforce_file_format=True)
