"""The server as a whole: the service's thread and uvicorn's, started and stopped together."""

from __future__ import annotations

import gc
import resource
import socket
import sys
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import uvicorn

from common import notify
from common.errors import UserError
from fusion_server.api import create_app
from fusion_server.service import Service

DEFAULT_PORT = 8570


def open_port(port: int | None) -> socket.socket:
    """Listen on loopback. Port 0 is any free one."""
    port = DEFAULT_PORT if port is None else port
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = str(error.strerror).split(" (")[0].lower()
        raise UserError(f"can't serve on port {port} ({cause}); choose another with --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(service: Service, listener: socket.socket, finished: Callable[[], bool] = lambda: False) -> None:
    """Run until Ctrl-C, or until `finished`, which is asked several times a second."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))  # one for each node
    sys.setswitchinterval(0.001)
    config = uvicorn.Config(
        create_app(service),
        log_level="warning",
        ws="websockets-sansio",
        ws_per_message_deflate=False,
        ws_max_size=4096,
        timeout_graceful_shutdown=1,
    )
    http = uvicorn.Server(config)
    with ThreadPoolExecutor(2) as pool:
        threads = [pool.submit(service.run), pool.submit(http.run, [listener])]
        try:
            while not (http.started or threads[1].done()):
                time.sleep(0.01)
            gc.freeze()  # a full collection over the imported modules would stall the tracker for tens of ms
            print(f"Dashboard: http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
            print(f"Nodes send to {service.endpoint}. Ctrl-C stops.", flush=True)
            notify.ready()
            while not (wait(threads, 0.1, FIRST_COMPLETED).done or finished()):
                pass
        except KeyboardInterrupt:
            pass
        finally:
            service.stopping.set()
            http.should_exit = True
    for thread in threads:
        thread.result()
