"""On the PYTHONPATH, this notes each attempt to use the network in $NETWORK_LOG and refuses it."""

import os
import socket
import sys

LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
SENDS = ("socket.connect", "socket.sendto", "socket.sendmsg")


def refuse_network(event, arguments):
    if event in LOOKUPS or (event in SENDS and arguments[0].family != socket.AF_UNIX):
        with open(os.environ["NETWORK_LOG"], "a") as log:
            print(event, arguments, file=log)
        raise OSError("this test allows no network")


sys.addaudithook(refuse_network)
