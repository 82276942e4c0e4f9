"""The memory estimate against the CPU allocator's measured peak, as a Markdown table.

Exits with status 1 if a case lies outside its tolerance. Give words to run only the cases that contain them.
"""

import sys

import zoo

LOW = -0.02
HIGH = 0.05
RECOMPUTE = "train.recompute=true"
# (config, batch, overrides)
CASES = [
    ("vgg16", 1, "data.image_size=224"),
    ("vgg16", 4, "data.image_size=224 optimizer.name=sgd"),
    ("vgg16", 16, "data.image_size=64 optimizer.name=adam"),
    ("vgg16", 8, "data.image_size=128 model.hidden=512"),
    ("vgg16", 8, f"data.image_size=128 model.hidden=512 {RECOMPUTE}"),
    ("vgg11", 64, "data.image_size=32 model.hidden=256 optimizer.name=rmsprop"),
    ("vgg16_bn", 16, "data.image_size=96 model.width=0.5 model.hidden=256"),
    ("vgg16_bn", 16, f"data.image_size=96 model.width=0.5 model.hidden=256 {RECOMPUTE}"),
    ("vgg19_bn", 16, "data.image_size=64 model.hidden=256 train.micro_batch_size=8 optimizer.name=adamw"),
    ("se_resnext50", 2, "data.image_size=64"),
    ("se_resnext50", 8, "data.image_size=128"),
    ("se_resnext50", 8, f"data.image_size=128 {RECOMPUTE}"),
    ("se_resnext50", 4, "data.image_size=224 optimizer.name=adamw"),
    ("se_resnext50", 8, f"data.image_size=224 optimizer.name=sgd {RECOMPUTE}"),
    ("se_resnext101", 8, "data.image_size=96 train.micro_batch_size=4 optimizer.name=rmsprop"),
    ("se_resnext152", 2, "data.image_size=96"),
    ("resnet18", 2, "data.image_size=96"),
    ("resnet18", 32, "data.image_size=96"),
    ("resnet18", 32, f"data.image_size=128 optimizer.name=adam {RECOMPUTE}"),
    ("resnet18", 16, "data.image_size=96 train.amp=bf16 train.amp_emulate=true"),
    ("resnet50", 4, "data.image_size=[160,256] optimizer.name=sgd"),
    ("ctcn", 1, ""),
    ("ctcn", 1, RECOMPUTE),
    ("ctcn", 4, f"model.width=0.0625 model.depth=[1,1,1,1] data.length=64 {RECOMPUTE}"),
    ("ctcn_i3d", 1, ""),
    ("small/ctcn", 8, "data.feature_width=128 model.num_classes=17"),
    ("small/ctcn", 8, f"data.feature_width=128 model.num_classes=17 {RECOMPUTE}"),
    ("deeplabv3p", 2, "data.image_size=129 eval.window=129"),
    ("deeplabv3p", 2, f"data.image_size=193 eval.window=193 model.xception_width=0.25 model.norm=batch {RECOMPUTE}"),
    ("deeplabv3p", 2, "data.image_size=193 eval.window=289 model.xception_width=0.25 train.micro_batch_size=1"),
    ("deeplabv3p_resnet50", 1, "data.image_size=[96,192] eval.window=[96,192] model.norm=frozen"),
    ("mask_rcnn", 1, "data.image_size=256 detect.min_score=0"),
    ("faster_rcnn", 2, f"data.image_size=192 train.micro_batch_size=1 {RECOMPUTE}"),
    ("cascade_rcnn", 1, f"data.image_size=192 {RECOMPUTE}"),
    ("retinanet", 2, "data.image_size=192"),
    ("retinanet", 2, f"data.image_size=192 model.backbone=mobilenet_v1 {RECOMPUTE}"),
    ("small/mask_rcnn", 2, "model.num_classes=11"),
    ("small/mask_rcnn", 2, f"model.num_classes=11 data.image_size=192 {RECOMPUTE}"),
    ("small/deeplabv3p", 4, "model.num_classes=11"),
    ("small/deeplabv3p", 2, f"model.num_classes=150 {RECOMPUTE}"),
    ("lstm_ptb", 20, ""),
    ("lstm_ptb", 64, "data.max_vocabulary=100 data.window=100"),
    ("lstm_ptb", 64, f"data.max_vocabulary=100 data.window=100 {RECOMPUTE}"),
    ("lstm_ptb_medium", 20, "train.micro_batch_size=10"),
    ("lstm_ptb_large", 20, ""),
    ("lstm_series", 64, ""),
    ("lstm_series", 256, "data.window=96 data.horizon=24 model.num_layers=3"),
    ("lstm_series", 256, f"data.window=96 data.horizon=24 model.num_layers=3 {RECOMPUTE}"),
    ("transformer_base", 256, "data.max_length=32 decode.extra_length=8"),
    ("small/transformer", 1280, "data.max_length=64"),
    ("small/transformer", 1280, f"data.max_length=64 data.vocabulary_size=500 {RECOMPUTE}"),
    ("small/transformer", 1000, "model.norm=post model.share_embeddings=false train.micro_batch_size=500"),
    ("small/transformer", 1024, "data.vocabulary_size=500 model.attention_bias=true model.attention_dropout=0.1"),
]


def main() -> int:
    print("| Config | Batch | Overrides | Predicted, MiB | Measured, MiB | Error | Error in evaluation |")
    print("|---|---|---|---|---|---|---|")
    num_outside = 0
    for config, batch, overrides in CASES:
        if all(word in f"{config} {batch} {overrides}" for word in sys.argv[1:]):
            settings = [f"train.batch_size={batch}", *overrides.split()]
            checked = zoo.estimate(config, overrides=settings, device="cpu", verify=True)["verification"]
            ours, real = checked["training"].values()
            eval_ours, eval_real = checked["evaluation"].values()
            errors = (ours / real - 1, eval_ours / eval_real - 1)
            num_outside += not all(LOW <= error <= HIGH for error in errors)
            cells = [config, batch, f"`{overrides}`", f"{ours / 2**20:,.0f}", f"{real / 2**20:,.0f}"]
            print("|", " | ".join([*map(str, cells), *(f"{error:+.1%}" for error in errors)]), "|", flush=True)
    return int(num_outside > 0)


if __name__ == "__main__":
    sys.exit(main())
