"""Whisper's encoder, run on each clip's own length with the clips of a batch packed end to end."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor
from torchaudio.functional import melscale_fbanks

RATE = 16_000
FFT_SIZE = 400
HOP = 160
DYNAMIC_RANGE = 8.0  # in log10 units below a clip's loudest bin
# oneDNN compiles and keeps a kernel for each matrix shape, so rows are rounded up to few sizes.
ROW_MULTIPLE = 64


class WhisperEncoder:
    """The first `layers` blocks of a Hugging Face Whisper checkpoint. The decoder is never read."""

    def __init__(self, folder: Path, layers: int, device: torch.device, dtype: torch.dtype) -> None:
        config = json.loads((folder / "config.json").read_text("utf-8"))
        self.layers, self.heads = layers, config["encoder_attention_heads"]
        self.device, self.dtype = device, dtype
        self.weights: dict[str, Tensor] = {}
        with safe_open(folder / "model.safetensors", "pt") as stored:
            for key in stored.keys():  # noqa: SIM118  (not a dict)
                owner, _, name = key.removeprefix("model.").partition(".")
                beyond = name.startswith("layers.") and int(name.split(".")[1]) >= layers
                if owner == "encoder" and not beyond:
                    self.weights[name] = stored.get_tensor(key).to(device, dtype)
        for name in ("conv1.weight", "conv2.weight"):
            self.weights[name] = self.weights[name].transpose(1, 2).flatten(1).contiguous()
        for layer in range(layers):
            self._join_projections(f"layers.{layer}.self_attn")
        self.window = torch.hann_window(FFT_SIZE, device=device)
        self.filters = melscale_fbanks(
            FFT_SIZE // 2 + 1, 0, RATE / 2, config["num_mel_bins"], RATE, "slaney", "slaney"
        ).to(device)

    def _join_projections(self, prefix: str) -> None:
        """Query, key and value as one matrix product. The key has no bias."""
        take = self.weights.pop
        self.weights[f"{prefix}.qkv.weight"] = torch.cat(
            [take(f"{prefix}.{part}_proj.weight") for part in "qkv"]
        )
        query, value = take(f"{prefix}.q_proj.bias"), take(f"{prefix}.v_proj.bias")
        self.weights[f"{prefix}.qkv.bias"] = torch.cat([query, torch.zeros_like(query), value])

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def _norm(self, name: str, x: Tensor) -> Tensor:
        scale, shift = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return F.layer_norm(x, x.shape[-1:], scale, shift)

    def _log_mel(self, clip: Tensor) -> Tensor:
        """(samples,) -> (frames, bins)."""
        padded = F.pad(clip.to(self.device)[None], (FFT_SIZE // 2,) * 2, mode="reflect")[0]
        spectrum = torch.fft.rfft(padded.unfold(0, FFT_SIZE, HOP)[:-1] * self.window)
        power = spectrum.real.square() + spectrum.imag.square()
        mel = (power @ self.filters).clamp_min(1e-10).log10()
        return (torch.maximum(mel, mel.max() - DYNAMIC_RANGE) + 4) / 4

    def _convolve(self, name: str, clips: Sequence[Tensor], stride: int) -> Tensor:
        """A three-tap convolution of each (frames, width) clip, packed and padded in rows."""
        rows = []
        for clip in clips:
            padded, width = F.pad(clip, (0, 0, 1, 1)).flatten(), clip.shape[1]
            rows.append(padded.unfold(0, 3 * width, stride * width))
        spare = -sum(map(len, rows)) % ROW_MULTIPLE
        rows.append(rows[0].new_zeros(spare, rows[0].shape[1]))
        return F.gelu(self._linear(name, torch.cat(rows)))

    def _attend(self, qkv: Tensor, lengths: list[int]) -> Tensor:
        """Self-attention within each clip: (rows, 3 * width) -> (rows, width)."""
        heads = qkv.unflatten(1, (3, self.heads, -1)).permute(1, 2, 0, 3)[:, None]
        out = qkv.new_zeros(len(qkv), self.heads, heads.shape[-1])
        start = 0
        for length in lengths:
            query, key, value = heads[:, :, :, start : start + length]
            attended = F.scaled_dot_product_attention(query, key, value)
            out[start : start + length] = attended[0].transpose(0, 1)
            start += length
        return out.flatten(1)

    def layer_outputs(self, clips: Sequence[Tensor]) -> Iterator[Sequence[Tensor]]:
        """For each block in turn, every clip's (frames, width) output. Clips are at most 30 s."""
        mels = [self._log_mel(clip).to(self.dtype) for clip in clips]
        mel_lengths = [len(mel) for mel in mels]
        x = self._convolve("conv1", mels, 1)
        x = self._convolve("conv2", x[: sum(mel_lengths)].split(mel_lengths), 2)
        lengths = [(length + 1) // 2 for length in mel_lengths]
        used = sum(lengths)
        x[:used] += torch.cat([self.weights["embed_positions.weight"][:n] for n in lengths])
        for layer in range(self.layers):
            at = f"layers.{layer}"
            qkv = self._linear(f"{at}.self_attn.qkv", self._norm(f"{at}.self_attn_layer_norm", x))
            x = self._linear(f"{at}.self_attn.out_proj", self._attend(qkv, lengths)).add_(x)
            hidden = F.gelu(self._linear(f"{at}.fc1", self._norm(f"{at}.final_layer_norm", x)))
            x = self._linear(f"{at}.fc2", hidden).add_(x)
            yield x[:used].split(lengths)
