"""Writes down each command that the product starts, and from where. It stands alone, to serve as sitecustomize."""

import json
import sys
import threading

NAMES_THE_LOG = "COMMAND_LOG"  # an environment variable
_NODE_CODE = "/plugins/module_utils/"
# Each function with its file. A setting's Command may only ever be written into a boot script, so it counts too.
_SEAMS = {"start": "_base/host.py", "run_all": "_base/host.py"}


def record(log):
    """From now on, also in new threads and forks. A tool that is absent counts too."""

    def trace(frame, _event, _argument):
        code = frame.f_code
        is_command = code.co_name == "__init__" and code.co_varnames == ("self", "argv")
        if is_command or (code.co_name in _SEAMS and code.co_filename.endswith(_NODE_CODE + _SEAMS[code.co_name])):
            given, places = frame.f_locals, list(_places(frame))
            with open(log, "ab", buffering=0) as file:
                for argv in [given["argv"]] if "argv" in given else given.get("commands", ()):
                    file.write(json.dumps({"argv": list(argv), "places": places}).encode() + b"\n")

    threading.settrace(trace)
    sys.settrace(trace)


def stop():
    threading.settrace(None)
    sys.settrace(None)


def _places(frame):
    while frame := frame.f_back:
        if _NODE_CODE in frame.f_code.co_filename:
            yield frame.f_code.co_filename.rpartition(_NODE_CODE)[2], frame.f_lineno
