"""The built-in models in eval mode, beside ONNX Runtime on their own export."""

import functools
import tempfile
from pathlib import Path

import numpy as np
from harness import Job, Race, contenders, describe_machine

import trainkit as tk


def images(batch: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)


def built(name: str) -> tk.nn.Module:
    tk.manual_seed(0)
    return getattr(tk.models, name)().eval()


def in_trainkit(name: str, batch: int) -> Job:
    model, x = built(name), tk.from_numpy(images(batch))
    return tk.no_grad()(lambda: model(x).numpy())


def in_onnx_runtime(path: Path, batch: int) -> Job:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = tk.get_num_threads()
    runtime = onnxruntime.InferenceSession(path, options)
    inputs = {runtime.get_inputs()[0].name: images(batch)}
    return lambda: runtime.run(None, inputs)[0]


if __name__ == "__main__":
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder, contenders("trainkit", "runtime") as field:
        for name in "AlexNet", "ResNet18", "MobileNetV2":
            path = Path(folder, f"{name}.onnx")
            tk.export.to_onnx(built(name), path, (3, 224, 224))
            for batch in 1, 32:
                ours = field["trainkit"].prepare(functools.partial(in_trainkit, name, batch))
                theirs = field["runtime"].prepare(functools.partial(in_onnx_runtime, path, batch))
                if np.abs(ours - theirs).max() > 1e-3 * np.abs(theirs).max():
                    raise SystemExit(f"{name}: the outputs differ")
                race = Race(field, 9)
                times = f"{race.milliseconds('trainkit'):8.2f} ms against {race.milliseconds('runtime'):8.2f} ms"
                print(f"{name:12} batch {batch:<3} {race.ratio('runtime', 'trainkit'):5.2f}x {times}", flush=True)
