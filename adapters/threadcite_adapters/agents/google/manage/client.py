"""The methods of the DataAgent resource, with error text for an operator."""

import asyncio
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from threadcite.protocols.agent import AgentError, AgentErrorKind
from threadcite_adapters.agents.google.doctor import describe_error
from threadcite_adapters.agents.google.service import GoogleAPIError, GoogleService, Json
from threadcite_adapters.sdk.settings import SettingsError

_OPERATION_TIMEOUT_SECONDS = 300
_VALID_AGENT_ID = re.compile(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?")


class ManagementError(AgentError):
    """An error whose `text` is already addressed to the operator."""

    def __init__(self, text: str) -> None:
        super().__init__(AgentErrorKind.FATAL, text, "management")


@contextmanager
def _translate_errors(action: str, role: str) -> Iterator[None]:
    try:
        yield
    except ManagementError:
        raise
    except AgentError as error:
        if isinstance(error, GoogleAPIError) and error.status == 403:
            fix = f"It needs roles/geminidataanalytics.{role}."
        elif error.kind is AgentErrorKind.TRY_LATER:
            fix = "Google may have done it all the same. Check with `threadcite agents show`."
        else:
            fix = "" if error.kind is AgentErrorKind.FATAL else "`threadcite doctor` may tell why."
        raise ManagementError(
            f"Couldn't {action} ({describe_error(error)}). {fix}".strip()
        ) from None


class DataAgentClient:
    def __init__(self, service: GoogleService, *, sync: bool) -> None:
        settings = service.settings
        if not service.credentials.service_identity.description:
            variables = f"{settings.credentials_env} or {settings.access_token_env}"
            raise SettingsError(f"Set {variables} to the credentials that manage this agent.")
        if settings.version == "v1":
            # v1 omits the beta fields, so a read-modify-write would erase them.
            settings = settings.model_copy(update={"api_version": "v1beta"})
        self._service = replace(service, settings=settings)
        self._token_provider = service.credentials.service_identity.token_provider
        self._is_sync = sync
        self._collection, _, self._agent_id = settings.id.rpartition("/")
        self.name = settings.id

    async def get_agent(self) -> Json:
        """Empty if there is no such agent."""
        with _translate_errors("read the agent", "dataAgentViewer"):
            try:
                return await self._call_api("GET", self.name)
            except GoogleAPIError as error:
                if error.status != 404:
                    raise
                return {}

    async def list_agent_pages(self) -> list[Json]:
        with _translate_errors("list the agents", "dataAgentViewer"):
            pages = self._service.iter_pages(
                self._collection, self._token_provider, showDeleted="true"
            )
            return [page async for page in pages]

    async def create_agent(self, agent: Json) -> None:
        if not _VALID_AGENT_ID.fullmatch(self._agent_id):
            raise SettingsError(
                f"Google won't create the id {self._agent_id}. Use up to 63 lower-case "
                "letters, digits and hyphens, with a letter first and no hyphen last."
            )
        with _translate_errors("create the agent", "dataAgentCreator"):
            await self._send_mutation(
                "POST", self._collection, "create", agent, dataAgentId=self._agent_id
            )

    async def update_agent(self, agent: Json, paths: list[str]) -> None:
        with _translate_errors("update the agent", "dataAgentEditor"):
            body = {**agent, "name": self.name}
            await self._send_mutation(
                "PATCH", self.name, "update", body, updateMask=",".join(paths)
            )

    async def delete_agent(self) -> None:
        with _translate_errors("delete the agent", "dataAgentOwner"):
            await self._send_mutation("DELETE", self.name, "delete", None)

    async def get_policy(self) -> Json:
        with _translate_errors("read who has access", "dataAgentOwner"):
            # Only version 3 includes conditions, which a write-back would otherwise drop.
            body = {"options": {"requestedPolicyVersion": 3}}
            return await self._call_api("POST", f"{self.name}:getIamPolicy", json=body)

    async def set_policy(self, policy: Json) -> bool:
        """False if the policy has changed since its etag was read."""
        with _translate_errors("change who has access", "dataAgentOwner"):
            try:
                await self._call_api("POST", f"{self.name}:setIamPolicy", json={"policy": policy})
            except GoogleAPIError as error:
                if error.status != 409:
                    raise
                return False
            return True

    async def _call_api(self, method: str, name: str, **request: Any) -> Json:
        return await self._service.call_api(method, name, self._token_provider, **request)

    async def _send_mutation(
        self, method: str, name: str, verb: str, body: Json | None, **params: str
    ) -> None:
        params["requestId"] = str(uuid.uuid4())
        target = f"{name}:{verb}Sync" if self._is_sync else name
        reply = await self._call_api(method, target, params=params, json=body)
        if not self._is_sync:
            await self._wait_for_operation(reply, verb)

    async def _wait_for_operation(self, operation: Json, verb: str) -> None:
        deadline, delay = time.monotonic() + _OPERATION_TIMEOUT_SECONDS, 0.01
        name = operation.get("name", "")
        while not operation.get("done"):
            if time.monotonic() > deadline:
                raise ManagementError(
                    f"Google is still at work on {name}. Check with `threadcite agents show`."
                )
            await asyncio.sleep(delay)
            delay = min(delay * 3, 2)
            try:
                operation = await self._call_api("GET", name)
            except AgentError as error:
                if not error.is_retryable:
                    raise ManagementError(
                        f"Google took the request, but won't show its progress "
                        f"({describe_error(error)}). "
                        "Check with `threadcite agents show`. --sync needs no such right."
                    ) from None
        if "error" in operation:
            reason = operation["error"].get("message", "no reason given")
            raise ManagementError(f"Google couldn't {verb} the agent: {reason}")
