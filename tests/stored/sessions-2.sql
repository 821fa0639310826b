BEGIN TRANSACTION;
CREATE TABLE cat_attempts (
	invitation TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	session TEXT NOT NULL, 
	PRIMARY KEY (invitation, number), 
	FOREIGN KEY(invitation) REFERENCES cat_invitations (id)
);
INSERT INTO "cat_attempts" VALUES('bcdfghjkmnpq',1,'g7bz4xhs69bw');
CREATE TABLE cat_banks (
	fingerprint TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (fingerprint)
);
INSERT INTO "cat_banks" VALUES('c1f33bd315764bf80ce19b0ae2bd1bbe','{
 "format": "cat-engine/bank",
 "version": 3,
 "name": "kinds",
 "scaling": 1,
 "items": [
  {
   "id": "several",
   "section": "main",
   "a": 1.0,
   "b": -0.5,
   "c": 0.0,
   "d": 1.0,
   "stem": "Which two?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "A,C",
   "kind": "several",
   "shuffle": true
  },
  {
   "id": "number",
   "section": "main",
   "a": 1.5,
   "b": 0.0,
   "c": 0.0,
   "d": 1.0,
   "stem": "What is $3/4$?",
   "key": "0.75",
   "kind": "number",
   "tolerance": 0.01,
   "explanation": "Divide.",
   "markup": "markdown"
  },
  {
   "id": "steps",
   "section": "main",
   "a": 0.8,
   "b1": 0.5,
   "b2": -0.5,
   "stem": "Which is best?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "C",
   "score_a": 0,
   "score_b": 1,
   "score_c": 2,
   "model": "gpcm"
  },
  {
   "id": "easy",
   "section": "main",
   "a": 1.0,
   "b": -1.0,
   "c": 0.2,
   "d": 1.0,
   "stem": "Easy?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "A"
  },
  {
   "id": "pictured",
   "section": "main",
   "a": 1.0,
   "b": -1.5,
   "c": 0.0,
   "d": 1.0,
   "stem": "Is it blank?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "A",
   "picture": "data:image/svg+xml;base64,PHN2ZyB4bWxucz0iaHR0cDovL3d3dy53My5vcmcvMjAwMC9zdmciLz4=",
   "alt": "Nothing"
  },
  {
   "id": "hard",
   "section": "main",
   "a": 1.0,
   "b": 1.0,
   "c": 0.0,
   "d": 1.0,
   "stem": "Hard?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "B"
  },
  {
   "id": "graded",
   "section": "main",
   "a": 1.25,
   "b1": 0.0,
   "b2": 1.5,
   "stem": "Which is fullest?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "A",
   "score_a": 2,
   "score_b": 1,
   "score_c": 0,
   "model": "grm"
  }
 ]
}');
CREATE TABLE cat_invitations (
	id TEXT NOT NULL, 
	"plan" TEXT NOT NULL, 
	candidate TEXT NOT NULL, 
	created DOUBLE NOT NULL, 
	terms TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY("plan") REFERENCES cat_plans (id)
);
INSERT INTO "cat_invitations" VALUES('bcdfghjkmnpq','54dbc53c170682193f9f8ffd537860d8','Dropped',1777896000.0,'{"name":"Dropped","id":"","email":"d@example.org","roster":"class","group":null,"birth_date":null,"extended_time":1.0,"opens":null,"closes":null,"attempts":2}');
CREATE TABLE cat_links (
	digest TEXT NOT NULL, 
	invitation TEXT NOT NULL, 
	PRIMARY KEY (digest), 
	FOREIGN KEY(invitation) REFERENCES cat_invitations (id)
);
INSERT INTO "cat_links" VALUES('9cb4534273ea2904c5acdbf91de875c8615f4248ce1a8430b50e5b8e5bd4606d','bcdfghjkmnpq');
CREATE TABLE cat_offers (
	serial INTEGER NOT NULL, 
	"plan" TEXT NOT NULL, 
	published DOUBLE NOT NULL, 
	offered DOUBLE NOT NULL, 
	at_start BOOLEAN DEFAULT 0 NOT NULL, 
	everywhere BOOLEAN DEFAULT 0 NOT NULL, 
	retired BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (serial), 
	FOREIGN KEY("plan") REFERENCES cat_plans (id)
);
INSERT INTO "cat_offers" VALUES(1,'54dbc53c170682193f9f8ffd537860d8',1.79890367460481595996e+09,1.79890367460481595996e+09,0,1,0);
CREATE TABLE cat_outages (
	began DOUBLE NOT NULL, 
	ended DOUBLE NOT NULL
);
INSERT INTO "cat_outages" VALUES(1777895940.0,1777895970.0);
CREATE TABLE cat_plans (
	id TEXT NOT NULL, 
	fingerprint TEXT NOT NULL, 
	bank TEXT NOT NULL, 
	design TEXT NOT NULL, 
	settings TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(fingerprint) REFERENCES cat_banks (fingerprint)
);
INSERT INTO "cat_plans" VALUES('54dbc53c170682193f9f8ffd537860d8','c1f33bd315764bf80ce19b0ae2bd1bbe','kinds','design-multistage','{"version": 1, "name": "design-multistage", "sections": [], "items": [], "interleave": false, "borrow": false, "start": {"theta": null, "items": [], "priors": {}}, "selection": {"rule": "max_information"}, "exposure": {"rule": "none"}, "content": {"proportions": [], "counts": [], "required": [], "excluded": [], "enemies": [], "all_or_none": [], "sets": null, "test_seconds": null, "section_seconds": null, "method": "auto", "match_case": false}, "stopping": {"max_items": "all", "total_items": null, "min_items": 1, "max_se": null, "min_change": null, "min_information": null, "min_value": null, "rules": []}, "panels": [{"name": null, "routing": "number_right", "modules": [{"name": "1", "stage": 1, "items": ["several", "number", "steps"], "next": [], "cuts": [2.0]}, {"name": "2E", "stage": 2, "items": ["easy", "pictured"], "next": [], "cuts": []}, {"name": "2H", "stage": 2, "items": ["hard", "graded"], "next": [], "cuts": []}]}], "scoring": {"estimator": "eap", "prior_mean": 0.0, "prior_sd": 1.0, "personal_prior": false, "norms": null, "unfinished": "guessed"}, "composite": {"correlation": 0.8, "weights": {}, "cuts": []}, "scale": {"slope": null, "intercept": null, "min": null, "max": null, "step": null, "levels": null, "subscores": [], "reference_group": "", "report": null, "questionnaire": null}, "tryout": null, "timing": {"test_minutes": null, "section_minutes": null, "module_minutes": 5.0, "item_seconds": null, "allow_pause": true, "allow_skip": false}, "feedback": {"result": false, "review": false}}');
CREATE TABLE cat_probe (
	padding BLOB
);
CREATE TABLE cat_schema (
	version INTEGER NOT NULL
);
INSERT INTO "cat_schema" VALUES(2);
CREATE TABLE cat_section_sessions (
	section TEXT NOT NULL, 
	session TEXT NOT NULL, 
	PRIMARY KEY (section, session), 
	FOREIGN KEY(section) REFERENCES cat_sections (id), 
	FOREIGN KEY(session) REFERENCES cat_sessions (id)
);
CREATE TABLE cat_sections (
	id TEXT NOT NULL, 
	"plan" TEXT NOT NULL, 
	configuration TEXT NOT NULL, 
	ended BOOLEAN NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY("plan") REFERENCES cat_plans (id)
);
CREATE TABLE cat_sessions (
	serial INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	request TEXT, 
	"plan" TEXT NOT NULL, 
	candidate TEXT NOT NULL, 
	start TEXT NOT NULL, 
	started DOUBLE NOT NULL, 
	last_step INTEGER DEFAULT '-1' NOT NULL, 
	updated DOUBLE DEFAULT '0' NOT NULL, 
	answered INTEGER DEFAULT '0' NOT NULL, 
	ended BOOLEAN DEFAULT 0 NOT NULL, 
	due DOUBLE, 
	served BOOLEAN DEFAULT 0 NOT NULL, 
	change BIGINT DEFAULT '0' NOT NULL, 
	PRIMARY KEY (serial), 
	UNIQUE (id), 
	UNIQUE (request), 
	FOREIGN KEY("plan") REFERENCES cat_plans (id)
);
INSERT INTO "cat_sessions" VALUES(1,'txqh7bk47pv6',NULL,'54dbc53c170682193f9f8ffd537860d8','Multistage','{"seed":7,"examinee":0,"prior":null,"extended_time":1.0,"birth_date":null,"test_date":null,"group":null,"exclude":["easy"]}',1.7989036746392936707e+09,0,1777896040.0,0,0,NULL,0,2);
INSERT INTO "cat_sessions" VALUES(2,'g7bz4xhs69bw',NULL,'54dbc53c170682193f9f8ffd537860d8','Dropped','{"seed":7,"examinee":0,"prior":null,"extended_time":1.0,"birth_date":null,"test_date":null,"group":null,"exclude":["easy"]}',1.79890367468886327746e+09,0,1777896099.0,4,1,NULL,0,4);
CREATE TABLE cat_site (
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (name)
);
CREATE TABLE cat_state (
	notices BIGINT DEFAULT '0' NOT NULL, 
	changes BIGINT DEFAULT '0' NOT NULL, 
	beat DOUBLE
);
INSERT INTO "cat_state" VALUES(890105560824239226,4,NULL);
CREATE TABLE cat_steps (
	session INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	at DOUBLE NOT NULL, 
	answered INTEGER NOT NULL, 
	ended BOOLEAN NOT NULL, 
	events TEXT NOT NULL, 
	due DOUBLE, 
	served BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (session, position), 
	FOREIGN KEY(session) REFERENCES cat_sessions (serial)
);
INSERT INTO "cat_steps" VALUES(1,0,1777896040.0,0,0,'[{"kind":"shown","at":"2026-05-04T12:00:00Z","section":"main","item":"several","deadline":"2026-05-04T12:05:00Z","module":"1"},{"kind":"shown","at":"2026-05-04T12:00:00Z","section":"main","item":"number","deadline":"2026-05-04T12:05:00Z","module":"1"},{"kind":"shown","at":"2026-05-04T12:00:00Z","section":"main","item":"steps","deadline":"2026-05-04T12:05:00Z","module":"1"},{"kind":"marked","at":"2026-05-04T12:00:10Z","section":"main","item":"several","choice":"A,C"},{"kind":"marked","at":"2026-05-04T12:00:20Z","section":"main","item":"steps","score":1},{"kind":"flagged","at":"2026-05-04T12:00:30Z","section":"main","item":"number","on":true},{"kind":"paused","at":"2026-05-04T12:00:40Z"}]',NULL,0);
INSERT INTO "cat_steps" VALUES(2,0,1777896099.0,4,1,'[{"kind":"withdrawn","at":"2026-05-04T12:00:00Z","items":["hard"]},{"kind":"shown","at":"2026-05-04T12:00:00Z","section":"main","item":"several","deadline":"2026-05-04T12:05:00Z","module":"1"},{"kind":"shown","at":"2026-05-04T12:00:00Z","section":"main","item":"number","deadline":"2026-05-04T12:05:00Z","module":"1"},{"kind":"shown","at":"2026-05-04T12:00:00Z","section":"main","item":"steps","deadline":"2026-05-04T12:05:00Z","module":"1"},{"kind":"marked","at":"2026-05-04T12:00:10Z","section":"main","item":"several","choice":"A"},{"kind":"marked","at":"2026-05-04T12:00:10Z","section":"main","item":"number","choice":"3/4"},{"kind":"answered","at":"2026-05-04T12:00:10Z","section":"main","item":"several","choice":"A","correct":false,"theta":-0.49999997299164534,"se":0.9083509175106883},{"kind":"answered","at":"2026-05-04T12:00:10Z","section":"main","item":"number","choice":"3/4","correct":true,"theta":0.08617520146071911,"se":0.7800322566181421},{"kind":"answered","at":"2026-05-04T12:00:10Z","section":"main","item":"steps","choice":"C","correct":true,"theta":0.45903555303812027,"se":0.7085939180105925,"score":2},{"kind":"shown","at":"2026-05-04T12:00:10Z","section":"main","item":"graded","deadline":"2026-05-04T12:05:10Z","module":"1 > 2H"},{"kind":"answered","at":"2026-05-04T12:00:20Z","section":"main","item":"graded","choice":"B","correct":true,"theta":0.5178832896053791,"se":0.6216852851212025},{"kind":"closed","at":"2026-05-04T12:00:20Z","section":"main","reason":"max_items"},{"kind":"finished","at":"2026-05-04T12:00:20Z","result":{"sections":{"main":{"theta":0.5178832896053791,"se":0.6216852851212025,"interval":[-0.5046980064485904,1.5404645856593486],"items":4,"correct":4,"out_of":6,"path":[-0.49999997299164534,0.08617520146071911,0.45903555303812027,0.5178832896053791],"stop_reason":"max_items","finished":true,"at_bound":false}},"composite":{"theta":0.5178832896053791,"se":0.6216852851212025,"interval":[-0.5046980064485904,1.5404645856593486],"percent_right":66.66666666666667},"finished":true,"predicted":false}},{"kind":"rescored","at":"2026-05-04T12:01:39Z","result":{"sections":{"main":{"theta":0.8257049592211843,"se":0.6607384784147143,"interval":[-0.2611131234656552,1.9125230419080237],"items":3,"correct":4,"out_of":5,"path":[0.5301831485703588,0.8672400265932083,0.8257049592211843],"stop_reason":"max_items","finished":true,"at_bound":false}},"composite":{"theta":0.8257049592211843,"se":0.6607384784147143,"interval":[-0.2611131234656552,1.9125230419080237],"percent_right":80.0},"finished":true,"predicted":false},"bank":"c1f33bd315764bf80ce19b0ae2bd1bbe","corrections":{},"dropped":["several"]}]',NULL,0);
CREATE TABLE cat_tokens (
	digest TEXT NOT NULL, 
	scope TEXT NOT NULL, 
	session TEXT, 
	expires DOUBLE, 
	PRIMARY KEY (digest)
);
CREATE TABLE cat_withdrawals (
	item TEXT NOT NULL, 
	bank TEXT NOT NULL, 
	fingerprint TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	dropped BOOLEAN NOT NULL, 
	at DOUBLE NOT NULL, 
	PRIMARY KEY (item, bank, fingerprint), 
	FOREIGN KEY(fingerprint) REFERENCES cat_banks (fingerprint)
);
INSERT INTO "cat_withdrawals" VALUES('easy','kinds','c1f33bd315764bf80ce19b0ae2bd1bbe','leaked',0,1.79890367474014639852e+09);
CREATE INDEX ix_cat_tokens_expires ON cat_tokens (expires);
CREATE INDEX ix_cat_tokens_session ON cat_tokens (session);
CREATE INDEX ix_cat_sessions_change ON cat_sessions (change);
CREATE INDEX ix_cat_sessions_plan ON cat_sessions ("plan", serial);
CREATE INDEX ix_cat_sessions_candidate ON cat_sessions (candidate);
CREATE INDEX ix_cat_invitations_candidate ON cat_invitations (candidate);
CREATE INDEX ix_cat_links_invitation ON cat_links (invitation);
CREATE INDEX ix_cat_sessions_due ON cat_sessions (due) WHERE due IS NOT NULL;
CREATE TRIGGER cat_session_added AFTER INSERT ON cat_sessions BEGIN
            UPDATE cat_state SET changes = changes + 1;
            UPDATE cat_sessions SET updated = started, change = (SELECT changes FROM cat_state)
            WHERE serial = NEW.serial;
        END;
CREATE TRIGGER cat_step_added AFTER INSERT ON cat_steps BEGIN
            UPDATE cat_state SET changes = changes + 1;
            
    UPDATE cat_sessions SET last_step = NEW.position, updated = NEW.at, answered = NEW.answered,
        ended = NEW.ended, due = NEW.due, served = NEW.served, change = (SELECT changes FROM cat_state)
    WHERE serial = NEW.session;
        END;
COMMIT;
