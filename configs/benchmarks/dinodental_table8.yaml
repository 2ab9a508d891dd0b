title: "DinoDental, Table 8: input size, on intraoral photographs (and Figure 6)"
config: dinodental
task: instance
scores: [bbox.AP, bbox.AP50, segm.AP, segm.AP50]
set: {SPLIT.METHOD: random}
seeds: [0]
tuning: frozen
plot: true
data:
  DentalAI: {data: dentalai}
  AlphaDent: {data: alphadent}
models:
  DINOv3-S: dinov3-s
  DINOv3-B: dinov3-b
  DINOv3-L: dinov3-l
sizes: [512, 768, 1024, 1280]
notes:
  - Official splits are scored on val; the paper does not say whether it scored val or test.
  - An image is fitted into a square of that size, keeping its shape.
paper:
  DentalAI:
    DINOv3-S / 512: [25.5, 42.1, 25.4, 40.6]
    DINOv3-S / 768: [28.6, 45.2, 28.9, 44.4]
    DINOv3-S / 1024: [29.2, 49.3, 30.3, 46.6]
    DINOv3-S / 1280: [28.4, 47.2, 29.8, 46.5]
    DINOv3-B / 512: [28.2, 46.1, 27.9, 44.3]
    DINOv3-B / 768: [29.2, 48.1, 29.5, 45]
    DINOv3-B / 1024: [28.7, 47.3, 30.1, 46.3]
    DINOv3-B / 1280: [29.6, 48.6, 30.2, 47.8]
    DINOv3-L / 512: [28.5, 45.7, 27.1, 42.8]
    DINOv3-L / 768: [30.2, 48.7, 29.9, 46.5]
    DINOv3-L / 1024: [31.6, 51.1, 32.3, 48.7]
    DINOv3-L / 1280: [32.2, 52, 32.9, 50.2]
  AlphaDent:
    DINOv3-S / 512: [17.9, 32.8, 17.2, 30.5]
    DINOv3-S / 768: [21.5, 38.7, 20.9, 36]
    DINOv3-S / 1024: [23.5, 43.8, 23.3, 42.4]
    DINOv3-S / 1280: [22.1, 39.2, 22.2, 37.6]
    DINOv3-B / 512: [19.9, 35.5, 18.7, 30.9]
    DINOv3-B / 768: [22.2, 39.4, 21.4, 38.1]
    DINOv3-B / 1024: [23.7, 43.3, 22.4, 40]
    DINOv3-B / 1280: [23.5, 41.6, 22.8, 40.2]
    DINOv3-L / 512: [21, 37.2, 19.9, 33.1]
    DINOv3-L / 768: [22.7, 40.9, 22, 38.2]
    DINOv3-L / 1024: [25.4, 44.6, 24.2, 42.9]
    DINOv3-L / 1280: [23.9, 43.3, 23.8, 41.8]
