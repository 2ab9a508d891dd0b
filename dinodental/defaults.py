"""Every config key that dinodental adds to Detectron2's, and the defaults that it changes."""

from detectron2.config import CfgNode, get_cfg

# Detectron2 keys that nothing here reads, with what to set instead. Changing one is refused.
UNUSED_KEYS = {
    "DATALOADER.ASPECT_RATIO_GROUPING": "",
    "DATALOADER.SAMPLER_TRAIN": "DATALOADER.REPEAT_THRESHOLD",
    "INPUT.CROP.TYPE": "INPUT.CROP.SIZE, in pixels",
    "INPUT.FORMAT": "",
    "INPUT.MIN_SIZE_TRAIN_SAMPLING": "INPUT.SCALE_RANGE",
    "MODEL.BACKBONE.FREEZE_AT": "MODEL.ENCODER.TUNING",
    "MODEL.KEYPOINT_ON": "",
    "MODEL.LOAD_PROPOSALS": "",
    "MODEL.PIXEL_MEAN": "",
    "MODEL.PIXEL_STD": "",
    "MODEL.RESNETS.DEPTH": "MODEL.ENCODER.NAME",
    "MODEL.SEM_SEG_HEAD.IGNORE_VALUE": "`ignore` in a --classes file",
    "MODEL.SEM_SEG_HEAD.NAME": "",
    "SOLVER.BIAS_LR_FACTOR": "",
    "SOLVER.CLIP_GRADIENTS.CLIP_TYPE": "",
    "SOLVER.MOMENTUM": "",
    "SOLVER.NESTEROV": "",
    "SOLVER.REFERENCE_WORLD_SIZE": "",
    "SOLVER.STEPS": "SOLVER.STEP_EPOCHS",
    "SOLVER.WARMUP_METHOD": "",
    "SOLVER.WEIGHT_DECAY_BIAS": "",
    "SOLVER.WEIGHT_DECAY_NORM": "",
    "TEST.AUG.ENABLED": "",
    "TEST.PRECISE_BN.ENABLED": "",
}


def default_config() -> CfgNode:
    cfg = get_cfg()
    cfg.PROJECT = ""  # a package of dinodental.projects, which adds its own keys and models
    cfg.RECIPE = ""  # the --config that a run was given
    cfg.TASK = ""  # empty: follows from the labels
    cfg.TASKS = ()  # the tasks that a recipe serves; empty: any
    cfg.SEED = 0
    cfg.TEST.SENSITIVITY = 0.0  # above 0, each class's threshold is the highest that reaches this on val, not best F1
    cfg.TEST.MASK_THRESHOLDS = False  # choose a threshold by class for `semantic` too, instead of the likeliest class
    cfg.TEST.FLIP = False  # always look at the mirror image too, as --flip does
    cfg.TEST.FAMILIAR_MARGIN = 1.0  # a factor on the distance from which an image is unfamiliar
    cfg.TEST.KEEP_BEST = True  # False keeps the final weights, so that val chooses no epoch
    frame = cfg.TEST.FRAME = CfgNode()  # a detector's closer view of an image that is framed more widely than its set
    frame.ENABLED = False
    frame.BOX = (0.0, 0.0, 1.0, 1.0)  # x0, y0, x1, y1: the span of a typical training image's objects, as fractions
    _add_input(cfg)
    _add_encoder(cfg)
    _add_heads(cfg)
    _add_solver(cfg)
    _add_methods(cfg)
    return cfg


