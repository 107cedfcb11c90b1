"""The server's routes, with a module for each job."""

from edgeunidg.studio.routes import backup, editing, monitoring, remote, shorthands, teaching, watching

ROUTERS = (
    monitoring.router,
    watching.router,
    teaching.router,
    teaching.uploads,
    remote.router,
    editing.router,
    shorthands.router,
    backup.router,
    backup.uploads,
)
