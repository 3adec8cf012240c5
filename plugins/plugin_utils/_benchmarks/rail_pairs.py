"""The step that measures every rail of a pool in pairs."""

from __future__ import annotations

import itertools
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from ...module_utils._rdma.pair import PairResult, Transfer
from ...module_utils._rdma.plan import longest_s
from .._busy import guard_args, mark_busy
from .._launch.environment import address_of, site_settings
from .._measurements import AttemptResult, attempts_of
from .._model import Node, Reply, Run
from .._records import load
from . import pairing, rail_findings, wear
from .bisection import Nodes
from .blame import Attempt, Evidence
from .lanes import ends_of, match_lanes
from .marks import Mark
from .pair_rounds import next_batch
from .participation import could_not_run, went_down
from .profiles import profile_of
from .rail_findings import BANDWIDTH, Reading
from .schedule import Batch, Step
from .vendor import benchmarks_of

_CALL_S = 120  # for a module call that does not wait
_SLOW_CALL_S = 10  # for each call that the controller may make before it gets to the peer
_LOCAL_ERROR = re.compile(
    r"Couldn't (allocate MR|init GPU)|DMA-BUF is not|Port number \d+ state|IB device \S+ not found"
)


@dataclass(frozen=True)
class _Entry:
    lane: str
    from_gpu: bool
    is_judged: bool  # False for a transfer from host memory that only serves to explain one from GPU memory
    turn: int


class RailPairs(Step):
    def __init__(self, pool: str, nodes: list[Node]) -> None:
        self._pool = pool
        self._variables = nodes[0].variables
        self._profile = profile_of(self._variables)
        lanes = match_lanes(nodes)
        self._ends = {node.name: ends_of(node, lanes[node.name]) for node in nodes}
        self._attempts: list[Attempt] = []
        self._readings: dict[tuple[str, str], list[Reading]] = defaultdict(list)  # by node and lane
        self._missed: set[tuple[str, str]] = set()
        self._entries: dict[Nodes, list[_Entry]] = {}
        self._rounds = 0

    def _evidence(self) -> Evidence:
        return Evidence({name: frozenset(ends) for name, ends in self._ends.items()}, self._attempts)

    def plan(self, run: Run) -> Batch | None:
        if self._variables["readiness_all_pairs"] and not self._rounds:
            batch: Batch | None = Batch("RDMA, all pairs", 0, list(pairing.all_pairs(list(self._ends))))
        else:
            batch = next_batch(run, self._evidence(), self._rounds, "RDMA pairs", 0)
        if batch:
            self._rounds += 1
            self._entries = {pair: self._plan_pair(pair) for pair in itertools.chain(batch.quiet, *batch.loud)}
            batch.wave_s = self._profile.rail_wave_s(max(map(_turns, self._entries.values()), default=0))
        return batch

    def conclude(self, run: Run) -> None:
        rail_findings.conclude(run, self._ends, self._readings, self._evidence().blames())
        wear.judge([run.nodes[name] for name in self._ends])

    def _plan_pair(self, pair: Nodes) -> list[_Entry]:
        lanes = [lane for lane in self._ends[pair[0]] if lane in self._ends[pair[1]]]
        from_gpu = {lane: all(self._ends[name][lane].gpu for name in pair) for lane in lanes}
        judged = self._in_turns(pair, from_gpu, True, 0)
        in_doubt = [lane for lane in lanes if from_gpu[lane] and any((name, lane) in self._missed for name in pair)]
        return judged + self._in_turns(pair, dict.fromkeys(in_doubt, False), False, _turns(judged))

    def _in_turns(self, pair: Nodes, from_gpu: dict[str, bool], is_judged: bool, first_turn: int) -> list[_Entry]:
        """As many rails at once as can run without sharing a part, which would make healthy ones look slow."""
        taken: dict[int, set[tuple[str, str]]] = defaultdict(set)
        entries = []
        for lane, uses_gpu in from_gpu.items():
            ends = {name: self._ends[name][lane] for name in pair}
            parts = {
                (name, part)
                for name, end in ends.items()
                for part in (end.shares_from_gpu if uses_gpu else end.shares_from_host)
            }
            turn = next(turn for turn in itertools.count(first_turn) if taken[turn].isdisjoint(parts))
            taken[turn] |= parts
            entries.append(_Entry(lane, uses_gpu, is_judged, turn))
        return entries

    def order(self, run: Run, pair: Nodes, wave: int, wave_size: int) -> None:
        entries, peer_timeout_s = self._entries[pair], self._variables["readiness_peer_timeout_s"]
        window_s = _CALL_S + _SLOW_CALL_S * math.ceil(wave_size / run.forks)
        wait_s = math.ceil(longest_s(_turns(entries), self._profile.transfer_s, peer_timeout_s))
        job = f"{run.id}-rdma-{self._rounds}-{wave}"
        for name, peer in (pair, pair[::-1]) if entries else ():
            node = run.nodes[name]
            start = {
                "session": job,
                "peer": address_of(run.nodes[peer]),
                "sends_first": name == pair[0],
                "rails": [self._rail_option(name, peer, entry) for entry in entries],
                "duration_s": self._profile.transfer_s,
                "peer_timeout_s": peer_timeout_s,
                "start_window_s": window_s,
                **_tool_options(node),
                **guard_args(run, node),
            }
            node.order(f"rdma_start_{wave}", "rdma_bandwidth", _given(start), _CALL_S)
            collect = {"state": "collected", "session": job, "timeout_s": wait_s}
            node.order(f"rdma_collect_{wave}", "rdma_bandwidth", collect, wait_s + _CALL_S)

    def _rail_option(self, name: str, peer: str, entry: _Entry) -> dict[str, Any]:
        end, far = self._ends[name][entry.lane], self._ends[peer][entry.lane].rail
        option = {
            "device": end.rail.device,
            "port": end.rail.port,
            "peer": None if far.is_hca or not far.address else far.address.partition("/")[0],
            "gid_index": end.rail.gid_index,
            "gpu": end.gpu if entry.from_gpu else None,
            "turn": entry.turn,
        }
        return _given(option)

    def take(self, run: Run, pair: Nodes, wave: int, is_quiet: bool) -> None:
        entries = self._entries[pair]
        record = AttemptResult("rdma", f"pairs, round {self._rounds}", list(pair), is_quiet, "Gb/s", {})
        attempts_of(run, self._pool).append(record)
        one, other = (self._result(run.nodes[name], wave, len(entries)) for name in pair)
        if isinstance(one, str) or isinstance(other, str):
            record.problem = f"void: {one if isinstance(one, str) else other}"
            return
        misses = {}
        for entry, here, there in zip(entries, one.rails, other.rails, strict=True):
            mark = self._mark(pair, entry.lane)
            transfers = {pair[0]: (here.sent, here.received), pair[1]: (there.sent, there.received)}
            figures = [_figure(here.sent), _figure(there.sent)]
            record.figures[entry.lane if entry.is_judged else f"{entry.lane} from host memory"] = figures
            slower = min(figure or 0.0 for figure in figures)
            for name, partner in (pair, pair[::-1]):
                shown = _most_telling(*transfers[name], *transfers[partner])
                failed_here = any(each and _LOCAL_ERROR.search(each.error or "") for each in transfers[name])
                reading = Reading(partner, slower, mark, entry.from_gpu, entry.is_judged, shown, failed_here)
                self._readings[name, entry.lane].append(reading)
            if entry.is_judged and not reading.passes:
                misses[entry.lane] = slower / mark.minimum if mark else 0.0
                self._missed.update((name, entry.lane) for name in pair)
        record.problem = f"under the mark: {', '.join(misses)}" if misses else None
        self._attempts.append(Attempt((pair[0], pair[1]), is_quiet, misses))

    def _mark(self, pair: Nodes, lane: str) -> Mark | None:
        marks = filter(None, (self._ends[name][lane].mark for name in pair))
        return min(marks, key=lambda mark: mark.minimum, default=None)

    def _result(self, node: Node, wave: int, entries: int) -> PairResult | str:
        """One node's side of a test, or why there is none."""
        replies = [node.take_reply(f"rdma_{call}_{wave}") for call in ("start", "collect")]
        for reply in replies:
            problem = self._problem(node, reply) if reply else "was not tested"
            if problem:
                return f"{node.name} {problem}"
        try:
            result = load(PairResult, replies[1].result if replies[1] else {})
        except TypeError:
            result = PairResult()
        if len(result.rails) != entries:
            could_not_run(node, BANDWIDTH, "the node's answer is not the result of the test")
            return f"{node.name} gave no result"
        wear.note_ports(node, result.port_errors)
        return result

    def _problem(self, node: Node, reply: Reply) -> str | None:
        if reply.failure in ("unreachable", "timed_out"):
            went_down(node, reply.reason, f"RDMA round {self._rounds}")
            return "stopped answering"
        if reply.failure:
            could_not_run(node, BANDWIDTH, reply.reason)
            return "could not run the test"
        if reply.result.get("busy"):
            mark_busy(node, str(reply.result["busy"]))
            return "is busy"
        return None


