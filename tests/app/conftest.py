import pytest

from tests import samples
from tests.workspaces import location, postgres, workspace  # noqa: F401


@pytest.fixture(scope="session")
def table_model(tmp_path_factory):
    return samples.table_model(tmp_path_factory.mktemp("model"))
