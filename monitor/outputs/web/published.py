"""The status that was last published, and which of its tasks a request means."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from aiohttp import web

from monitor.outputs.status import FleetStatus, Status
from monitor.units import MINUTE

NO_SNIFFING = {"X-Content-Type-Options": "nosniff"}
_REMOVED_FOR = 5 * MINUTE  # long enough for several scrapes to see it


class Published:
    """One thread publishes, and any reads. What cannot be answered is raised as an HTTP error."""

    def __init__(self, stale_after: int, clock: Callable[[], float]) -> None:
        self._stale_after, self._clock = stale_after, clock
        self._status: Status | FleetStatus | None = None
        self._published_at = clock()
        self._removed_at: dict[str, float] = {}

    def publish(self, status: Status | FleetStatus) -> None:
        now = self._clock()
        if isinstance(status, FleetStatus):
            names = _names(status)
            removed_at = self._removed_at | dict.fromkeys(_names(self._status) - names, now)
            self._removed_at = {
                name: at for name, at in removed_at.items() if name not in names and now - at < _REMOVED_FOR
            }
            status = replace(status, removed=frozenset(self._removed_at))
        self._status, self._published_at = status, now

    def age(self) -> float:
        """In milliseconds; 0 until the first status."""
        return self._clock() - self._published_at if self._status else 0

    def current(self) -> Status | FleetStatus:
        """The last status of a loop that is stuck still says that it is caught up."""
        status = self._status
        if status is None:
            raise web.HTTPServiceUnavailable(text="opening the state folder\n")
        if self.age() <= self._stale_after:
            return status
        if isinstance(status, Status):
            return _behind(status)
        return replace(status, tasks={name: _behind(task) for name, task in status.tasks.items()})

    def task(self, asked: Sequence[str]) -> Status:
        """`asked` has each value of the parameter `task`. Only a config without `tasks` needs none."""
        status = self.current()
        if isinstance(status, Status):
            if not asked:
                return status
            status = FleetStatus({status.snapshot.config.name: status})
        listed = "The tasks are: " + ", ".join(sorted(_names(status)))
        if len(set(asked)) != 1:
            raise _refusal(web.HTTPBadRequest, f"Name one task, with ?task=NAME. {listed}")
        name = asked[0]
        if name in status.stopped:
            reason = status.stopped[name].reason
            raise _refusal(web.HTTPServiceUnavailable, f"The task {name!r} is stopped: {reason}")
        if name not in status.tasks:
            raise _refusal(web.HTTPNotFound, f"There is no task {name[:100]!r}. {listed}")
        return status.tasks[name]


def _names(status: Status | FleetStatus | None) -> set[str]:
    if isinstance(status, FleetStatus):
        return {*status.tasks, *status.stopped}
    return {status.snapshot.config.name} if status else set()


def _behind(status: Status) -> Status:
    return replace(status, pipeline=replace(status.pipeline, caught_up=False)) if status.pipeline else status


def _refusal(kind: type[web.HTTPError], text: str) -> web.HTTPError:
    printable = text.encode(errors="replace").decode()  # a file's name may not be
    return kind(text=printable + "\n", headers=NO_SNIFFING)
