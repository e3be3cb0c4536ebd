"""What the mixed policies cost in time, and save in memory, beside our own float32."""

import functools

from harness import Job, Race, contenders, describe_machine
from workloads import MODELS, build, computing_in, training_step

DTYPES = {"float32": None, "float16": "float16", "bfloat16": "bfloat16"}


def saved_megabytes(name: str, dtype: str | None) -> float:
    from trainkit.evaluation.memory import saved_bytes

    lib, model, x = build("trainkit", MODELS[name])
    with computing_in(lib, dtype):
        return saved_bytes(model(x), model) / 1e6


def fitting_step(name: str, policy: str) -> Job:
    """Whole steps of a Trainer, so that loss scaling and its checks count."""
    lib, model, x = build("trainkit", MODELS[name])
    optimizer = lib.optim.SGD(model.parameters(), lr=0.003, momentum=0.9)
    precision = {"policy": policy, "loss_scale": 128 if policy == "mixed_float16" else None}
    trainer = lib.Trainer(model, lib.nn.CrossEntropyLoss(), optimizer, precision=precision, verbose=False)
    data = lib.cat([x] * 4), lib.arange(4 * len(x)) % 4
    return lambda: trainer.fit(data, batch_size=len(x))["loss"][0]


if __name__ == "__main__":
    print(describe_machine())
    for name in "alexnet28", "vgg":
        with contenders(*DTYPES, "torch channels_last") as field:
            for label, dtype in DTYPES.items():
                field[label].prepare(functools.partial(training_step, "trainkit", MODELS[name], dtype))
            field["torch channels_last"].prepare(functools.partial(training_step, "torch channels_last", MODELS[name]))
            steps = Race(field, 9)
            for label, dtype in DTYPES.items():
                field[label].prepare(functools.partial(fitting_step, name, f"mixed_{dtype}" if dtype else "float32"))
            fits = Race({label: field[label] for label in DTYPES}, 7)
        for dtype in "float16", "bfloat16":
            print(
                f"{name:10} {dtype:9} step {steps.ratio(dtype, 'float32'):.2f}x our float32 "
                f"({steps.ratio(dtype, 'torch channels_last'):.2f}x PyTorch's), "
                f"in fit {fits.ratio(dtype, 'float32'):.2f}x; saved "
                f"activations {saved_megabytes(name, dtype) / saved_megabytes(name, None):.2f}x",
                flush=True,
            )