def _add_input(cfg: CfgNode) -> None:
    cfg.INPUT.FORMAT = "RGB"
    cfg.INPUT.STRETCH = False  # resize to exactly MAX_SIZE wide and MIN_SIZE high, instead of keeping the shape
    cfg.INPUT.SCALE_RANGE = (1.0, 1.0)  # a random factor on the training size
    cfg.INPUT.INTENSITY = 0.0  # the largest relative change of brightness, contrast and gamma
    cfg.INPUT.SHADING = 0.0  # the largest relative change of brightness in a part of the image
    cfg.INPUT.DEGRADE = False  # change a photo's colours, and blur some images or add noise
    cfg.INPUT.TURN_PHOTOS = False  # turn colour images by random quarters, unless a class tells a side or a jaw
    cfg.INPUT.WARP = False  # for `semantic`, and with no such class: tilt, stretch and upend each sample
    cfg.INPUT.CROP.TYPE = "absolute"
    cfg.INPUT.CROP.SIZE = (1024, 1024)  # height, width
    cfg.INPUT.CROP.FOREGROUND = 0.0  # the share of crops that are placed on a labelled pixel
    cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS = False
    cfg.DATALOADER.CACHE_MEGABYTES = 4096  # for large images, decoded and at the size that is used

    cfg.INPUT.PLAN = False  # derive the windows from the training labels
    cfg.INPUT.SET_WITH_WINDOWS = ()  # each KEY=VALUE, as for --set: what a plan changes if it adds windows
    cfg.INPUT.SET_IF_ALL_SMALL = ()  # likewise: what it changes after those, if no class is large
    cfg.INPUT.MOSAICS = 0.75  # the share of the window samples that join four windows; the others are one
    cfg.INPUT.LESION_SIZE = 0  # in the network's pixels, that a plan enlarges the median lesion to; 0: about a token
    windows = cfg.INPUT.WINDOWS = CfgNode()  # enlarged parts of the image, beside the whole, for small lesions
    windows.ZOOM = 0.0  # how many times larger than in the whole view they show things; 0: there are none
    windows.SIZE = 448  # of a side, in the network's pixels
    windows.REGION = (0.0, 0.0, 1.0, 1.0)  # x0, y0, x1, y1 that they cover, as fractions of the image
    windows.CLASSES = ()  # the lesions, which training windows are placed on; empty: all
    windows.HOSTS = ()  # the classes that those lie on; with any, windows go where the whole view finds something
    windows.MIN_AREA = 0  # in a window's pixels; `semantic` scores a smaller region of those classes under one half
    windows.SHARE = 0.5  # of the training steps
    windows.ONE_PASS = False  # the whole image is shown at the zoom, and the windows serve training alone

    split = cfg.SPLIT = CfgNode()  # the splits that a set lacks
    split.METHOD = "grouped"  # or random, which is the paper's: it keeps no group together and balances nothing
    split.SEED = -1  # below 0: SEED
    split.VAL_FRACTION = 0.2
    split.TEST_FRACTION = 0.0
    split.FOLDS = 0  # above 1, train and val are dealt into so many folds
    split.FOLD = 1  # the one that is val, from 1
    split.WITHIN_TRAIN = False  # set the given val and test aside, and split train alone


def _add_encoder(cfg: CfgNode) -> None:
    cfg.MODEL.DEVICE = "auto"
    cfg.MODEL.META_ARCHITECTURE = ""  # empty: the task's own
    cfg.MODEL.PIXEL_MEAN = [0.0, 0.0, 0.0]  # each encoder applies its own mean and deviation
    cfg.MODEL.PIXEL_STD = [1.0, 1.0, 1.0]
    cfg.MODEL.BACKBONE.NAME = "build_encoder_pyramid"

    encoder = cfg.MODEL.ENCODER = CfgNode()
    encoder.NAME = "dinov3-b"  # what --backbone takes
    encoder.WEIGHTS = ""  # a file, a Hugging Face repository or "random"; empty: those of NAME
    encoder.ARCHITECTURE = ""  # timm's name; filled in from NAME
    encoder.ARGS = CfgNode(new_allowed=True)  # arguments for timm.create_model
    encoder.TUNING = "auto"  # frozen, lora or finetune; auto: lora for transformers, finetune for CNNs
    encoder.BATCH_STATISTICS = False  # when fine-tuning, batch norm goes by the batch, not by its pretrained statistics
    encoder.FROZEN_STAGES = 0  # when fine-tuning an encoder with stages, so many of the four stay as they were loaded
    encoder.LORA_RANK = 8
    encoder.LORA_ALPHA = 16.0
    encoder.LORA_BLOCKS = 0  # above 0, only so many last blocks get adapters, and the others need no backward pass
    encoder.SCALE = 1.0  # a ViT sees the image scaled by this, which trades detail for speed
    encoder.POOLING = "auto"  # a ViT's global feature: its class token, the mean of its patches, or both
    encoder.MEAN = (0.0, 0.0, 0.0)  # of RGB from 0 to 1; with STD, filled in from NAME while STD is zero
    encoder.STD = (0.0, 0.0, 0.0)

    pyramid = cfg.MODEL.PYRAMID = CfgNode()
    pyramid.CHANNELS = 256
    pyramid.FINEST_STRIDE = 4  # or 8, for heads that do not read p2
    pyramid.FPN = False  # a ViT gets an FPN, as encoders with stages do, instead of either of its own pyramids
    pyramid.NARROW = False  # an encoder with stages gets our light top-down path instead of the FPN
    pyramid.DETAIL_CHANNELS = 0  # above 0, a ViT gets the detail pyramid instead of the paper's


