import asyncio
import base64
import io
import struct
import time
from dataclasses import replace

import PIL.Image
import pytest

from tests.simulators.chat import ThreadAddress
from threadcite.protocols.chat import ChatError, ChatErrorKind, Style, View
from threadcite.report.blocks import Image, Note, Paragraph, make_spans

HELLO = View([Paragraph(make_spans("Hello 👋"))])


def make_image(size=100, pixels=800):
    png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", pixels, 400)
    return Image(png.ljust(size, b"\0"), "Sales by month", Note(make_spans("No chart")))


async def get_error_kind(call):
    with pytest.raises(ChatError) as raised:
        await call
    return raised.value.kind


async def test_each_fault_maps_to_its_error_kind(teams, chat, receive_message):
    message = await receive_message()
    address = message.address
    posted = await chat.post_message(address, HELLO, "m")
    expected = {  # For a post, an edit and a read.
        "throttle": [ChatErrorKind.THROTTLED] * 3,
        "throttle_bare": [ChatErrorKind.THROTTLED] * 3,
        "outage": [ChatErrorKind.UNAVAILABLE] * 3,
        "bad_gateway": [ChatErrorKind.UNKNOWN, ChatErrorKind.UNKNOWN, ChatErrorKind.UNAVAILABLE],
        "drop": [ChatErrorKind.UNKNOWN, ChatErrorKind.UNKNOWN, ChatErrorKind.UNAVAILABLE],
        "broken": [ChatErrorKind.REFUSED, ChatErrorKind.REFUSED, ChatErrorKind.UNAVAILABLE],
        "forbid": [ChatErrorKind.FORBIDDEN] * 3,
        "missing": [ChatErrorKind.FORBIDDEN, ChatErrorKind.GONE, ChatErrorKind.FORBIDDEN],
        "mislaid": [ChatErrorKind.REFUSED, ChatErrorKind.GONE, ChatErrorKind.FORBIDDEN],
    }
    for fault, error_kinds in expected.items():
        teams.fault = lambda call, fault=fault: fault
        assert [
            await get_error_kind(chat.post_message(address, HELLO, "m")),
            await get_error_kind(chat.edit_message(address, posted.id, HELLO)),
            await get_error_kind(chat.open_private_chat(message.user, address)),
        ] == error_kinds, fault
    assert [rendered.reply_lost for rendered in teams.bot_messages] == [False, True]


async def test_a_500_for_plain_text_is_classified_as_unknown(teams, chat, receive_message):
    address, plain = (await receive_message()).address, replace(HELLO, style=Style.PLAIN)
    posted = await chat.post_message(address, plain, "m")
    teams.fault = lambda call: "broken"
    assert await get_error_kind(chat.post_message(address, plain, "n")) is ChatErrorKind.UNKNOWN
    assert (
        await get_error_kind(chat.edit_message(address, posted.id, plain)) is ChatErrorKind.UNKNOWN
    )


@pytest.mark.parametrize("error", [(403, "ServiceError"), (404, "ActivityNotFoundInConversation")])
async def test_a_deleted_card_is_gone(teams, chat, receive_message, error):
    address = (await receive_message()).address
    posted = await chat.post_message(address, HELLO, "m")
    teams.deleted_error = error
    teams.delete_message(teams.bot_messages[0])
    assert await get_error_kind(chat.edit_message(address, posted.id, HELLO)) is ChatErrorKind.GONE


async def test_a_post_without_an_id_counts_as_posted_and_cannot_be_edited(
    teams, chat, receive_message
):
    address, teams.has_id_in_post_response = (await receive_message()).address, False
    one, other = [await chat.post_message(address, HELLO, key) for key in "mn"]
    assert one.id and other.id != one.id
    assert await get_error_kind(chat.edit_message(address, one.id, HELLO)) is ChatErrorKind.GONE


async def test_writes_to_one_conversation_are_serialized(teams, chat, receive_message):
    address = (await receive_message()).address
    teams.write_seconds = 0.005
    views = [View([Paragraph(make_spans(f"Part {n}"))]) for n in range(8)]
    await asyncio.gather(*(chat.post_message(address, view, "m") for view in views))
    assert [rendered.text for rendered in teams.bot_messages] == [f"Part {n}" for n in range(8)]
    assert teams.overlap_count == len(chat._write_locks) == 0


async def test_the_token_is_cached_and_refreshed_once_after_a_401(teams, chat, receive_message):
    addresses = [(await receive_message()).address for _ in range(4)]
    teams.identity.expire_tokens()
    await asyncio.gather(*(chat.post_message(address, HELLO, "m") for address in addresses))
    assert (len(teams.bot_messages), teams.identity.sign_in_count) == (4, 2)
    teams.identity.expire_tokens()
    teams.identity.is_login_down = True
    assert (
        await get_error_kind(chat.post_message(addresses[0], HELLO, "m"))
        is ChatErrorKind.UNAVAILABLE
    )


