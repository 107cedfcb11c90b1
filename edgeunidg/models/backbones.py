"""Short names for the backbones of the UniDG paper, with the weights that it started from."""

BACKBONES = {
    "mobilenet-v3": "mobilenetv3_small_100.lamb_in1k",
    "resnet-18": "resnet18.tv_in1k",
    "resnet-50": "resnet50.tv_in1k",
    "resnet-101": "resnet101.tv_in1k",
    "efficientnet-b3": "efficientnet_b3.ra2_in1k",  # what the paper calls EfficientNetV2
    "convnext-b": "convnext_base.fb_in22k",
    "vit-b16": "vit_base_patch16_224.augreg_in21k",
    "vit-l16": "vit_large_patch16_224.augreg_in21k",
    "hybrid-vit": "vit_base_r50_s16_224.orig_in21k",
    "deit-b": "deit_base_distilled_patch16_224.fb_in1k",
    "swin-b": "swin_base_patch4_window7_224.ms_in22k",
    "mixer-b16": "mixer_b16_224.goog_in21k",
    "mixer-l16": "mixer_l16_224.goog_in21k",
    "clip-vit-b16": "vit_base_patch16_clip_quickgelu_224.openai",
}


DEFAULT_MODEL = BACKBONES["mobilenet-v3"]


def short_name(architecture: str) -> str:
    """The paper's backbone with this timm architecture, whatever its weights, or else the architecture itself."""
    return next((short for short, name in BACKBONES.items() if name.partition(".")[0] == architecture), architecture)
