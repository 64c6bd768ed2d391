"""Where tokens come from: an OAuth 2 endpoint, by client credentials, or AWS's own signer."""

import base64
import re
import ssl
import time
import urllib.request
from collections.abc import Callable
from http.client import HTTPException
from typing import Annotated
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urlencode

import msgspec

from consumer.config.kafka import KafkaSettings
from consumer.errors import InputError
from consumer.kafka.tokens import BearerToken, TokenError

_TIMEOUT_SECONDS = 3.0
_LARGEST_ANSWER = 2**20
_WRONG_CLIENT = "the client id (username) or secret (password) is wrong"
_REFUSALS = {
    "invalid_client": _WRONG_CLIENT,
    "invalid_scope": "oauth_scope is wrong",
    "unauthorized_client": f"{_WRONG_CLIENT}, or this client may not use client credentials",
    "unsupported_grant_type": "it does not offer client credentials",
}
"""By the codes of RFC 6749. An endpoint's own words are never shown: they may quote the request."""


class _Grant(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]
    expires_in: Annotated[float, msgspec.Meta(gt=0, lt=1e10)] = 120.0


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirection would take the secret along."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def client_credentials(
    settings: KafkaSettings, secret: Callable[[], str | None]
) -> Callable[[], BearerToken]:
    """The secret is asked for each time, so that its file can be rotated."""
    try:
        tls = ssl.create_default_context(cafile=settings.oauth_ca_file)
    except OSError as error:
        raise InputError(
            f"cannot load kafka.oauth_ca_file {settings.oauth_ca_file}: {error.strerror}"
        ) from None
    opener = urllib.request.build_opener(_NoRedirects, urllib.request.HTTPSHandler(context=tls))
    url = str(settings.oauth_token_url)
    form = {
        "grant_type": "client_credentials",
        "scope": settings.oauth_scope,
        "audience": settings.oauth_audience,
    }
    body = urlencode({key: value for key, value in form.items() if value}).encode()

    def issue() -> BearerToken:
        asked_at = time.time()
        try:
            login = ":".join(quote(part or "", safe="") for part in (settings.username, secret()))
            headers = {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}
            with opener.open(urllib.request.Request(url, body, headers), timeout=_TIMEOUT_SECONDS) as answer:
                grant = msgspec.json.decode(answer.read(_LARGEST_ANSWER), type=_Grant, strict=False)
            return BearerToken(grant.access_token, asked_at + grant.expires_in)
        except HTTPError as error:
            cause = _refusal(error)
        except (OSError, InputError) as error:
            cause = str(error.reason if isinstance(error, URLError) else error)
        except (HTTPException, ValueError, msgspec.DecodeError):
            cause = "its answer is not an OAuth token; check oauth_token_url"
        raise TokenError(f"no token from {url.partition('?')[0]}: {cause}")

    return issue


def _refusal(answer: HTTPError) -> str:
    try:
        with answer:
            code = re.search(rb'"error"\s*:\s*"([a-z_]+)"', answer.read(_LARGEST_ANSWER))
    except (OSError, HTTPException):
        code = None
    if answer.code >= 500 or answer.code == 429:
        return f"HTTP {answer.code}: it is failing or busy"
    otherwise = (
        _WRONG_CLIENT if answer.code == 401 else "check oauth_token_url, oauth_scope and oauth_audience"
    )
    return f"HTTP {answer.code}: {_REFUSALS.get(code[1].decode() if code else '', otherwise)}"


def aws_signer(settings: KafkaSettings) -> Callable[[], BearerToken]:
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    except ModuleNotFoundError:
        raise InputError('AWS_MSK_IAM needs the extra `aws`: run `pip install ".[aws]"` in a clone') from None

    def issue() -> BearerToken:
        try:
            text, expires_ms = MSKAuthTokenProvider.generate_auth_token(settings.aws_region)
        except Exception as error:  # Its text may quote a credentials file or a helper's output.
            # The signer does not check that it found any credentials.
            cause = "none were found" if isinstance(error, AttributeError) else type(error).__name__
            raise TokenError(
                f"no AWS credentials to sign with ({cause}): give this process a role, "
                "or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            ) from None
        return BearerToken(text, expires_ms / 1000)

    return issue
