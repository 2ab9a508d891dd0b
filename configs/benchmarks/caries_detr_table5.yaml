title: "Caries-DETR, Table 5: detectors on DentalAI"
task: detect
seeds: [0]
scores: [bbox.AP, bbox.AP50, bbox.AP75]
data: {DentalAI: dentalai}
models:
  DINO: {config: caries_detr/table1_dino}
  Caries-DETR: {config: caries-detr, pretrain: caries-detr}
notes:
  - Pre-training is on your own photos in pretraining-photos, in place of the paper's 30,943.
  - Scores are on val; the paper does not say whether it scored val or test.
  - The paper's other detectors are left out, as we do not have them.
paper:
  DentalAI:
    DINO: [36.2, 53.4, 39.6]
    Caries-DETR: [39.2, 58.9, 40.7]
