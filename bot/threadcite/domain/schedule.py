"""A question that repeats."""

from dataclasses import dataclass

from threadcite.protocols.chat import ChatAddress, ChatUser


@dataclass(frozen=True, slots=True)
class Schedule:
    question: str
    agent: str
    address: ChatAddress
    owner: ChatUser
    cron: str
    zone: str
    frequency: str = ""  # As chosen in the form. Empty for a schedule from the settings.
    time_of_day: str = ""
    origin_channel: ChatAddress | None = None  # The channel that grants access in a private chat.
