#!/usr/bin/python3
"""all_reduce_perf without a GPU: a real MPI all-reduce of host memory, printed in the layout of nccl-tests.

It shows that a launcher put every rank into one communicator. Each rank reports its NCCL_IB_HCA in place of a device
model and in its log, and hangs instead if the file /etc/hang exists.
"""

import argparse
import ctypes
import os
import socket
import time

_NAME_BYTES = 200


class Mpi:
    def __init__(self):
        is_mpich = "MPI_LOCALRANKID" in os.environ
        self.library = ctypes.CDLL("libmpi.so.12" if is_mpich else "libmpi.so.40", ctypes.RTLD_GLOBAL)
        if is_mpich:  # Its handles are numbers, fixed by its ABI.
            self.world, self.byte, self.float, self.sum = 0x44000000, 0x4C00010D, 0x4C00040A, 0x58000003
        else:
            names = ("comm_world", "byte", "float", "op_sum")
            handles = (ctypes.byref(ctypes.c_char.in_dll(self.library, f"ompi_mpi_{name}")) for name in names)
            self.world, self.byte, self.float, self.sum = handles
        self.library.MPI_Init(None, None)
        self.rank, self.size = self._ask(self.library.MPI_Comm_rank), self._ask(self.library.MPI_Comm_size)

    def _ask(self, function):
        answer = ctypes.c_int()
        function(self.world, ctypes.byref(answer))
        return answer.value

    def gather(self, text):
        mine = ctypes.create_string_buffer(text.encode(), _NAME_BYTES)
        every = (type(mine) * self.size)()
        self.library.MPI_Allgather(mine, _NAME_BYTES, self.byte, every, _NAME_BYTES, self.byte, self.world)
        return [entry.value.decode() for entry in every]

    def all_reduce(self, count):
        """Returns the seconds it took, and how many values were wrong."""
        sent, received = (ctypes.c_float * count)(*[self.rank + 1] * count), (ctypes.c_float * count)()
        started = time.perf_counter()
        self.library.MPI_Allreduce(sent, received, count, self.float, self.sum, self.world)
        return time.perf_counter() - started, sum(value != self.size * (self.size + 1) / 2 for value in received)


def main():
    parser = argparse.ArgumentParser()
    for flag in "befgnwc":
        parser.add_argument(f"-{flag}", type=int, required=True)
    size = parser.parse_args().e
    while os.path.exists("/etc/hang"):
        time.sleep(1)
    mpi, host, hcas = Mpi(), socket.gethostname(), os.environ.get("NCCL_IB_HCA", "none")
    with open(os.environ["NCCL_DEBUG_FILE"], "w", encoding="utf-8") as log:
        print(f"{host}:{os.getpid()}:1 [0] NCCL INFO Using network MPI {host} {hcas}", file=log)
    ranks = mpi.gather(f"#  Rank {mpi.rank:2} Group  0 Pid {os.getpid():6} on {host:>10} device  0 [0x00] {hcas}")
    seconds, wrong = mpi.all_reduce(size // 4)
    speed = size / seconds / 1e9
    bus_speed = speed * 2 * (mpi.size - 1) / mpi.size
    if mpi.rank == 0:
        print(f"# nThread 1 nGpus 1 minBytes {size} maxBytes {size} validation: 1", *ranks, sep="\n")
        print("#       size         count      type   redop    root     time   algbw   busbw #wrong")
        print(f"{size:12} {size // 4:13} float sum -1 {seconds * 1e6:.1f} {speed:.4f} {bus_speed:.4f} {wrong}")
        print(f"# Out of bounds values : {wrong} {'FAILED' if wrong else 'OK'}\n# Avg bus bandwidth    : {bus_speed:f}")
    mpi.library.MPI_Finalize()


if __name__ == "__main__":
    main()
