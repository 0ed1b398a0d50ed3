import threading

import pytest

from tiebreak.errors import BadInput
from tiebreak.webhooks import addresses
from tiebreak.webhooks.addresses import check_url
from tiebreak.webhooks.managing import add_webhook, change_webhook, send_test
from tiebreak.webhooks.posting import post

PUBLIC, PUBLIC_6 = "93.184.216.34", "2606:2800:220:1::1"
OUT_OF_BOUNDS = """
    127.0.0.1 127.9.9.9 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.8 192.0.2.1 198.18.0.1
    224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1 fec0::1 fc00::1 fd00::1 ff02::1 ff0e::1 2001:db8::1 3fff::1
    ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1::1 2001::1
"""


def test_addresses_that_are_not_global_are_refused_before_any_connection(network):
    for address in OUT_OF_BOUNDS.split():
        network.names |= {"only.test": [address], "mixed.test": [PUBLIC, address]}
        for host in ("only.test", "mixed.test", f"[{address}]" if ":" in address else address):
            assert "TIEBREAK_WEBHOOK_NETWORKS" in post(f"https://{host}/", b"", {}).error, address
    for host in ("2130706433", "0x7f.1", "0177.0.0.1", "127.1", "①②⑦.0.0.1"):
        assert "private, loopback" in post(f"http://{host}/", b"", {}).error, host
    assert network.dialled == []


def test_the_connection_goes_to_the_very_addresses_that_were_checked(network):
    found = [PUBLIC_6, PUBLIC, f"64:ff9b::{PUBLIC}"]
    network.names["xn--bcher-kva.test"] = found
    assert "Connection refused" in post("https://Bücher.test/", b"", {}).error
    assert network.dialled == [(address, 443) for address in found]
    assert check_url("http://bücher.test:81/ä%20?a=b#c").path == "/%C3%A4%20?a=b"


def test_the_operator_allows_networks_one_by_one(settings):
    settings.TIEBREAK_WEBHOOK_NETWORKS = ["10.1.0.0/16", " fd00::1"]
    verdicts = {"10.1.2.3": True, "::ffff:10.1.2.3": True, "fd00::1": True, "10.2.0.1": False, "127.0.0.1": False}
    assert {address: addresses.is_allowed(address) for address in verdicts} == verdicts
    settings.TIEBREAK_WEBHOOK_NETWORKS = ["everything"]
    with pytest.raises(BadInput, match="TIEBREAK_WEBHOOK_NETWORKS is not valid"):
        addresses.is_allowed(PUBLIC)


def test_malformed_urls_are_refused_in_words(network):
    network.names["a.test"] = [PUBLIC]
    urls = ["", "a.test", "ftp://a.test/", "http:///x", "http://a.test:0/", "http://a.test:99999/", "http://[::1/"]
    urls += ["http://u:p@a.test/", "http://a.test/\r\nX: y", "http://a.test\\@b/", "http://a..test/", "http://b.test/"]
    for url in [
        *urls,
        "http://a.test/\ud83d",
        "http://a.test/\0",
        "http://[fe80::1%25lo]/",
        f"http://a.test/{'x' * 2000}",
    ]:
        with pytest.raises(BadInput) as refusal:
            check_url(url)
        assert refusal.value.field == "url"


def test_a_resolver_that_hangs_is_given_up(monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(addresses, "resolve", lambda host: release.wait(60) and [PUBLIC])
    monkeypatch.setattr(addresses, "LOOKUP_SECONDS", 0.01)
    with pytest.raises(BadInput, match="No address"):
        check_url("http://slow.test/")
    release.set()


def test_the_address_is_checked_on_saving_and_again_on_sending(project, network, deliver):
    with pytest.raises(BadInput, match="private"):
        add_webhook(project, "http://receiver.test/", actor="test")
    network.names["turncoat.test"] = [PUBLIC]
    webhook = add_webhook(project, "http://turncoat.test/", actor="test")
    with pytest.raises(BadInput, match="private"):
        change_webhook(webhook, url="http://receiver.test/", actor="test")
    network.names["turncoat.test"] = ["10.0.0.1"]
    send_test(webhook)
    assert deliver() == {"delivered": 0, "failed": 1}
    assert "private" in webhook.deliveries.get().error
    assert network.dialled == []
