train: train/images
val: val/images
names: [Tooth, Caries]
