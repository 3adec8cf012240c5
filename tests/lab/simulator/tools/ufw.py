"""ufw: switching it on and off, and reloading. Its rules are not edited, and `status` lists the delivered one."""

from .. import firewall
from ..standin import Refusal

_STATUS = f"""Status: active

{"To":<27}{"Action":<12}From
{"--":<27}{"------":<12}----
{"22/tcp":<27}{"ALLOW":<12}{"Anywhere":<26}
"""


def main(node, name, args):
    forced = args[:1] == ["--force"]
    command = " ".join(args[forced:])
    if command == "status":
        print(_STATUS if firewall.is_enabled(node) else "Status: inactive")
    elif command == "enable" and not forced:
        raise Refusal("Command may disrupt existing ssh connections. Proceed with operation (y|n)? Aborted", 0, True)
    elif command in ("enable", "disable"):
        enabled = command == "enable"
        node.write(firewall.CONFIG, firewall.config_text(enabled))
        firewall.reload(node)
        print(f"Firewall {'is active and enabled' if enabled else 'stopped and disabled'} on system startup")
    elif command == "reload":
        firewall.reload(node)
        print("Firewall reloaded" if firewall.is_enabled(node) else "Firewall not enabled (skipping reload)")
    else:
        raise Refusal("ERROR: Invalid syntax")
