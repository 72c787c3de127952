"""HTTP connections, through the proxy that the environment names. urllib3 loads only when one is needed."""

from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, unquote, urlsplit

if TYPE_CHECKING:
    from urllib3 import PoolManager


def proxy_for(scheme: str, host: str) -> SplitResult | None:
    from urllib.request import getproxies, proxy_bypass

    proxy = getproxies().get(scheme)
    if not proxy or proxy_bypass(host):
        return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


def pool_manager(proxy: SplitResult | None, **options: Any) -> "PoolManager":
    from urllib3 import PoolManager, ProxyManager, make_headers

    if proxy is None:
        return PoolManager(**options)
    login = unquote(proxy.netloc.rpartition("@")[0])
    headers = make_headers(proxy_basic_auth=login or None, proxy_basic_auth_encoding="utf-8")
    return ProxyManager(proxy.geturl(), proxy_headers=headers, **options)
