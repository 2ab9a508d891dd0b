"""The presentation state: outlines and words that a viewer lays over the source, and can switch off."""

import textwrap
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut

from dinodental.images import dicom
from dinodental.images.dicom_display import is_inverted
from dinodental.outputs.dicom.assessment import Assessment, Finding, closed
from dinodental.outputs.dicom.source import anonymous
from dinodental.structures.images import Spacing

COLOURS = {"TEETH": (91, -24, 15), "FINDINGS": (84, -38, -25), "NOTICE": (87, 0, 87)}  # of each layer, in CIELab
LINE = 80  # characters of the notice
TEXT_LENGTH = 250  # characters, of up to 4 of the 1,024 bytes that a text may have


def aspect_ratio(spacing: Spacing | None) -> list[int]:
    """A pixel's height and width as whole numbers."""
    return list(Fraction(spacing.y / spacing.x if spacing else 1).limit_denominator(1000).as_integer_ratio())


def _outlines(findings: Sequence[Finding]) -> list[hd.pr.GraphicObject]:
    return [hd.pr.GraphicObject("POLYLINE", closed(ring), "PIXEL") for own in findings for ring in own.outline]


def _label(text: str, point: np.ndarray) -> hd.pr.TextObject:
    return hd.pr.TextObject(_plain(text), "PIXEL", anchor_point=tuple(point.tolist()), anchor_point_visible=False)


def _plain(text: str) -> str:
    """Few viewers have a font with more than ASCII, so our own words keep to that."""
    return text.replace("×", "x").replace("\\", "/")[:TEXT_LENGTH]


def _layers(assessment: Assessment) -> dict[str, tuple[list[hd.pr.GraphicObject], list[hd.pr.TextObject]]]:
    placed = [finding for finding in assessment.findings if finding.outline]
    sentences = assessment.sentences + [finding.caption for finding in assessment.findings if not finding.outline]
    lines = [line for sentence in sentences for line in textwrap.wrap(_plain(sentence), LINE)]
    height = min(0.03, 1 / len(lines))
    boxes = [(0.01, row * height, 0.99, min(1, (row + 1) * height)) for row in range(len(lines))]
    return {
        "TEETH": (
            _outlines(assessment.teeth),
            [_label(tooth.tooth or "", np.vstack(tooth.outline).mean(0)) for tooth in assessment.teeth],
        ),
        "FINDINGS": (_outlines(placed), [_label(own.caption, np.vstack(own.outline).max(0)) for own in placed]),
        "NOTICE": (
            [],
            [hd.pr.TextObject(line, "DISPLAY", box, None, "LEFT") for line, box in zip(lines, boxes, strict=True)],
        ),
    }


def _first(source: Dataset, keyword: str) -> float | None:
    """None where the tag is absent, empty or no number."""
    with suppress(TypeError, ValueError):
        return float(np.ravel(source.get(keyword))[0])
    return None


def _window(source: Dataset) -> Dataset:
    """The source's first window or table. With neither it is the range of its values, as a viewer would choose."""
    window, centre, width = Dataset(), _first(source, "WindowCenter"), _first(source, "WindowWidth")
    if source.get("VOILUTSequence"):
        window.VOILUTSequence = source.VOILUTSequence[:1]
    elif centre is not None and width:
        window.WindowCenter, window.WindowWidth = f"{centre:.8g}", f"{width:.8g}"
        if source.get("VOILUTFunction"):
            window.VOILUTFunction = source.VOILUTFunction
    else:
        stored = dicom.decode(source, Path(source.filename))
        low, high = sorted(apply_modality_lut(np.array([stored.min(), stored.max()]), source).tolist())
        window.WindowCenter, window.WindowWidth = f"{(low + high + 1) / 2:.8g}", f"{high - low + 1:.8g}"
    return window


def _show_as_source(state: Dataset, source: Dataset) -> None:
    """A state replaces the source's own rules for display, so it must repeat them."""
    if source.get("ModalityLUTSequence"):
        state.ModalityLUTSequence = source.ModalityLUTSequence
    elif source.get("RescaleSlope"):
        state.RescaleSlope, state.RescaleIntercept = source.RescaleSlope, source.get("RescaleIntercept") or 0
        state.RescaleType = source.get("RescaleType") or "US"
    state.SoftcopyVOILUTSequence = [_window(source)]
    state.PresentationLUTShape = "INVERSE" if is_inverted(source) else "IDENTITY"


def presentation_state(source: Dataset, assessment: Assessment, **common: Any) -> Dataset:
    """For a grey source."""
    images, layers, annotations = [anonymous(source)], [], []
    for order, (name, (graphics, texts)) in enumerate(_layers(assessment).items(), 1):
        if texts:
            layers.append(hd.pr.GraphicLayer(name, order, display_color=hd.color.CIELabColor(*COLOURS[name])))
            annotations.append(hd.pr.GraphicAnnotation(images, layers[-1], None, None, graphics or None, texts))
    state = hd.pr.GrayscaleSoftcopyPresentationState(
        images,
        content_label="NOT_ASSESSED" if assessment.message else "RESEARCH_ONLY",
        content_description=common["series_description"],
        graphic_layers=layers,
        graphic_annotations=annotations,
        **common,
    )
    state.Laterality = ""
    state.DisplayedAreaSelectionSequence[0].PresentationPixelAspectRatio = aspect_ratio(assessment.spacing)
    _show_as_source(state, source)
    return state
