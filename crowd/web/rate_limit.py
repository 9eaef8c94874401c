"""A sliding-window limit on the new sessions of each client address."""

import ipaddress
import time
from collections import deque
from collections.abc import Callable

WINDOW_S = 3600
_IPV6_PREFIX_LENGTH = 64  # one subscriber controls all addresses of such a network


class RateLimiter:
    """Allows `max_count` events for each address in any `WINDOW_S` seconds.

    Addresses are kept in memory only, until the first call after their window has ended.
    """

    def __init__(self, max_count: int, get_time_s: Callable[[], float] = time.monotonic) -> None:
        self.max_count, self._get_time_s = max_count, get_time_s
        self._events: deque[tuple[float, str]] = deque()  # (expiry time, client key), oldest first

    def try_acquire(self, address: str) -> float:
        """Record an event and return 0, or return the seconds until `address` may have one."""
        now_s, client_key = self._get_time_s(), _derive_client_key(address)
        while self._events and self._events[0][0] <= now_s:
            self._events.popleft()
        expiry_times_s = [expiry_s for expiry_s, key in self._events if key == client_key]
        if len(expiry_times_s) >= self.max_count:
            return expiry_times_s[0] - now_s
        self._events.append((now_s + WINDOW_S, client_key))
        return 0


def _derive_client_key(address: str) -> str:
    """Return the network of an IPv6 address, and any other address unchanged."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(
        parsed.ipv4_mapped or ipaddress.IPv6Network((parsed, _IPV6_PREFIX_LENGTH), strict=False)
    )
