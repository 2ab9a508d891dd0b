"""The three objects for one image. Importing this loads highdicom, which takes a second."""

from collections.abc import Callable
from functools import partial

from PIL import Image
from pydicom import Dataset

from dinodental.outputs.dicom.assessment import Assessment
from dinodental.outputs.dicom.capture import secondary_capture
from dinodental.outputs.dicom.codes import long_string
from dinodental.outputs.dicom.report import structured_report
from dinodental.outputs.dicom.source import KINDS, MANUFACTURER, copy_identity
from dinodental.outputs.dicom.state import presentation_state
from dinodental.version import VERSION

FIRST_SERIES = 9001  # so that viewers list the results after the images


def result_objects(source: Dataset, assessment: Assessment, picture: Image.Image) -> dict[str, Dataset]:
    """Each object by its kind. The results for the images of one series share three series."""
    makers: dict[str, Callable[..., Dataset]] = {
        "capture": partial(secondary_capture, picture=picture),
        "report": structured_report,
    }
    if source.PhotometricInterpretation in ("MONOCHROME1", "MONOCHROME2"):
        makers["state"] = presentation_state
    series = source.get("PatientID"), source.StudyInstanceUID, source.SeriesInstanceUID
    number = str(source.get("InstanceNumber"))
    results = {}
    for kind, make in makers.items():
        results[kind] = make(
            source,
            assessment,
            series_instance_uid=assessment.uid(kind, *series),
            series_number=FIRST_SERIES + list(KINDS).index(kind),
            series_description=f"dinodental {KINDS[kind]} (research only, not verified)",
            sop_instance_uid=assessment.uid(kind, *series, source.SOPInstanceUID, assessment.image_digest),
            instance_number=max(1, int(number)) if number.isdecimal() else 1,
            manufacturer=MANUFACTURER,
            manufacturer_model_name=long_string(assessment.model.name),
            software_versions=VERSION,
            device_serial_number=assessment.model.digest,
            content_qualification="RESEARCH",
        )
        copy_identity(source, results[kind])
    return results
