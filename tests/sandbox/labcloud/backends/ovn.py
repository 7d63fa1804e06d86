"""A provider that refuses what ovn-octavia-provider's driver refuses."""

from typing import Any

from octavia_lib.api.drivers import exceptions

from . import balancer


def require(holds: object, option: str) -> None:
    if not holds:
        raise exceptions.UnsupportedOptionError(user_fault_string=f"OVN provider does not support {option}")


class Provider(balancer.Provider):
    def loadbalancer_create(self, loadbalancer: Any) -> None:
        super().loadbalancer_create(loadbalancer)
        for listener in loadbalancer.listeners or ():
            self.listener_create(listener)
        for pool in loadbalancer.pools or ():
            self.pool_create(pool)

    def listener_create(self, listener: Any) -> None:
        require(listener.protocol in ("TCP", "UDP", "SCTP"), f"{listener.protocol} protocol")
        self.listener_update(None, listener)

    def listener_update(self, old: Any, new: Any) -> None:
        require(not new.allowed_cidrs, "allowed_cidrs option")

    def pool_create(self, pool: Any) -> None:
        require(pool.protocol in ("TCP", "UDP", "SCTP"), f"{pool.protocol} protocol")
        require(pool.lb_algorithm == "SOURCE_IP_PORT", f"{pool.lb_algorithm} algorithm")
        if pool.healthmonitor:
            self.health_monitor_create(pool.healthmonitor)

    def health_monitor_create(self, monitor: Any) -> None:
        require(monitor.type in ("TCP", "UDP-CONNECT", "SCTP"), f"{monitor.type} health monitor type")
