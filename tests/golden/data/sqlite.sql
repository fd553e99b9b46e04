BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE credentials (
	person TEXT NOT NULL, 
	realm TEXT NOT NULL, 
	sealed TEXT NOT NULL, 
	renewing_until DOUBLE NOT NULL, 
	PRIMARY KEY (person, realm)
);
INSERT INTO "credentials" VALUES('slack:U0000000001','stored realm','gAAAAABrQNs5FJK5Rb6GhZIQpU3eN48eda-zn55i3LQ4lgPGHFisBl2tkLlj3JVT4KBPid_szOe5heY8W_cumG2U8SwmbYMLvLZcwh5j3RsJN5k2GItMkD8c7ZJhEuk53ppL_z0JKo-Y1i7Mg-fWuKl-U65nxSMW9AEjqoEf30Zc2w4Sbsri6HeqU6LutzfEMPBX3JDCoJoxFIDrFDXyRRYyUrXE1ztgFBPXzE4z-Kr-OJ5WjYxOceg=',1700000003.5);
CREATE TABLE images (
	turn BIGINT NOT NULL, 
	position INTEGER NOT NULL, 
	body BLOB NOT NULL, 
	PRIMARY KEY (turn, position)
);
INSERT INTO "images" VALUES(104,0,X'89504E470D0A1A0A0000000D4948445200000040000000280802000000C1AC6BBE0000005949444154789CEDCF5109002014C0C0D7C94E76B2AD21FC3884C102DC66EDF375C3050D6841035AD0801634A0050D6841035AD0801634A0050D6841035AD0801634A0050D6841035AD0801634A0050D6841035AD080163C7601C1F7F4A69CD38C550000000049454E44AE426082');
INSERT INTO "images" VALUES(105,0,X'89504E470D0A1A0A0000000D4948445200000040000000280802000000C1AC6BBE0000005949444154789CEDCF5109002014C0C0D7C94E76B2AD21FC3884C102DC66EDF375C3050D6841035AD0801634A0050D6841035AD0801634A0050D6841035AD0801634A0050D6841035AD0801634A0050D6841035AD080163C7601C1F7F4A69CD38C550000000049454E44AE426082');
INSERT INTO "images" VALUES(105,1,X'89504E470D0A1A0A0000000D4948445200000040000000280802000000C1AC6BBE0000005949444154789CEDCF5109002014C0C0D7C94E76B2AD21FC3884C102DC66EDF375C3050D6841035AD0801634A0050D6841035AD0801634A0050D6841035AD0801634A0050D6841035AD0801634A0050D6841035AD080163C7601C1F7F4A69CD38C550000000049454E44AE426082');
INSERT INTO "images" VALUES(106,0,X'89504E470D0A1A0A0000000D4948445200000040000000280802000000C1AC6BBE0000005949444154789CEDCF5109002014C0C0D7C94E76B2AD21FC3884C102DC66EDF375C3050D6841035AD0801634A0050D6841035AD0801634A0050D6841035AD0801634A0050D6841035AD0801634A0050D6841035AD080163C7601C1F7F4A69CD38C550000000049454E44AE426082');
CREATE TABLE posts (
	thread TEXT NOT NULL, 
	post TEXT NOT NULL, 
	turn BIGINT NOT NULL, 
	PRIMARY KEY (thread, post)
);
INSERT INTO "posts" VALUES('slack "D0000000004" ""','1700000000.000099',106);
CREATE TABLE reports (
	turn BIGINT NOT NULL, 
	stored_at DOUBLE NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (turn)
);
INSERT INTO "reports" VALUES(4,1799412538.9304004,'{"parts": [["prose", {"markdown": "Answer to: Unreachable? [1](source:1)"}]], "sources": [{"number": 1, "title": "Sales by region", "sql": "SELECT region, SUM(amount) AS sales FROM orders GROUP BY region", "excerpt": null, "result": 0, "url": "http://127.0.0.1:36111/genie/rooms/01f1a0c4b7e21d09a3c55e6f7a8b9c0d/chats/88d6edc1c8fb4a7aa72557450d79f398?gra_focus=toolu_bdrk_011764fc518f034410b6b648", "handle": {"conversation": "88d6edc1c8fb4a7aa72557450d79f398", "response": "67cfdee344854a12b4c7a348edf74a4f", "attachment": "toolu_bdrk_011764fc518f034410b6b648"}}], "suggestions": [], "warnings": [], "handle": {"conversation": "88d6edc1c8fb4a7aa72557450d79f398", "response": "67cfdee344854a12b4c7a348edf74a4f"}}');
INSERT INTO "reports" VALUES(104,1799412538.9883981,'{"parts": [["prose", {"markdown": "Answer to: Delivering?"}], ["prose", {"markdown": "Stored prose [1](source:1)"}], ["table", {"title": "Table title", "result": 0, "source": 1}], ["chart", {"title": "Chart title", "png": 0, "spec": {"mark": "bar"}, "result": 1, "source": 1}]], "sources": [{"number": 1, "title": "Source title", "sql": "SELECT 1", "excerpt": "Source excerpt", "result": 0, "url": "https://example.com/source", "handle": {"conversation": "c", "response": "r", "attachment": "a"}}], "suggestions": ["Suggested question?"], "warnings": ["Stored warning"], "handle": {"conversation": "c", "response": "r"}}');
INSERT INTO "reports" VALUES(105,1799412538.9916592,'{"parts": [["prose", {"markdown": "Answer to: Closing?"}], ["prose", {"markdown": "Stored prose [1](source:1)"}], ["table", {"title": "Table title", "result": 0, "source": 1}], ["chart", {"title": "Chart title", "png": 0, "spec": {"mark": "bar"}, "result": 1, "source": 1}], ["chart", {"title": "Second chart", "png": 1, "spec": null, "result": null, "source": null}]], "sources": [{"number": 1, "title": "Source title", "sql": "SELECT 1", "excerpt": "Source excerpt", "result": 0, "url": "https://example.com/source", "handle": {"conversation": "c", "response": "r", "attachment": "a"}}], "suggestions": ["Suggested question?"], "warnings": ["Stored warning"], "handle": {"conversation": "c", "response": "r"}}');
INSERT INTO "reports" VALUES(106,1799412538.9950903,'{"parts": [["prose", {"markdown": "Answer to: Stored?"}], ["prose", {"markdown": "Stored prose [1](source:1)"}], ["table", {"title": "Table title", "result": 0, "source": 1}], ["chart", {"title": "Chart title", "png": 0, "spec": {"mark": "bar"}, "result": 1, "source": 1}]], "sources": [{"number": 1, "title": "Source title", "sql": "SELECT 1", "excerpt": "Source excerpt", "result": 0, "url": "https://example.com/source", "handle": {"conversation": "c", "response": "r", "attachment": "a"}}], "suggestions": ["Suggested question?"], "warnings": ["Stored warning"], "handle": {"conversation": "c", "response": "r"}}');
CREATE TABLE results (
	turn BIGINT NOT NULL, 
	position INTEGER NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (turn, position)
);
INSERT INTO "results" VALUES(4,0,'[[["region", "text"], ["sales", "decimal"]], [["North", "412900.50"], ["South", "388150.25"]], 2, true]');
INSERT INTO "results" VALUES(104,0,'[[["region", "text"], ["sales", "decimal"], ["count", "integer"], ["ratio", "float"]], [["North", "412900.50", "3", null]], 1, true]');
INSERT INTO "results" VALUES(104,1,'[[["n", "integer"]], [["1"]], 9, false]');
INSERT INTO "results" VALUES(105,0,'[[["region", "text"], ["sales", "decimal"], ["count", "integer"], ["ratio", "float"]], [["North", "412900.50", "3", null]], 1, true]');
INSERT INTO "results" VALUES(105,1,'[[["n", "integer"]], [["1"]], 9, false]');
INSERT INTO "results" VALUES(106,0,'[[["region", "text"], ["sales", "decimal"], ["count", "integer"], ["ratio", "float"]], [["North", "412900.50", "3", null]], 1, true]');
INSERT INTO "results" VALUES(106,1,'[[["n", "integer"]], [["1"]], 9, false]');
CREATE TABLE schedules (
	id TEXT NOT NULL, 
	chat TEXT NOT NULL, 
	person TEXT NOT NULL, 
	next_at DOUBLE, 
	failures INTEGER NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "schedules" VALUES('fff4d5ef014c5e988eb4','slack','slack:U0000000001',4102444800.0,1,'{"question":"Scheduled?","agent":"sales","place":{"chat":"slack","channel":"C0000000003","thread":"","private":false,"route":{"started":false,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"cron":"0 9 * * 1-5","zone":"UTC","rhythm":"weekdays","time":"09:00","via":null}');
CREATE TABLE tickets (
	"key" TEXT NOT NULL, 
	person TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "tickets" VALUES('0b44f112560ee7e6521910bd933fd8ec1f6dae6f78df37e20b0cfcff79dc8612','slack:U0000000001',4102444800.0,'106');
INSERT INTO "tickets" VALUES('41096fa1f0e86f7f4033a5866799b8a6cd0bc2f4164dad6f6dfd31ed7ec2ede0','slack:U0000000001',4102444800.0,'111');
INSERT INTO "tickets" VALUES('31722dfc52207ee1325e9820dbb6a2c60d7eec6464eae2f2c9b4788c453d596a','slack:U0000000001',4102444800.0,'["slack:U0000000001","stored realm","gAAAAABrQNs5FJK5Rb6GhZIQpU3eN48eda-zn55i3LQ4lgPGHFisBl2tkLlj3JVT4KBPid_szOe5heY8W_cumG2U8SwmbYMLvLZcwh5j3RsJN5k2GItMkD8c7ZJhEuk53ppL_z0JKo-Y1i7Mg-fWuKl-U65nxSMW9AEjqoEf30Zc2w4Sbsri6HeqU6LutzfEMPBX3JDCoJoxFIDrFDXyRRYyUrXE1ztgFBPXzE4z-Kr-OJ5WjYxOceg="]');
INSERT INTO "tickets" VALUES('b3378c36ed0420b0269465c8fb18617eddb09a66ef49fedde567c499cb70e57c','slack:U0000000001',4102444800.0,'{"agent":"personal","person":"slack:U0000000001","account":"Asker (slack:U0000000001)","verifier":"vvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvvv"}');
CREATE TABLE turns (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	"key" TEXT NOT NULL, 
	secret TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	chat TEXT NOT NULL, 
	thread TEXT NOT NULL, 
	reply_thread TEXT, 
	person TEXT NOT NULL, 
	agent TEXT, 
	identity TEXT, 
	conversation BIGINT, 
	phase TEXT NOT NULL, 
	outcome TEXT, 
	stop BOOLEAN NOT NULL, 
	begun BOOLEAN NOT NULL, 
	resets BOOLEAN NOT NULL, 
	forgotten BOOLEAN NOT NULL, 
	owner TEXT, 
	epoch INTEGER NOT NULL, 
	lease_until DOUBLE NOT NULL, 
	deaths INTEGER NOT NULL, 
	due DOUBLE, 
	created_at DOUBLE NOT NULL, 
	started_at DOUBLE, 
	spoke_at DOUBLE, 
	request TEXT NOT NULL, 
	state TEXT NOT NULL, 
	memory TEXT
);
INSERT INTO "turns" VALUES(1,'slack:message D0000000004:1799412538.775810','0123456789abcdef','message','slack','slack "D0000000004" "1799412538.775810"','slack "D0000000004" ""','slack:U0000000001','restricted',NULL,NULL,'done','answered',0,0,0,0,'4621b47259bbbd44',1,1799412568.7880027,0,NULL,1799412538.7781236,NULL,NULL,'{"kind":"message","place":{"chat":"slack","channel":"D0000000004","thread":"1799412538.775810","private":true,"route":{"started":false,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"use restricted","message":"1799412538.775810"}','{"name":"Asker","delivery":1,"cursor":null,"posts":1}',NULL);
INSERT INTO "turns" VALUES(2,'slack:message C0000000003:1799412538.846787','0123456789abcdef','message','slack','slack "C0000000003" "1799412538.846787"',NULL,'slack:U0000000002',NULL,NULL,NULL,'done','answered',0,0,0,0,'4621b47259bbbd44',1,1799412568.8500021,0,NULL,1799412538.8488689,NULL,1799412538.8680983,'{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1799412538.846787","route":{"started":false,"external":false}},"person":{"id":"U0000000002","route":{"team":"T0HOME0000"}},"text":"help","message":"1799412538.846787"}','{"name":"Asker","offers":[["sales","What were sales by region?"],["sales","Which products sell best?"],["restricted","What were sales by region?"],["restricted","Which products sell best?"]],"delivery":1,"cursor":null,"posts":1}',NULL);
INSERT INTO "turns" VALUES(3,'slack:message C0000000003:1799412538.880562','0123456789abcdef','message','slack','slack "C0000000003" "1799412538.880562"',NULL,'slack:U0000000002','restricted',NULL,NULL,'done','answered',0,0,0,0,'4621b47259bbbd44',1,1799412568.8839989,0,NULL,1799412538.8823612,NULL,1799412538.8953557,'{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1799412538.880562","route":{"started":false,"external":false}},"person":{"id":"U0000000002","route":{"team":"T0HOME0000"}},"text":"use restricted","message":"1799412538.880562"}','{"name":"Asker","delivery":1,"cursor":null,"posts":1}',NULL);
INSERT INTO "turns" VALUES(4,'slack:message C0000000003:1799412538.903760','0123456789abcdef','message','slack','slack "C0000000003" "1799412538.880562"',NULL,'slack:U0000000002','restricted','slack:U0000000002',4,'done','answered',0,1,0,0,'4621b47259bbbd44',1,1799412568.9060066,0,1799412538.913007,1799412538.9055283,1799412538.9200077,1799412538.9343059,'{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1799412538.880562","route":{"started":true,"external":false}},"person":{"id":"U0000000002","route":{"team":"T0HOME0000"}},"text":"Unreachable?","message":"1799412538.903760"}','{"name":"Asker","via":{"chat":"slack","channel":"C0000000003","thread":"1799412538.880562","route":{"started":true,"external":false}},"unreachable":true,"queries":["SELECT region, SUM(amount) AS sales FROM orders GROUP BY region"],"seconds":0.008388757705688477,"delivery":1,"cursor":null,"posts":1}','{"id":"88d6edc1c8fb4a7aa72557450d79f398","latest":"67cfdee344854a12b4c7a348edf74a4f","sure":true}');
INSERT INTO "turns" VALUES(5,'slack:message C0000000003:1799412538.942609','0123456789abcdef','message','slack','slack "C0000000003" "1799412538.942609"',NULL,'slack:U0000000001',NULL,NULL,NULL,'waiting',NULL,0,0,0,0,NULL,1,4102444800.0,0,NULL,1799412538.9440484,NULL,1799412538.9491186,'{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1799412538.942609","route":{"started":false,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Picker?","message":"1799412538.942609"}','{"name":"Asker","parked":true,"prompt":"1799412538.950018","notice":{"lines":[{"text":"Which agent should answer?"},{"text":"","buttons":[{"label":"sales","action":"pick 5-0123456789abcdef sales"},{"label":"restricted","action":"pick 5-0123456789abcdef restricted"}]}]},"delivery":1,"cursor":null,"posts":1}',NULL);
INSERT INTO "turns" VALUES(101,'slack:message C0000000003 1700000000.000001','0123456789abcdef','message','slack','slack "C0000000003" "1700000000.000001"',NULL,'slack:U0000000001','sales',NULL,NULL,'accepted',NULL,0,0,0,0,NULL,1,1.0,0,NULL,1799412538.9764848,NULL,NULL,'{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000001","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Accepted?"}','{"name":"Asker"}',NULL);
INSERT INTO "turns" VALUES(102,'slack:message C0000000003 1700000000.000002','0123456789abcdef','message','slack','slack "C0000000003" "1700000000.000002"',NULL,'slack:U0000000001','sales','',102,'queued',NULL,0,0,0,0,NULL,1,1.0,0,1799412538.9803853,1799412538.9803853,NULL,NULL,'{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000002","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Queued?"}','{"name":"Asker"}',NULL);
INSERT INTO "turns" VALUES(103,'slack:message C0000000003 1700000000.000003','0123456789abcdef','message','slack','slack "C0000000003" "1700000000.000003"',NULL,'slack:U0000000001','sales','',103,'running',NULL,0,1,0,0,'ended process',2,1.0,1,1799412538.9830921,1799412538.9830921,1700000000.5,NULL,'{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000003","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Running?"}','{"name":"Asker","run":{"conversation":null,"asked":"d2bee917f9bfafc953b7dc4f292532ec4564d33b7b00f77d2a172923c34f8d60","at":1700000000.0,"after":null,"response":null}}',NULL);
INSERT INTO "turns" VALUES(104,'slack:message C0000000003 1700000000.000004','0123456789abcdef','message','slack','slack "C0000000003" "1700000000.000004"',NULL,'slack:U0000000001','sales','',104,'delivering','answered',0,1,0,0,NULL,1,1.0,0,1799412538.9858306,1799412538.9858306,NULL,NULL,'{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000004","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Delivering?"}','{"name":"Asker","seconds":1.5,"delivery":1}',NULL);
INSERT INTO "turns" VALUES(105,'slack:message C0000000003 1700000000.000005','0123456789abcdef','message','slack','slack "C0000000003" "1700000000.000005"',NULL,'slack:U0000000001','sales','',105,'closing','answered',0,1,0,0,NULL,1,1.0,0,1799412538.9904139,1799412538.9904139,NULL,NULL,'{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000005","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Closing?"}','{"name":"Asker","seconds":1.5,"delivery":1,"cursor":null,"posts":1}',NULL);
INSERT INTO "turns" VALUES(106,'slack:message C0000000003 1700000000.000006','0123456789abcdef','message','slack','slack "C0000000003" "1700000000.000006"',NULL,'slack:U0000000001','sales','',106,'done','answered',0,1,0,0,NULL,1,1.0,0,1799412538.9923015,1799412538.9923015,NULL,1700000001.5,'{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000006","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Stored?"}','{"name":"Asker","offers":[["sales","Starter question?"]],"queries":["SELECT 1"],"source_ticket":"source-key","cursor":null,"cut":[1,0]}',NULL);
INSERT INTO "turns" VALUES(107,'slack:message C0000000003 1700000000.000007','0123456789abcdef','message','slack','slack "C0000000003" "1700000000.000007"',NULL,'slack:U0000000001','sales','slack:U0000000001',107,'done','stopped',1,0,0,1,NULL,1,1.0,0,1799412538.9953659,1799412538.9953659,NULL,NULL,'{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000007","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Stopped?"}','{"name":"Asker"}',NULL);
INSERT INTO "turns" VALUES(108,'slack:message C0000000003 1700000000.000008','0123456789abcdef','message','slack','slack "C0000000003" "1700000000.000008"',NULL,'slack:U0000000001',NULL,NULL,NULL,'done','answered',0,0,1,0,NULL,1,1.0,0,NULL,1799412538.9978578,NULL,NULL,'{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000008","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"new"}','{"name":"Asker"}',NULL);
INSERT INTO "turns" VALUES(109,'slack:message C0000000003 1700000000.000009','0123456789abcdef','message','slack','slack "C0000000003" "1700000000.000009"',NULL,'slack:U0000000001','personal','slack:U0000000001',109,'done','failed',0,0,0,0,NULL,1,1.0,0,1799412539.0002754,1799412539.0002754,NULL,NULL,'{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000009","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Personal?"}','{"name":"Asker","personal":true}',NULL);
INSERT INTO "turns" VALUES(110,'slack:message C0000000003 1700000000.000010','0123456789abcdef','message','slack','slack "C0000000003" "1700000000.000010"',NULL,'slack:U0000000001','personal',NULL,NULL,'waiting',NULL,0,0,0,0,NULL,1,4102444800.0,0,NULL,1799412539.0017736,NULL,NULL,'{"kind":"message","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000010","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Waiting?"}','{"name":"Asker","parked":true}',NULL);
INSERT INTO "turns" VALUES(111,'slack:message C0000000003 1700000000.000011','0123456789abcdef','export','slack','slack "C0000000003" "1700000000.000011"',NULL,'slack:U0000000001','sales',NULL,NULL,'done','answered',0,0,0,0,NULL,1,1.0,0,NULL,1799412539.0027785,NULL,NULL,'{"kind":"export","place":{"chat":"slack","channel":"C0000000003","thread":"1700000000.000011","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"answer":106,"source":1}','{"name":"Asker"}',NULL);
CREATE TABLE voices (
	thread TEXT NOT NULL, 
	person TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	PRIMARY KEY (thread, person)
);
INSERT INTO "voices" VALUES('slack "C0000000003" "1700000000.000006"','slack:U0000000002',1700000002.5);
CREATE INDEX reports_age ON reports (stored_at);
CREATE INDEX schedules_due ON schedules (next_at);
CREATE INDEX schedules_person ON schedules (person);
CREATE INDEX tickets_age ON tickets (expires_at);
CREATE INDEX turns_conversation ON turns (conversation, phase);
CREATE UNIQUE INDEX turns_key ON turns ("key");
CREATE INDEX turns_person ON turns (person, phase);
CREATE INDEX turns_queue ON turns (phase, agent, due, chat);
CREATE INDEX turns_reply_thread ON turns (reply_thread, id);
CREATE INDEX turns_started ON turns (agent, started_at);
CREATE INDEX turns_thread ON turns (thread, id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('turns',111);
COMMIT;
