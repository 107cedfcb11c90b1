"""The `edgeunidg` command."""

import atexit
import gc
import signal
import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from edgeunidg.cli import (
    backup,
    bench_cameras,
    bench_counts,
    bench_domainbed,
    bench_history,
    bench_memory,
    bench_meters,
    bench_sites,
    bench_speed,
    bench_streams,
    capture,
    console,
    data,
    demo,
    doctor,
    export,
    history,
    import_,
    start,
    state,
    stream,
    teach,
    train,
)
from edgeunidg.cli.flags import OneSource, check_addresses
from edgeunidg.errors import UserError, first_line, full_install, out_of_memory
from edgeunidg.runtime.allocator import keep_freed_memory

_LESS_MEMORY = "Free some, or use smaller pictures, a smaller --batch-size or --learn-batch, or --gradients none."


class _SpeedByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        named = args and (args[0] == "--help" or not args[0].startswith("-"))
        return super().parse_args(ctx, args if named else ["speed", *args])


class _ServeOnTheUsualPort(OneSource):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        pairs = zip(args, [*args[1:], "--"], strict=False)
        filled = [
            "--serve=8080" if arg == "--serve" and following.startswith("--") else arg for arg, following in pairs
        ]
        return super().parse_args(ctx, filled)


app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("start", cls=_ServeOnTheUsualPort)(start.run)
app.command("demo")(demo.run)
app.command("train")(train.run)
app.command("import")(import_.run)
app.command("stream", cls=_ServeOnTheUsualPort)(stream.run)
app.command("history")(history.run)
app.command("backup")(backup.backup)
app.command("restore")(backup.restore)
app.command("teach")(teach.teach)
app.command("withdraw")(teach.withdraw)
app.add_typer(teach.classes, name="class")
app.command("retrain")(teach.retrain)
app.command("export")(export.run)
app.command("capture", cls=OneSource)(capture.run)
app.command("doctor", cls=OneSource)(doctor.run)
app.command("data")(data.run)
app.add_typer(state.app, name="state")
bench = typer.Typer(cls=_SpeedByDefault, rich_markup_mode=None, help="Benchmarks. Without a command: speed.")
bench.command("speed", cls=OneSource)(bench_speed.run)
bench.command("memory")(bench_memory.run)
bench.command("cameras")(bench_cameras.run)
bench.command("history")(bench_history.run)
bench.command("streams")(bench_streams.run)
bench.command("sites")(bench_sites.run)
bench.command("counts")(bench_counts.run)
bench.command("meters")(bench_meters.run)
bench.command("domainbed")(bench_domainbed.run)
app.add_typer(bench, name="bench")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"edgeunidg {version('edgeunidg')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Keep an image classifier accurate after it is deployed, without labels."""


def main() -> None:
    console.show_logs()
    keep_freed_memory()
    atexit.register(gc.freeze)  # or Python would spend a second collecting torch's objects on its way out
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop as cleanly as on Ctrl-C
    try:
        check_addresses(sys.argv[1:])
        with full_install("This command"):
            app(prog_name="edgeunidg")
    except Exception as error:
        if cause := out_of_memory(error):
            console.say(f"Error: Out of memory ({first_line(cause)}). {_LESS_MEMORY}", "red")
            sys.exit(1)
        if not isinstance(error, UserError):
            raise
        console.say(f"Error: {error}", "red")
        sys.exit(2)
