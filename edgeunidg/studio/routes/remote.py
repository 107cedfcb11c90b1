"""The routes of remote teaching, which are the commands that MQTT takes too."""

from typing import Annotated

from fastapi import Depends, Query, Response

from edgeunidg.errors import Forbidden
from edgeunidg.runtime.remote import Request
from edgeunidg.streams.remote import CHANGING, LISTING, Remote
from edgeunidg.streams.web.routing import gives, make_router
from edgeunidg.studio.routes.asking import Answer, Now

router = make_router()


async def _remote(running: Now) -> Remote:
    if running.remote is None:
        raise Forbidden("Remote teaching is off. Turn it on with --remote-teaching.")
    return running.remote


TurnedOn = Annotated[Remote, Depends(_remote)]


@router.get("/picture.png", **gives("image/png"))
def taught_picture(id: str, remote: TurnedOn) -> Response:
    """The picture of a question or an example."""
    return Response(remote.picture(id), media_type="image/png")


def _add(command: str) -> None:
    def change(asked: Request, remote: TurnedOn) -> Answer:
        return remote(command, {"who": "http", **asked.model_dump(exclude_unset=True)})

    def listing(asked: Annotated[Request, Query()], remote: TurnedOn) -> Answer:
        return change(asked, remote)

    if command in CHANGING:
        router.post(f"/{command}", name=command)(change)
    else:
        router.get(f"/{command}", name=command)(listing)


for _command in (*CHANGING, *LISTING):
    _add(_command)
