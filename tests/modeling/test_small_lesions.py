"""What makes a small lesion count in training as much as a large object."""

import pytest
import torch
from detectron2.modeling.proposal_generator import RPN
from detectron2.structures import Boxes, Instances, pairwise_iou
from detectron2.utils.events import EventStorage
from helpers import TINY, config

from dinodental.modeling.rcnn import IGNORED, anchor_overlaps
from dinodental.modeling.upernet import dice_loss, lesion_weights
from dinodental.training.building import build_network

RCNN = {"MODEL.META_ARCHITECTURE": "RCNN", "MODEL.PROPOSAL_GENERATOR.NAME": "IgnoringRPN", "MODEL.DEVICE": "cpu"}


def random_boxes(count):
    corners = torch.rand(count, 2) * 80
    return torch.cat([corners, corners + 1 + torch.rand(count, 2) * 40], 1)


@pytest.mark.parametrize("objects", [0, 1, 7])
def test_anchors_are_labelled_as_detectron2_labels_them(objects):
    torch.manual_seed(objects)
    rpn, anchors, boxes = (
        build_network(config(TINY | RCNN)).proposal_generator,
        random_boxes(900),
        random_boxes(objects),
    )
    assert torch.allclose(anchor_overlaps(boxes, anchors.T), pairwise_iou(Boxes(boxes), Boxes(anchors)))
    truth, results = Instances((128, 128), gt_boxes=Boxes(boxes), gt_classes=torch.zeros(objects, dtype=int)), []
    for kind in (type(rpn), RPN):
        torch.manual_seed(0)
        results.append(kind.label_and_sample_anchors(rpn, [Boxes(anchors)], [truth]))
    torch.testing.assert_close(*results)


def test_proposals_are_detectron2s():
    torch.manual_seed(0)
    rpn, counts = build_network(config(TINY | RCNN | {"MODEL.RPN.PRE_NMS_TOPK_TRAIN": 20})).proposal_generator, (90, 9)
    anchors, sizes = [Boxes(random_boxes(count)) for count in counts], [(128, 128), (100, 90)]
    logits, offsets = [torch.randn(2, count) for count in counts], [torch.randn(2, count, 4) / 9 for count in counts]
    ours, theirs = (kind.predict_proposals(rpn, anchors, logits, offsets, sizes) for kind in (type(rpn), RPN))
    for a, b in zip(ours, theirs, strict=True):
        assert len(a) > 9 and torch.equal(a.proposal_boxes.tensor, b.proposal_boxes.tensor)


def test_jittered_boxes_give_a_lesion_its_share_of_the_proposals():
    tooth, lesion, cut = torch.tensor([[0.0, 0, 60, 60], [20, 20, 26, 26], [90, 90, 120, 120]])[:, None]
    boxes = Boxes(torch.cat([tooth, lesion, cut]))
    truth = Instances((128, 128), gt_boxes=boxes, gt_classes=torch.tensor([1, 0, IGNORED]))
    proposed = torch.cat([tooth.expand(300, 4), cut.expand(50, 4), (lesion + 45).expand(50, 4)])
    proposals = Instances((128, 128), proposal_boxes=Boxes(proposed), objectness_logits=torch.zeros(400))

    def counts(copies):
        heads = {"NUM_CLASSES": 2, "JITTERED_BOXES": copies, "BATCH_SIZE_PER_IMAGE": 64, "POSITIVE_FRACTION": 0.5}
        torch.manual_seed(0)
        network = build_network(config(TINY | RCNN | {"MODEL.ROI_HEADS": heads}))
        with EventStorage():
            (sampled,) = network.roi_heads.label_and_sample_proposals([proposals], [truth])
        found = sampled[sampled.gt_classes == 0]
        assert (pairwise_iou(found.proposal_boxes, Boxes(lesion)) >= 0.5).all()
        return torch.bincount(sampled.gt_classes, minlength=3).tolist()  # which refuses an ignored one

    assert counts(0)[0] <= 1
    lesions, teeth, background = counts(40)
    assert 10 <= lesions <= 22 and lesions + teeth == background == 32


def test_a_soft_label_gets_fewer_proposals_in_whichever_image_it_is():
    heads = {"NUM_CLASSES": 2, "JITTERED_BOXES": 100, "BATCH_SIZE_PER_IMAGE": 100, "POSITIVE_FRACTION": 0.5}
    network, boxes = build_network(config(TINY | RCNN | {"MODEL.ROI_HEADS": heads})), torch.tensor([[9.0, 9, 40, 40]])
    both = Instances((128, 128), gt_boxes=Boxes(torch.cat([boxes, boxes + 60])), gt_classes=torch.tensor([0, 1]))
    truth = [both[:0], both[:], both[:]]
    truth[1].gt_certainties, truth[2].gt_certainties = torch.tensor([[1, 1 / 16], [1 / 16, 1]])
    proposals = [Instances((128, 128), proposal_boxes=Boxes(boxes), objectness_logits=torch.zeros(1))] * 3
    torch.manual_seed(0)
    with EventStorage():
        sampled = network.roi_heads.label_and_sample_proposals(proposals, truth)
    firsts = [int((own.gt_classes == 0).sum()) for own in sampled]
    assert firsts == pytest.approx([0, 40, 10], abs=6)  # of 50, as the roots of the certainties


def test_a_small_region_weighs_as_one_of_the_given_area():
    labels = torch.tensor([[1, 0, 1, 1, 2, 255, 1, 1, 1, 1, 1]])
    assert lesion_weights(labels, 255, 4).tolist() == [[4, 1, 2, 2, 4, 0, 1, 1, 1, 1, 1]]
    assert lesion_weights(labels, 255, 0).tolist() == (labels != 255).tolist()
    assert lesion_weights(labels, 255, 1000).max() == 10


def test_weighted_dice_by_hand():
    logits = torch.tensor([[0.2, 0.6], [0.8, 0.4]]).log().view(1, 2, 1, 2)
    loss = dice_loss(logits, torch.tensor([[[1, 0]]]), torch.tensor([[[3.0, 1]]]))
    assert loss.item() == pytest.approx(1 - (2 * 2.4 + 1) / (2.8 + 3 + 1))
