"""The outbound client, with the mock network of conftest.py."""

import socket
import ssl
import subprocess
import threading
import time
from contextlib import suppress

import pytest

from support.receiver import Receiver
from tiebreak import http
from tiebreak.errors import BadInput
from tiebreak.http import check_url, post
from tiebreak.webhooks.subscriptions import add_webhook, change_webhook, send_test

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
    assert {address: http.is_allowed(address) for address in verdicts} == verdicts
    settings.TIEBREAK_WEBHOOK_NETWORKS = ["everything"]
    with pytest.raises(BadInput, match="TIEBREAK_WEBHOOK_NETWORKS is not valid"):
        http.is_allowed(PUBLIC)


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
    monkeypatch.setattr(http, "resolve", lambda host: release.wait(60) and [PUBLIC])
    monkeypatch.setattr(http, "LOOKUP_SECONDS", 0.01)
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


def test_the_next_address_is_tried_only_if_one_takes_no_connection(receiver, network):
    network.names["receiver.test"] = ["127.0.0.2", "127.0.0.1", "127.0.0.3"]
    receiver.answers.append(lambda wire: None)
    assert post(receiver.url, b"{}", {}).error == "The receiver gave no HTTP answer."
    assert [address for address, _ in network.dialled] == ["127.0.0.2", "127.0.0.1"]


def test_the_path_is_sent_as_it_was_written(receiver):
    assert post(receiver.url.replace("/hook", "/a/../b%2F"), b"{}", {}).status == 204
    assert receiver.requests[0].path == "/a/../b%2F?key=1"


def test_the_deadline_covers_the_tls_handshake(network, settings, monkeypatch):
    settings.TIEBREAK_WEBHOOK_NETWORKS = ["127.0.0.1"]
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        network.open.add(silent.getsockname())
        outcome = post(f"https://receiver.test:{silent.getsockname()[1]}/", b"{}", {})
    assert outcome.error == "No answer came within 0.2 s."


def endless(start, piece, pause):
    def answer(wire):
        with suppress(OSError):
            wire.write(start)
            for _ in range(2000):
                wire.write(piece)
                time.sleep(pause)

    return answer


def test_a_receiver_cannot_hold_or_flood_the_sender(receiver, monkeypatch):
    start = b"HTTP/1.1 200 OK\r\n"
    receiver.answers.extend([endless(start + b"\r\n", b"x" * 65536, 0), endless(start, b"A: b\r\n", 0)])
    receiver.answers.append(lambda wire: wire.write(b"private words\r\n"))
    errors = [post(receiver.url, b"{}", {}).error for _ in range(3)]
    assert errors == ["", *["The receiver gave no HTTP answer."] * 2]
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 0.2)
    receiver.answers.append(endless(start, b"x", 0.02))
    assert post(receiver.url, b"{}", {}).error == "No answer came within 0.2 s."


def test_the_certificate_is_checked_against_the_name(network, settings, tmp_path, monkeypatch):
    settings.TIEBREAK_WEBHOOK_NETWORKS = ["127.0.0.1"]
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=a"
    subprocess.run([*request.split(), "-addext", "subjectAltName=DNS:receiver.test"], cwd=tmp_path, check=True)
    tls, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Receiver()
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    network.open.add(("127.0.0.1", server.port))
    with server:
        assert "certificate was refused" in post(f"https://receiver.test:{server.port}/", b"{}", {}).error
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert "certificate was refused" in post(f"https://127.0.0.1:{server.port}/", b"{}", {}).error
        assert post(f"https://receiver.test:{server.port}/", b"{}", {}).status == 204
    assert len(server.requests) == 1
