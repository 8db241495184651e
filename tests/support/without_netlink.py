"""Runs a program so that it cannot notice changes to this computer's network interfaces.

Chromium abandons its requests with ERR_NETWORK_CHANGED whenever an address comes or goes, and
other tests make and remove networks while it runs.
"""

import errno
import os
import socket
import sys

from pyseccomp import ALLOW, EQ, ERRNO, Arg, SyscallFilter

if __name__ == "__main__":
    calls = SyscallFilter(ALLOW)
    routing = (Arg(0, EQ, socket.AF_NETLINK), Arg(2, EQ, socket.NETLINK_ROUTE))
    calls.add_rule(ERRNO(errno.EAFNOSUPPORT), "socket", *routing)
    calls.load()
    os.execv(sys.argv[1], sys.argv[1:])
