#!/usr/bin/env python
"""Training with Detectron2's usual arguments, on any sets in its catalog.

    tools/train_net.py --config-file configs/dinodental/mask_rcnn_dinov3_b_lora.yaml --num-gpus 2 \\
        DATASETS.TRAIN '("teeth_train",)' DATASETS.TEST '("teeth_val",)' OUTPUT_DIR runs/teeth

A name in DATASETS may also be a folder or a label file. To use sets of your own from the catalog, copy this script
and register them at its top.
"""

from detectron2.engine import default_argument_parser

from dinodental.api.train_net import run_arguments
from dinodental.cli import short_errors

if __name__ == "__main__":
    with short_errors():
        run_arguments(default_argument_parser(epilog=__doc__).parse_args())
