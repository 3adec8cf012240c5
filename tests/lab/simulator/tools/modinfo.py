"""modinfo."""

from ..standin import Refusal, parse_options


def main(node, name, args):
    options, names = parse_options(
        args, "-n|--filename", "-F|--field", lambda argument: Refusal(f"modinfo: unrecognized option '{argument}'")
    )
    if not names:
        raise Refusal("modinfo: ERROR: missing module or filename.")
    for given in names:
        module = node.machine.modules.get(given.replace("-", "_"))
        if module is None:
            raise Refusal(f"modinfo: ERROR: Module {given} not found.")
        fields = {
            "filename": f"/lib/modules/{node.machine.kernel}/updates/dkms/{given}.ko",
            "version": module.version,
            "license": module.license,
            "depends": ",".join(module.needs),
            "name": given.replace("-", "_"),
            "vermagic": f"{node.machine.kernel} SMP mod_unload modversions ",
        }
        wanted = "filename" if "-n" in options else options.get("-F")
        for field, value in fields.items():
            if value is not None and wanted in (None, field):
                print(value if wanted else f"{field + ':':<16}{value}")
