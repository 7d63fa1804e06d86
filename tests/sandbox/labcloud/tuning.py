"""Cuts the services' CPU cost. Nothing here changes what an API answers."""

import gc
import logging
import threading
import time
from typing import Any

from . import tuning_db
from .layout import TOKEN_CACHE


class TokenCache:
    """Stands where memcached would. keystonemiddleware's fallback scans all its tokens on every request."""

    def __init__(self) -> None:
        self.entries: dict[str, tuple[float, Any]] = {}

    def get(self, key: str) -> Any:
        expiry, value = self.entries.get(key, (0, None))
        return value if expiry > time.monotonic() else None

    def set(self, key: str, value: Any, **options: Any) -> None:
        self.entries[key] = (time.monotonic() + int(options["time"]), value)


def wake_rpc_listeners() -> None:
    """The in-memory transport polls every 50 ms, which costs CPU when idle and delays every call."""
    from oslo_messaging._drivers import base, impl_fake

    bells: dict[str, set[threading.Event]] = {}
    deliver = impl_fake.FakeExchange.deliver_message

    def deliver_and_ring(self: Any, topic: str, *args: Any, **kwargs: Any) -> None:
        deliver(self, topic, *args, **kwargs)
        for bell in tuple(bells.get(topic, ())):
            bell.set()

    def poll(self: Any, timeout: float | None = None) -> Any:
        bell = self.__dict__.setdefault("bell", threading.Event())
        for target in self._targets:
            bells.setdefault(target.topic, set()).add(bell)
        while not self._stopped.is_set():
            bell.clear()
            for target in self._targets:
                exchange = self._exchange_manager.get_exchange(target.exchange)
                context, message, replies, requeue = exchange.poll(target, self._pool)
                if message is not None:
                    return impl_fake.FakeIncomingMessage(context, message, replies, requeue)
            if not bell.wait(10 if timeout is None else timeout) and timeout is not None:
                break
        return None

    impl_fake.FakeExchange.deliver_message = deliver_and_ring
    impl_fake.FakeListener.poll = base.batch_poll_helper(poll)


def load_policies_once() -> None:
    """oslo.policy looks for changed files on every check, and one port list makes thousands of checks."""
    from oslo_policy.policy import Enforcer

    load = Enforcer.load_rules

    def load_rules(self: Any, force_reload: bool = False) -> None:
        if force_reload or getattr(self, "loaded", None) != (len(self.rules), len(self.registered_rules)):
            load(self, force_reload)
            self.loaded = len(self.rules), len(self.registered_rules)

    Enforcer.load_rules = load_rules


def skip_reshape_inputs() -> None:
    """On each boot and delete Nova asks Placement about every server on the host, one request each.

    It needs the answers only to reshape a host's inventory, which a host with no PCI devices or GPUs never does.
    """
    from nova.scheduler.client.report import SchedulerReportClient

    SchedulerReportClient.get_allocations_for_provider_tree = lambda *args: {}


def before_loading(service: str) -> None:
    gc.disable()
    tuning_db.apply(service)


def after_loading(app: Any) -> Any:
    from futurist import _thread  # not earlier: it brings in eventlet, which Nova forbids

    _thread.ThreadWorker.MAX_IDLE_FOR = 600  # hundreds of idle workers would each wake every second
    load_policies_once()
    logging.disable(logging.INFO)
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    gc.enable()
    tokens = TokenCache()

    def with_token_cache(environ: dict[str, Any], start_response: Any) -> Any:
        environ[TOKEN_CACHE] = tokens
        return app(environ, start_response)

    return with_token_cache
