"""ufw's state, kept in its own files under /etc/ufw, and what it lets through."""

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
_USER_TEXT = """*filter
:ufw-user-input - [0:0]
-A ufw-user-input -p tcp -m tcp --dport 22 -j ACCEPT
COMMIT
"""


def config_text(enabled):
    return f"ENABLED={'yes' if enabled else 'no'}\nLOGLEVEL=low\n"


def delivered_files(enabled):
    return {
        CONFIG: config_text(enabled),
        BEFORE_RULES: _BEFORE_TEXT,
        RULES: _USER_TEXT,
        LOADED: _loaded_by_ufw(Table(), _BEFORE_TEXT, _USER_TEXT, enabled).save(),
        "/etc/default/ufw": 'IPV6=no\nDEFAULT_INPUT_POLICY="DROP"\nDEFAULT_OUTPUT_POLICY="ACCEPT"\n',
    }


def is_enabled(node):
    return "ENABLED=yes" in node.read(CONFIG).split()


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
