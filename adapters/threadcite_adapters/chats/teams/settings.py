"""The `[teams]` table."""

import re
from typing import Annotated, ClassVar, Literal, Self
from uuid import UUID

from pydantic import AfterValidator, Field, model_validator

from threadcite_adapters.chats.teams.clouds import CLOUDS, CloudName
from threadcite_adapters.sdk.settings import BaseUrl, ChatSettings, EnvVarName, LocalPath

TOKEN_FILE_VARIABLE = "AZURE_FEDERATED_TOKEN_FILE"  # Set by workload identity on Kubernetes.


def _normalize_guid(value: str) -> str:
    try:
        return str(UUID(value))
    except ValueError:
        raise ValueError(
            "copy the id from the app registration's Overview page; "
            "it looks like 00000000-0000-0000-0000-000000000000"
        ) from None


Guid = Annotated[str, AfterValidator(_normalize_guid)]


class Settings(ChatSettings):
    is_public_url_required: ClassVar[bool] = True

    app_id: Guid
    tenant_id: Guid
    cloud: CloudName = "public"
    credential_type: Literal["secret", "certificate", "federated"] = "secret"
    app_password_env: EnvVarName = "TEAMS_APP_PASSWORD"
    certificate_file: LocalPath | None = None
    federated_token_file: LocalPath | None = None
    require_mention: bool = False
    updates_per_minute: float | None = Field(None, gt=0)  # Replaces Teams' limits, for edits.
    openid_url: BaseUrl | None = None
    token_url: BaseUrl | None = None
    service_url: BaseUrl | None = None  # Used until an activity provides one.

    @model_validator(mode="after")
    def _check_credential_files(self) -> Self:
        if self.credential_type == "certificate" and not self.certificate_file:
            raise ValueError("set certificate_file to a PEM file with the key and the certificate")
        for key, credential_type in (
            ("certificate_file", "certificate"),
            ("federated_token_file", "federated"),
        ):
            if getattr(self, key) and self.credential_type != credential_type:
                raise ValueError(f'{key} needs credential_type = "{credential_type}"')
        return self

    def list_required_secrets(self) -> list[tuple[str, str]]:
        if self.credential_type == "secret":
            return [(self.app_password_env, "the value of a client secret of the bot's Entra app")]
        if self.credential_type == "federated" and not self.federated_token_file:
            return [(TOKEN_FILE_VARIABLE, "the path of the federated token file")]
        return []

    @staticmethod
    def get_setup_instructions(public_url: str | None) -> str:
        return (
            "Register a single-tenant app in Microsoft Entra, with a client secret. Create an Azure"
            "\nBot for it, with the Teams channel and this messaging endpoint:\n\n"
            f"{public_url or 'https://YOUR-ADDRESS'}/api/messages\n\n"
            "Afterwards, upload to Teams the file that `threadcite teams-package` writes."
        )

    @staticmethod
    def classify_id(id: str) -> Literal["channel", "people"] | None:
        if re.fullmatch(r"19:.+@.+|a:.+", id):
            return "channel"
        return "people" if re.fullmatch(r"team:19:.+@.+|29:.+|[0-9a-f-]{36}", id) else None

    @property
    def token_endpoint(self) -> str:
        default = f"{CLOUDS[self.cloud].login_url}/{self.tenant_id}/oauth2/v2.0/token"
        return self.token_url or default

    @property
    def openid_endpoint(self) -> str:
        default = f"https://{CLOUDS[self.cloud].keys_host}/v1/.well-known/openidconfiguration"
        return self.openid_url or default

    @property
    def service_endpoint(self) -> str:
        return self.service_url or CLOUDS[self.cloud].service_url
