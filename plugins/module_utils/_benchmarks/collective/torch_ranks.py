"""One node's ranks of a `torch.distributed` benchmark. It is sent to the team's Python, so it stands alone.

It prints the table of nccl-tests, which is parsed and validated like theirs. Each size is timed once, out of place.
The table has standard output to itself: what a library prints there goes to standard error.
"""

from __future__ import annotations

import contextlib
import datetime
import importlib
import json
import os
import signal
import socket
import sys
import time
import traceback
from typing import Any, Callable

RUN_START = "# Collective test starting: "

_ELEMENT_BYTES = 4
# Values repeat along the buffer with this period, and stay small enough for float32 to sum them exactly.
_PERIOD = 16
_ROWS_PER_COMPARISON = 1 << 20
_LINE_BYTES = 200
_LONGEST_HOLD_S = 20
_MEMORY_SHARE = 0.4  # for one buffer, of what is free


class Rank:
    def __init__(self, torch: Any, work: dict[str, Any], local_rank: int, table: int) -> None:
        self.torch, self.dist, self.work, self.local_rank = torch, torch.distributed, work, local_rank
        self._table = table  # a file descriptor
        self.rank = work["node_rank"] * work["device_count"] + local_rank
        self.size = work["node_count"] * work["device_count"]
        self.devices = None if work["device"] == "cpu" else getattr(torch, work["device"])
        self.device = f"{work['device']}:{local_rank}" if self.devices else "cpu"
        self._largest = work["min_bytes"]  # of the messages that have fitted

    def run(self) -> int:
        if self.devices:
            self.devices.set_device(self.local_rank)
        timeout = datetime.timedelta(seconds=self.work["timeout_s"])
        address, port = self.work["head"]
        if self.rank == 0:
            store = serve_store(self.dist, address, port, self.size, timeout)
        else:
            store = self.dist.TCPStore(address, port, self.size, False, timeout)
        self.dist.init_process_group(
            self.work["backend"], store=store, timeout=timeout, world_size=self.size, rank=self.rank
        )
        model = self.devices.get_device_name(self.local_rank) if self.devices else "CPU"
        where = f"Pid {os.getpid()} on {socket.gethostname().partition('.')[0]} device {self.local_rank}"
        lines = self._gather(f"#  Rank {self.rank} Group 0 {where} [] {model}")
        end = time.monotonic() + self.work["duration_s"]
        wrong = self._sweep(lines)
        while not wrong and self._agree(time.monotonic() < end, "MIN"):
            wrong = self._sweep(lines)
        self._hold()
        self.dist.destroy_process_group()
        return 7 if wrong and self.rank == 0 else 0

    def _gather(self, text: str) -> list[str]:
        """As plain numbers: PyTorch's own way unpickles what the others send, and so would run their code."""
        codes = [float(code) for code in text.encode()[:_LINE_BYTES].ljust(_LINE_BYTES)]
        mine = self.torch.tensor(codes, device=self.device)
        every = [mine.clone() for _ in range(self.size)]
        self.dist.all_gather(every, mine)
        return [bytes(map(int, line.tolist())).decode(errors="replace").rstrip() for line in every]

    def _hold(self) -> None:
        """Keep the devices loaded until every node's watch has its sample, which a short run leaves no time for."""
        end, call = time.monotonic() + _LONGEST_HOLD_S, None
        while self._agree(os.path.exists(self.work["wants_sample"]) and time.monotonic() < end, "MAX"):
            call = call or self._collective(self._rows(self._largest))[0]
            for _ in range(self.work["iterations"]):
                call()

    def _rows(self, size: int) -> int:
        return max(1, size // (_ELEMENT_BYTES * _PERIOD * int(self.size)))

    def _say(self, text: str) -> None:
        if self.rank == 0:
            os.write(self._table, f"{text}\n".encode())

    def _agree(self, value: float, operation: str) -> float:
        tensor = self.torch.tensor([float(value)], device=self.device)
        self.dist.all_reduce(tensor, getattr(self.dist.ReduceOp, operation))
        return float(tensor.item())

    def _sweep(self, rank_lines: list[str]) -> int:
        work = self.work
        self._say(f"{RUN_START}{work['collective']}")
        self._say(f"# nThread 1 nGpus 1 iters: {work['iterations']} validation: {work['check_iterations']}")
        self._say("\n".join(rank_lines))
        largest = work["max_bytes"]
        if self.devices and hasattr(self.devices, "mem_get_info"):
            largest = min(largest, int(self._agree(self.devices.mem_get_info()[0] * _MEMORY_SHARE, "MIN")))
        if largest < work["max_bytes"]:
            self._say(f"# Reducing maxBytes to {largest} due to memory limitation")
        self._say("#  size  count  type  redop  root  time  algbw  busbw  #wrong")
        size, results = min(work["min_bytes"], largest), []
        while size <= largest:
            results.append(self._measure(size))
            self._largest, size = size, size * 2
            if self.devices:
                self.devices.empty_cache()
        wrong = sum(count for _speed, count in results)
        self._say(f"# Out of bounds values : {wrong} {'FAILED' if wrong else 'OK'}")
        self._say(f"# Avg bus bandwidth    : {sum(speed for speed, _count in results) / len(results):.6f}")
        return wrong

    def _measure(self, size: int) -> tuple[float, int]:
        rows = self._rows(size)
        call, check = self._collective(rows)
        for _ in range(self.work["warmup_iterations"]):
            call()
        self._agree(0, "SUM")
        started = time.perf_counter()
        for _ in range(self.work["iterations"]):
            call()
        if self.devices:
            self.devices.synchronize()
        seconds = self._agree((time.perf_counter() - started) / self.work["iterations"], "MAX")
        wrong = int(self._agree(sum(check() for _ in range(self.work["check_iterations"])), "SUM"))
        count = rows * _PERIOD * self.size
        speed = count * _ELEMENT_BYTES / seconds / 1e9
        bus_speed = speed * (self.size - 1) / self.size * (2 if self.work["collective"] == "all_reduce" else 1)
        figures = f"{seconds * 1e6:.1f} {speed:.6f} {bus_speed:.6f} {wrong if self.work['check_iterations'] else 'N/A'}"
        self._say(f"  {count * _ELEMENT_BYTES} {count} float sum -1 {figures}")
        return bus_speed, wrong

    def _collective(self, rows: int) -> tuple[Callable[[], object], Callable[[], int]]:
        """A function that runs the collective, and one that runs it on known values and counts the wrong ones."""
        torch, dist, size, name = self.torch, self.dist, self.size, self.work["collective"]
        blocks_in, blocks_out = 1 if name == "all_gather" else size, 1 if name == "reduce_scatter" else size
        sent = torch.zeros(blocks_in, rows, _PERIOD, dtype=torch.float32, device=self.device)
        received = sent if name == "all_reduce" else sent.new_zeros(blocks_out, rows, _PERIOD)
        exchange = {
            "all_reduce": lambda _received, both: dist.all_reduce(both),
            # Recent releases have renamed these two.
            "all_gather": getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor,
            "reduce_scatter": getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor,
            "all_to_all": dist.all_to_all_single,
        }[name]

        # Rank r sends, in block b and column c, the value own[r] + block[b] + column[c].
        column = torch.arange(_PERIOD, device=self.device).float()
        ranks = torch.arange(size, device=self.device).view(size, 1, 1)
        own, block = (ranks % 61 + 1).float(), (ranks % 7).float()
        expected = {
            "all_reduce": own.sum() + size * (block + column),
            "all_gather": own + column,
            "reduce_scatter": own.sum() + size * (block[self.rank : self.rank + 1] + column),
            "all_to_all": own + block[self.rank] + column,
        }[name]

        def call() -> None:
            exchange(received.view(-1), sent.view(-1))

        def check() -> int:
            received.zero_()
            sent.copy_(own[self.rank] + block[:blocks_in] + column)
            call()
            chunks = received.split(max(1, _ROWS_PER_COMPARISON // blocks_out), dim=1)
            return sum(int((chunk != expected).sum()) for chunk in chunks)

        return call, check


def serve_store(dist: Any, address: str, port: int, size: int, timeout: datetime.timedelta) -> Any:
    """The ranks' meeting place, on one address. Left to itself, PyTorch listens on all."""
    listener = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind((address, port))
    listener.listen(max(size, socket.SOMAXCONN))
    descriptor = listener.detach()
    with contextlib.suppress(TypeError):
        return dist.TCPStore(address, port, size, True, timeout, wait_for_workers=False, master_listen_fd=descriptor)
    # Before 2.1 it takes no socket. It opens one on a port that nobody knows, and ours takes that one's place at once.
    store = dist.TCPStore("127.0.0.1", 0, size, True, timeout, wait_for_workers=False)
    store.add("accepted", 1)  # Our own connection must not go with the old socket.
    os.dup2(descriptor, _listener_on(store.port))
    store.add("replaced", 1)  # Its thread waits on the old socket until something wakes it.
    return store


def _listener_on(port: int) -> int:
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError), socket.fromfd(descriptor, socket.AF_INET6, socket.SOCK_STREAM) as copy:
            if copy.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN) and copy.getsockname()[1] == port:
                return descriptor
    raise OSError(f"PyTorch does not listen on port {port}")


def _run_rank(torch: Any, work: dict[str, Any], local_rank: int, table: int) -> int:
    # NCCL empties the file that it is given, so ranks cannot share one.
    os.environ.update({name: f"{start}{local_rank}" for name, start in work["log_files"].items()})
    try:
        return Rank(torch, work, local_rank, table).run()
    except Exception:
        traceback.print_exc()
        return 1


def main() -> int:
    work = json.loads(sys.argv[1])
    table = os.dup(1)
    os.dup2(2, 1)
    os.environ.update(work["env"])  # The team's set-up script has run since these were set, and may have muted the log.
    # Imported once, before the ranks are forked: no device is open yet.
    torch = importlib.import_module("torch")
    for name in ("torch.distributed", *work["imports"]):
        importlib.import_module(name)
    children = set()
    for local_rank in range(work["device_count"]):
        child = os.fork()
        if not child:
            os._exit(_run_rank(torch, work, local_rank, table))
        children.add(child)
    while children:
        child, status = os.wait()
        children.discard(child)
        if status:
            for other in children:
                os.kill(other, signal.SIGKILL)
            return os.WEXITSTATUS(status) or 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
