"""Forwarding to Azure OpenAI, which has paths of its own, and to Bedrock, which has its own credentials."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import httpx2

from agenttest.common.values import replace
from agenttest.gateway.backend import Halt
from agenttest.gateway.upstream import Pool, UpstreamBackend
from agenttest.suite.model import Model
from agenttest.wire.exchange import Headers, Request

_SIGNATURE = ("authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")
_OR_BEARER = "or export a Bedrock API key in AWS_BEARER_TOKEN_BEDROCK"


class AzureBackend(UpstreamBackend):
    def _url_of(self, request: Request) -> str:
        if request.target.startswith("/openai/") and not request.origin:
            return re.sub(r"/openai(/v1|/deployments/[^/]+)?$", "", self._pool.endpoint.rstrip("/")) + request.target
        return super()._url_of(request)

    def _follow(self, request: Request) -> tuple[str, httpx2.Response]:
        """A plain OpenAI client, such as the judge, asks for /v1, which Azure has under /openai."""
        endpoint = self._pool.endpoint
        if not request.target.startswith("/v1/") or urlsplit(endpoint).path.rstrip("/") not in ("", "/openai"):
            return super()._follow(request)
        if Model(provider="azure", endpoint=endpoint).vendor is None:  # `azure` may be the label of a proxy
            url, reply = super()._follow(request)
            if reply.status_code != 404:
                return url, reply
            reply.close()
        return super()._follow(replace(request, target=f"/openai{request.target}"))


class BedrockBackend(UpstreamBackend):
    """The agent has signed with the case's token. That signature gives way to a bearer key, or to a real one."""

    def __init__(
        self, pool: Pool, token: str, key: str | None, address: str, first_link: int, variables: Mapping[str, str]
    ) -> None:
        super().__init__(pool, token, key, address, first_link)
        model = Model(provider="bedrock", endpoint=pool.endpoint)
        self._region = model.region or region_in(variables) or "us-east-1"
        self._credentials = None if key else _credentials(variables, at_amazon=model.vendor is not None)
        if self._credentials:
            self._mask(*self._credentials[:3])

    def _authorized(self, method: str, url: str, headers: Headers, body: bytes) -> Headers:
        if self._token not in dict(headers).get("authorization", ""):
            return super()._authorized(method, url, headers, body)
        headers = list(self._keyed_headers([header for header in headers if header[0] not in _SIGNATURE]))
        if not self._credentials:
            return [*headers, ("authorization", f"Bearer {self._key}")] if self._key else headers
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        signed = {name: value for name, value in headers if name == "content-type" or name.startswith("x-amz")}
        request = AWSRequest(method, str(httpx2.URL(url)), signed, body)
        SigV4Auth(self._credentials, "bedrock", self._region).add_auth(request)
        return [*headers, *((name.lower(), value) for name, value in request.headers.items() if name not in signed)]


def region_in(variables: Mapping[str, str]) -> str | None:
    region = variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION")
    if region and not re.fullmatch(r"[a-z0-9-]+", region):
        raise Halt("infra", f"{region!r} is no AWS region. Set AWS_REGION to one such as us-east-1")
    return region


def _credentials(variables: Mapping[str, str], at_amazon: bool) -> Any:
    """Profiles and roles are looked up for Amazon's own endpoint only. Another may need no credentials at all."""
    keys = [
        variables.get(f"AWS_{name}", "").strip() for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")
    ]
    if not all(keys[:2]) and not at_amazon:
        return None
    try:
        from botocore.credentials import Credentials
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session
    except ImportError:
        raise Halt(
            "infra", f"signing for Bedrock needs botocore. Run `pip install 'agenttest-runner[bedrock]'`, {_OR_BEARER}"
        ) from None
    if all(keys[:2]):
        return Credentials(keys[0], keys[1], keys[2] or None).get_frozen_credentials()
    try:
        if found := Session(profile=variables.get("AWS_PROFILE") or None).get_credentials():
            return found.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        raise Halt("infra", f"the AWS credentials cannot be read: {error}. Mend them, {_OR_BEARER}") from None
    raise Halt("infra", f"no AWS credentials were found. Set AWS_PROFILE or the two access key variables, {_OR_BEARER}")
