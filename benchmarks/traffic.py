"""Both ends of the network benchmark. It runs in sessions too, so it needs only the standard library.

Usage: traffic.py serve ADDRESS PORT | traffic.py connections|download HOST PORT AMOUNT
"""

import socket
import sys
import threading
import time

_CHUNK = 1 << 20


def serve(listener: socket.socket) -> None:
    """Sends each client as many bytes as it asks for."""
    chunk = memoryview(bytes(_CHUNK))
    while True:
        try:
            client = listener.accept()[0]
        except OSError:
            return
        with client:
            wanted = int.from_bytes(client.recv(8, socket.MSG_WAITALL))
            for sent in range(0, wanted, _CHUNK):
                client.sendall(chunk[: wanted - sent])


def _fetch(host: str, port: int, size: int, buffer: bytearray) -> None:
    with socket.create_connection((host, port), 60) as connection:
        connection.sendall(size.to_bytes(8))
        while count := connection.recv_into(buffer):
            size -= count
    if size:
        sys.exit(f"{size} bytes did not arrive")


def main(job: str, host: str, port: str, amount: str = "0") -> None:
    if job == "serve":
        threading.Thread(target=serve, args=[socket.create_server((host, int(port)))], daemon=True).start()
        print("ready", flush=True)
        sys.stdin.read()
        return
    buffer = bytearray(_CHUNK)
    _fetch(host, int(port), 1, buffer)  # the start of the gateway is timed apart
    start = time.perf_counter()
    for size in [1] * int(amount) if job == "connections" else [int(amount)]:
        _fetch(host, int(port), size, buffer)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
