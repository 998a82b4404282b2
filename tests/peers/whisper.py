"""Holds the engine to PyTorch on a pretrained speech model, as exported and as decomposed."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import WhisperForConditionalGeneration


class Logits(torch.nn.Module):
    def __init__(self, source: str) -> None:
        super().__init__()
        self.model = WhisperForConditionalGeneration.from_pretrained(source).eval()

    def forward(self, features: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        return self.model(features, decoder_input_ids=tokens, use_cache=False).logits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modelrepo", type=Path, help="the program")
    parser.add_argument("--source", default="openai/whisper-tiny")
    args = parser.parse_args()
    torch.manual_seed(0)
    model = Logits(args.source)
    features = torch.randn(1, model.model.config.num_mel_bins, 3000) / 2
    tokens = torch.tensor([[50258, 50259, 50359, 50363, 440, 1002]])
    with torch.no_grad():
        expected = model(features, tokens).numpy()
        exported = torch.export.export(model, (features, tokens))

    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "in.npz"), features=features.numpy(), tokens=tokens.numpy())
        for form, program in ("exported", exported), ("decomposed", exported.run_decompositions()):
            torch.export.save(program, Path(folder, "model.pt2"))
            words = ["run", "model.pt2", "--inputs", "in.npz", "-o", "out.npy"]
            subprocess.run([args.modelrepo.resolve(), *words], cwd=folder, check=True)
            actual = np.load(Path(folder, "out.npy"))
            error = np.abs(actual - expected).max() / np.abs(expected).max()
            print(f"{form}: the largest error is {error:.1e} of the largest logit")
            assert actual.shape == expected.shape
            assert error < 1e-4


if __name__ == "__main__":
    main()
