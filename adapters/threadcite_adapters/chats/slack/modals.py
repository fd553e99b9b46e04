"""Renders dialogs, forms and ephemeral replies as modal views."""

from threadcite.protocols.chat import ChatAddress, Dialog, EphemeralReply, Field, Form, Style
from threadcite.report.blocks import Paragraph, make_spans
from threadcite_adapters.chats.slack import addresses
from threadcite_adapters.chats.slack.blocks import render_blocks
from threadcite_adapters.chats.slack.text import Json, render_plain_text, truncate_text

MAX_TITLE_LENGTH = 24
MAX_SELECT_OPTIONS = 100  # Per select menu, or per option group.


def render_modal(reply: Dialog | Form | EphemeralReply, address: ChatAddress) -> Json:
    # A click inside a modal has no channel id, so the view stores the address.
    view: Json = {"type": "modal", "private_metadata": addresses.encode_address(address)}
    if isinstance(reply, EphemeralReply):
        reply = Dialog("Note", [Paragraph(make_spans(reply.text))])
    view["title"] = render_plain_text(reply.title, MAX_TITLE_LENGTH)
    if isinstance(reply, Dialog):
        blocks = render_blocks(reply.blocks, Style.DIALOG)
        return view | {"blocks": blocks, "close": render_plain_text("Close")}
    return view | {
        "callback_id": reply.action,
        "blocks": [_render_input_block(field) for field in reply.fields],
        "submit": render_plain_text(reply.submit, MAX_TITLE_LENGTH),
    }


def parse_submitted_values(view: Json) -> dict[str, str]:
    """A field left empty is an empty string."""
    return {
        name: (state["value"].get("selected_option") or state["value"]).get("value") or ""
        for name, state in view["state"]["values"].items()
    }


def _render_input_block(field: Field) -> Json:
    element = _render_select(field) if field.choices else _render_text_input(field)
    block = {
        "type": "input",
        "block_id": field.name,
        "label": render_plain_text(field.label, 2000),
        "optional": not field.required,
        "element": {**element, "action_id": "value"},
    }
    return block | ({"hint": render_plain_text(field.error, 2000)} if field.error else {})


def _render_text_input(field: Field) -> Json:
    element = {"type": "plain_text_input", "multiline": field.multiline}
    return element | ({"initial_value": truncate_text(field.value, 3000)} if field.value else {})


def _render_select(field: Field) -> Json:
    options: list[Json] = [
        {"value": value, "text": render_plain_text(label, 75)} for value, label in field.choices
    ]
    element: Json = {"type": "static_select"}
    if len(options) <= MAX_SELECT_OPTIONS:
        element["options"] = options
    else:
        groups = [
            options[start : start + MAX_SELECT_OPTIONS]
            for start in range(0, len(options), MAX_SELECT_OPTIONS)
        ]
        element["option_groups"] = [
            {"label": group[0]["text"], "options": group} for group in groups
        ]
    if selected := next((option for option in options if option["value"] == field.value), None):
        element["initial_option"] = selected
    return element
