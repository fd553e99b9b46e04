"""Renders the reply to a click, in each format that only the clicking user sees."""

from collections.abc import Iterator

from threadcite.protocols.chat import Dialog, EphemeralReply, Field, Form, Reply, Style
from threadcite.report.blocks import Button, Heading, Image, Paragraph, make_spans
from threadcite_adapters.chats.teams.actions import render_action
from threadcite_adapters.chats.teams.direction import is_right_to_left
from threadcite_adapters.chats.teams.elements import render_elements
from threadcite_adapters.chats.teams.render import build_card
from threadcite_adapters.chats.teams.text_runs import Node, escape_templates, render_rich_text

SEND_FAILED_TEXT = "I couldn't show that just now. Please try again."
MAX_TITLE_LENGTH = 100


def render_execute_response(reply: EphemeralReply | None) -> Node:
    """The response to Action.Execute: a line under the card, which stays as it is."""
    kind = "application/vnd.microsoft.activity.message"
    return {"statusCode": 200, "type": kind, "value": reply.text if reply else ""}


def render_task_response(reply: Reply, thread: str) -> Node | None:
    """The response to task/fetch or task/submit. None closes the dialog."""
    match reply:
        case None:
            return None
        case EphemeralReply(text):
            return {"task": {"type": "message", "value": text}}
        case Dialog():
            rtl = _is_reply_right_to_left(reply)
            size, elements = "large", render_elements(reply.blocks, Style.DIALOG, thread, rtl=rtl)
        case Form():
            rtl = _is_reply_right_to_left(reply)
            size, elements = "medium", _render_form(reply, thread)
    dialog = {
        "title": _truncate_title(reply),
        "width": size,
        "height": size,
        "card": build_card(elements, rtl=rtl),
    }
    return {"task": {"type": "continue", "value": dialog}}


def render_dialog_message(reply: Dialog | Form) -> Node:
    """A dialog's content as an activity, for a click that cannot open one."""
    rtl = _is_reply_right_to_left(reply)
    title = render_elements([Heading(make_spans(_truncate_title(reply)))], Style.NATIVE)
    if isinstance(reply, Form):
        elements = _render_form(reply, None)
    else:
        elements = render_elements(
            [b.fallback if isinstance(b, Image) else b for b in reply.blocks], Style.NATIVE, rtl=rtl
        )
    return {"type": "message", "attachments": [build_card([*title, *elements], rtl=rtl)]}


def _is_reply_right_to_left(reply: Dialog | Form) -> bool:
    if is_right_to_left([Heading(make_spans(reply.title))]):
        return True
    if isinstance(reply, Dialog):
        return is_right_to_left(reply.blocks)
    # Labels are written by the bot, so only the user's text indicates the language.
    return is_right_to_left([Paragraph(make_spans(f.value)) for f in reply.fields if f.multiline])


def _truncate_title(reply: Dialog | Form) -> str:
    title = reply.title
    return title if len(title) <= MAX_TITLE_LENGTH else f"{title[:MAX_TITLE_LENGTH]}…"


def _render_form(form: Form, dialog_thread: str | None) -> Iterator[Node]:
    for field in form.fields:
        yield _render_input(field)
        if field.error:
            yield {
                **render_rich_text(make_spans(field.error), color="Attention"),
                "spacing": "Small",
            }
    submit = Button(form.submit, form.action, tone="primary")
    names = [field.name for field in form.fields]
    yield {
        "type": "ActionSet",
        "spacing": "Medium",
        "actions": [render_action(submit, dialog_thread, names)],
    }


def _render_input(field: Field) -> Node:
    node: Node = {"type": "Input.Text", "id": field.name, "label": escape_templates(field.label)}
    if field.choices:
        choices = [
            {"title": escape_templates(label), "value": value} for value, label in field.choices
        ]
        node |= {"type": "Input.ChoiceSet", "choices": choices}
    elif field.multiline:
        node["isMultiline"] = True
    if field.value:
        node["value"] = field.value
    if field.required:
        node |= {"isRequired": True, "errorMessage": "This is required."}
    return node
