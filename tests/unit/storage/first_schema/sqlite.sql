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
INSERT INTO "credentials" VALUES('slack:U0000000001','realm','gAAAAABrOSdjZ231b_IFWLQMrT2CmAa6QG92wnwL-Jom46y3olt8-M_TcEhW7D3hBYMcxQIug2L6C_bJgnRRDDGhkff6ESqcNWlhzYe5Q5vBAfG6FXwlowGlWkc70PxymaEONyIct5Nih3fT0I7m5hNtGETt-Q4A8OtsvBd2vSUoZGNXqub_4Ie_GNWKjwBTU2MALC5q_Wid9y29QygCC26P0w9B3qWU9RL9dUpqUR-mtM94twvVPuU=',0.0);
CREATE TABLE images (
	turn BIGINT NOT NULL, 
	position INTEGER NOT NULL, 
	body BLOB NOT NULL, 
	PRIMARY KEY (turn, position)
);
INSERT INTO "images" VALUES(1,0,X'89504E470D0A1A0A0000000D4948445200000040000000280802000000C1AC6BBE0000005949444154789CEDCF5109002014C0C0D7C94E76B2AD21FC3884C102DC66EDF375C3050D6841035AD0801634A0050D6841035AD0801634A0050D6841035AD0801634A0050D6841035AD0801634A0050D6841035AD080163C7601C1F7F4A69CD38C550000000049454E44AE426082');
CREATE TABLE posts (
	thread TEXT NOT NULL, 
	post TEXT NOT NULL, 
	turn BIGINT NOT NULL, 
	PRIMARY KEY (thread, post)
);
CREATE TABLE reports (
	turn BIGINT NOT NULL, 
	stored_at DOUBLE NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (turn)
);
INSERT INTO "reports" VALUES(1,1.79890774573123121259e+09,'{"parts": [["prose", {"markdown": "Answer to: Done: \u58f2\u4e0a? [1](source:1)"}], ["chart", {"title": "Sales by region", "png": 0, "spec": null, "result": 0, "source": 1}]], "sources": [{"number": 1, "title": "Sales by region", "sql": "SELECT region, SUM(amount) AS sales FROM orders GROUP BY region", "excerpt": null, "result": 0, "url": "http://127.0.0.1:44165/genie/rooms/01f1a0c4b7e21d09a3c55e6f7a8b9c0d/chats/1cb23db2d5534db19d81c50f16489de5?gra_focus=toolu_bdrk_017ebd6d2fdec64c73b0394b", "handle": {"conversation": "1cb23db2d5534db19d81c50f16489de5", "response": "4612788c9f0e419da448f3b581be6683", "attachment": "toolu_bdrk_017ebd6d2fdec64c73b0394b"}}], "suggestions": [], "warnings": [], "handle": {"conversation": "1cb23db2d5534db19d81c50f16489de5", "response": "4612788c9f0e419da448f3b581be6683"}}');
INSERT INTO "reports" VALUES(7,1.79890774734498953826e+09,'{"parts": [["prose", {"markdown": "Answer to: Delivering [1](source:1)"}]], "sources": [{"number": 1, "title": "Sales by region", "sql": "SELECT region, SUM(amount) AS sales FROM orders GROUP BY region", "excerpt": null, "result": 0, "url": "http://127.0.0.1:44165/genie/rooms/01f1a0c4b7e21d09a3c55e6f7a8b9c0d/chats/0de9aa52c0e1449f9d6f9a4c135b84fc?gra_focus=toolu_bdrk_01bfc102fc821241b7b4154f", "handle": {"conversation": "0de9aa52c0e1449f9d6f9a4c135b84fc", "response": "ef3b53974bd1484187385d5a3b390bca", "attachment": "toolu_bdrk_01bfc102fc821241b7b4154f"}}], "suggestions": [], "warnings": [], "handle": {"conversation": "0de9aa52c0e1449f9d6f9a4c135b84fc", "response": "ef3b53974bd1484187385d5a3b390bca"}}');
CREATE TABLE results (
	turn BIGINT NOT NULL, 
	position INTEGER NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (turn, position)
);
INSERT INTO "results" VALUES(1,0,'[[["region", "text"], ["sales", "decimal"]], [["North", "412900.50"], ["South", "388150.25"]], 2, true]');
INSERT INTO "results" VALUES(7,0,'[[["region", "text"], ["sales", "decimal"]], [["North", "412900.50"], ["South", "388150.25"]], 2, true]');
CREATE TABLE schedules (
	id TEXT NOT NULL, 
	chat TEXT NOT NULL, 
	person TEXT NOT NULL, 
	next_at DOUBLE, 
	failures INTEGER NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "schedules" VALUES('fff4d5ef014c5e988eb4','slack','slack:U0000000001',1799053200.0,0,'{"question":"Done: \u58f2\u4e0a?","agent":"sales","place":{"chat":"slack","channel":"C0000000002","thread":"","private":false,"route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"cron":"0 9 * * 1-5","zone":"UTC","rhythm":"weekdays","time":"09:00","via":null}');
CREATE TABLE tickets (
	"key" TEXT NOT NULL, 
	person TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY ("key")
);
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
INSERT INTO "turns" VALUES(1,'slack:message C0000000002:1798907745.491439','ffaabeedb9505f41','message','slack','slack "C0000000002" "1798907745.491439"',NULL,'slack:U0000000001','sales','',1,'done','answered',0,1,0,0,'bab306602de4e058',1,1.79890777551600956917e+09,0,1.79890774554900074004e+09,1.79890774550501441955e+09,1.7989077455580129623e+09,1.79890774574863171572e+09,'{"kind":"message","place":{"chat":"slack","channel":"C0000000002","thread":"1798907745.491439","route":{"started":false,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Done: \u58f2\u4e0a?","message":"1798907745.491439"}','{"name":"Asker","queries":["SELECT region, SUM(amount) AS sales FROM orders GROUP BY region"],"seconds":0.16418147087097168,"progress":"1798907745.572944","delivery":1,"cursor":null,"posts":1}','{"id":"1cb23db2d5534db19d81c50f16489de5","latest":"4612788c9f0e419da448f3b581be6683","sure":true}');
INSERT INTO "turns" VALUES(3,'slack:message C0000000002:1798907746.132695','7ffd7c036f612379','message','slack','slack "C0000000002" "1798907745.491439"',NULL,'slack:U0000000001','sales','',1,'running',NULL,0,1,0,0,NULL,2,0.0,0,1.79890774615599822994e+09,1.79890774613368320468e+09,1.79890774616098690031e+09,1.7989077461651434898e+09,'{"kind":"message","place":{"chat":"slack","channel":"C0000000002","thread":"1798907745.491439","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Running","message":"1798907746.132695"}','{"name":"Asker","run":{"conversation":"1cb23db2d5534db19d81c50f16489de5","asked":"f4ccae29e1bb0c20a124570a1b43f4347ea94bba9f84ffdfddd9c7445b126128","at":1798907746.1760736,"after":"4612788c9f0e419da448f3b581be6683","response":"a73c4402559a44e4b96392ff14df3a4c"},"progress":"1798907746.167755"}','{"id":"1cb23db2d5534db19d81c50f16489de5","latest":"a73c4402559a44e4b96392ff14df3a4c","sure":true}');
INSERT INTO "turns" VALUES(5,'slack:message C0000000002:1798907747.184150','a5c04cb60a54cd84','message','slack','slack "C0000000002" "1798907745.491439"',NULL,'slack:U0000000001','sales','',1,'queued',NULL,0,0,0,0,NULL,2,0.0,0,1798907807.20902,1.79890774718652319912e+09,NULL,1.79890774722547316551e+09,'{"kind":"message","place":{"chat":"slack","channel":"C0000000002","thread":"1798907745.491439","route":{"started":true,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Queued","message":"1798907747.184150"}','{"name":"Asker","progress":"1798907747.226211"}',NULL);
INSERT INTO "turns" VALUES(7,'slack:message C0000000019:1798907747.226878','46fa3a2dd6382b1c','message','slack','slack "C0000000019" "1798907747.226878"',NULL,'slack:U0000000001','sales','',7,'delivering','answered',0,1,0,0,NULL,2,0.0,0,1.79890786725701808928e+09,1.79890774723300385469e+09,1.79890774726800179482e+09,1.79890774727266693116e+09,'{"kind":"message","place":{"chat":"slack","channel":"C0000000019","thread":"1798907747.226878","route":{"started":false,"external":false}},"person":{"id":"U0000000001","route":{"team":"T0HOME0000"}},"text":"Delivering","message":"1798907747.226878"}','{"name":"Asker","queries":["SELECT region, SUM(amount) AS sales FROM orders GROUP BY region"],"seconds":0.07236003875732422,"progress":"1798907747.273450","delivery":1}','{"id":"0de9aa52c0e1449f9d6f9a4c135b84fc","latest":"ef3b53974bd1484187385d5a3b390bca","sure":true}');
CREATE TABLE voices (
	thread TEXT NOT NULL, 
	person TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	PRIMARY KEY (thread, person)
);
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
INSERT INTO "sqlite_sequence" VALUES('turns',8);
COMMIT;
