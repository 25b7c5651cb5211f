#!/usr/bin/env python3
"""Checks the echo example from outside, on Linux: 5,000 connections at once, one 1 GiB stream,
how the workers share the load, and its CPU use when idle."""

import hashlib
import random
import resource
import socket
import subprocess
import threading
import time
from pathlib import Path

CONNECTIONS = 5000
ROUNDS = 20
STREAM_MIB = 1024
ROOT = Path(__file__).resolve().parents[2]


def worker_cpu(pid):
    """Nanoseconds on a CPU for each worker thread."""
    threads = Path(f"/proc/{pid}/task").iterdir()
    workers = {(t / "comm").read_text().strip(): t for t in threads}
    return {name: int((t / "schedstat").read_text().split()[0])
            for name, t in sorted(workers.items()) if name.removeprefix("fibrant-").isdigit()}


def many_connections(address):
    clients = [socket.create_connection(address, timeout=60) for _ in range(CONNECTIONS)]
    noise = random.Random(1)
    for _ in range(ROUNDS):
        sent = [noise.randbytes(noise.randint(1, 3000)) for _ in clients]
        for client, data in zip(clients, sent):
            client.sendall(data)
        for client, data in zip(clients, sent):
            echoed = b""
            while len(echoed) < len(data):
                chunk = client.recv(len(data) - len(echoed))
                assert chunk, "the server closed a connection"
                echoed += chunk
            assert echoed == data
    return clients


def one_stream(address):
    sent, echoed, length = hashlib.sha256(), hashlib.sha256(), 0
    with socket.create_connection(address, timeout=60) as client:
        def send():
            noise = random.Random(2)
            for _ in range(STREAM_MIB):
                data = noise.randbytes(1 << 20)
                sent.update(data)
                client.sendall(data)
            client.shutdown(socket.SHUT_WR)

        sender = threading.Thread(target=send)
        sender.start()
        while chunk := client.recv(1 << 20):
            echoed.update(chunk)
            length += len(chunk)
        sender.join()
    assert (length, echoed.digest()) == (STREAM_MIB << 20, sent.digest())


def main():
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (CONNECTIONS + 1000, hard))
    cargo = ["cargo", "run", "--quiet", "--release", "--example", "echo", "127.0.0.1:0"]
    # cargo replaces itself with the example, so this is the server's own process.
    server = subprocess.Popen(cargo, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    try:
        address = ("127.0.0.1", int(server.stdout.readline().rsplit(":", 1)[1]))
        clients = many_connections(address)
        cpu = worker_cpu(server.pid)
        shares = {name: round(used / sum(cpu.values()), 2) for name, used in cpu.items()}
        print(f"{len(clients)} connections intact; each worker's share of the CPU time: {shares}")
        assert min(shares.values()) > 0.5 / len(shares)

        one_stream(address)
        print(f"{STREAM_MIB} MiB intact")

        # Spare stacks are freed in the first seconds.
        time.sleep(3)
        before = worker_cpu(server.pid)
        time.sleep(3)
        idle = sum(worker_cpu(server.pid).values()) - sum(before.values())
        print(f"{idle} ns of CPU in 3 s with {len(clients)} idle connections")
        assert idle == 0
    finally:
        server.terminate()
        server.wait(timeout=60)


if __name__ == "__main__":
    main()
