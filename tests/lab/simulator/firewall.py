"""ufw's state, kept in its own files under /etc/ufw, and what it lets through."""

from . import addresses

CONFIG, RULES = "/etc/ufw/ufw.conf", "/etc/ufw/user.rules"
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
    return {
        CONFIG: config_text(enabled),
        RULES: rules_text([Rule("allow", "tcp", "22")]),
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


def accepts(node, source, port=None):
    """Whether a TCP connection from the address `source` gets in. Without `port`, to an ephemeral port."""
    if not is_enabled(node):
        return True
    for rule in read_rules(node):
        if rule.protocol != "udp" and rule.port in ("any", str(port)) and addresses.contains(rule.source, source):
            return rule.action == "allow"
    return False
