"""The structured report (TID 1500): a group that sums up the image, and then a group for each finding."""

from typing import Any

import highdicom as hd
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from dinodental.outputs.dicom import codes as our_codes
from dinodental.outputs.dicom.assessment import Assessment, Finding, closed
from dinodental.outputs.dicom.source import MANUFACTURER, anonymous
from dinodental.structures.outlines import one_ring


def _outcome(assessment: Assessment) -> Code:
    if assessment.message:
        return our_codes.NOT_ASSESSED
    if assessment.teeth_only:
        return our_codes.TEETH_ONLY
    if assessment.findings:
        return codes.DCM.AllAlgorithmsSucceededWithFindings
    return codes.DCM.AllAlgorithmsSucceededWithoutFindings


def _summary_group(assessment: Assessment, **group: Any) -> sr.MeasurementsAndQualitativeEvaluations:
    model = assessment.model
    summary = sr.MeasurementsAndQualitativeEvaluations(
        algorithm_id=sr.AlgorithmIdentification(model.name, model.digest, model.settings),
        qualitative_evaluations=[sr.QualitativeEvaluation(codes.DCM.SummaryOfDetections, _outcome(assessment))],
        **group,
    )
    for sentence in assessment.sentences:
        summary[0].ContentSequence.append(sr.TextContentItem(codes.DCM.Comment, sentence, "CONTAINS"))
    return summary


def _measurements(finding: Finding, at_detector: bool) -> list[sr.Measurement]:
    measurements = []
    if finding.score is not None:
        percent = Code("%", "UCUM", "%")
        measurements.append(sr.Measurement(codes.DCM.CertaintyOfFinding, round(100 * finding.score, 2), percent))
    if finding.size:
        names = codes.SCT.Width, codes.DCM.Height, codes.SCT.Area
        units = codes.UCUM.Millimeter, codes.UCUM.Millimeter, codes.UCUM.SquareMillimeter
        method = our_codes.AT_DETECTOR if at_detector else None
        measurements += [sr.Measurement(*own, method=method) for own in zip(names, finding.size, units, strict=True)]
    return measurements


def structured_report(source: Dataset, assessment: Assessment, **common: Any) -> Dataset:
    model, header = assessment.model, anonymous(source)
    image = header.SOPClassUID, header.SOPInstanceUID
    whole_image: dict[str, Any] = {"source_images": [sr.SourceImageForMeasurementGroup(*image)]}

    def tracking(text: str) -> sr.TrackingIdentifier:
        return sr.TrackingIdentifier(assessment.uid(common["sop_instance_uid"], text), text)

    is_tooth = assessment.teeth_only
    groups: list[Any] = [_summary_group(assessment, tracking_identifier=tracking("Summary"), **whole_image)]
    for number, finding in enumerate(assessment.reported, 1):
        group: dict[str, Any] = {
            "tracking_identifier": tracking(f"Tooth {finding.tooth}" if is_tooth else f"{number}: {finding.caption}"),
            "finding_type": codes.SCT.Tooth if is_tooth else our_codes.class_code(finding.name),
            "finding_sites": [sr.FindingSite(our_codes.tooth_code(finding.tooth))] if finding.tooth else None,
            "measurements": _measurements(finding, bool(assessment.spacing and assessment.spacing.at_detector)),
        }
        if finding.outline:
            region = sr.ImageRegion("POLYLINE", closed(one_ring(finding.outline)), sr.SourceImageForRegion(*image))
            groups.append(sr.PlanarROIMeasurementsAndQualitativeEvaluations(referenced_region=region, **group))
        else:
            groups.append(sr.MeasurementsAndQualitativeEvaluations(**group, **whole_image))
    device = sr.DeviceObserverIdentifyingAttributes(assessment.uid("observer"), model.name, MANUFACTURER)
    context = sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device))
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(our_codes.SCHEME, name="dinodental's own codes")
    content = sr.MeasurementReport(context, our_codes.PROCEDURE, groups)
    return sr.ComprehensiveSR([header], content, is_complete=True, coding_schemes=[scheme], **common)
