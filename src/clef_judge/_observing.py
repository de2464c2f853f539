"""A run in `"observe"` mode."""

import logging
import random
from contextvars import copy_context

from clef_judge._draft import CitedAnswer
from clef_judge._errors import ClefError, Reason, StoreError
from clef_judge._flow import Flow, drive
from clef_judge._observer import Observer
from clef_judge._outcome import Outcome, Status
from clef_judge._run import Run

logger = logging.getLogger("clef_judge")


def observe(
    observer: Observer,
    run: Run,
    answer: str,
    error: ClefError | None = None,
    structured: CitedAnswer | None = None,
) -> Outcome:
    """Serve `answer` now, and judge it in the background."""
    outcome = Outcome(Status.OBSERVED, Reason.OBSERVED, answer, run.id, answer)

    def judge_and_record() -> Flow[None]:
        failure = error
        run.restart_clock()
        try:
            if failure is None and run.pack is not None:
                yield from run.review(run.pack, structured or answer)
        except ClefError as caught:
            failure = caught
        if failure:
            logger.error("Observed run %s was not judged (%s): %s", run.id, failure.reason.value, failure)
        try:
            yield from run.save(outcome, failure)
        except StoreError as caught:
            logger.error("Observed run %s was not recorded: %s", run.id, caught)
        run.report(outcome, failure)

    if random.random() < run.settings.sample_rate:
        context = copy_context()
        observer.submit(lambda: context.run(drive, judge_and_record()))
    run.notify(outcome)
    return outcome
