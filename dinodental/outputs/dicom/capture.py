"""The secondary capture: the picture with its findings drawn in, which every viewer can show."""

from typing import Any

import highdicom as hd
import numpy as np
from PIL import Image
from pydicom import Dataset
from pydicom.sr.codedict import codes

from dinodental.outputs.dicom.assessment import Assessment
from dinodental.outputs.dicom.state import aspect_ratio


def secondary_capture(source: Dataset, assessment: Assessment, picture: Image.Image, **common: Any) -> Dataset:
    """It has another size than the source, and so carries no spacing that a viewer could measure by."""
    capture = hd.sc.SCImage(
        np.asarray(picture),
        "RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),  # highdicom needs one
        study_instance_uid=source.StudyInstanceUID,
        **common,
    )
    reference = Dataset()
    reference.ReferencedSOPClassUID, reference.ReferencedSOPInstanceUID = source.SOPClassUID, source.SOPInstanceUID
    reference.PurposeOfReferenceCodeSequence = [
        hd.sr.CodedConcept.from_code(codes.DCM.SourceImageForImageProcessingOperation)
    ]
    capture.SourceImageSequence = [reference]
    capture.ConversionType = "WSD"
    capture.PatientOrientation, capture.Laterality = source.get("PatientOrientation"), ""
    capture.ImageComments = " ".join(assessment.sentences)
    if (ratio := aspect_ratio(assessment.spacing)) != [1, 1]:
        capture.PixelAspectRatio = ratio
    return capture
