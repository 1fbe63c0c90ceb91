"""Run a checkpoint in transformers or timm, for `pretrained.py`.

Each line of standard input runs it once, saves the outputs, and is answered with the seconds.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch


def network(name: str, config: dict, mean: list[float], std: list[float]):
    """The function from pixels or tokens to the outputs that nntrain's `pretrained` layer gives."""

    def pixels(x):
        return ((x / 255 - torch.tensor(mean)) / torch.tensor(std)).permute(0, 3, 1, 2)

    if "model_type" not in config:
        import timm

        model = timm.create_model(f"hf_hub:{name}", pretrained=True, num_classes=0).eval()
        model = model.to(memory_format=torch.channels_last)
        return lambda x: model(pixels(x))
    import transformers

    if (family := config["model_type"]) == "gpt2":
        model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
        return lambda x: model(x, use_cache=False).logits
    model = transformers.AutoModel.from_pretrained(name).eval()
    if family == "resnet":
        model = model.to(memory_format=torch.channels_last)
        return lambda x: model(pixels(x)).pooler_output.flatten(1)
    if family not in ("dinov2", "vit"):
        return lambda x: model(x).last_hidden_state.mean(1)

    def pooled(x):
        steps = model(pixels(x), interpolate_pos_encoding=True).last_hidden_state
        rows, columns = (side // config["patch_size"] for side in x.shape[1:3])
        grid = steps[:, 1:].unflatten(1, (rows, columns))
        middle = grid[:, rows // 4 : -(rows // 4), columns // 4 : -(columns // 4)]
        return torch.cat([steps[:, 0], steps.mean(1), middle.mean((1, 2))], 1)

    return pooled


def main() -> None:
    folder = Path(sys.argv[1])
    job = json.loads((folder / "job.json").read_text())
    torch.set_num_threads(job.pop("threads"))
    batches = torch.from_numpy(np.load(folder / "x.npy")).split(job.pop("batch"))
    run = network(**job)
    for _ in sys.stdin:
        began = time.perf_counter()
        with torch.inference_mode():
            outputs = [run(batch) for batch in batches]
        seconds = time.perf_counter() - began
        np.save(folder / "y.npy", outputs[0].numpy())
        print(seconds, flush=True)


if __name__ == "__main__":
    main()
