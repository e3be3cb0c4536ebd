"""alexnet28 on two ranks of one thread, beside one such rank and PyTorch's DistributedDataParallel over Gloo.

It needs mpi4py, and an mpiexec beside this Python or on the path.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

from harness import MPIEXEC, describe_machine
from workloads import MODELS, build, optimizer_for

WORKLOAD, WARM_UP, STEPS = MODELS["alexnet28"], 3, 30
BATCH = WORKLOAD.shape[0]


def trainkit_rank() -> None:
    tk, model, x = build("trainkit", WORKLOAD)
    tk.set_num_threads(1)
    times: list[float] = []

    class Clock:
        def on_step_end(self) -> None:
            times.append(time.perf_counter())

    data = tk.cat([x] * STEPS), tk.arange(BATCH * STEPS) % 4
    trainer = tk.Trainer(model, tk.nn.CrossEntropyLoss(), optimizer_for(tk, model), callbacks=[Clock()], verbose=False)
    trainer.fit(data, batch_size=BATCH, micro_batch_size=BATCH // 2)
    report(trainer.rank, times)


def torch_rank(side: str, rank: int, meeting_file: str) -> None:
    torch, model, x = build(side, WORKLOAD)
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{meeting_file}", rank=rank, world_size=2)
    shared, optimizer, times = torch.nn.parallel.DistributedDataParallel(model), optimizer_for(torch, model), []
    x, labels = x.chunk(2)[rank], torch.arange(BATCH // 2) % 4
    for _ in range(STEPS):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(shared(x), labels).backward()
        optimizer.step()
        times.append(time.perf_counter())
    torch.distributed.destroy_process_group()
    report(rank, times)


def report(rank: int, times: list[float]) -> None:
    if rank == 0:
        print((times[-1] - times[WARM_UP]) / (STEPS - 1 - WARM_UP))


def seconds(*commands: list[Any]) -> float:
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    jobs = [subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) for command in commands]
    return max(map(float, b"".join(job.communicate()[0] for job in jobs).split()))


def one_round() -> dict[str, float]:
    this = [sys.executable, __file__]
    times = {"one rank": seconds([*this, "trainkit"]), "two ranks": seconds([MPIEXEC, "-n", "2", *this, "trainkit"])}
    # Two cores that slow each other limit what two ranks can gain. This shows by how much.
    times["one rank, twice at once"] = seconds([*this, "trainkit"], [*this, "trainkit"])
    for side in "torch", "torch channels_last":
        with tempfile.TemporaryDirectory() as folder:
            times[side] = seconds(*([*this, side, rank, f"{folder}/meeting"] for rank in "01"))
    return times


if __name__ == "__main__":
    if sys.argv[1:] == ["trainkit"]:
        trainkit_rank()
    elif sys.argv[1:]:
        torch_rank(sys.argv[1], int(sys.argv[2]), sys.argv[3])
    else:
        print(describe_machine())
        rounds = [one_round() for _ in range(3)]
        for name in rounds[0]:
            ratio = statistics.median(times[name] / times["two ranks"] for times in rounds)
            milliseconds = 1000 * statistics.median(times[name] for times in rounds)
            print(f"{name:24} {milliseconds:6.1f} ms a step, {ratio:.2f}x as long as our two ranks")
