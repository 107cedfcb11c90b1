"""SigLIP's scores for pictures and descriptions. A stream runs this as a job, so that its memory is given back."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from PIL import Image
from tokenizers import Tokenizer
from torch.nn import functional as F
from transformers import AutoConfig, AutoImageProcessor, SiglipModel
from transformers.utils import logging as transformers_logging

from edgeunidg.errors import UserError
from edgeunidg.pictures.decoding import read_image
from edgeunidg.training.precision import has_bf16

_TEMPLATES = (
    "{}",
    "a photo of {}.",
    "a blurry photo of {}.",
    "a cropped photo of {}.",
    "a low resolution photo of {}.",
    "a security camera picture of {}.",
)
_APART, _ALIKE = 0.5, 0.25  # the distance between usual descriptions, and the least that is made up for
_VAGUE = "something"  # a description that fits no better than this says nothing of the picture
_EMPTY, _LEANING = "empty", 40.0  # nats, for each unit of cosine by which a description is nearer to that than to vague
_END = "</s>"  # which also pads, as the model was trained on texts of its full length


@torch.inference_mode()
def scores(
    folder: str, texts: Sequence[str], files: Sequence[str], progress: Callable[[float], None] = lambda share: None
) -> list[list[float]]:
    """The logit of each description for each picture, less that of a vague one.

    Where the descriptions are much alike, the gaps from a picture's best one to the others are enlarged. The model
    learnt from captions, which seldom say what is absent, so it leans against an "empty" place. That is made up for.
    """
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    if (kind := AutoConfig.from_pretrained(folder, trust_remote_code=False).model_type) != "siglip":
        raise UserError(f"{folder} holds a model of the type {kind}, and not a SigLIP.")
    precision = torch.bfloat16 if has_bf16() else torch.float32
    model = SiglipModel.from_pretrained(folder, use_safetensors=True).eval().to(precision)  # type: ignore[arg-type]
    prepare = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    described, (vague, empty) = (_text_directions(model, Path(folder), own) for own in (texts, [_VAGUE, _EMPTY]))
    allowances = _LEANING * (described @ (empty - vague)).clip(min=0)
    enlargement = max(1.0, _APART / float(torch.pdist(described).mean().clip(min=_ALIKE)))
    rows = []
    for file in files:
        pixels = prepare(Image.fromarray(read_image(Path(file))), return_tensors="pt").pixel_values
        feature = F.normalize(model.vision_model(pixels.to(precision)).pooler_output.float())[0]
        logits = model.logit_scale.float().exp() * (described - vague) @ feature
        rows.append((logits.max() + enlargement * (logits - logits.max()) + allowances).tolist())
        progress(len(rows) / len(files))
    return rows


def _text_directions(model: SiglipModel, folder: Path, texts: Sequence[str]) -> torch.Tensor:
    """Each is the mean over several wordings, which lessens the teacher's leaning to one description."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    length = model.text_model.config.max_position_embeddings
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length, pad_id=tokenizer.token_to_id(_END), pad_token=_END)
    means = []
    for text in texts:
        tokens = [tokenizer.encode(template.format(text)).ids for template in _TEMPLATES]
        means.append(F.normalize(model.text_model(torch.tensor(tokens)).pooler_output.float()).mean(0))
    return F.normalize(torch.stack(means))
