"""Process 1 of a node. It serves the node's repository on loopback, and ends with its standard input."""

import fcntl
import http.server
import os
import signal
import socket
import struct
import sys
import threading

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


class Handler(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        del self.headers["If-Modified-Since"]  # A test may change the repository twice within a second.
        return super().send_head()

    def log_message(self, *_words):
        pass


if __name__ == "__main__":
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that orphans leave no zombies
    fcntl.ioctl(socket.socket(), _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 80), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("up", flush=True)
    sys.stdin.read()
    os._exit(0)
