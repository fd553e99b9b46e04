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
INSERT INTO public.credentials VALUES ('slack:U0000000001', 'stored realm', 'gAAAAABrQNs5FJK5Rb6GhZIQpU3eN48eda-zn55i3LQ4lgPGHFisBl2tkLlj3JVT4KBPid_szOe5heY8W_cumG2U8SwmbYMLvLZcwh5j3RsJN5k2GItMkD8c7ZJhEuk53ppL_z0JKo-Y1i7Mg-fWuKl-U65nxSMW9AEjqoEf30Zc2w4Sbsri6HeqU6LutzfEMPBX3JDCoJoxFIDrFDXyRRYyUrXE1ztgFBPXzE4z-Kr-OJ5WjYxOceg=', 1700000003.5);
INSERT INTO public.images VALUES (104, 0, '\x89504e470d0a1a0a0000000d4948445200000040000000280802000000c1ac6bbe0000005949444154789cedcf5109002014c0c0d7c94e76b2ad21fc3884c102dc66edf375c3050d6841035ad0801634a0050d6841035ad0801634a0050d6841035ad0801634a0050d6841035ad0801634a0050d6841035ad080163c7601c1f7f4a69cd38c550000000049454e44ae426082');
INSERT INTO public.images VALUES (105, 0, '\x89504e470d0a1a0a0000000d4948445200000040000000280802000000c1ac6bbe0000005949444154789cedcf5109002014c0c0d7c94e76b2ad21fc3884c102dc66edf375c3050d6841035ad0801634a0050d6841035ad0801634a0050d6841035ad0801634a0050d6841035ad0801634a0050d6841035ad080163c7601c1f7f4a69cd38c550000000049454e44ae426082');
INSERT INTO public.images VALUES (105, 1, '\x89504e470d0a1a0a0000000d4948445200000040000000280802000000c1ac6bbe0000005949444154789cedcf5109002014c0c0d7c94e76b2ad21fc3884c102dc66edf375c3050d6841035ad0801634a0050d6841035ad0801634a0050d6841035ad0801634a0050d6841035ad0801634a0050d6841035ad080163c7601c1f7f4a69cd38c550000000049454e44ae426082');
INSERT INTO public.images VALUES (106, 0, '\x89504e470d0a1a0a0000000d4948445200000040000000280802000000c1ac6bbe0000005949444154789cedcf5109002014c0c0d7c94e76b2ad21fc3884c102dc66edf375c3050d6841035ad0801634a0050d6841035ad0801634a0050d6841035ad0801634a0050d6841035ad0801634a0050d6841035ad080163c7601c1f7f4a69cd38c550000000049454e44ae426082');
INSERT INTO public.posts VALUES ('slack "D0000000004" ""', '1700000000.000099', 106);
INSERT INTO public.reports VALUES (4, 1799412538.9304004, '{"parts": [["prose", {"markdown": "Answer to: Unreachable? [1](source:1)"}]], "sources": [{"number": 1, "title": "Sales by region", "sql": "SELECT region, SUM(amount) AS sales FROM orders GROUP BY region", "excerpt": null, "result": 0, "url": "http://127.0.0.1:36111/genie/rooms/01f1a0c4b7e21d09a3c55e6f7a8b9c0d/chats/88d6edc1c8fb4a7aa72557450d79f398?gra_focus=toolu_bdrk_011764fc518f034410b6b648", "handle": {"conversation": "88d6edc1c8fb4a7aa72557450d79f398", "response": "67cfdee344854a12b4c7a348edf74a4f", "attachment": "toolu_bdrk_011764fc518f034410b6b648"}}], "suggestions": [], "warnings": [], "handle": {"conversation": "88d6edc1c8fb4a7aa72557450d79f398", "response": "67cfdee344854a12b4c7a348edf74a4f"}}');
INSERT INTO public.reports VALUES (104, 1799412538.988398, '{"parts": [["prose", {"markdown": "Answer to: Delivering?"}], ["prose", {"markdown": "Stored prose [1](source:1)"}], ["table", {"title": "Table title", "result": 0, "source": 1}], ["chart", {"title": "Chart title", "png": 0, "spec": {"mark": "bar"}, "result": 1, "source": 1}]], "sources": [{"number": 1, "title": "Source title", "sql": "SELECT 1", "excerpt": "Source excerpt", "result": 0, "url": "https://example.com/source", "handle": {"conversation": "c", "response": "r", "attachment": "a"}}], "suggestions": ["Suggested question?"], "warnings": ["Stored warning"], "handle": {"conversation": "c", "response": "r"}}');
INSERT INTO public.reports VALUES (105, 1799412538.9916592, '{"parts": [["prose", {"markdown": "Answer to: Closing?"}], ["prose", {"markdown": "Stored prose [1](source:1)"}], ["table", {"title": "Table title", "result": 0, "source": 1}], ["chart", {"title": "Chart title", "png": 0, "spec": {"mark": "bar"}, "result": 1, "source": 1}], ["chart", {"title": "Second chart", "png": 1, "spec": null, "result": null, "source": null}]], "sources": [{"number": 1, "title": "Source title", "sql": "SELECT 1", "excerpt": "Source excerpt", "result": 0, "url": "https://example.com/source", "handle": {"conversation": "c", "response": "r", "attachment": "a"}}], "suggestions": ["Suggested question?"], "warnings": ["Stored warning"], "handle": {"conversation": "c", "response": "r"}}');
INSERT INTO public.reports VALUES (106, 1799412538.9950902, '{"parts": [["prose", {"markdown": "Answer to: Stored?"}], ["prose", {"markdown": "Stored prose [1](source:1)"}], ["table", {"title": "Table title", "result": 0, "source": 1}], ["chart", {"title": "Chart title", "png": 0, "spec": {"mark": "bar"}, "result": 1, "source": 1}]], "sources": [{"number": 1, "title": "Source title", "sql": "SELECT 1", "excerpt": "Source excerpt", "result": 0, "url": "https://example.com/source", "handle": {"conversation": "c", "response": "r", "attachment": "a"}}], "suggestions": ["Suggested question?"], "warnings": ["Stored warning"], "handle": {"conversation": "c", "response": "r"}}');
INSERT INTO public.results VALUES (4, 0, '[[["region", "text"], ["sales", "decimal"]], [["North", "412900.50"], ["South", "388150.25"]], 2, true]');
INSERT INTO public.results VALUES (104, 0, '[[["region", "text"], ["sales", "decimal"], ["count", "integer"], ["ratio", "float"]], [["North", "412900.50", "3", null]], 1, true]');
INSERT INTO public.results VALUES (104, 1, '[[["n", "integer"]], [["1"]], 9, false]');
INSERT INTO public.results VALUES (105, 0, '[[["region", "text"], ["sales", "decimal"], ["count", "integer"], ["ratio", "float"]], [["North", "412900.50", "3", null]], 1, true]');
INSERT INTO public.results VALUES (105, 1, '[[["n", "integer"]], [["1"]], 9, false]');
INSERT INTO public.results VALUES (106, 0, '[[["region", "text"], ["sales", "decimal"], ["count", "integer"], ["ratio", "float"]], [["North", "412900.50", "3", null]], 1, true]');
INSERT INTO public.results VALUES (106, 1, '[[["n", "integer"]], [["1"]], 9, false]');
INSERT INTO public.schedules VALUES ('fff4d5ef014c5e988eb4', 'slack', 'slack:U0000000001', 4102444800, 1, '{"question":"Scheduled?","agent":"sales","place":{"chat":"slack","channel":"C0000000003","thread":"","private":false,"route":{"started":false,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"cron":"0 9 * * 1-5","zone":"UTC","rhythm":"weekdays","time":"09:00","via":null}');
INSERT INTO public.tickets VALUES ('0b44f112560ee7e6521910bd933fd8ec1f6dae6f78df37e20b0cfcff79dc8612', 'slack:U0000000001', 4102444800, '106');
INSERT INTO public.tickets VALUES ('41096fa1f0e86f7f4033a5866799b8a6cd0bc2f4164dad6f6dfd31ed7ec2ede0', 'slack:U0000000001', 4102444800, '111');
INSERT INTO public.tickets VALUES ('31722dfc52207ee1325e9820dbb6a2c60d7eec6464eae2f2c9b4788c453d596a', 'slack:U0000000001', 4102444800, '["slack:U0000000001","stored realm","gAAAAABrQNs5FJK5Rb6GhZIQpU3eN48eda-zn55i3LQ4lgPGHFisBl2tkLlj3JVT4KBPid_szOe5heY8W_cumG2U8SwmbYMLvLZcwh5j3RsJN5k2GItMkD8c7ZJhEuk53ppL_z0JKo-Y1i7Mg-fWuKl-U65nxSMW9AEjqoEf30Zc2w4Sbsri6HeqU6LutzfEMPBX3JDCoJoxFIDrFDXyRRYyUrXE1ztgFBPXzE4z-Kr-OJ5WjYxOceg="]');
INSERT INTO public.tickets VALUES ('b3378c36ed0420b0269465c8fb18617eddb09a66ef49fedde567c499cb70e57c', 'slack:U0000000001', 4102444800, '{"agent":"personal","person":"slack:U0000000001","account":"Asker (slack:U0000000001)","verifier":"vvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvv"}');
INSERT INTO public.turns VALUES (1, 'slack:message D0000000004:1799412538.775810', '0123456789abcdef', 'message', 'slack', 'slack "D0000000004" "1799412538.775810"', 'slack "D0000000004" ""', 'slack:U0000000001', 'restricted', NULL, NULL, 'done', 'answered', false, false, false, false, '4621b47259bbbd44', 1, 1799412568.7880027, 0, NULL, 1799412538.7781236, NULL, NULL, '{"kind":"message","place":{"chat":"slack","channel":"D0000000004","thread":"1799412538.775810","private":true,"route":{"started":false,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"use restricted","message":"1799412538.775810"}', '{"name":"Asker","delivery":1,"cursor":null,"posts":1}', NULL);
INSERT INTO public.turns VALUES (2, 'slack:message C0000000003:1799412538.846787', '0123456789abcdef', 'message', 'slack', 'slack "C0000000003" "1799412538.846787"', NULL, 'slack:U0000000002', NULL, NULL, NULL, 'done', 'answered', false, false, false, false, '4621b47259bbbd44', 1, 1799412568.850002, 0, NULL, 1799412538.8488688, NULL, 1799412538.8680983, '{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1799412538.846787","route":{"started":false,"external":false}},"person":{"id":"U0000000002","route":{"team":"T0HOME0000"}},"text":"help","message":"1799412538.846787"}', '{"name":"Asker","offers":[["sales","What were sales by region?"],["sales","Which products sell best?"],["restricted","What were sales by region?"],["restricted","Which products sell best?"]],"delivery":1,"cursor":null,"posts":1}', NULL);
INSERT INTO public.turns VALUES (3, 'slack:message C0000000003:1799412538.880562', '0123456789abcdef', 'message', 'slack', 'slack "C0000000003" "1799412538.880562"', NULL, 'slack:U0000000002', 'restricted', NULL, NULL, 'done', 'answered', false, false, false, false, '4621b47259bbbd44', 1, 1799412568.8839989, 0, NULL, 1799412538.8823612, NULL, 1799412538.8953557, '{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1799412538.880562","route":{"started":false,"external":false}},"person":{"id":"U0000000002","route":{"team":"T0HOME0000"}},"text":"use restricted","message":"1799412538.880562"}', '{"name":"Asker","delivery":1,"cursor":null,"posts":1}', NULL);
INSERT INTO public.turns VALUES (4, 'slack:message C0000000003:1799412538.903760', '0123456789abcdef', 'message', 'slack', 'slack "C0000000003" "1799412538.880562"', NULL, 'slack:U0000000002', 'restricted', 'slack:U0000000002', 4, 'done', 'answered', false, true, false, false, '4621b47259bbbd44', 1, 1799412568.9060066, 0, 1799412538.913007, 1799412538.9055283, 1799412538.9200077, 1799412538.934306, '{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1799412538.880562","route":{"started":true,"external":false}},"person":{"id":"U0000000002","route":{"team":"T0HOME0000"}},"text":"Unreachable?","message":"1799412538.903760"}', '{"name":"Asker","via":{"chat":"slack","channel":"C0000000003","thread":"1799412538.880562","route":{"started":true,"external":false}},"unreachable":true,"queries":["SELECT region, SUM(amount) AS sales FROM orders GROUP BY region"],"seconds":0.008388757705688477,"delivery":1,"cursor":null,"posts":1}', '{"id":"88d6edc1c8fb4a7aa72557450d79f398","latest":"67cfdee344854a12b4c7a348edf74a4f","sure":true}');
INSERT INTO public.turns VALUES (5, 'slack:message C0000000003:1799412538.942609', '0123456789abcdef', 'message', 'slack', 'slack "C0000000003" "1799412538.942609"', NULL, 'slack:U0000000001', NULL, NULL, NULL, 'waiting', NULL, false, false, false, false, NULL, 1, 4102444800, 0, NULL, 1799412538.9440484, NULL, 1799412538.9491186, '{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1799412538.942609","route":{"started":false,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Picker?","message":"1799412538.942609"}', '{"name":"Asker","parked":true,"prompt":"1799412538.950018","notice":{"lines":[{"text":"Which agent should answer?"},{"text":"","buttons":[{"label":"sales","action":"pick 5-0123456789abcdef sales"},{"label":"restricted","action":"pick 5-0123456789abcdef restricted"}]}]},"delivery":1,"cursor":null,"posts":1}', NULL);
INSERT INTO public.turns VALUES (101, 'slack:message C0000000003 1700000000.000001', '0123456789abcdef', 'message', 'slack', 'slack "C0000000003" "1700000000.000001"', NULL, 'slack:U0000000001', 'sales', NULL, NULL, 'accepted', NULL, false, false, false, false, NULL, 1, 1, 0, NULL, 1799412538.9764848, NULL, NULL, '{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000001","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Accepted?"}', '{"name":"Asker"}', NULL);
INSERT INTO public.turns VALUES (102, 'slack:message C0000000003 1700000000.000002', '0123456789abcdef', 'message', 'slack', 'slack "C0000000003" "1700000000.000002"', NULL, 'slack:U0000000001', 'sales', '', 102, 'queued', NULL, false, false, false, false, NULL, 1, 1, 0, 1799412538.9803853, 1799412538.9803853, NULL, NULL, '{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000002","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Queued?"}', '{"name":"Asker"}', NULL);
INSERT INTO public.turns VALUES (103, 'slack:message C0000000003 1700000000.000003', '0123456789abcdef', 'message', 'slack', 'slack "C0000000003" "1700000000.000003"', NULL, 'slack:U0000000001', 'sales', '', 103, 'running', NULL, false, true, false, false, 'ended process', 2, 1, 1, 1799412538.983092, 1799412538.983092, 1700000000.5, NULL, '{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000003","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Running?"}', '{"name":"Asker","run":{"conversation":null,"asked":"d2bee917f9bfafc953b7dc4f292532ec4564d33b7b00f77d2a172923c34f8d60","at":1700000000.0,"after":null,"response":null}}', NULL);
INSERT INTO public.turns VALUES (104, 'slack:message C0000000003 1700000000.000004', '0123456789abcdef', 'message', 'slack', 'slack "C0000000003" "1700000000.000004"', NULL, 'slack:U0000000001', 'sales', '', 104, 'delivering', 'answered', false, true, false, false, NULL, 1, 1, 0, 1799412538.9858305, 1799412538.9858305, NULL, NULL, '{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000004","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Delivering?"}', '{"name":"Asker","seconds":1.5,"delivery":1}', NULL);
INSERT INTO public.turns VALUES (105, 'slack:message C0000000003 1700000000.000005', '0123456789abcdef', 'message', 'slack', 'slack "C0000000003" "1700000000.000005"', NULL, 'slack:U0000000001', 'sales', '', 105, 'closing', 'answered', false, true, false, false, NULL, 1, 1, 0, 1799412538.990414, 1799412538.990414, NULL, NULL, '{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000005","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Closing?"}', '{"name":"Asker","seconds":1.5,"delivery":1,"cursor":null,"posts":1}', NULL);
INSERT INTO public.turns VALUES (106, 'slack:message C0000000003 1700000000.000006', '0123456789abcdef', 'message', 'slack', 'slack "C0000000003" "1700000000.000006"', NULL, 'slack:U0000000001', 'sales', '', 106, 'done', 'answered', false, true, false, false, NULL, 1, 1, 0, 1799412538.9923015, 1799412538.9923015, NULL, 1700000001.5, '{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000006","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Stored?"}', '{"name":"Asker","offers":[["sales","Starter question?"]],"queries":["SELECT 1"],"source_ticket":"source-key","cursor":null,"cut":[1,0]}', NULL);
INSERT INTO public.turns VALUES (107, 'slack:message C0000000003 1700000000.000007', '0123456789abcdef', 'message', 'slack', 'slack "C0000000003" "1700000000.000007"', NULL, 'slack:U0000000001', 'sales', 'slack:U0000000001', 107, 'done', 'stopped', true, false, false, true, NULL, 1, 1, 0, 1799412538.9953659, 1799412538.9953659, NULL, NULL, '{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000007","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Stopped?"}', '{"name":"Asker"}', NULL);
INSERT INTO public.turns VALUES (108, 'slack:message C0000000003 1700000000.000008', '0123456789abcdef', 'message', 'slack', 'slack "C0000000003" "1700000000.000008"', NULL, 'slack:U0000000001', NULL, NULL, NULL, 'done', 'answered', false, false, true, false, NULL, 1, 1, 0, NULL, 1799412538.9978578, NULL, NULL, '{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000008","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"new"}', '{"name":"Asker"}', NULL);
INSERT INTO public.turns VALUES (109, 'slack:message C0000000003 1700000000.000009', '0123456789abcdef', 'message', 'slack', 'slack "C0000000003" "1700000000.000009"', NULL, 'slack:U0000000001', 'personal', 'slack:U0000000001', 109, 'done', 'failed', false, false, false, false, NULL, 1, 1, 0, 1799412539.0002754, 1799412539.0002754, NULL, NULL, '{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000009","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Personal?"}', '{"name":"Asker","personal":true}', NULL);
INSERT INTO public.turns VALUES (110, 'slack:message C0000000003 1700000000.000010', '0123456789abcdef', 'message', 'slack', 'slack "C0000000003" "1700000000.000010"', NULL, 'slack:U0000000001', 'personal', NULL, NULL, 'waiting', NULL, false, false, false, false, NULL, 1, 4102444800, 0, NULL, 1799412539.0017736, NULL, NULL, '{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000010","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Waiting?"}', '{"name":"Asker","parked":true}', NULL);
INSERT INTO public.turns VALUES (111, 'slack:message C0000000003 1700000000.000011', '0123456789abcdef', 'export', 'slack', 'slack "C0000000003" "1700000000.000011"', NULL, 'slack:U0000000001', 'sales', NULL, NULL, 'done', 'answered', false, false, false, false, NULL, 1, 1, 0, NULL, 1799412539.0027785, NULL, NULL, '{"kind":"export","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000011","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"answer":106,"source":1}', '{"name":"Asker"}', NULL);
INSERT INTO public.voices VALUES ('slack "C0000000003" "1700000000.000006"', 'slack:U0000000002', 1700000002.5);
SELECT pg_catalog.setval('public.turns_id_seq', 111, true);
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
