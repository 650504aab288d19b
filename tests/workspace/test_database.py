import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine, event

from firstseen.app.workspace import Workspace
from firstseen.errors import FirstseenError, InputError
from firstseen.workspace import tables, upgrade
from firstseen.workspace.database import UnavailableError
from firstseen.workspace.location import locate
from tests.workspaces import PASSWORD, make_incident


def test_the_migrations_make_the_same_tables_as_a_new_workspace(location):
    place = locate(location)
    place.folder.mkdir(parents=True)
    engine = create_engine(place.url)
    with engine.begin() as connection:
        config = upgrade.alembic_config(connection)
        command.upgrade(config, "head")
        context = MigrationContext.configure(connection, opts={"version_table": upgrade.format_table.name})
        assert compare_metadata(context, tables.metadata) == []
        assert ScriptDirectory.from_config(config).get_heads() == [tables.REVISION]
        assert upgrade.is_current(connection)
    engine.dispose()


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    """Adds a second migration, which fails halfway while the file `fail` exists."""
    (tmp_path / "second.py").write_text(
        "import os\nfrom alembic import op\n"
        f"revision, down_revision = '9001', '{tables.REVISION}'\ndef upgrade():\n"
        "    op.execute('CREATE TABLE later (id INTEGER)')\n"
        f"    assert not os.path.exists('{tmp_path}/fail')\n"
    )
    make_config = upgrade.alembic_config

    def config(connection):
        made = make_config(connection)
        made.set_main_option("path_separator", "os")
        folders = [f"{made.get_main_option('script_location')}/versions", str(tmp_path)]
        made.set_main_option("version_locations", os.pathsep.join(folders))
        return made

    monkeypatch.setattr(upgrade, "alembic_config", config)
    return lambda revision: monkeypatch.setattr(tables, "REVISION", revision)


def test_a_migration_is_whole_or_nothing_and_a_newer_format_is_refused(
    workspace, location, next_release, tmp_path
):
    workspace.incidents.record([make_incident()])
    next_release("9001")
    (tmp_path / "fail").touch()
    with pytest.raises(AssertionError):
        Workspace(location)
    (tmp_path / "fail").unlink()
    with Workspace(location) as upgraded:
        assert upgraded.incidents.count() == 1
    next_release("0001")
    with pytest.raises(InputError, match="upgrade firstseen"):
        Workspace(location)


def test_a_failed_write_changes_nothing(workspace):
    with pytest.raises(KeyboardInterrupt), workspace.database.write():
        workspace.incidents.record([make_incident()])
        raise KeyboardInterrupt
    assert (workspace.incidents.count(), workspace.unknown.count(), workspace.changes()["incidents"]) == (
        0,
        0,
        0,
    )


def test_writers_that_start_at_once_lose_and_double_nothing(location):
    def sensor(number):
        with Workspace(location) as workspace:
            for step in range(5):
                own = make_incident(f"own{number}{step}", at=1000 * step, port=number)
                shared = make_incident(f"all{number}{step}", at=1000 * step, sensor=f"sensor{number}")
                workspace.incidents.record([own, shared])
            return workspace.database.setting("token", lambda: str(number))

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(sensor, range(4)))) == 1
    with Workspace(location) as workspace:
        assert sorted(len(it["sensors"]) for it in workspace.incidents.each()) == [1] * 20 + [4] * 5
        assert workspace.changes()["incidents"] == 20


def test_files_are_private(tmp_path):
    with Workspace(tmp_path / "new") as workspace, workspace.database.write():
        workspace.incidents.record([make_incident()])
        modes = [
            stat.S_IMODE(path.stat().st_mode) for path in (workspace.folder, *workspace.folder.iterdir())
        ]
    assert modes == [0o700, 0o600, 0o600]


def test_a_full_disk_loses_nothing_that_was_stored(tmp_path):
    with Workspace(tmp_path) as workspace:
        workspace.incidents.record([make_incident()])
        event.listen(
            workspace.database.engine, "checkout", lambda it, *_: it.execute("PRAGMA max_page_count = 1")
        )
        with pytest.raises(UnavailableError, match="disk is full"):
            workspace.incidents.record([make_incident(str(port), port=port) for port in range(50)])
        assert workspace.incidents.count() == 1


@pytest.mark.parametrize(("name", "cause"), [("", "not a folder"), ("workspace.sqlite", "not a database")])
def test_something_else_in_the_workspaces_place_is_left_alone(tmp_path, name, cause):
    path = tmp_path / "place" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("notes " * 100)
    with pytest.raises(UnavailableError, match=cause):
        Workspace(tmp_path / "place")
    assert path.read_text() == "notes " * 100


def test_it_goes_on_after_the_server_restarts(postgres):
    with Workspace(postgres.new_url()) as workspace:
        postgres.stop()
        try:
            with pytest.raises(UnavailableError):
                workspace.incidents.record([make_incident()])
        finally:
            postgres.start()
        workspace.incidents.record([make_incident()])
        assert workspace.incidents.count() == 1


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://analyst:{secret}@/nothing?host={folder}",
        "postgresql://analyst:wrong-{secret}@/postgres?host={folder}",
        "postgres://analyst@/postgres?host={folder}/gone&password={secret}",
        "postgresql://analyst:with@{secret}@/postgres?host={folder}",
        "postgresql://analyst:{secret}/postgres?host={folder}",
        "postgresql:/analyst:{secret}@/postgres?host={folder}",
        "postgresql:analyst:{secret}@localhost/postgres",
        "postgresql//analyst:{secret}@localhost/postgres",
        "analyst:{secret}@localhost/postgres",
        "mysql://analyst:{secret}@/postgres",
        "host={folder} password={secret}",
    ],
)
def test_no_error_shows_the_password(postgres, url):
    with pytest.raises(FirstseenError) as error:
        Workspace(url.format(secret=PASSWORD, folder=postgres.folder))
    assert PASSWORD not in str(error.value)
    assert "\n" not in str(error.value)


def test_nor_does_the_name(workspace):
    assert PASSWORD not in f"{workspace.name} {workspace!r} {workspace.database.location} {workspace.folder}"
