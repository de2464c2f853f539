"""Where requests go and with which credentials."""

import os
import re
from dataclasses import dataclass, field

import httpx
from pydantic import SecretStr

from clef_judge._errors import ConfigError
from clef_judge._evidence import digest
from clef_judge._settings import ensure

_CLOUDFLARE = "https://api.cloudflare.com/client/v4"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
_SECRET = re.compile("key|token|secret|sig|auth|pass|code", re.IGNORECASE)

# The reference server's, and the least of any known one.
DEFAULT_WINDOW = 16_384
# The window in tokens, and the price in USD of a million of them.
_HOSTED = {"clef": (65_536, 0.24), "clef-flash": (24_576, 0.038), "clef-omni": (64_000, 0.15)}


@dataclass(frozen=True, slots=True)
class Endpoint:
    name: str
    """Says which service this is, and holds no secret."""
    model: str
    url: httpx.URL = field(repr=False)
    headers: httpx.Headers = field(repr=False)
    window: int = DEFAULT_WINDOW
    usd_per_million_tokens: float | None = None
    account: str | None = None
    """Set only for Workers AI."""


def resolve(
    model: str, url: str | None, token: str | SecretStr | None, account: str | None, gateway: str | None
) -> Endpoint:
    ensure(isinstance(model, str) and bool(model.strip()), "model must be a name, such as 'clef'.")
    if url is not None:
        ensure(
            not (account or gateway), "account_id= and gateway= are for Workers AI, so cannot go with url=."
        )
        address = _address(url, "url")
        return Endpoint(_public(address), model, address, _headers(token))

    account = (account or _environment("CLOUDFLARE_ACCOUNT_ID", "CF_ACCOUNT_ID")).strip()
    token = token or _environment("CLOUDFLARE_API_TOKEN", "CF_AI_API_TOKEN")
    if not account or not token:
        missing = [name for name, value in [("ACCOUNT_ID", account), ("API_TOKEN", token)] if not value]
        raise ConfigError(
            f"Workers AI needs {' and '.join(f'CLOUDFLARE_{name}' for name in missing)} in the environment. "
            "Without an account, give the address of a System One server (url=, --url), or use the embedded "
            "judge (LocalJudge(), --judge local)."
        )
    model = model.removeprefix("@cf/cloudflare/")
    for option, value in [("model", model), ("The account id", account), ("gateway", gateway or "none")]:
        ensure(bool(_NAME.fullmatch(value)), f"{option} may hold only letters, digits, '_', '.' and '-'.")
    base = (_environment("CLOUDFLARE_BASE_URL") or _CLOUDFLARE).rstrip("/")
    address = _address(f"{base}/accounts/{account}/ai/run/@cf/cloudflare/{model}", "CLOUDFLARE_BASE_URL")
    headers = _headers(token)
    if gateway:
        headers["cf-aig-gateway-id"] = gateway
    name = "Workers AI" if base == _CLOUDFLARE else _public(httpx.URL(base))
    window, price = _HOSTED.get(model, (DEFAULT_WINDOW, None))
    return Endpoint(name, model, address, headers, window, price, account)


def _environment(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _address(url: str, option: str) -> httpx.URL:
    try:
        address = httpx.URL(url.strip() if isinstance(url, str) else url)
    except (httpx.InvalidURL, TypeError):
        address = httpx.URL()
    ensure(
        address.scheme in ("http", "https") and bool(address.host) and (address.port or 0) < 65_536,
        f"{option} must be a complete address, such as http://localhost:8080/v1/systemone.",
    )
    ensure(not address.userinfo, f"{option} cannot hold a user name or password. Use api_token=.")
    return address


def _public(address: httpx.URL) -> str:
    """A query can pick the model, so it counts, but it can also hold a key, so only its hash is shown."""
    query = [part for item in address.params.multi_items() if not _SECRET.search(item[0]) for part in item]
    return str(address.copy_with(query=digest(*query)[:8].encode() if query else None, fragment=None))


def _headers(token: str | SecretStr | None) -> httpx.Headers:
    headers = httpx.Headers({"content-type": "application/json", "user-agent": "clef-judge"})
    secret = token.get_secret_value() if isinstance(token, SecretStr) else token
    if secret:
        ensure(
            isinstance(secret, str) and bool(re.fullmatch(r"[!-~]+", secret.strip())),
            "The API token holds a space or a character outside ASCII. Copy it again.",
        )
        headers["authorization"] = f"Bearer {secret.strip()}"
    return headers