def _turns(entries: list[_Entry]) -> int:
    return len({entry.turn for entry in entries})


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _tool_options(node: Node) -> dict[str, Any]:
    hooks, settings = benchmarks_of(node), site_settings(node)
    tool = hooks.rail_tool(node)
    traffic_class, service_level = (_number(settings.get(variable, "")) for variable in hooks.class_variables)
    return {
        **({"tool": tool.name, "executable": tool.path, "gpu_memory": tool.gpu_memory} if tool else {}),
        "traffic_class": traffic_class,
        "service_level": service_level,
    }


def _number(setting: str) -> int | None:
    """As NCCL reads it, which includes hexadecimal. A negative one asks for the default."""
    found = re.fullmatch(r"0[xX]([0-9a-fA-F]+)|([0-9]+)", setting.strip())
    return found and (int(found[1], 16) if found[1] else int(found[2]))


def _figure(transfer: Transfer | None) -> float | None:
    figure = transfer and transfer.average_gbits_s
    return figure if isinstance(figure, float) and math.isfinite(figure) else None


def _most_telling(*transfers: Transfer | None) -> Transfer | None:
    """A failure before a success, and a cause before its echo at the other end; among equals, the first."""

    def rank(transfer: Transfer) -> tuple[bool, bool]:
        is_echo = transfer.found_no_server or any(word in (transfer.error or "") for word in ("peer", "remote"))
        return transfer.error is None, is_echo

    return min(filter(None, transfers), key=rank, default=None)
