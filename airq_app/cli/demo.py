"""The `airq demo` command, which replays a recorded episode offline."""

import sys
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated

import typer

from airq_core.errors import AirqError

if TYPE_CHECKING:
    from airq_app.demo.replay import EpisodeReplay

app = typer.Typer()


@app.command("demo")
def run_demo(
    archive: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Replay a folder or zip of the archive's china_cities files.")
    ] = None,
    city: Annotated[
        list[str] | None, typer.Option("--city", metavar="CITY", help="A city in that archive. Can be repeated.")
    ] = None,
    serve: Annotated[
        bool | None, typer.Option("--serve/--no-serve", help="Keep the pages up afterwards. At a terminal it does.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the models and the simulated weather's errors.")] = 0,
) -> None:
    """Replay a recorded smog episode through the real flows, offline and in a temporary folder."""
    from airq_app.demo.recording import load_recording
    from airq_app.demo.replay import open_replay
    from airq_app.demo.report import format_replay_report
    from deployments.service import handle_stop_signals

    with handle_stop_signals(), open_replay(load_recording(archive, city, seed), seed) as replay:
        replay.run_episode()
        with replay.database.read() as connection:
            print(*format_replay_report(connection, replay.recording), sep="\n")
        if serve is None:
            serve = sys.stdout.isatty()
        if serve:
            _serve_dashboards(replay)
        if replay.problems:
            raise AirqError(f"{len(replay.problems)} of the replay's runs reported a problem. {replay.problems[0]}")


def _serve_dashboards(replay: "EpisodeReplay") -> None:
    """Serve one dashboard as of the evening before the episode and one as of its end, until interrupted."""
    from airq_app.web.server import create_dashboard_server
    from airq_core.settings.urls import build_sqlite_url
    from airq_core.store.database import Database
    from deployments.embedded_server import get_ui_url

    with (
        Database(build_sqlite_url(replay.snapshot_path)) as snapshot,
        create_dashboard_server(replay.settings, snapshot, lambda: replay.snapshot_time) as snapshot_server,
        create_dashboard_server(replay.settings, replay.database, replay.get_current_time) as final_server,
        suppress(KeyboardInterrupt),
    ):
        print(f"\nDashboard: {snapshot_server.url} (on the eve of the smog, {replay.snapshot_time:%Y-%m-%d %H:%M})")
        print(f"Afterwards, with the scores: {final_server.url}")
        print(f"Prefect's UI: {get_ui_url(replay.settings)}\nCtrl-C ends it.", flush=True)
        Event().wait()
