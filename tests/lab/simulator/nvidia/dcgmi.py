"""`dcgmi diag -r LEVEL -j`, as in DCGM 4."""

import json

from ..standin import Refusal, parse_options

_VERSION = "4.2.3"
_FAILED = 226
# The lowest level that runs a test, its category and its name.
_TESTS = (
    (1, "Deployment", "software"),
    (2, "Hardware", "memory"),
    (2, "Integration", "pcie"),
    (3, "Stress", "targeted_stress"),
)


def main(node, name, args):
    options, words = parse_options(
        args, "-j|--json -v|--version", "-r|--run", lambda argument: Refusal(f"PARSE ERROR: Argument: {argument}")
    )
    if "-v" in options:
        return print(f"\ndcgmi  version: {_VERSION}")
    if words != ["diag"] or "-j" not in options or options.get("-r") not in ("1", "2", "3", "4"):
        raise Refusal("PARSE ERROR: the stand-in runs only `diag -r 1|2|3|4 -j`")
    driver = node.machine.driver
    if not driver.loaded or driver.library_version:
        raise Refusal("Error: unable to establish a connection to the specified host: localhost", 255, stdout=True)
    gpus = driver.visible(node.machine)
    categories = [
        {"category": category, "tests": [_test(test, gpus)]}
        for level, category, test in _TESTS
        if level <= int(options["-r"])
    ]
    metadata = {"Driver Version Detected": driver.version, "version": _VERSION}
    print(json.dumps({"DCGM Diagnostic": {"test_categories": categories}, "metadata": metadata}, indent="\t"))
    return _FAILED if any(gpu.fails_diagnostic for gpu in gpus) else 0


def _test(name, gpus):
    results = [{"entity_group": "GPU", "entity_group_id": 1, "entity_id": gpu.index, "status": "Pass"} for gpu in gpus]
    failed = [result for gpu, result in zip(gpus, results, strict=True) if gpu.fails_diagnostic and name == "software"]
    for result in failed:
        warning = f"Inforom: A corrupt InfoROM has been detected in GPU {result['entity_id']}."
        result.update(status="Fail", warnings=[{"error_id": 9, "warning": warning}])
    return {"name": name, "results": results, "test_summary": {"status": "Fail" if failed else "Pass"}}
