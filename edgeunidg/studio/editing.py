"""Editing a running site. An edit takes effect as a whole, or is refused and leaves the files as they were."""

import secrets
import shutil
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from edgeunidg.config import SiteConfig
from edgeunidg.errors import Conflict, UserError, about_field
from edgeunidg.files import replacing
from edgeunidg.history.queries import read
from edgeunidg.runtime.groups import plan_watching
from edgeunidg.runtime.remote import DIGITS
from edgeunidg.runtime.site_file import parse_site, secrets_of
from edgeunidg.state.ids import Id, ids_in, read_ids
from edgeunidg.state.turn import turn_later
from edgeunidg.streams.sources.crop import Crop
from edgeunidg.streams.text import read_text
from edgeunidg.studio import changes as do
from edgeunidg.studio.document import Document
from edgeunidg.studio.draft import Draft, blamed_on
from edgeunidg.studio.effects import effects
from edgeunidg.studio.value_checks import Known, check_value, known_classes, models_of, untaught

if TYPE_CHECKING:
    from edgeunidg.studio.running import Running

DEFAULTS = {"state": "state", "ask": True}
_NEW_FILE = """\
# Both `edgeunidg start` and `edgeunidg stream --config` run this file. The page keeps your comments.
state = "state"
ask = true
max-fps = 5
"""
_PATIENCE_S = 15.0  # for a model to load, as a request must end within 20
_UNDOS = 20
_OVERRULED = "A flag or a variable that edgeunidg was started with overrules this. Change it there."
_Contents = tuple[bytes | None, bytes | None]
"""Of the site file and of its passwords. A file that is not there has None."""


class Host(Protocol):
    """Whoever runs the site, and watches its files."""

    def settle(self, written: SiteConfig) -> SiteConfig:
        """With the flags, the variables and the defaults."""

    def catch_up(self, until: float) -> "Running":
        """The site once it runs as the files say, or as far as it has come by that monotonic time."""


class Edited(NamedTuple):
    ids: list[str | None]
    effects: list[str]
    undo: str | None


class _Rewrite(NamedTuple):
    before: _Contents
    after: _Contents
    remounted: Mapping[Path, int]
    """See `Draft`."""

    def reversed(self) -> "_Rewrite":
        return _Rewrite(self.after, self.before, {state: -degrees for state, degrees in self.remounted.items()})


