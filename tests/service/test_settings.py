import re
from pathlib import Path

import pytest

from firstseen.errors import InputError
from firstseen.service.settings import Settings, load_settings

EXAMPLE = Path(__file__).parents[2] / "examples" / "firstseen.toml"


def loaded(tmp_path, text, **options):
    (tmp_path / "f.toml").write_text(text)
    return load_settings(tmp_path / "f.toml", **options)


def test_the_example_shows_every_key_and_changes_nothing_until_it_is_edited(tmp_path):
    assert load_settings(EXAMPLE).model_dump() == Settings().model_dump()
    switched_on = re.sub(r"(?m)^#(?=\S)", "", EXAMPLE.read_text())
    assert loaded(tmp_path, switched_on).model_fields_set == set(Settings.model_fields)


def test_options_come_on_top_of_the_file(tmp_path):
    text = 'name = "a"\nown = ["10.0.0.0/8"]\n[webhook]\nmin_severity = "low"'
    settings = loaded(
        tmp_path,
        text,
        name="b",
        own=["192.0.2.7/24"],
        webhook={"url": "http://127.0.0.1/"},
        syslog={"address": None},
    )
    assert (settings.name, settings.webhook.min_severity, settings.syslog) == ("b", "low", None)
    assert list(map(str, settings.own)) == ["10.0.0.0/8", "192.0.2.0/24"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exporter = []", r"f.toml: unknown key 'exporter' \(did you mean 'exporters'"),
        ("[retention]\nday = 3", "unknown key 'retention.day'"),
        ('own = ["10.0.0.0/33"]', "own.0: .*10.0.0.0/33"),
        ('name = "../x"', "name: "),
        ('[syslog]\naddress = "host"', "syslog.address: expected udp://"),
        ('[metrics]\nlisten = "127.0.0.1"', "metrics.listen: expected HOST:PORT"),
        ("[webhook]\nmax_per_minute = 5", "webhook.url: Field required"),
        ("silent_after_seconds = inf", "silent_after_seconds: "),
        ('[sampling]\n"192.0.2.1" = 9_999_999_999', "sampling.192.0.2.1: "),
        ('[webhook]\nheaders = { Key = "a\\n" }', "webhook.headers.Key: "),
        ('[syslog]\naddress = "udp://a..b"', "syslog.address: "),
        ("own = [", "f.toml: "),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, text)


def test_a_bad_webhook_address_is_not_repeated(tmp_path):
    with pytest.raises(InputError, match=r"webhook\.url") as raised:
        loaded(tmp_path, '[webhook]\nurl = "ftp://example.org/secret"')
    assert "secret" not in str(raised.value)
