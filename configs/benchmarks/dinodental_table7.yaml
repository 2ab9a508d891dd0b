title: "DinoDental, Table 7: input size, on panoramic radiographs (and Figure 5)"
config: dinodental
task: instance
scores: [bbox.AP, bbox.AP50, segm.AP, segm.AP50]
set: {SPLIT.METHOD: random}
seeds: [0]
tuning: frozen
plot: true
data:
  DENTEX: {data: dentex, set: {SPLIT.WITHIN_TRAIN: true}}
  OralXrays-9: {data: oralxrays9}
  CariesXrays: {data: cariesxrays}
models:
  DINOv3-S: dinov3-s
  DINOv3-B: dinov3-b
  DINOv3-L: dinov3-l
sizes: [512, 768, 1024, 1280]
notes:
  - Our masks are rectangles where a set has only boxes (OralXrays-9, CariesXrays). The paper does not say how it made its masks there.
  - The 80/20 split is our own random one, not the paper's, for DENTEX, CariesXrays (unless CariesXrays comes with split lists).
  - Official splits are scored on val; the paper does not say whether it scored val or test.
  - An image is fitted into a square of that size, keeping its shape.
paper:
  DENTEX:
    DINOv3-S / 512: [23.2, 42.3, 22.2, 42.5]
    DINOv3-S / 768: [25.7, 44.8, 26.5, 44.8]
    DINOv3-S / 1024: [27, 45.9, 28.1, 45.9]
    DINOv3-S / 1280: [27.5, 46.4, 29.3, 46.4]
    DINOv3-B / 512: [22.8, 43.1, 21.9, 41.5]
    DINOv3-B / 768: [24.7, 44.9, 25.9, 44.8]
    DINOv3-B / 1024: [27.2, 46.8, 28.5, 46.5]
    DINOv3-B / 1280: [27.4, 48, 28.8, 46.8]
    DINOv3-L / 512: [24.5, 44.5, 23.8, 43.8]
    DINOv3-L / 768: [28.8, 48, 29.6, 48.1]
    DINOv3-L / 1024: [30, 50.2, 31.6, 51]
    DINOv3-L / 1280: [30.3, 51.1, 32.2, 50]
  OralXrays-9:
    DINOv3-S / 512: [50.4, 79.5, 50.9, 80.2]
    DINOv3-S / 768: [58.4, 87.4, 58.7, 87.9]
    DINOv3-S / 1024: [60.8, 88.6, 60.7, 88.8]
    DINOv3-S / 1280: [61.3, 88.8, 61.4, 89]
    DINOv3-B / 512: [51.1, 80.6, 51.4, 81.3]
    DINOv3-B / 768: [58.9, 87.6, 59.3, 88.2]
    DINOv3-B / 1024: [61.1, 88.9, 61.4, 89.2]
    DINOv3-B / 1280: [60.9, 88.8, 61.2, 89.1]
    DINOv3-L / 512: [52.2, 80.8, 52.7, 81.5]
    DINOv3-L / 768: [60.2, 88.3, 60.2, 88.7]
    DINOv3-L / 1024: [62.1, 89.5, 62.1, 89.8]
    DINOv3-L / 1280: [62.8, 89.5, 62.8, 89.9]
  CariesXrays:
    DINOv3-S / 512: [10.8, 32.3, 5.1, 15.5]
    DINOv3-S / 768: [26.5, 60.5, 12.1, 28.7]
    DINOv3-S / 1024: [34.6, 71.8, 16.3, 34.5]
    DINOv3-S / 1280: [38.2, 75.7, 18.1, 36.9]
    DINOv3-B / 512: [8, 24.9, 3.8, 11.9]
    DINOv3-B / 768: [27.6, 62.2, 12.2, 29.3]
    DINOv3-B / 1024: [35.1, 72.9, 16.8, 35.8]
    DINOv3-B / 1280: [38.8, 76.8, 18.1, 37.6]
    DINOv3-L / 512: [13.3, 37.4, 6, 17.6]
    DINOv3-L / 768: [29.2, 65, 13.8, 31.7]
    DINOv3-L / 1024: [37.8, 75.4, 17.4, 36.3]
    DINOv3-L / 1280: [41.3, 79.3, 19.7, 39.1]
