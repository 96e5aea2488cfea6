"""The daemon as a process: its event loop, its signals, and the order in which it starts and stops."""

import asyncio
import gc
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from trodden.daemon.api.app import make_app
from trodden.daemon.api.server import listen_on, serve_http
from trodden.daemon.config.load import Config
from trodden.daemon.runtime.compiling import on_first_compile
from trodden.daemon.runtime.control import announced, local_url
from trodden.daemon.runtime.health import log
from trodden.daemon.runtime.memory import keep_trimming
from trodden.daemon.service import Service

Companion = Callable[[Service, str], Coroutine[Any, Any, None]]
"""Runs beside the daemon, given its URL. The daemon stops when it ends."""


def run_daemon(config: Config, read_again: Callable[[], Config] | None = None, beside: Companion | None = None) -> None:
    """Run until SIGTERM or SIGINT. On SIGHUP, reload the config that `read_again` gives."""
    # Not asyncio.run, which would wait for threads that are compiling or stuck on a destination.
    # The MQTT client needs a selector loop, which is not the default on Windows.
    asyncio.SelectorEventLoop().run_until_complete(_run(config, read_again, beside))


async def _run(config: Config, read_again: Callable[[], Config] | None, beside: Companion | None) -> None:
    stop = asyncio.Event()
    _on_signal("SIGTERM", stop.set)
    _on_signal("SIGINT", stop.set)
    on_first_compile(log.info)
    # A thread in Python code keeps the event loop waiting this long for each system call.
    sys.setswitchinterval(0.001)
    with Service.open(config) as service, listen_on(*config.service.listen) as listener:
        url = local_url(*listener.getsockname()[:2])
        with announced(config.state, url) as token:
            if read_again:
                _on_signal("SIGHUP", lambda: None if stop.is_set() else service.reload(read_again))
            app, shortcut = make_app(service, token)
            http = asyncio.create_task(serve_http(app, listener, stop, shortcut))
            parts = [
                asyncio.create_task(work)
                for work in (service.run(), keep_trimming(), *([beside(service, url)] if beside else []))
            ]
            gc.freeze()  # so that no collection walks the imported modules
            gc.set_threshold(100_000)  # above a batch of messages
            log.info("listening on %s", url)
            await asyncio.wait([http, *parts], return_when=asyncio.FIRST_COMPLETED)
            stop.set()
            await http  # first, so that requests under way are still committed
            await service.leave_broker()
            for part in parts:
                part.cancel()
            # A compile cannot be interrupted, and nothing is lost by leaving it.
            ended, _ = await asyncio.wait(parts, timeout=3)
            for part in ended:
                with suppress(asyncio.CancelledError):
                    part.result()
    log.info("stopped")


def _on_signal(name: str, act: Callable[[], None]) -> None:
    if number := getattr(signal, name, None):
        loop = asyncio.get_running_loop()
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(act))
        if name == "SIGHUP":  # cli/main.py has blocked it, and one that came meanwhile is delivered now
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