async def test_a_failed_early_refresh_keeps_the_valid_token(teams, chat, receive_message):
    address = (await receive_message()).address
    chat._connector.token_provider._expires_at = time.time() + 60
    teams.identity.is_login_down = True
    await chat.post_message(address, HELLO, "m")
    assert (len(teams.bot_messages), teams.identity.sign_in_count) == (1, 1)


async def test_concurrent_calls_share_one_failed_token_request(teams, chat, receive_message):
    addresses = [(await receive_message()).address for _ in range(4)]
    chat._connector.token_provider._expires_at = 0
    teams.identity.is_login_down = True
    posts = [get_error_kind(chat.post_message(address, HELLO, "m")) for address in addresses]
    assert await asyncio.gather(*posts) == [ChatErrorKind.UNAVAILABLE] * 4
    assert teams.identity.token_request_count == 2  # Including the one at startup.


async def test_the_token_is_not_sent_to_an_insecure_url(teams, chat, receive_message):
    address = (await receive_message()).address
    address = replace(address, route={**address.route, "service": teams.url.replace("http", "ws")})
    assert await get_error_kind(chat.post_message(address, HELLO, "m")) is ChatErrorKind.FORBIDDEN
    assert teams.bot_messages == []


async def test_a_top_level_post_starts_a_thread_in_the_latest_region(teams, chat, receive_message):
    channel = teams.create_channel()
    assert "/teams/" in (await chat.resolve_channel(channel.channel)).route["service"]
    await receive_message()
    top_level = await chat.resolve_channel(channel.channel)
    assert "/amer/" in top_level.route["service"]
    root = await chat.post_message(top_level, HELLO, "m")
    await chat.post_message(root.address, HELLO, "n")
    await chat.edit_message(root.address, root.id, View([Paragraph(make_spans("Done"))]))
    thread = ThreadAddress(channel.channel, root.id)
    assert [(rendered.address, rendered.text) for rendered in teams.bot_messages] == [
        (thread, "Done"),
        (thread, "Hello 👋"),
    ]


async def test_an_image_is_delivered_or_raises_no_upload(teams, chat, receive_message):
    address = (await receive_message()).address
    await chat.post_message(address, View([*HELLO.blocks, make_image()]), "m")
    await chat.post_message(address, View([make_image(900_000)], generated=True), "m")
    assert [rendered.images for rendered in teams.bot_messages] == [["Sales by month"]] * 2
    for image in (make_image(1_100_000), make_image(pixels=4000)):
        assert (
            await get_error_kind(chat.post_message(address, View([image]), "m"))
            is ChatErrorKind.NO_UPLOAD
        )
    teams.fault = lambda call: "refuse" if call == "upload" else None
    assert (
        await get_error_kind(chat.post_message(address, View([make_image()]), "m"))
        is ChatErrorKind.NO_UPLOAD
    )
    await chat.post_message(address, View([make_image()], Style.BASIC), "m")
    assert teams.bot_messages[-1].text == "No chart"


async def test_a_chart_that_is_too_wide_is_scaled_down(teams, chat, receive_message):
    PIL.Image.new("RGB", (2048, 1200), "teal").save(png := io.BytesIO(), "PNG")
    await chat.post_message(
        (await receive_message()).address, View([replace(make_image(), png=png.getvalue())]), "m"
    )
    (image,) = teams.bot_messages[0].payload["attachments"][0]["content"]["body"]
    rendered = PIL.Image.open(io.BytesIO(base64.b64decode(image["url"].partition(",")[2])))
    assert (rendered.size, rendered.convert("RGBA").getpixel((9, 9))[:3]) == (
        (1024, 600),
        (0, 128, 128),
    )


async def test_the_limits_are_those_that_teams_applies_to_a_whole_channel(
    teams, chat, receive_message
):
    channel = teams.create_channel()
    one, other = (await receive_message(channel)).address, (await receive_message(channel)).address
    limits = chat.get_rate_limits(one, "post")
    assert limits == chat.get_rate_limits(other, "edit")
    assert len({limit.key for limit in limits}) == len(limits)
    assert set(limits) & set(chat.get_rate_limits((await receive_message()).address, "post")) == {
        limits[-1]
    }
    teams.rate_limits = True
    posts = [chat.post_message(address, HELLO, "m") for address in [one, other] * 6]
    errors = [
        e for e in await asyncio.gather(*posts, return_exceptions=True) if isinstance(e, ChatError)
    ]
    assert {error.kind for error in errors} == {ChatErrorKind.THROTTLED}
    assert all(error.retry_after for error in errors)
    assert len(teams.bot_messages) >= limits[0].count


