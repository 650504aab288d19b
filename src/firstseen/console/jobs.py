"""Discovery and learning take seconds, so they run behind a page that shows their progress."""

import logging
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from firstseen.errors import FirstseenError, RefusedError

MAX_UNFINISHED, MAX_REMEMBERED = 4, 100


@dataclass
class Job:
    title: str
    subject: dict[str, str] = field(default_factory=dict)
    """The form's fields that say what is taught."""
    name: str = ""
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    step: str = "Waiting for another job"
    share_done: float | None = None
    finished: bool = False
    result: Any = None
    error: FirstseenError | None = None

    def report(self, step: str, done: int, total: int) -> None:
        self.step, self.share_done = step, done / max(total, 1)


class Jobs:
    """One at a time, since each takes the machine's cores."""

    def __init__(self) -> None:
        self.by_id: dict[str, Job] = {}
        self._listing, self.turn = threading.Lock(), threading.Lock()

    def start(self, job: Job, work: Callable[[], Any]) -> Job:
        """A form that is sent twice gives one job."""
        with self._listing:
            unfinished = [other for other in self.by_id.values() if not other.finished]
            if twin := next(
                (it for it in unfinished if (it.title, it.subject) == (job.title, job.subject)), None
            ):
                return twin
            if len(unfinished) >= MAX_UNFINISHED:
                raise RefusedError(f"{MAX_UNFINISHED} jobs are already waiting; try again when they are done")
            self.by_id = dict([*self.by_id.items(), (job.id, job)][-MAX_REMEMBERED:])
        threading.Thread(target=self._run, args=(job, work), daemon=True).start()
        return job

    def _run(self, job: Job, work: Callable[[], Any]) -> None:
        try:
            with self.turn:
                job.step = "Preparing"
                job.result = work()
        except FirstseenError as error:
            job.error = error
        except Exception:
            logging.getLogger(__name__).exception("%s failed", job.title)
            job.error = FirstseenError("it failed unexpectedly; the server's log has the details")
        job.finished = True
