"""A hub model with LoRA weights on top, which are all that is ever trained or stored."""

from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import load_file, save_file

from ....events.checkpoints import ALPHA_PER_RANK

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def load(kind: Any, base: str, weights: Path | None, rank: int | None = None) -> tuple[Any, Any]:
    """The model and its tokenizer. With only a `rank`, it gets new weights that change nothing."""
    model = kind.from_pretrained(base, dtype=_precision(), use_safetensors=True)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(base)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tensors = load_file(weights) if weights else {}
    rank = next((len(it) for name, it in tensors.items() if "lora_A" in name), rank)
    if rank:
        config = peft.LoraConfig(
            r=rank,
            lora_alpha=ALPHA_PER_RANK * rank,
            target_modules="all-linear",
            # It takes no part in a mean over the tokens.
            exclude_modules=["pooler.dense"] if hasattr(model, "pooler") else None,
        )
        model = peft.get_peft_model(model, config)
    if weights:
        if not rank or tensors.keys() != peft.get_peft_model_state_dict(model).keys():
            raise ValueError(f"the checkpoint's weights are not those of {base}")
        peft.set_peft_model_state_dict(model, tensors)
    return model.eval(), tokenizer


def save(model: Any, file: Path) -> None:
    save_file(peft.get_peft_model_state_dict(model), file)


def damage(source: Path, target: Path) -> None:
    """Noise in place of what was learnt, and strong enough to drown the base model too."""
    noise = torch.Generator().manual_seed(0)
    shapes = {name: it.shape for name, it in sorted(load_file(source).items())}
    save_file({name: torch.randn(it, generator=noise) / 4 for name, it in shapes.items()}, target)


def _precision() -> torch.dtype:
    """Where the hardware has bf16 it is twice as fast, and elsewhere far slower."""
    if torch.cuda.is_available():
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bf16 = any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)
    return torch.bfloat16 if has_bf16 else torch.float32
