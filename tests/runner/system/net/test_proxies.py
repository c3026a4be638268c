"""Which proxy an address gets. Nothing is sent."""

import pytest
from yarl import URL

from housecall.system.net.client import Proxies, UnusableProxy

PROXY = URL("http://proxy.test:3128")


def proxy_for(url, **env):
    return Proxies({"HTTPS_PROXY": str(PROXY)} | env).for_url(URL(url))


@pytest.mark.parametrize(
    ("entry", "exempt", "proxied"),
    [
        ("corp.test", "corp.test", "notcorp.test"),
        (".corp.test", "a.b.corp.test", "corp.test.example"),
        ("*.corp.test", "a.corp.test", "a.test"),
        ("x.test, CORP.test", "corp.test", "y.test"),
        ("corp.test:8443", "corp.test:8443", "corp.test"),
        ("192.0.2.0/24", "192.0.2.7", "198.51.100.7"),
        ("2001:db8::1", "[2001:db8::1]", "[2001:db8::2]"),
        ("", "localhost:8000", "a.test"),
    ],
)
def test_no_proxy_exempts_what_it_names_and_no_more(entry, exempt, proxied):
    assert proxy_for(f"https://{exempt}", NO_PROXY=entry) is None
    assert proxy_for(f"https://{proxied}", NO_PROXY=entry) == PROXY


def test_the_variable_is_chosen_by_scheme_then_by_case():
    assert proxy_for("http://a.test") is None
    assert proxy_for("https://a.test", NO_PROXY="*") is None
    assert proxy_for("http://a.test", ALL_PROXY="all.test:1") == URL("http://all.test:1")
    assert proxy_for("https://a.test", https_proxy=" http://lower.test:1/ ").host == "lower.test"
    assert proxy_for("https://a.test", https_proxy="") == PROXY


@pytest.mark.parametrize(
    "value",
    ["http://", "http://p:port", "ftp://p:1", "http://me:12#34@p:1", "http://me:12/34@p:1", "p 1", "http://a..b:1"],
)
def test_a_malformed_proxy_is_refused_rather_than_guessed_at(value):
    with pytest.raises(UnusableProxy, match="HTTPS_PROXY is not a proxy's address"):
        proxy_for("https://a.test", HTTPS_PROXY=value)
