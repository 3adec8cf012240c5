"""Firewalls as a site would set them up, admitting only SSH, and a port behind them to try."""

from concurrent.futures import ThreadPoolExecutor

PORT = 40123
SITE_NFTABLES = """flush ruleset
table inet site {
  chain incoming {
    type filter hook input priority 0; policy drop;
    ct state vmap { established : accept, related : accept, invalid : drop }
    iif lo accept
    meta l4proto ipv6-icmp accept
    tcp dport 22 accept
  }
}
table ip second {
  chain late { type filter hook input priority 10; tcp dport 1024-65535 ct state new reject; }
}
"""
SITE_IPTABLES = """*filter
:INPUT DROP [0:0]
-A INPUT -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A INPUT -i lo -j ACCEPT
-A INPUT -p tcp --dport 22 -j ACCEPT
COMMIT
"""
LISTENER = f"""[Socket]
ListenStream={PORT}
Accept=yes
[Install]
WantedBy=sockets.target
"""


def set_up_ufw(host):
    host.check_output("ufw allow 22/tcp && ufw deny from %s && ufw --force enable", "198.18.0.0/21")


def set_up_firewalld(host):
    host.check_output("systemctl enable --now firewalld && firewall-cmd --state")


def set_up_firewalld_on_iptables(host):
    """In this form firewalld also flushes iptables when it stops. The peer is also bound to a zone."""
    host.check_output("sed -i s/^FirewallBackend=.*/FirewallBackend=iptables/ /etc/firewalld/firewalld.conf")
    host.check_output("firewall-offline-cmd --zone=internal --add-source=198.18.0.0/24")
    set_up_firewalld(host)


def set_up_nftables(host):
    host.write("/etc/nftables.conf", SITE_NFTABLES, 0o755)
    host.check_output("systemctl enable --now nftables")


def set_up_iptables(host):
    host.write("/etc/iptables/rules.v4", SITE_IPTABLES, 0o640)
    host.check_output("systemctl enable --now netfilter-persistent")


def set_up_legacy_iptables(host):
    host.check_output("update-alternatives --set iptables /usr/sbin/iptables-legacy")
    set_up_iptables(host)


def each(function, hosts):
    """The function's result for each host by name, worked out side by side."""
    with ThreadPoolExecutor() as pool:
        return dict(zip([host.name for host in hosts], pool.map(function, hosts), strict=True))


def listen(host):
    host.write("/etc/systemd/system/listener.socket", LISTENER)
    host.write("/etc/systemd/system/listener@.service", "[Service]\nExecStart=/bin/true\n")
    host.check_output("systemctl enable --now listener.socket")


def connects(source, target):
    command = f"timeout 3 bash -c '</dev/tcp/{target.address}/{PORT}'"
    return source.run(command).rc == 0


def reached_by(source, hosts):
    return {name for name, connected in each(lambda host: connects(source, host), hosts).items() if connected}
