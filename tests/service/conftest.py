from tests.watching import isolated, receiver, start_watch  # noqa: F401
from tests.workspaces import location, postgres, workspace  # noqa: F401
