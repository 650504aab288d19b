import pytest

from firstseen.cli.app import run


@pytest.fixture
def firstseen(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*words, status=0):
        found = run(list(map(str, words)))
        output = capfd.readouterr()
        assert found == status, output.err
        return output

    return call
