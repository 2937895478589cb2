"""What the caches of a process share."""

from dataclasses import dataclass

from .errors import require_positive
from .lease import Leases
from .limit import DirectLimit
from .process import PerProcess
from .servers import RedisClient, Servers, check_client


@dataclass(frozen=True)
class State:
    servers: Servers
    leases: Leases
    direct: DirectLimit


class Client:
    """The breakers, the watchdog and the limit on direct loads. Make one for the process.

    It does not contact Redis, needs no closing, and may be made before a fork. Times are in seconds.
    """

    def __init__(
        self,
        redis: RedisClient,
        *,
        name: str = "",
        max_wait: float = 10,
        lease_ttl: float = 30,
        breaker_failures: int = 5,
        breaker_cooldown: float = 1,
        direct_rate: float = 100,
        direct_concurrency: int = 10,
    ) -> None:
        check_client(redis)
        require_positive(
            max_wait=max_wait,
            lease_ttl=lease_ttl,
            breaker_failures=breaker_failures,
            breaker_cooldown=breaker_cooldown,
            direct_rate=direct_rate,
            direct_concurrency=direct_concurrency,
        )

        def start() -> State:
            servers = Servers(redis, breaker_failures, breaker_cooldown)
            return State(servers, Leases(servers, lease_ttl), DirectLimit(direct_rate, direct_concurrency))

        self.name = name
        self.max_wait = max_wait
        self.state = PerProcess(start)