def _add_heads(cfg: CfgNode) -> None:
    model = cfg.MODEL
    model.ANCHOR_GENERATOR.SIZES = [[32], [64], [128], [256], [512]]
    model.RPN.IN_FEATURES = ["p2", "p3", "p4", "p5", "p6"]
    model.RPN.PRE_NMS_TOPK_TRAIN = 2000
    model.RPN.PRE_NMS_TOPK_TEST = 1000
    model.RPN.POST_NMS_TOPK_TRAIN = 1000
    model.ROI_HEADS.NAME = "ExactScoreROIHeads"
    model.ROI_HEADS.IN_FEATURES = ["p2", "p3", "p4", "p5"]
    model.ROI_HEADS.SCORE_THRESH_TEST = 0.001
    model.ROI_HEADS.IOU_AWARE = False  # train a score to be the overlap of its box, so that the best-placed ranks first
    model.ROI_HEADS.MULTI_LABEL = False  # each class has its own box, by GIoU, and IoU-aware sigmoid score
    model.ROI_HEADS.JITTERED_BOXES = 0  # above 0, so many are proposed round each object, and each gets an equal share
    model.ROI_MASK_HEAD.BATCH_SIZE_PER_IMAGE = 0  # above 0, only so many of an image's positive proposals learn masks
    model.ROI_MASK_HEAD.MARGIN = 0.0  # above 0, a mask is drawn this share beyond its box, which then moves to it
    model.RETINANET.SCORE_THRESH_TEST = 0.001
    model.ROI_BOX_HEAD.NAME = "FastRCNNConvFCHead"
    model.ROI_BOX_HEAD.NUM_FC = 2
    model.ROI_BOX_HEAD.POOLER_RESOLUTION = 7
    model.ROI_MASK_HEAD.NUM_CONV = 4

    model.SEM_SEG_HEAD.DECODER = "upernet"  # or conv: one convolution on the finest level
    model.SEM_SEG_HEAD.CONVS_DIM = 112  # gives the paper's 5 to 6 M trainable parameters
    model.SEM_SEG_HEAD.AUX_CONVS_DIM = 0  # of the auxiliary head; 0: CONVS_DIM
    model.SEM_SEG_HEAD.AUX_WEIGHT = 0.4
    model.SEM_SEG_HEAD.DICE_WEIGHT = 0.0
    model.SEM_SEG_HEAD.LESION_AREA = 0  # in the network's pixels; a smaller region weighs as much as one of this area

    model.CLASSIFIER = CfgNode()
    model.CLASSIFIER.NUM_CLASSES = 0  # from the data, as are the other heads' counts


def _add_solver(cfg: CfgNode) -> None:
    solver = cfg.SOLVER
    solver.EPOCHS = 12
    solver.MAX_ITER = 0  # above 0, a number of steps that replaces EPOCHS
    solver.EPOCH_LIMIT = 0  # above 0, cuts MAX_ITER to so many epochs on a small set
    solver.WARMUP_EPOCHS = 1.0
    solver.WARMUP_ITERS = 0  # above 0, replaces WARMUP_EPOCHS
    solver.IMS_PER_BATCH = 4
    solver.ACCUMULATE = 1  # each device takes its share of a batch in this many pieces
    solver.OPTIMIZER = "adamw"  # or muon
    solver.BASE_LR = 3e-4
    solver.ENCODER_LR_FACTOR = 0.1  # when fine-tuning
    solver.LORA_LR_FACTOR = 1.0
    solver.LORA_MUON = False  # the muon optimiser also takes the adapters, if their rank is 16 or more
    solver.WEIGHT_DECAY = 0.05
    solver.LR_SCHEDULER_NAME = "WarmupCosineLR"  # or WarmupPolyLR, or WarmupMultiStepLR
    solver.STEP_EPOCHS = (11,)  # after which WarmupMultiStepLR multiplies the rate by GAMMA
    solver.CLIP_GRADIENTS.ENABLED = True
    solver.CLIP_GRADIENTS.CLIP_TYPE = "full_model"
    solver.AMP.ENABLED = True  # bf16 autocast where it is fast; fp16 in training on other GPUs
    solver.CHECKPOINT_PERIOD = 0  # steps between checkpoints, beside the one after each validation
    solver.CHECKPOINT_SECONDS = 300.0  # and the most time between two
    solver.COMPILE = False  # torch.compile the encoder's blocks
    solver.RECOMPUTE = False  # activation checkpointing in the encoder: less memory, for a second forward pass


def _add_methods(cfg: CfgNode) -> None:
    unlabelled = cfg.UNLABELLED = CfgNode()  # self-training, on the images of --unlabelled or of a workspace
    unlabelled.MAX_IMAGES = 1000  # a larger pool is sampled; 0 leaves even a workspace's unreviewed images out
    unlabelled.MAX_VIEWS = 8000  # passes of the network for labelling them, which limits those that take many windows
    unlabelled.START = 1 / 3  # the share of the steps that learn from the labelled images alone, if there is no teacher
    unlabelled.SHARE = 0.7  # of the later samples, at most
    unlabelled.INTENSITY = 0.3  # their INPUT.INTENSITY, at least
    unlabelled.TILTED = 0.0  # of a detector's later views of outlined photos, the share that is turned by any angle

    look = cfg.SECOND_LOOK = CfgNode()  # a small network, trained last, that judges each lesion again on a crop
    look.LENGTH = 0.0  # its steps, as a share of the first network's; 0: there is none
    look.MAX_VIEWS = 3200  # passes of the first network over training images, for its findings
    look.WEIGHTS = ""  # of its ConvNeXt-Atto: a file, a Hugging Face repository or "random"; empty: timm's

    teacher = cfg.TEACHER = CfgNode()
    teacher.RUN = ""  # what --teacher takes
    teacher.FEATURE_WEIGHT = 4.0  # of the loss by which an encoder with stages learns from the teacher's
