"""Steps that many scenarios share."""

from email.message import Message


async def ask_question(chat, user, address, question, **options):
    """Ask, and return the answer of a simulator's default script."""
    sent_message = await chat.send_message(user, address, question, **options)
    return await chat.wait_for_message(sent_message.address, f"Answer to: {question}")


async def wait_for_button(chat, address, label, index=0):
    """Wait for message number `index` among those at `address` with the button `label`."""

    def find_message():
        matches = [message for message in chat.list_messages(address) if label in message.buttons]
        return matches[index] if len(matches) > index else None

    return await chat.wait_until(find_message)


async def download_file(deployment, chat, user, message, label):
    """Click the download button `label`, and return the file's name and text."""
    upload_count = len(chat.files)
    reply = await chat.click_button(user, message, label)
    if "Download" not in reply.links:
        await chat.wait_until(lambda: len(chat.files) > upload_count)
        _, name, content = chat.files[-1]
        return name, content.decode("utf-8-sig")
    assert reply.visible_only_to == user
    status, headers, content = await deployment.fetch_url(reply.links["Download"])
    assert status == 200
    disposition = Message()
    disposition["Content-Disposition"] = headers["Content-Disposition"]
    return disposition.get_filename(), content.decode("utf-8-sig")
