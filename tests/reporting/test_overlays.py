from itertools import combinations

import numpy as np
import pytest
from helpers import noise

from dinodental.reporting.canvas import Canvas, Picture
from dinodental.reporting.overlays import draw_classification, draw_findings, draw_odontogram, draw_segmentation
from dinodental.reporting.tags import TagLayout
from dinodental.structures.images import Spacing
from dinodental.structures.outlines import box_overlaps
from dinodental.structures.predictions import Classification, Findings, Segmentation
from dinodental.teeth.odontogram import Odontogram


@pytest.mark.parametrize("seed", range(10))
def test_no_tag_covers_a_number_another_tag_or_a_lesion(seed):
    rng = np.random.default_rng(seed)
    teeth = [(200 + 35 * place, top, 240 + 35 * place, top + 100) for place in range(16) for top in (130, 235)]
    middles = [rng.uniform(teeth[tooth][:2], teeth[tooth][2:]) for tooth in rng.choice(32, 8, replace=False)]
    lesions = [(x - 5, y - 5, x + 5, y + 5) for x, y in middles]
    layout = TagLayout((960, 480), 18, lesions)
    places = [layout.within(tooth, 20) for tooth in teeth] + [layout.beside(lesion, 130) for lesion in lesions]
    assert (box_overlaps(np.array(places[:32]), np.array(teeth), within=True).diagonal() > 0.99).all()
    assert not any(box_overlaps(np.array([a]), np.array([b])) > 1e-9 for a, b in combinations(places, 2))
    assert not box_overlaps(np.array(places), np.array(lesions)).any()


@pytest.mark.parametrize("message, summary", [("", "No findings"), ("It is blank.", "Unfamiliar image")])
def test_an_unfamiliar_image_never_has_no_findings(message, summary):
    picture, empty = Picture.of(noise(), 100), (np.zeros((0, 4)), np.zeros(0), np.zeros(0, int))
    nothing, doubted = Findings(["Caries"], *empty), Findings(["Caries"], *empty, message=message)
    overlays = [
        draw_findings(picture, doubted),
        draw_odontogram(picture, Odontogram.of(doubted, nothing, [], (100, 50)).above({})),
        draw_segmentation(picture, Segmentation(["Caries"], np.zeros((50, 100), np.uint8), message=message)),
        draw_classification(picture, Classification(["Caries"], np.array([0.1]), 0.5, message=message)),
    ]
    assert {text.partition(":")[0] for _, text in overlays} == {summary}
    plain, (noted, text) = (
        draw_findings(picture, nothing)[0],
        draw_odontogram(picture, Odontogram.of(nothing, doubted, [], (100, 50))),
    )
    assert text == "No findings" and (noted.height > plain.height) == bool(message)  # the status of teeth is their own


def test_a_masks_regions_get_their_size_where_the_spacing_is_known(monkeypatch):
    mask, tags = np.zeros((50, 100), np.uint8), []
    mask[10:30, 10:50] = 1
    monkeypatch.setattr(Canvas, "tag", lambda canvas, text, box, colour: tags.append(text))
    for spacing in (None, Spacing(x=0.25, y=0.5)):
        draw_segmentation(Picture.of(noise(), 100), Segmentation(["Caries"], mask, spacing=spacing))
    assert tags == ["10.0 × 10.0 mm"]
