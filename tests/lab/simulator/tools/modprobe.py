"""modprobe and rmmod, which keep /sys/module and /proc/modules in step."""

import os

from ..standin import Refusal, parse_options


def module_files(name, module):
    values = {"initstate": "live", "refcnt": 0, "version": module.version}
    return {f"/sys/module/{name}/{file}": f"{value}\n" for file, value in values.items() if value is not None}


def _users(machine, name):
    return [user for user, module in machine.modules.items() if module.loaded and name in module.needs]


def proc_modules(machine):
    users = {name: _users(machine, name) for name, module in machine.modules.items() if module.loaded}
    return "".join(
        f"{name} 16384 {len(names)} {''.join(f'{user},' for user in names) or '-'} Live 0x0000000000000000\n"
        for name, names in users.items()
    )


def main(node, name, args):
    options, names = parse_options(
        args,
        "-r|--remove -n|--dry-run -q|--quiet",
        "",
        lambda argument: Refusal(f"modprobe: unrecognized option '{argument}'"),
    )
    if not names:
        raise Refusal("modprobe: ERROR: missing parameters. See -h.")
    wanted = names[0].replace("-", "_")
    if name == "rmmod":
        if not node.exists(f"/sys/module/{wanted}"):
            raise Refusal(f"rmmod: ERROR: Module {wanted} is not currently loaded")
        options["-r"] = True
    if wanted not in node.machine.modules:
        raise Refusal(f"modprobe: FATAL: Module {names[0]} not found in directory /lib/modules/{node.machine.kernel}")
    if "-n" in options or node.machine.modules[wanted].loaded != ("-r" in options):
        return
    with node.changing() as machine:
        (_unload if "-r" in options else _load)(node, wanted)
        if node.root:  # On a namespace host, /proc is the kernel's.
            node.write("/proc/modules", proc_modules(machine))


def _load(node, name):
    module = node.machine.modules[name]
    missing = [needed for needed in module.needs if not node.machine.modules[needed].loaded]
    if module.load_error or missing:
        reason = module.load_error or "Unknown symbol in module, or unknown parameter (see dmesg)"
        raise Refusal(f"modprobe: ERROR: could not insert '{name}': {reason}")
    module.loaded = True
    for path, content in module_files(name, module).items():
        node.write(path, content)


def _unload(node, name):
    if _users(node.machine, name):
        raise Refusal(f"modprobe: FATAL: Module {name} is in use.")
    module = node.machine.modules[name]
    module.loaded = False
    for path in module_files(name, module):
        os.unlink(node.root + path)
    os.rmdir(f"{node.root}/sys/module/{name}")
