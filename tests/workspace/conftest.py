from tests.workspaces import location, postgres, workspace  # noqa: F401
