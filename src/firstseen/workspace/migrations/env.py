"""alembic runs this file, with the connection that `upgrade` hands it."""

from alembic import context

from firstseen.workspace.upgrade import format_table

context.configure(connection=context.config.attributes["connection"], version_table=format_table.name)
context.run_migrations()
