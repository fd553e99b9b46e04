"""Per-user sign-in: the flow, renewal, and tokens at rest."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import replace

import pytest
import typer
from cryptography.fernet import Fernet

from tests.support.auth_steps import (
    CODE,
    add_personal_agent,
    ask_and_sign_in,
    click_forged_button,
    complete_sign_in,
    dump_database,
    dump_visible_to_others,
    fetch_sign_in_code,
    load_config,
    make_principal_script,
    submit_sign_in_code,
    visit_sign_in_url,
    wait_for_sign_in_prompt,
    wait_until_idle,
)
from tests.support.chat_steps import ask_question
from threadcite.auth.credentials import CredentialManager
from threadcite.domain.turn import Request, Turn, TurnKind
from threadcite.features.sign_in.flow import SignInFlow
from threadcite.protocols.agent import AgentError, AgentErrorKind
from threadcite.protocols.chat import ChatAddress, ChatUser
from threadcite.repositories import sign_ins
from threadcite_adapters.http.tokens import OAuthClient
from threadcite_adapters.sdk.settings import SettingsError
from threadcite_app import bootstrap
from threadcite_app.cli import admin

KEY_VARIABLE = "THREADCITE_ENCRYPTION_KEY"

pytestmark = pytest.mark.usefixtures("without_progress")


@pytest.mark.parametrize("vendor", ["genie", "cortex", "google"])
async def test_pending_question_runs_automatically_after_sign_in(deployment, chat, vendor):
    agent = await add_personal_agent(deployment, vendor)
    await deployment.start_bot()
    user = chat.create_user("Ada")
    await chat.send_message(user, chat.create_channel(), "Sales?")
    prompt = await wait_for_sign_in_prompt(chat, user)
    assert prompt.visible_only_to == user

    agent.issuer.lifetime = 100
    status, page = await visit_sign_in_url(deployment, prompt.links["Sign in"], "ada")
    agent.issuer.lifetime = 3600
    assert status == 200
    assert f"Ada ({chat.name}:{user})" in page
    assert (agent.runs, await deployment.execute_sql("SELECT * FROM credentials")) == ([], [])

    await submit_sign_in_code(chat, user, prompt, f" {CODE.search(page)[0].lower()} ")
    answer = await chat.wait_for_message(chat.get_private_chat(user), "Answer to: Sales?")
    assert agent.issuer.refresh_count == 1  # Early: the first token had not expired.

    agent.issuer.expire_tokens()
    await ask_question(chat, user, answer.address, "And by month?")
    assert (agent.issuer.refresh_count, agent.issuer.replay_count) == (2, 0)
    assert [run.principal for run in agent.runs] == ["ada", "ada"]
    stored = await dump_database(deployment)
    assert [secret for secret in agent.issuer.secrets if secret in stored] == []


@pytest.mark.parametrize("location", ["thread", "private chat"])
async def test_code_can_be_typed_by_a_user_allowed_only_in_a_channel(deployment, chat, location):
    user, channel = chat.create_user(), chat.create_channel()
    await add_personal_agent(deployment, allow=[channel.channel])
    await deployment.start_bot()
    sent_message = await chat.send_message(user, channel, "Sales?")
    code = await fetch_sign_in_code(deployment, await wait_for_sign_in_prompt(chat, user), "ada")
    address = sent_message.address if location == "thread" else chat.get_private_chat(user)
    await chat.send_message(user, address, f"`{code}`", mention=False)
    await chat.wait_for_message(chat.get_private_chat(user), "Answer to: Sales?")


async def test_links_and_codes_work_once_and_expire(deployment, chat):
    await add_personal_agent(deployment)
    await deployment.start_bot()
    user = chat.create_user()
    await chat.send_message(user, chat.create_channel(), "Sales?")
    prompt = await wait_for_sign_in_prompt(chat, user)

    code = await fetch_sign_in_code(deployment, prompt, "ada")
    status, page = await visit_sign_in_url(deployment, prompt.links["Sign in"], "ada")
    assert (status, "has been used or has expired" in page) == (400, True)
    new_prompt = await chat.click_button(user, prompt, "New link")
    await deployment.execute_sql("UPDATE expiring_tokens SET expires_at = expires_at - 601")
    assert (await visit_sign_in_url(deployment, new_prompt.links["Sign in"], "ada"))[0] == 400
    assert "has expired" in (await submit_sign_in_code(chat, user, prompt, code)).text
    for query in ("", "?code=x&state=y", "?error=access_denied&state=y"):
        assert (await deployment.fetch_url(f"{deployment.url}/oauth/callback{query}"))[0] == 400

    new_prompt = await chat.click_button(user, prompt, "New link")
    code = await fetch_sign_in_code(deployment, new_prompt, "ada")
    assert "signed in" in (await submit_sign_in_code(chat, user, new_prompt, code)).text
    await chat.wait_for_message(chat.get_private_chat(user), "Answer to: Sales?")
    await chat.send_message(user, chat.get_private_chat(user), code)
    await chat.wait_for_message(chat.get_private_chat(user), "isn't yours or has expired")


async def test_forwarded_sign_in_link_stores_no_credentials(deployment, chat):
    agent = await add_personal_agent(deployment)
    await deployment.start_bot()
    sender, recipient = chat.create_user("<b>Sender</b>"), chat.create_user()
    sent_message = await chat.send_message(sender, chat.create_channel(), "Sales?")
    prompt = await wait_for_sign_in_prompt(chat, sender)
    for label in ("Enter code", "New link"):
        assert (
            "Only the person who asked"
            in (await click_forged_button(chat, recipient, prompt, label)).text
        )

    _, page = await visit_sign_in_url(deployment, prompt.links["Sign in"], "recipient")
    assert "&lt;b&gt;Sender" in page
    assert "Give this code to nobody" in page
    # The recipient posts the code in a thread that the sender can read.
    code = CODE.search(page)[0]
    await chat.send_message(recipient, sent_message.address, code)
    await chat.wait_for_message(sent_message.address, "isn't yours")
    assert "isn't yours" in (await submit_sign_in_code(chat, sender, prompt, code)).text
    await wait_until_idle(deployment)
    assert (agent.runs, await deployment.execute_sql("SELECT * FROM credentials")) == ([], [])


async def test_sign_in_link_stays_private_if_the_ephemeral_post_fails(deployment, chat):
    await add_personal_agent(deployment)
    chat.fault = lambda call: "forbid" if call == "ephemeral" else None
    await deployment.start_bot()
    user = chat.create_user()
    await chat.send_message(user, chat.create_channel(), "Sales?")
    prompt = await chat.wait_until(
        lambda: next(
            (message for message in chat.bot_messages if "New link" in message.buttons), None
        )
    )
    assert "code_challenge" not in dump_visible_to_others(chat, user)

    new_prompt = await chat.click_button(user, prompt, "New link")
    await submit_sign_in_code(
        chat, user, new_prompt, await fetch_sign_in_code(deployment, new_prompt, "ada")
    )
    await chat.wait_for_message(chat.get_private_chat(user), "Answer to: Sales?")


async def test_signing_out_deletes_the_tokens_even_without_access(deployment, chat):
    user, channel = chat.create_user(), chat.create_channel()
    agent = await add_personal_agent(deployment, allow=[channel.channel])
    await deployment.start_bot()
    await ask_and_sign_in(deployment, chat, user, "ada", channel)

    await chat.send_message(user, chat.create_channel(), "sign out")
    await chat.wait_until(
        lambda: any("deleted your tokens" in message.text for message in chat.bot_messages)
    )
    assert await deployment.execute_sql("SELECT * FROM credentials") == []
    await chat.send_message(user, channel, "Again?")
    await wait_for_sign_in_prompt(chat, user, 1)
    assert len(agent.runs) == 1


async def test_signing_out_also_ends_a_sign_in_that_waits_for_its_code(deployment, chat):
    await add_personal_agent(deployment)
    await deployment.start_bot()
    user = chat.create_user()
    await chat.send_message(user, chat.create_channel(), "Sales?")
    prompt = await wait_for_sign_in_prompt(chat, user)
    code = await fetch_sign_in_code(deployment, prompt, "ada")

    sent_message = await chat.send_message(user, chat.create_channel(), "sign out")
    await chat.wait_for_message(sent_message.address, "weren't signed in")
    assert await deployment.execute_sql("SELECT * FROM expiring_tokens") == []
    assert "signed in" not in (await submit_sign_in_code(chat, user, prompt, code)).text


@pytest.mark.parametrize("vendor", ["genie", "cortex", "google"])
async def test_revoked_token_prompts_again_without_service_identity_fallback(
    deployment, chat, vendor
):
    agent = await add_personal_agent(deployment, vendor)
    deployment.secrets |= agent.get_secrets("service")
    await deployment.start_bot()
    user = chat.create_user()
    _, answer = await ask_and_sign_in(deployment, chat, user, "ada", chat.create_channel())

    agent.issuer.revoke_tokens("ada")
    await chat.send_message(user, answer.address, "And by month?")
    await wait_for_sign_in_prompt(chat, user, 1)
    assert len(agent.runs) == 1
    await complete_sign_in(deployment, chat, user, "ada", 1)
    await chat.wait_for_message(answer.address, "Answer to: And by month?")
    assert [(run.principal, run.prior_questions) for run in agent.runs] == [
        ("ada", []),
        ("ada", ["Sales?"]),
    ]


async def test_run_with_a_revoked_token_resumes_after_a_new_sign_in(deployment, chat):
    agent = await add_personal_agent(deployment)

    def revoke_during_run(question, principal):
        agent.issuer.revoke_tokens(principal)
        return replace(make_principal_script(question, principal), stream="end")

    agent.script = revoke_during_run
    await deployment.start_bot()
    user = chat.create_user()
    await chat.send_message(user, chat.create_channel(), "Sales?")
    await complete_sign_in(deployment, chat, user, "ada")
    await complete_sign_in(deployment, chat, user, "ada", 1)
    await chat.wait_for_message(chat.get_private_chat(user), "Answer to: Sales?")
    assert len(agent.runs) == 1


async def test_waiting_question_expires_and_does_not_block_the_thread(deployment, chat):
    agent = await add_personal_agent(deployment)
    await deployment.start_bot()
    idle_user, active_user = chat.create_user(), chat.create_user()
    sent_message = await chat.send_message(idle_user, chat.create_channel(), "Never?")
    await ask_and_sign_in(deployment, chat, active_user, "keen", sent_message.address)
    await wait_until_idle(deployment)

    await deployment.execute_sql(
        "UPDATE turns SET lease_until = lease_until - 901 WHERE phase = 'waiting'"
    )
    assert (
        await chat.wait_for_message(sent_message.address, "you weren't signed in")
    ).visible_only_to == idle_user
    await complete_sign_in(deployment, chat, idle_user, "idle")
    await wait_until_idle(deployment)
    assert [run.principal for run in agent.runs] == ["keen"]


async def test_waiting_question_does_not_run_after_the_user_leaves_the_channel(deployment, chat):
    user, channel = chat.create_user(), chat.create_channel()
    agent = await add_personal_agent(deployment, allow=[channel.channel])
    await deployment.start_bot()
    await chat.send_message(user, channel, "Sales?")
    code = await fetch_sign_in_code(deployment, await wait_for_sign_in_prompt(chat, user), "ada")
    chat.remove_member(user, channel)
    await chat.send_message(user, chat.get_private_chat(user), code)
    await chat.wait_for_message(chat.get_private_chat(user), "You're signed in")
    await wait_until_idle(deployment)
    assert agent.runs == []


async def test_two_bots_on_one_database_renew_once(each_database, deployment):
    teams, agent = (
        await deployment.add_chat("teams"),
        await add_personal_agent(deployment, replies="public"),
    )
    await deployment.start_bot()
    deployment.settings["listen"] = "127.0.0.1:0"
    await deployment.start_bot()
    user = teams.create_user()
    sent_message = await teams.send_message(user, teams.create_channel(), "Sales?")
    await complete_sign_in(deployment, teams, user, "ada")
    await teams.wait_for_message(sent_message.address, "Answer to: Sales?")

    agent.issuer.expire_tokens()
    agent.latency = 0.05
    await asyncio.gather(
        *(ask_question(teams, user, teams.create_channel(), f"Q{n}?") for n in range(4))
    )
    assert (agent.issuer.refresh_count, agent.issuer.replay_count) == (1, 0)


@pytest.fixture
async def renewal(deployment):
    """A simulator, and the token provider of a user whose token is due for refresh."""
    agent = await add_personal_agent(deployment)
    await deployment.add_chat("slack")
    await deployment.start_bot()
    config, stack = (
        await load_config(deployment),
        await deployment.enter_async_context(AsyncExitStack()),
    )
    [served] = await bootstrap.open_agents(stack, config)
    store = await stack.enter_async_context(bootstrap.open_store(config))
    options = bootstrap.build_options(config)
    credentials = CredentialManager(store, options.encryption_keys)
    flow = SignInFlow(store, {"sales": served}, credentials, options.public_url)
    request = Request(TurnKind.MESSAGE, ChatAddress("slack", "C1"), ChatUser("U1"))
    agent.issuer.lifetime = 100
    _, page = await visit_sign_in_url(
        deployment,
        await flow.create_authorize_url(Turn.from_request(request, "sales", "Ada")),
        "ada",
    )
    agent.issuer.lifetime = 3600
    assert await flow.confirm_code("slack:U1", CODE.search(page)[0])
    return agent, credentials.get_token_provider(served, "slack:U1")


async def test_token_refresh_completes_after_its_caller_is_cancelled(renewal, monkeypatch):
    (agent, token_provider), renew = renewal, OAuthClient.refresh_tokens
    renewed, stopped = asyncio.Event(), asyncio.Event()

    async def delay_refresh_reply(self, refresh):
        tokens = await renew(self, refresh)
        renewed.set()
        await stopped.wait()
        return tokens

    monkeypatch.setattr(OAuthClient, "refresh_tokens", delay_refresh_reply)
    question = asyncio.create_task(token_provider.get_token())
    await renewed.wait()
    old = await token_provider.get_token()  # Does not wait while the old token is valid.
    question.cancel()
    await asyncio.wait([question])
    stopped.set()
    assert await token_provider.get_token(refused=old) != old
    assert (agent.issuer.refresh_count, agent.issuer.replay_count) == (1, 0)


async def test_token_refresh_survives_a_transient_database_error(renewal, monkeypatch):
    (agent, token_provider), write = renewal, sign_ins.replace_credential
    failures = [OSError("connection reset")] * 2  # The store itself tries twice.

    def fail_first_writes(*arguments):
        if failures:
            raise failures.pop()
        write(*arguments)

    monkeypatch.setattr(sign_ins, "replace_credential", fail_first_writes)
    assert (
        agent.issuer.get_principal(
            await token_provider.get_token(refused=await token_provider.get_token())
        )
        == "ada"
    )
    assert (failures, agent.issuer.refresh_count, agent.issuer.replay_count) == ([], 2, 0)


async def test_unexpired_token_is_used_while_refresh_is_unavailable(renewal, monkeypatch):
    agent, token_provider = renewal

    async def raise_busy(self, refresh):
        raise AgentError(AgentErrorKind.BUSY, "Down.")

    with monkeypatch.context() as patch:
        patch.setattr(OAuthClient, "refresh_tokens", raise_busy)
        old = await token_provider.get_token()
        assert agent.issuer.get_principal(old) == "ada"
        with pytest.raises(AgentError, match="busy"):
            await token_provider.get_token(refused=old)
    assert await token_provider.get_token() != old


async def test_key_rotation_keeps_users_signed_in(deployment):
    slack, agent = await deployment.add_chat("slack"), await add_personal_agent(deployment)
    await deployment.start_bot()
    user, other_user = slack.create_user(), slack.create_user()
    _, answer = await ask_and_sign_in(deployment, slack, user, "ada", slack.create_channel())

    old, new = deployment.secrets[KEY_VARIABLE], Fernet.generate_key().decode()
    deployment.secrets[KEY_VARIABLE] = new
    with pytest.raises(typer.Exit):  # Without the old key, nothing is lost.
        await admin.rotate_key(await load_config(deployment))
    deployment.secrets[KEY_VARIABLE] = f"{new}, {old}"
    await admin.rotate_key(await load_config(deployment))
    deployment.secrets[KEY_VARIABLE] = new
    await deployment.restart_bot()
    await ask_question(slack, user, answer.address, "Still me?")

    # The ciphertext includes its user key, so a row moved to another user is rejected.
    await deployment.execute_sql(
        "UPDATE credentials SET user_key = :user_key", user_key=f"slack:{other_user}"
    )
    await slack.send_message(other_user, slack.create_channel(), "As them?")
    await wait_for_sign_in_prompt(slack, other_user)
    assert len(agent.runs) == 2


@pytest.mark.parametrize("looker", ["client", "token"])
async def test_shared_looker_credentials_are_refused(deployment, looker):
    await add_personal_agent(deployment, "google", looker=looker)
    with pytest.raises(SettingsError, match="remove looker"):
        await load_config(deployment)
