"""How events read in the log."""

import logging

from edgeunidg.types import Event

log = logging.getLogger(__name__)

_MESSAGES = {
    "reconnected": (logging.INFO, "{where}: reconnected, {detail}."),
    "outage": (logging.WARNING, "{where}: outage, {detail}."),
    "rollback": (logging.WARNING, "{where}: rolled back after frame {frame}: {detail}."),
    "unlearnt": (logging.INFO, "{where}: the familiar pictures are back, and {detail}."),
    "status": (logging.DEBUG, "{where}: {detail}."),
    "state": (logging.DEBUG, "{where}: {detail}."),
    "retrained": (logging.INFO, "{where}: retrained. {detail}"),
    "retrain-failed": (logging.WARNING, "{where}: retraining failed. {detail}"),
    "teacher": (logging.INFO, "{where}: the teacher {detail}."),
    "teacher-refused": (logging.WARNING, "{where}: the teacher {detail}."),
    "teacher-failed": (logging.WARNING, "{where}: the teacher {detail}."),
    **dict.fromkeys(("class", "suspect"), (logging.WARNING, "{where}: {detail}.")),
    **dict.fromkeys(("view-moved", "view-lost", "resolution"), (logging.WARNING, "{where}: {detail}.")),
    **dict.fromkeys(("view-found", "view-accepted"), (logging.INFO, "{where}: {detail}.")),
    "version": (logging.INFO, "{where}: {detail}."),
    "save-failed": (logging.WARNING, "The state was not saved, and any earlier save stands. {detail}"),
    "failed": (logging.WARNING, "{where} has stopped, and the other cameras go on. {detail}"),
    "records-lost": (logging.WARNING, "{detail}. Prediction goes on without it."),
    "records-resumed": (logging.WARNING, "{detail}."),
}


def logged(event: Event) -> Event:
    level, message = _MESSAGES[event.kind]
    log.log(level, "%s", message.format(where=event.camera or event.source, frame=event.frame, detail=event.detail))
    return event
