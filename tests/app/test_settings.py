import re
from pathlib import Path

import pytest

from firstseen.app.settings import Settings, load_settings
from firstseen.errors import InputError

EXAMPLE = Path(__file__).parents[2] / "examples" / "firstseen.toml"
SHOP = '[[networks]]\nname = "shop"\nprefixes = ["203.0.113.16/28"]\n'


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


def test_networks_are_named(tmp_path):
    (shop,) = loaded(
        tmp_path, SHOP + 'capacity_mbps = 200\ntrusted_senders = ["198.18.0.0/16"]'
    ).named_networks()
    assert (shop.name, shop.capacity_mbps, shop.ceiling_pps) == ("shop", 200, None)
    assert list(map(str, shop.prefixes + shop.trusted_senders)) == ["203.0.113.16/28", "198.18.0.0/16"]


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
        (SHOP.replace("/28", "/33"), r"prefixes.0 \(network 'shop'\): .*/33"),
        (SHOP + "capacity_mbps = 0", r"capacity_mbps \(network 'shop'\)"),
        (SHOP + "capacity_mbps = true", "capacity_mbps"),
        (SHOP + "ceiling_pps = nan", "ceiling_pps"),
        (SHOP + "capacity = 5", "did you mean 'capacity_mbps'"),
        (SHOP + SHOP, "2 are named 'shop'"),
        (SHOP + SHOP.replace("shop", "bank"), "203.0.113.16/28 is in both 'shop' and 'bank'"),
        (
            SHOP + '[hook]\ncommand = ["true"]\nnetworks = ["shpo"]',
            "hook.networks: .* no network named 'shpo'",
        ),
        ('[hook]\ncommand = "mitigate --now"', "hook.command: .* list"),
        ("[hook]\ncommand = []", "hook.command: "),
        ("networks = [5]", "networks.0: "),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, text)


def test_a_bad_webhook_address_is_not_repeated(tmp_path):
    with pytest.raises(InputError, match=r"webhook\.url") as raised:
        loaded(tmp_path, '[webhook]\nurl = "ftp://example.org/secret"')
    assert "secret" not in str(raised.value)