class Editor:
    def __init__(self, path: Path, host: Host) -> None:
        self.path, self._secrets, self._host, self._lock = path, secrets_of(path), host, threading.Lock()
        self._undos: dict[str, _Rewrite] = {}

    def edit(self, changes: Sequence[do.Change], *, preview: bool = False) -> Edited:
        """A refusal's field is like `changes.2.name`."""
        until = time.monotonic() + _PATIENCE_S
        with self._lock:
            running, before = self._host.catch_up(until), self._contents()
            file = Document(_NEW_FILE if before[0] is None else read_text(self.path), self.path)
            hidden = Document("" if before[1] is None else read_text(self._secrets), self._secrets)
            site = self._host.settle(self._parse(file, hidden))  # a file broken by hand is for its owner to mend
            draft = Draft(file, hidden, site, running, _used_ids(site))
            ids = [draft.apply(number, change) for number, change in enumerate(changes)]
            draft.finish()
            written = self._parse(file, hidden)
            edited = self._host.settle(written)
            for number, change in enumerate(changes):
                with blamed_on(number):
                    _check_change(change, ids[number], written, edited, running)
            _check_cameras(draft, changes, ids, edited, running)
            said = effects(site, edited, running.models)
            if preview:
                return Edited(ids, said, None)
            after = _encoded(file, before[0]), _encoded(hidden, before[1])
            self._try(rewrite := _Rewrite(before, after, draft.remounted), running, until, draft)
            self._undos = dict([*self._undos.items(), (token := secrets.token_hex(8), rewrite.reversed())][-_UNDOS:])
            return Edited(ids, said, token)

    def undo(self, token: str) -> None:
        with self._lock:
            if token not in self._undos:
                raise Conflict("That can no longer be undone. It has been already, or it was too long ago.")
            if self._contents() != self._undos[token].before:
                raise Conflict(
                    "That cannot be undone, as the site has been changed since. Undo the later change first."
                )
            self._write(self._undos[token])
            del self._undos[token]
            self._host.catch_up(time.monotonic() + _PATIENCE_S)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Within this, edits wait. Those from before cannot be undone."""
        with self._lock:
            self._undos = {}
            yield

    def _try(self, rewrite: _Rewrite, was: "Running", until: float, draft: Draft) -> None:
        """Some mistakes show only when a camera starts. Then the files are put back."""
        self._write(rewrite)
        now = self._host.catch_up(until)
        for camera, trouble in now.troubles.items():
            if camera not in was.troubles:
                self._write(rewrite.reversed())
                self._host.catch_up(until)
                with blamed_on(draft.cause(camera)):
                    raise UserError(str(trouble), field=trouble.field)

    def _parse(self, file: Document, hidden: Document) -> SiteConfig:
        return parse_site(file.text(), self.path, hidden.text())

    def _contents(self) -> _Contents:
        return _content(self.path), _content(self._secrets)

    def _write(self, rewrite: _Rewrite) -> None:
        before, after, remounted = rewrite
        if self._contents() != before:
            raise Conflict(f"{self.path} has just been changed by hand. Look at the site as it is now, and try again.")
        with ExitStack() as undo:
            for state, degrees in remounted.items():
                turn_later(state, -degrees)
                undo.callback(turn_later, state, degrees)
            _replace(self._secrets, before[1], after[1], private=True)
            undo.callback(_replace, self._secrets, after[1], before[1], private=True)
            _replace(self.path, before[0], after[0], private=False)
            undo.pop_all()


def _check_change(change: do.Change, id: str | None, written: SiteConfig, site: SiteConfig, now: "Running") -> None:
    """That no flag or variable overrules it, and that a crop in pixels is within the picture."""
    overruled = False
    camera = site.all_cameras().get(id)
    if isinstance(change, do.ChangeCamera) and camera and change.turn not in (None, camera.turn):
        raise UserError(_OVERRULED, field="turn")
    if isinstance(change, do.SetBroker):
        keys = ["mqtt", *(["mqtt_password"] if change.password else []), *(["remote_teaching"] if site.mqtt else [])]
        overruled = any(getattr(written, key) != getattr(site, key) for key in keys)
    elif isinstance(change, do.AddCamera | do.ChangeCamera) and change.source and id in site.all_cameras():
        own, used = written.all_cameras()[id], site.all_cameras()[id]
        overruled = own.source != used.source or bool(change.password and own.camera_password != used.camera_password)
    elif isinstance(change, do.AddRegion | do.ChangeRegion) and change.crop:
        status = now.monitor.cameras.get(change.camera)
        if scene := status and status.latest:
            with about_field("crop"):
                Crop(change.crop).outline(scene.frame.image)
    if overruled:
        raise UserError(_OVERRULED, field="address" if isinstance(change, do.SetBroker) else "source")


def _check_cameras(
    draft: Draft, changes: Sequence[do.Change], ids: Sequence[str | None], site: SiteConfig, now: "Running"
) -> None:
    """That their models can be read, and their values have their classes. A new meter's wheels get the digits."""
    cameras, edited = site.all_cameras(), zip(changes, ids, strict=True)
    values = {(x.camera, id) for x, id in edited if isinstance(x, do.AddValue | do.ChangeValue)}
    for id, plans in plan_watching(site).items():
        was = id if site.cameras else next(iter(draft.cameras), id)  # one at the top gets its id with its first region
        if draft.cause(was) is None:
            continue
        known: dict[str | None, Known | None] = {}
        for plan in plans:
            with blamed_on(draft.cause(was, *plan.regions)):
                known |= known_classes([plan], now.models_of(was))
        for key, value in cameras[id].values.items():
            own = (was, key) in values
            if not own and models_of(value, plans) == models_of(value, (x.plan for x in now.models_of(was))):
                continue
            wheels = [str(x) for x in untaught(plans, known) if own and x in value.digits]
            with blamed_on(draft.cause(was, key) if own else draft.cause(was, *value.digits, *value.regions)):
                for wheel in wheels:
                    draft.set_classes(was, wheel, DIGITS)
                check_value(value.name or key, value, known | dict.fromkeys(wheels), edited=own)


def _used_ids(site: SiteConfig) -> set[Id]:
    used = ids_in(site)
    if site.state:
        used |= read_ids(site.state) | {(folder.name, "") for folder in site.state.glob("cameras/*")}
        with suppress(UserError), read(site.state) as history:
            used |= {(series.camera, series.name) for series in history.series}
    return used


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError:
        read_text(path)  # which says why
        raise


def _encoded(document: Document, before: bytes | None) -> bytes | None:
    if not document.changed:
        return before
    return document.text().replace("\n", "\r\n" if b"\r\n" in (before or b"") else "\n").encode()


def _replace(path: Path, before: bytes | None, content: bytes | None, *, private: bool) -> None:
    """A site file keeps its permissions, as its owner may have put a password there."""
    if content == before:
        return
    if content is None:
        return path.unlink()
    with replacing(path) as temporary:
        temporary.touch(0o600 if private or before is not None else 0o666)
        temporary.write_bytes(content)
        if before is not None and not private:
            shutil.copymode(path, temporary)
