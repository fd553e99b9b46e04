SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.credentials (
    person text NOT NULL,
    realm text NOT NULL,
    sealed text NOT NULL,
    renewing_until double precision NOT NULL
);
CREATE TABLE public.images (
    turn bigint NOT NULL,
    "position" integer NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE public.posts (
    thread text NOT NULL,
    post text NOT NULL,
    turn bigint NOT NULL
);
CREATE TABLE public.reports (
    turn bigint NOT NULL,
    stored_at double precision NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.results (
    turn bigint NOT NULL,
    "position" integer NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.schedules (
    id text NOT NULL,
    chat text NOT NULL,
    person text NOT NULL,
    next_at double precision,
    failures integer NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.tickets (
    key text NOT NULL,
    person text NOT NULL,
    expires_at double precision NOT NULL,
    body text NOT NULL
);
CREATE TABLE public.turns (
    id bigint NOT NULL,
    key text NOT NULL,
    secret text NOT NULL,
    kind text NOT NULL,
    chat text NOT NULL,
    thread text NOT NULL,
    reply_thread text,
    person text NOT NULL,
    agent text,
    identity text,
    conversation bigint,
    phase text NOT NULL,
    outcome text,
    stop boolean NOT NULL,
    begun boolean NOT NULL,
    resets boolean NOT NULL,
    forgotten boolean NOT NULL,
    owner text,
    epoch integer NOT NULL,
    lease_until double precision NOT NULL,
    deaths integer NOT NULL,
    due double precision,
    created_at double precision NOT NULL,
    started_at double precision,
    spoke_at double precision,
    request text NOT NULL,
    state text NOT NULL,
    memory text
);
CREATE SEQUENCE public.turns_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.turns_id_seq OWNED BY public.turns.id;
CREATE TABLE public.voices (
    thread text NOT NULL,
    person text NOT NULL,
    at double precision NOT NULL
);
ALTER TABLE ONLY public.turns ALTER COLUMN id SET DEFAULT nextval('public.turns_id_seq'::regclass);
INSERT INTO public.alembic_version VALUES ('0001');
INSERT INTO public.credentials VALUES ('slack:U0000000001', 'realm', 'gAAAAABrOSdlJbrIYy9aTJmmJNTOOSDy-G3hs6VwKK-U5CysrkCbdzCq6sRfkZQYPWe-bVgWSSf7PLvG82OSkYr_B3fuN9CV-7SKPZT92CjHoHv9AixOlppcisQl4XGaDljpLxX4ITtCMEgFKzcAuA3UjeKZqdWiFmq7PxtNMebHig03AKLK0zEc-KC7gwhZOqdKcedYxZlmZLUHwFF-f0CjJVimk1VeYxUUwK1TU5zieBiClG9EcpA=', 0);
INSERT INTO public.images VALUES (1, 0, '\x89504e470d0a1a0a0000000d4948445200000040000000280802000000c1ac6bbe0000005949444154789cedcf5109002014c0c0d7c94e76b2ad21fc3884c102dc66edf375c3050d6841035ad0801634a0050d6841035ad0801634a0050d6841035ad0801634a0050d6841035ad0801634a0050d6841035ad080163c7601c1f7f4a69cd38c550000000049454e44ae426082');
INSERT INTO public.reports VALUES (1, 1798907748.1358173, '{"parts": [["prose", {"markdown": "Answer to: Done: \u58f2\u4e0a? [1](source:1)"}], ["chart", {"title": "Sales by region", "png": 0, "spec": null, "result": 0, "source": 1}]], "sources": [{"number": 1, "title": "Sales by region", "sql": "SELECT region, SUM(amount) AS sales FROM orders GROUP BY region", "excerpt": null, "result": 0, "url": "http://127.0.0.1:36979/genie/rooms/01f1a0c4b7e21d09a3c55e6f7a8b9c0d/chats/7794cea64d4f44ca9a4df20df7512a38?gra_focus=toolu_bdrk_0181106b6df116463787eca7", "handle": {"conversation": "7794cea64d4f44ca9a4df20df7512a38", "response": "6e8b869bcc3b44cd98a0df12ba292099", "attachment": "toolu_bdrk_0181106b6df116463787eca7"}}], "suggestions": [], "warnings": [], "handle": {"conversation": "7794cea64d4f44ca9a4df20df7512a38", "response": "6e8b869bcc3b44cd98a0df12ba292099"}}');
INSERT INTO public.reports VALUES (7, 1798907749.7576315, '{"parts": [["prose", {"markdown": "Answer to: Delivering [1](source:1)"}]], "sources": [{"number": 1, "title": "Sales by region", "sql": "SELECT region, SUM(amount) AS sales FROM orders GROUP BY region", "excerpt": null, "result": 0, "url": "http://127.0.0.1:36979/genie/rooms/01f1a0c4b7e21d09a3c55e6f7a8b9c0d/chats/3ccb4587388d4a2eb1c9944f212374c9?gra_focus=toolu_bdrk_01021bd8fff59a42b9b78fde", "handle": {"conversation": "3ccb4587388d4a2eb1c9944f212374c9", "response": "1fe43738ac9f4179be124469fcd9ed2d", "attachment": "toolu_bdrk_01021bd8fff59a42b9b78fde"}}], "suggestions": [], "warnings": [], "handle": {"conversation": "3ccb4587388d4a2eb1c9944f212374c9", "response": "1fe43738ac9f4179be124469fcd9ed2d"}}');
INSERT INTO public.results VALUES (1, 0, '[[["region", "text"], ["sales", "decimal"]], [["North", "412900.50"], ["South", "388150.25"]], 2, true]');
INSERT INTO public.results VALUES (7, 0, '[[["region", "text"], ["sales", "decimal"]], [["North", "412900.50"], ["South", "388150.25"]], 2, true]');
INSERT INTO public.schedules VALUES ('fff4d5ef014c5e988eb4', 'slack', 'slack:U0000000001', 1799053200, 0, '{"question":"Done: \u58f2\u4e0a?","agent":"sales","place":{"chat":"slack","channel":"C0000000002","thread":"","private":false,"route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"cron":"0 9 * * 1-5","zone":"UTC","rhythm":"weekdays","time":"09:00","via":null}');
INSERT INTO public.turns VALUES (1, 'slack:message C0000000002:1798907747.987146', '28e87beb1be8b220', 'message', 'slack', 'slack "C0000000002" "1798907747.987146"', NULL, 'slack:U0000000001', 'sales', '', 1, 'done', 'answered', false, true, false, false, '75613e887df425c3', 1, 1798907778.016069, 0, 1798907748.068213, 1798907747.99107, 1798907748.083552, 1798907748.174575, '{"kind":"message","place":{"chat":"slack","channel":"C0000000002","thread":"1798907747.987146","route":{"started":false,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Done: \u58f2\u4e0a?","message":"1798907747.987146"}', '{"name":"Asker","queries":["SELECT region, SUM(amount) AS sales FROM orders GROUP BY region"],"seconds":0.04063749313354492,"progress":"1798907748.096035","delivery":1,"cursor":null,"posts":1}', '{"id":"7794cea64d4f44ca9a4df20df7512a38","latest":"6e8b869bcc3b44cd98a0df12ba292099","sure":true}');
INSERT INTO public.turns VALUES (3, 'slack:message C0000000002:1798907748.536765', '66277326b7a0ee8d', 'message', 'slack', 'slack "C0000000002" "1798907747.987146"', NULL, 'slack:U0000000001', 'sales', '', 1, 'running', NULL, false, true, false, false, NULL, 2, 0, 0, 1798907748.565377, 1798907748.537608, 1798907748.576883, 1798907748.5778058, '{"kind":"message","place":{"chat":"slack","channel":"C0000000002","thread":"1798907747.987146","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Running","message":"1798907748.536765"}', '{"name":"Asker","run":{"conversation":"7794cea64d4f44ca9a4df20df7512a38","asked":"f4ccae29e1bb0c20a124570a1b43f4347ea94bba9f84ffdfddd9c7445b126128","at":1798907748.5895493,"after":"6e8b869bcc3b44cd98a0df12ba292099","response":"97a55a759c9f4a29af57216f22e9f502"},"progress":"1798907748.578636"}', '{"id":"7794cea64d4f44ca9a4df20df7512a38","latest":"97a55a759c9f4a29af57216f22e9f502","sure":true}');
INSERT INTO public.turns VALUES (5, 'slack:message C0000000002:1798907749.593965', '0914384565d7d385', 'message', 'slack', 'slack "C0000000002" "1798907747.987146"', NULL, 'slack:U0000000001', 'sales', '', 1, 'queued', NULL, false, false, false, false, NULL, 2, 0, 0, 1798907809.624673, 1798907749.5958612, NULL, 1798907749.644108, '{"kind":"message","place":{"chat":"slack","channel":"C0000000002","thread":"1798907747.987146","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Queued","message":"1798907749.593965"}', '{"name":"Asker","progress":"1798907749.644867"}', NULL);
INSERT INTO public.turns VALUES (7, 'slack:message C0000000019:1798907749.645322', 'f6572d5168d35631', 'message', 'slack', 'slack "C0000000019" "1798907749.645322"', NULL, 'slack:U0000000001', 'sales', '', 7, 'delivering', 'answered', false, true, false, false, NULL, 2, 0, 0, 1798907869.692541, 1798907749.6476035, 1798907749.710208, 1798907749.7124188, '{"kind":"message","place":{"chat":"slack","channel":"C0000000019","thread":"1798907749.645322","route":{"started":false,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Delivering","message":"1798907749.645322"}', '{"name":"Asker","queries":["SELECT region, SUM(amount) AS sales FROM orders GROUP BY region"],"seconds":0.04528188705444336,"progress":"1798907749.713418","delivery":1}', '{"id":"3ccb4587388d4a2eb1c9944f212374c9","latest":"1fe43738ac9f4179be124469fcd9ed2d","sure":true}');
SELECT pg_catalog.setval('public.turns_id_seq', 8, true);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.credentials
    ADD CONSTRAINT credentials_pkey PRIMARY KEY (person, realm);
ALTER TABLE ONLY public.images
    ADD CONSTRAINT images_pkey PRIMARY KEY (turn, "position");
ALTER TABLE ONLY public.posts
    ADD CONSTRAINT posts_pkey PRIMARY KEY (thread, post);
ALTER TABLE ONLY public.reports
    ADD CONSTRAINT reports_pkey PRIMARY KEY (turn);
ALTER TABLE ONLY public.results
    ADD CONSTRAINT results_pkey PRIMARY KEY (turn, "position");
ALTER TABLE ONLY public.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tickets
    ADD CONSTRAINT tickets_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.turns
    ADD CONSTRAINT turns_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.voices
    ADD CONSTRAINT voices_pkey PRIMARY KEY (thread, person);
CREATE INDEX reports_age ON public.reports USING btree (stored_at);
CREATE INDEX schedules_due ON public.schedules USING btree (next_at);
CREATE INDEX schedules_person ON public.schedules USING btree (person);
CREATE INDEX tickets_age ON public.tickets USING btree (expires_at);
CREATE INDEX turns_conversation ON public.turns USING btree (conversation, phase);
CREATE UNIQUE INDEX turns_key ON public.turns USING btree (key);
CREATE INDEX turns_person ON public.turns USING btree (person, phase);
CREATE INDEX turns_queue ON public.turns USING btree (phase, agent, due, chat);
CREATE INDEX turns_reply_thread ON public.turns USING btree (reply_thread, id);
CREATE INDEX turns_started ON public.turns USING btree (agent, started_at);
CREATE INDEX turns_thread ON public.turns USING btree (thread, id);
