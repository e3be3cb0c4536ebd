"""alexnet28 on two ranks of one thread, beside one such rank and PyTorch's DistributedDataParallel over Gloo.

The jobs take short turns, as a noisy machine changes its pace from one second to the next.
It needs mpi4py, and an mpiexec beside this Python or on the path.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from multiprocessing.connection import Client, Connection, Listener
from typing import Any

from harness import MPIEXEC, describe_machine
from workloads import MODELS, build, optimizer_for

WORKLOAD, ROUNDS, STEPS_IN_A_TURN = MODELS["alexnet28"], 40, 4
BATCH, STEPS = WORKLOAD.shape[0], (ROUNDS + 1) * STEPS_IN_A_TURN


class Turns:
    """Reports a turn's time for a step, leaving out its first, and waits for the next turn."""

    def __init__(self, folder: str) -> None:
        self._referee, self._times = Client(f"{folder}/referee"), []

    def on_step_end(self) -> None:
        self._times.append(time.perf_counter())
        if len(self._times) == STEPS_IN_A_TURN:
            self._referee.send((self._times[-1] - self._times[0]) / (STEPS_IN_A_TURN - 1))
            self._referee.recv()
            self._times.clear()


def trainkit_rank(folder: str) -> None:
    tk, model, x = build("trainkit", WORKLOAD)
    tk.set_num_threads(1)
    data, optimizer = (tk.cat([x] * STEPS), tk.arange(BATCH * STEPS) % 4), optimizer_for(tk, model)
    trainer = tk.Trainer(model, tk.nn.CrossEntropyLoss(), optimizer, callbacks=[Turns(folder)], verbose=False)
    trainer.fit(data, batch_size=BATCH, micro_batch_size=BATCH // 2)


def torch_rank(folder: str, side: str, rank: int) -> None:
    torch, model, x = build(side, WORKLOAD)
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{folder}/{side.split()[-1]}", rank=rank, world_size=2)
    shared, optimizer = torch.nn.parallel.DistributedDataParallel(model), optimizer_for(torch, model)
    x, labels, turns = x.chunk(2)[rank], torch.arange(BATCH // 2) % 4, Turns(folder)
    for _ in range(STEPS):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(shared(x), labels).backward()
        optimizer.step()
        turns.on_step_end()
    torch.distributed.destroy_process_group()


def race(folder: str) -> list[dict[str, float]]:
    this, jobs = [sys.executable, __file__, folder], []

    def start(processes: int, *commands: list[Any]) -> list[Connection]:
        jobs.extend(subprocess.Popen(item, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}) for item in commands)
        started = [referee.accept() for _ in range(processes)]
        for process in started:
            process.recv()  # the first turn warms up
        return started

    def turn(processes: list[Connection]) -> float:
        for process in processes:
            process.send(None)
        return max([process.recv() for process in processes])

    with Listener(f"{folder}/referee", backlog=2) as referee:
        field = {"one rank": start(1, this), "two ranks": start(2, [MPIEXEC, "-n", "2", *this])}
        # Two cores that slow each other, or differ in pace, limit what two ranks can gain. This shows by how much.
        field["one rank, twice at once"] = start(2, this, this)
        field |= {side: start(2, [*this, side, "0"], [*this, side, "1"]) for side in ("torch", "torch channels_last")}
    rounds = [{name: turn(processes) for name, processes in field.items()} for _ in range(ROUNDS)]
    for process in (process for processes in field.values() for process in processes):
        process.send(None)
    for job in jobs:
        job.wait()
    return rounds


if __name__ == "__main__":
    if len(sys.argv) == 2:
        trainkit_rank(sys.argv[1])
    elif len(sys.argv) > 2:
        torch_rank(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    else:
        print(describe_machine())
        with tempfile.TemporaryDirectory() as scratch:
            rounds = race(scratch)
        for name in rounds[0]:
            low, ratio, high = statistics.quantiles(times[name] / times["two ranks"] for times in rounds)
            milliseconds = 1000 * statistics.median(times[name] for times in rounds)
            spread = f"(quartiles {low:.2f} and {high:.2f})"
            print(f"{name:24} {milliseconds:6.1f} ms a step, {ratio:.2f}x as long as our two ranks {spread}")
