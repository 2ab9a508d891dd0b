import numpy as np
import pytest
from helpers import noise, with_orientation, write, write_dicom

from dinodental.images.reading import read_image
from dinodental.structures.images import Spacing

RAMP = np.arange(600, dtype=np.uint16).reshape(20, 30)


def test_a_dicom_image_keeps_its_facts_and_prints_no_identity(tmp_path):
    tags = {"PatientID": "MRN-77", "PatientOrientation": ["R", "F"], "StudyInstanceUID": "1.2.3.4"}
    image = read_image(write_dicom(tmp_path / "a.dcm", RAMP, **tags), "day/a.dcm")
    facts = image.facts
    assert (facts.name, facts.size, facts.bit_depth) == ("day/a.dcm", (30, 20), 16)
    assert (facts.patient, facts.patient_orientation, facts.dicom.study) == ("MRN-77", ("R", "F"), "1.2.3.4")
    assert image.pixels.shape == (20, 30, 3) and "MRN" not in repr(image) and "1.2.3.4" not in repr(image)


@pytest.mark.parametrize(
    ("tags", "spacing"),
    [
        ({"PixelSpacing": [0.1, 0.2], "ImagerPixelSpacing": [0.3, 0.3]}, Spacing(x=0.2, y=0.1)),
        ({"ImagerPixelSpacing": [0.3, 0.4]}, Spacing(x=0.4, y=0.3, at_detector=True)),
        ({"PixelSpacing": [0, 0], "ImagerPixelSpacing": [0.3, 0.3]}, Spacing(0.3, 0.3, at_detector=True)),
        ({"PixelSpacing": [0.3, 0.3], "ImagerPixelSpacing": [0.3, 0.3]}, Spacing(0.3, 0.3, at_detector=True)),
        ({"PixelSpacing": [0.1, 0.1], "Modality": "PX"}, Spacing(0.1, 0.1, panoramic=True)),
        ({"PixelSpacing": [7, 10], "Modality": "DX"}, Spacing(10, 7, panoramic=True)),  # 300 x 140 mm
        ({"PixelSpacing": [9, 8], "Modality": "DX"}, Spacing(8, 9)),  # 240 x 180 mm, as a cephalogram is
        ({"PixelSpacing": 0.1}, None),
        ({}, None),
    ],
)
def test_the_spacing_is_the_headers_and_never_invented(tmp_path, tags, spacing):
    assert read_image(write_dicom(tmp_path / "a.dcm", RAMP, **tags)).facts.spacing == spacing


def test_other_sources_tell_their_depth_and_orientation(tmp_path):
    turned = read_image(with_orientation(tmp_path / "a.jpg", noise(60, 40), 6)).facts
    assert (turned.name, turned.size, turned.exif_orientation, turned.bit_depth) == ("a.jpg", (40, 60), 6, 8)
    for source in (write(tmp_path / "a.png", RAMP), write(tmp_path / "a.tif", RAMP), RAMP):
        assert (read_image(source).facts.bit_depth, read_image(source).facts.spacing) == (16, None)
