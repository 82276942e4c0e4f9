"""A real Jupyter kernel, to run cells in."""

import os
import sys
from contextlib import contextmanager

import psutil
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec


@contextmanager
def started_kernel():
    manager = KernelManager(transport="tcp" if os.name == "nt" else "ipc")
    manager._kernel_spec = KernelSpec(argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"])
    manager.start_kernel()
    client = manager.client()
    client.start_channels()
    try:
        client.wait_for_ready(timeout=120)
        yield client, psutil.Process(manager.provisioner.pid)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def execute(client, code):
    messages = []
    reply = client.execute_interactive(code, timeout=300, output_hook=lambda m: messages.append(m["content"]))
    assert reply["content"]["status"] == "ok", "\n".join(reply["content"]["traceback"])
    assert [m["text"] for m in messages if m.get("name") == "stderr"] == []
    return "".join(m.get("text", "") for m in messages), [kind for m in messages for kind in m.get("data", ())]
