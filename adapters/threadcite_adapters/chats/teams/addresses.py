"""Maps Teams' conversation and account ids to `ChatAddress` and `ChatUser`."""

from dataclasses import replace
from typing import NotRequired, TypedDict
from urllib.parse import quote, urlsplit

from threadcite.protocols.chat import ChatAddress, ChatUser
from threadcite_adapters.sdk.settings import LOOPBACK_HOSTS

NAME = "teams"
THREAD_SEPARATOR = ";messageid="
CHANNEL_SUFFIXES = ("@thread.tacv2", "@thread.skype")
PERSONAL_SUFFIX = "@unq.gbl.spaces"
MAIN_CHAT_PREFIX = "a:"


class Route(TypedDict):
    """The schema of `ChatAddress.route`. Its keys are stored with each turn."""

    service: str  # From a verified activity or the settings: the bot's token is sent there.
    tenant: str
    scope: str  # "channel", "groupChat" or "personal".
    team: NotRequired[str]
    kind: NotRequired[str]  # The channel type, which Teams may omit.
    name: NotRequired[str]  # The display name, which Teams may omit.
    reply_chain: NotRequired[bool]  # The thread is a personal chat's, with its own endpoint.


def parse_address(conversation_id: str, route: Route) -> ChatAddress:
    channel, _, thread = conversation_id.partition(THREAD_SEPARATOR)
    return ChatAddress(NAME, channel, thread, private=route["scope"] == "personal", route=route)


def resolve_chat_thread(address: ChatAddress, chat_id: str, root_id: str) -> ChatAddress:
    """Correct `address` in a personal chat with threads, where conversation ids are opaque.

    `root_id` is empty for the top level.
    """
    if root_id:
        route = {**address.route, "reply_chain": True}
        return replace(address, channel=chat_id, thread=root_id, route=route)
    # Creating the chat returns its "a:" id, so private answers and their buttons are stored by it.
    channel = address.channel if address.channel.startswith(MAIN_CHAT_PREFIX) else chat_id
    return replace(address, channel=channel, thread="")


def infer_scope(channel: str) -> str:
    if channel.endswith(CHANNEL_SUFFIXES):
        return "channel"
    is_personal = channel.startswith(MAIN_CHAT_PREFIX) or channel.endswith(PERSONAL_SUFFIX)
    return "personal" if is_personal else "groupChat"


def format_conversation_id(address: ChatAddress) -> str:
    if address.thread and not address.route.get("reply_chain"):
        return f"{address.channel}{THREAD_SEPARATOR}{address.thread}"
    return address.channel


def get_account_id(user: ChatUser) -> str:
    """The user's bot-scoped id, or else the Entra object id, which the connector accepts too."""
    return str((user.route or {}).get("account", user.id))


def build_connector_url(address: ChatAddress, *path: str) -> str:
    """Build a Bot Connector URL in the region that serves `address`."""
    return "/".join([address.route["service"], "v3", *(quote(part, safe="") for part in path)])


def is_secure_url(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in LOOPBACK_HOSTS)
