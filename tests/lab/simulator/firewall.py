"""ufw's state, kept in its own files under /etc/ufw, and what it lets through."""

from . import addresses
from .filter_table import Table

CONFIG, RULES = "/etc/ufw/ufw.conf", "/etc/ufw/user.rules"
BEFORE_RULES = "/etc/ufw/before.rules"
LOADED = "/var/lib/simulator/iptables"  # the kernel's filter table
_UFW_CHAINS = ("ufw-before-input", "ufw-user-input")
_BEFORE_TEXT = """*filter
:ufw-before-input - [0:0]
-A ufw-before-input -i lo -j ACCEPT
-A ufw-before-input -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A ufw-before-input -m conntrack --ctstate INVALID -j DROP
-A ufw-before-input -p icmp -m icmp --icmp-type 8 -j ACCEPT
-A ufw-before-input -j ufw-user-input

# The table ends here.
COMMIT
"""
ANYWHERE = "0.0.0.0/0"
_TUPLE = "### tuple ### "
TARGETS = {"allow": "ACCEPT", "deny": "DROP", "reject": "REJECT"}


class Rule:
    def __init__(self, action, protocol="any", port="any", source=ANYWHERE, comment=""):
        self.action, self.protocol, self.port, self.source, self.comment = action, protocol, port, source, comment

    @property
    def match(self):
        return self.protocol, self.port, self.source

    def as_tuple(self):
        comment = f" comment={self.comment.encode().hex()}" if self.comment else ""
        return f"{_TUPLE}{self.action} {self.protocol} {self.port} {ANYWHERE} any {self.source} in{comment}"

    def as_iptables(self):
        source = "" if self.source == ANYWHERE else f" -s {addresses.network(self.source)}"
        protocols = ["tcp", "udp"] if self.protocol == "any" and self.port != "any" else [self.protocol]
        return [f"-A ufw-user-input{source}{self._service(p)} -j {TARGETS[self.action]}" for p in protocols]

    def _service(self, protocol):
        port = "" if self.port == "any" else f" -m {protocol} --dport {self.port}"
        return "" if protocol == "any" else f" -p {protocol}{port}"


def config_text(enabled):
    return f"ENABLED={'yes' if enabled else 'no'}\nLOGLEVEL=low\n"


def rules_text(rules):
    body = "".join("\n".join(["", rule.as_tuple(), *rule.as_iptables(), ""]) for rule in rules)
    return f"*filter\n:ufw-user-input - [0:0]\n### RULES ###\n{body}\n### END RULES ###\nCOMMIT\n"


def delivered_files(enabled):
    user_rules = rules_text([Rule("allow", "tcp", "22")])
    return {
        CONFIG: config_text(enabled),
        BEFORE_RULES: _BEFORE_TEXT,
        RULES: user_rules,
        LOADED: _loaded_by_ufw(Table(), _BEFORE_TEXT, user_rules, enabled).save(),
        "/etc/default/ufw": 'IPV6=no\nDEFAULT_INPUT_POLICY="DROP"\nDEFAULT_OUTPUT_POLICY="ACCEPT"\n',
    }


def is_enabled(node):
    return "ENABLED=yes" in node.read(CONFIG).split()


def read_rules(node):
    rules = []
    for line in node.read(RULES).splitlines():
        if line.startswith(_TUPLE):
            action, protocol, port, _, _, source, _, *comment = line.removeprefix(_TUPLE).split()
            text = bytes.fromhex("".join(comment).removeprefix("comment=")).decode()
            rules.append(Rule(action, protocol, port, source, text))
    return rules


def _loaded_by_ufw(table, before_rules, user_rules, enabled):
    """ufw empties its own chains and leaves all others. Enabled, it then loads its two files."""
    for chain in _UFW_CHAINS:
        table.rules.get(chain, []).clear()
    table.policies.update(INPUT="DROP" if enabled else "ACCEPT", FORWARD="DROP" if enabled else "ACCEPT")
    if enabled:
        table.restore(user_rules)
        table.restore(before_rules)
        if "-j ufw-before-input" not in table.rules["INPUT"]:
            table.rules["INPUT"].append("-j ufw-before-input")
    return table


def reload(node):
    table = _loaded_by_ufw(Table(node.read(LOADED)), node.read(BEFORE_RULES), node.read(RULES), is_enabled(node))
    node.write(LOADED, table.save())


def accepts(node, source, port=None):
    """Whether a TCP connection from the address `source` gets in. Without `port`, to an ephemeral port."""
    return Table(node.read(LOADED)).accepts(source, port)
