"""Writes published models as ONNX, with inputs, for noise_published.py. It keeps what is there.

usage: export_published.py FOLDER
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache
from whisper import Logits

TEXT = (
    "Two correct runtimes give different bits, because they add the same numbers in another "
    "order, and so a test has to tell rounding from a bug."
)


def export(
    module: torch.nn.Module, inputs: dict[str, torch.Tensor], path: Path, **more: object
) -> None:
    values, names = tuple(inputs.values()), list(inputs)
    torch.onnx.export(module.eval(), values, path, input_names=names, dynamo=False, **more)


def resnet18(path: Path) -> None:
    model = torchvision.models.resnet18()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    image = torch.nn.functional.interpolate(torch.randn(1, 3, 28, 28), 224, mode="bicubic")
    np.savez(path.with_suffix(".npz"), image=image.numpy())
    export(model, {"image": image}, path)


def minilm(path: Path) -> None:
    source = "Xenova/all-MiniLM-L6-v2"
    tokens = AutoTokenizer.from_pretrained(source)(TEXT, return_token_type_ids=True)
    np.savez(path.with_suffix(".npz"), **{name: [row] for name, row in tokens.items()})
    shutil.copyfile(hf_hub_download(source, "onnx/model.onnx"), path)


class MaskedLogits(Logits):
    """Without a mask the decoder looks for packed sequences, which cannot be exported."""

    def forward(self, features: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        given = {"decoder_input_ids": tokens, "decoder_attention_mask": torch.ones_like(tokens)}
        return self.model(features, use_cache=False, **given).logits


def whisper_tiny(path: Path) -> None:
    inputs = {
        "features": torch.randn(1, 80, 3000) / 2,
        "tokens": torch.tensor([[50258, 50259, 50359, 50363, 440, 1002]]),
    }
    np.savez(path.with_suffix(".npz"), **{name: x.numpy() for name, x in inputs.items()})
    export(MaskedLogits("openai/whisper-tiny"), inputs, path)


class NextToken(torch.nn.Module):
    """One token, which may attend to all of the cache."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(source, attn_implementation="eager")

    def forward(
        self, token: torch.Tensor, position: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        mask = torch.zeros(1, 1, 1, 1)
        out = self.model(token, past_key_values=cache, position_ids=position, attention_mask=mask)
        return out.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def distilgpt2(path: Path) -> None:
    source = "distilbert/distilgpt2"
    steps = path.with_suffix("")
    steps.mkdir(exist_ok=True)
    for step, token in enumerate(AutoTokenizer.from_pretrained(source).encode(TEXT)[:20]):
        np.savez(steps / f"{step}.npz", token=[[token]], position=[[step]])
    parts = [f"{layer}.{kind}" for layer in range(6) for kind in ("key", "value")]
    inputs = {"token": torch.tensor([[1]]), "position": torch.tensor([[3]])}
    inputs |= {f"past.{part}": torch.zeros(1, 12, 3, 64) for part in parts}
    outputs = ["logits", *(f"present.{part}" for part in parts)]
    axes = {f"{when}.{part}": {2: when} for when in ("past", "present") for part in parts}
    export(NextToken(source), inputs, path, output_names=outputs, dynamic_axes=axes)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for write in resnet18, minilm, whisper_tiny, distilgpt2:
        torch.manual_seed(0)
        if not (model_path := folder / f"{write.__name__}.onnx").exists():
            with torch.no_grad():
                write(model_path)