@pytest.mark.parametrize("options", [{"updates_per_minute": 6000}])
async def test_updates_per_minute_overrides_the_edit_rate_limit(chat, receive_message):
    address = (await receive_message()).address
    assert [(limit.count, limit.seconds) for limit in chat.get_rate_limits(address, "edit")] == [
        (6000, 60)
    ]
    assert chat.get_rate_limits(address, "post")[0].count == 7


async def test_only_full_members_of_this_tenant_are_members(teams, chat, receive_message):
    async def is_member(user, address=None):
        message = await receive_message(address, user)
        return (await chat.get_profile(message.user, message.address)).is_member

    assert await is_member(teams.create_user())
    for membership in ("guest", "outsider", "anonymous"):
        assert not await is_member(teams.create_user(membership=membership)), membership
    outsider = teams.create_user(membership="outsider")
    assert not await is_member(outsider, teams.get_private_chat(outsider))
    for change in ({"userRole": "user"}, {"userPrincipalName": "guest@example.com"}):
        guest = teams.create_user(membership="guest")
        teams.accounts[guest] |= change  # Either sign is enough.
        assert not await is_member(guest)


@pytest.mark.parametrize(("sent", "zone"), [("Asia/Tokyo", "Asia/Tokyo"), ("../Nowhere", "UTC")])
async def test_the_zone_comes_from_the_activity(teams, chat, receive_message, sent, zone):
    message = await receive_message(user=teams.create_user(zone=sent))
    assert (await chat.get_profile(message.user, message.address)).zone == zone


@pytest.mark.parametrize("has_type", [True, False])
async def test_conversations_that_can_have_external_users_must_be_listed(
    teams, chat, receive_message, has_type
):
    teams.has_shared_type_in_activity, teams.page_size = has_type, 1
    user, outsider = teams.create_user(), teams.create_user(membership="outsider")
    standard, shared = teams.create_channel(), teams.create_channel(shared=True)
    for address, sender, audience in [
        (standard, user, "internal"),
        (teams.get_private_chat(user), user, "internal"),
        (shared, user, "listed"),
        (teams.create_group_chat(user), user, "listed"),
        (teams.get_private_chat(outsider), outsider, "external"),
    ]:
        assert (
            await chat.get_channel_info((await receive_message(address, sender)).address)
        ).audience == audience
    assert (
        await chat.get_channel_info(await chat.resolve_channel(standard.channel))
    ).audience == "internal"
    assert (
        await chat.get_channel_info(await chat.resolve_channel(shared.channel))
    ).audience == "listed"


async def test_a_channel_is_not_mistaken_for_a_team(teams, chat, receive_message):
    user = teams.create_user()
    message = await receive_message(teams.get_private_chat(user), user)
    own_team, other_team = teams.create_group(user), teams.create_group(teams.create_user())
    ids = [own_team, other_team, teams.team, "everyone", "C0123456789", "team:19:gone@thread.tacv2"]
    assert await chat.filter_groups(message.user, message.address, ids) == {own_team}
    assert teams.calls["other"] == 2


async def test_a_member_record_need_not_repeat_the_object_id(teams, chat, receive_message):
    user = teams.create_user()
    message = await receive_message(user=user)
    teams.accounts[user] = {
        name: value for name, value in teams.accounts[user].items() if "bjectId" not in name
    }
    assert (await chat.get_profile(message.user, message.address)).is_member


async def test_a_channel_that_cannot_be_looked_up_is_served_only_if_listed(
    teams, chat, receive_message
):
    address = (await receive_message()).address
    teams.fault = lambda call: "outage"
    channel_info = await chat.get_channel_info(address)
    assert (channel_info.audience, channel_info.lookup_error.kind) == (
        "listed",
        ChatErrorKind.UNAVAILABLE,
    )


@pytest.mark.parametrize(
    ("list_fault", "roster_fault", "shared", "audience"),
    [
        (None, None, False, "internal"),
        (None, "missing", False, "listed"),
        ("missing", None, False, "internal"),
        ("forbid", None, False, "internal"),
        ("missing", None, True, "listed"),
        ("missing", "missing", False, "listed"),
        ("missing", "missing", True, "listed"),
        ("forbid", "forbid", True, "listed"),
        ("forbid", "unrouted", True, "listed"),
        ("unrouted", "forbid", True, "listed"),
        ("unrouted", "unrouted", True, "listed"),
        ("unrouted", "unrouted", False, "listed"),
    ],
)
async def test_a_channel_without_a_type_is_internal_only_if_its_roster_is_internal(
    teams, chat, receive_message, list_fault, roster_fault, shared, audience
):
    teams.has_shared_type_in_activity = False
    address = (await receive_message(teams.create_channel(shared=shared))).address
    faults = iter([list_fault, roster_fault])
    teams.fault = lambda call: next(faults)
    assert (await chat.get_channel_info(address)).audience == audience
