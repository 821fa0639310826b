BEGIN TRANSACTION;
CREATE TABLE cat_banks (
	fingerprint TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (fingerprint)
);
INSERT INTO "cat_banks" VALUES('4219fba134d63e87fdf1cecf2b2b2745','{
 "format": "cat-engine/bank",
 "version": 1,
 "name": "bank",
 "scaling": 1,
 "items": [
  {
   "id": "v0",
   "section": "verbal",
   "content": "WK",
   "a": 1.0,
   "b": -1.0,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 0, \u201cverbal\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "A",
   "seconds": 30.0
  },
  {
   "id": "v1",
   "section": "verbal",
   "content": "PC",
   "a": 1.25,
   "b": -0.5,
   "c": 0.2,
   "d": 0.98,
   "stem": "Question 1, \u201cverbal\u201d?",
   "passage": "Two\nlines.",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "B",
   "seconds": 30.0
  },
  {
   "id": "v2",
   "section": "verbal",
   "content": "WK",
   "a": 1.5,
   "b": 0.0,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 2, \u201cverbal\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "C",
   "seconds": 30.0
  },
  {
   "id": "v3",
   "section": "verbal",
   "content": "PC",
   "a": 1.75,
   "b": 0.5,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 3, \u201cverbal\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "A",
   "seconds": 30.0
  },
  {
   "id": "v4",
   "section": "verbal",
   "content": "WK",
   "a": 2.0,
   "b": 1.0,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 4, \u201cverbal\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "B",
   "seconds": 30.0
  },
  {
   "id": "m0",
   "section": "math",
   "content": "AR",
   "a": 1.0,
   "b": -1.0,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 0, \u201cmath\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "A",
   "seconds": 30.0,
   "enemy_group": "pair"
  },
  {
   "id": "m1",
   "section": "math",
   "content": "MK",
   "a": 1.25,
   "b": -0.5,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 1, \u201cmath\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "B",
   "seconds": 30.0
  },
  {
   "id": "m2",
   "section": "math",
   "content": "AR",
   "a": 1.5,
   "b": 0.0,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 2, \u201cmath\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "C",
   "seconds": 30.0
  },
  {
   "id": "m3",
   "section": "math",
   "content": "MK",
   "a": 1.75,
   "b": 0.5,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 3, \u201cmath\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "A",
   "seconds": 30.0
  },
  {
   "id": "m4",
   "section": "math",
   "content": "AR",
   "a": 2.0,
   "b": 1.0,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 4, \u201cmath\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "B",
   "seconds": 30.0,
   "enemy_group": "pair"
  },
  {
   "id": "pilot",
   "section": "verbal",
   "content": "WK",
   "stem": "New?",
   "option_a": "yes",
   "option_b": "no",
   "key": "A",
   "source": "tryout"
  }
 ]
}');
INSERT INTO "cat_banks" VALUES('84ecb40664724e4d23e6ffb4a2f9e729','{
 "format": "cat-engine/bank",
 "version": 1,
 "name": "bank",
 "scaling": 1,
 "items": [
  {
   "id": "v0",
   "section": "verbal",
   "content": "WK",
   "a": 1.0,
   "b": -1.0,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 0, \u201cverbal\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "A",
   "seconds": 30.0
  },
  {
   "id": "v1",
   "section": "verbal",
   "content": "PC",
   "a": 1.25,
   "b": -0.5,
   "c": 0.2,
   "d": 0.98,
   "stem": "Question 1, \u201cverbal\u201d?",
   "passage": "Two\nlines.",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "B",
   "seconds": 30.0
  },
  {
   "id": "v2",
   "section": "verbal",
   "content": "WK",
   "a": 1.5,
   "b": 0.0,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 2, \u201cverbal\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "C",
   "seconds": 30.0
  },
  {
   "id": "v3",
   "section": "verbal",
   "content": "PC",
   "a": 1.75,
   "b": 0.5,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 3, \u201cverbal\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "B",
   "seconds": 30.0
  },
  {
   "id": "v4",
   "section": "verbal",
   "content": "WK",
   "a": 2.0,
   "b": 1.0,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 4, \u201cverbal\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "B",
   "seconds": 30.0
  },
  {
   "id": "m0",
   "section": "math",
   "content": "AR",
   "a": 1.0,
   "b": -1.0,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 0, \u201cmath\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "A",
   "seconds": 30.0,
   "enemy_group": "pair"
  },
  {
   "id": "m1",
   "section": "math",
   "content": "MK",
   "a": 1.25,
   "b": -0.5,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 1, \u201cmath\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "B",
   "seconds": 30.0
  },
  {
   "id": "m2",
   "section": "math",
   "content": "AR",
   "a": 1.5,
   "b": 0.0,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 2, \u201cmath\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "C",
   "seconds": 30.0
  },
  {
   "id": "m3",
   "section": "math",
   "content": "MK",
   "a": 1.75,
   "b": 0.5,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 3, \u201cmath\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "A",
   "seconds": 30.0
  },
  {
   "id": "m4",
   "section": "math",
   "content": "AR",
   "a": 2.0,
   "b": 1.0,
   "c": 0.2,
   "d": 1.0,
   "stem": "Question 4, \u201cmath\u201d?",
   "option_a": "yes",
   "option_b": "no",
   "option_c": "\u00e9",
   "key": "B",
   "seconds": 30.0,
   "enemy_group": "pair"
  },
  {
   "id": "pilot",
   "section": "verbal",
   "content": "WK",
   "stem": "New?",
   "option_a": "yes",
   "option_b": "no",
   "key": "A",
   "source": "tryout"
  }
 ]
}');
CREATE TABLE cat_plans (
	id TEXT NOT NULL, 
	fingerprint TEXT NOT NULL, 
	bank TEXT NOT NULL, 
	design TEXT NOT NULL, 
	settings TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(fingerprint) REFERENCES cat_banks (fingerprint)
);
INSERT INTO "cat_plans" VALUES('6f681bf3709ab8910d974f8acdcdbdb0','4219fba134d63e87fdf1cecf2b2b2745','bank','design','{"version": 1, "name": "design", "sections": [], "items": [], "interleave": false, "borrow": false, "start": {"theta": null, "items": []}, "selection": {"rule": "max_information"}, "exposure": {"rule": "randomesque", "best": 2}, "content": {"proportions": [{"shares": {"WK": 0.67, "PC": 0.33, "AR": 0.5, "MK": 0.5}, "by": "content", "section": null}], "counts": [], "required": [], "excluded": [], "enemies": [], "all_or_none": [], "sets": null, "test_seconds": null, "section_seconds": null, "method": "auto"}, "stopping": {"max_items": 3, "total_items": null, "min_items": 1, "max_se": null, "min_change": null, "min_information": null, "rules": []}, "scoring": {"estimator": "eap", "prior_mean": 0.0, "prior_sd": 1.25, "personal_prior": false, "norms": null}, "composite": {"correlation": 0.8, "weights": {}, "cuts": [31.0, 50.0]}, "tryout": {"count": 1, "positions": []}, "timing": {"test_minutes": null, "section_minutes": {"verbal": 10.0, "math": 20.0}, "item_seconds": null, "allow_pause": true, "allow_skip": true}}');
CREATE TABLE cat_schema (
	version INTEGER NOT NULL
);
INSERT INTO "cat_schema" VALUES(1);
CREATE TABLE cat_section_sessions (
	section TEXT NOT NULL, 
	session TEXT NOT NULL, 
	PRIMARY KEY (section, session), 
	FOREIGN KEY(section) REFERENCES cat_sections (id), 
	FOREIGN KEY(session) REFERENCES cat_sessions (id)
);
INSERT INTO "cat_section_sessions" VALUES('bnbdkzj2nmhp','fz6sxbrq4dpz');
CREATE TABLE cat_sections (
	id TEXT NOT NULL, 
	"plan" TEXT NOT NULL, 
	configuration TEXT NOT NULL, 
	ended BOOLEAN NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY("plan") REFERENCES cat_plans (id)
);
INSERT INTO "cat_sections" VALUES('bnbdkzj2nmhp','6f681bf3709ab8910d974f8acdcdbdb0','{"sectionConfiguration": "e30="}',0);
CREATE TABLE cat_sessions (
	serial INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	request TEXT, 
	"plan" TEXT NOT NULL, 
	candidate TEXT NOT NULL, 
	start TEXT NOT NULL, 
	started DOUBLE NOT NULL, 
	PRIMARY KEY (serial), 
	UNIQUE (id), 
	UNIQUE (request), 
	FOREIGN KEY("plan") REFERENCES cat_plans (id)
);
INSERT INTO "cat_sessions" VALUES(1,'xgpvm8bvrnzw','7804f7a79a9eee323b6e89d3f8287c7d36076f4d76291646295f435b0dec736e','6f681bf3709ab8910d974f8acdcdbdb0','Finished','{"seed":7,"examinee":0,"prior":null,"extended_time":1.5,"birth_date":null}',1777896000.0);
INSERT INTO "cat_sessions" VALUES(2,'mhjbqrcf5q29','177adf8a74b71bf9a4c7efe29fb565a08d563a36ee7e0dc20188776350ef0010','6f681bf3709ab8910d974f8acdcdbdb0','Rescored','{"seed":7,"examinee":0,"prior":null,"extended_time":1.5,"birth_date":null}',1777896000.0);
INSERT INTO "cat_sessions" VALUES(3,'fz6sxbrq4dpz','f6b50e8b01c705d37572ea79a880425f2b2acae77b7624f00667353f95b6fefa','6f681bf3709ab8910d974f8acdcdbdb0','Mid-test','{"seed":7,"examinee":0,"prior":null,"extended_time":1.5,"birth_date":null}',1777896000.0);
CREATE TABLE cat_steps (
	session INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	at DOUBLE NOT NULL, 
	answered INTEGER NOT NULL, 
	ended BOOLEAN NOT NULL, 
	events TEXT NOT NULL, 
	PRIMARY KEY (session, position), 
	FOREIGN KEY(session) REFERENCES cat_sessions (serial)
);
INSERT INTO "cat_steps" VALUES(1,0,1777896000.0,0,0,'[{"kind":"shown","at":"2026-05-04T12:00:00Z","section":"verbal","item":"v3","deadline":"2026-05-04T12:15:00Z"}]');
INSERT INTO "cat_steps" VALUES(1,1,1777896020.0,1,0,'[{"kind":"answered","at":"2026-05-04T12:00:20Z","section":"verbal","item":"v3","choice":"B","correct":false,"theta":-0.5972381895408034,"se":1.0077782915905118}]');
INSERT INTO "cat_steps" VALUES(1,2,1777896020.0,1,0,'[{"kind":"shown","at":"2026-05-04T12:00:20Z","section":"verbal","item":"v2","deadline":"2026-05-04T12:15:00Z"}]');
INSERT INTO "cat_steps" VALUES(1,3,1777896040.0,2,0,'[{"kind":"answered","at":"2026-05-04T12:00:40Z","section":"verbal","item":"v2","choice":"C","correct":true,"theta":-0.19603357650339603,"se":0.9511384451761842}]');
INSERT INTO "cat_steps" VALUES(1,4,1777896040.0,2,0,'[{"kind":"shown","at":"2026-05-04T12:00:40Z","section":"verbal","item":"v0","deadline":"2026-05-04T12:15:00Z"}]');
INSERT INTO "cat_steps" VALUES(1,5,1777896060.0,3,0,'[{"kind":"answered","at":"2026-05-04T12:01:00Z","section":"verbal","item":"v0","choice":"A","correct":true,"theta":-0.005353418178856373,"se":0.8754957374185324},{"kind":"closed","at":"2026-05-04T12:01:00Z","section":"verbal","reason":"max_items"}]');
INSERT INTO "cat_steps" VALUES(1,7,1777896060.0,3,0,'[{"kind":"shown","at":"2026-05-04T12:01:00Z","section":"verbal","item":"pilot","deadline":"2026-05-04T12:15:00Z"}]');
INSERT INTO "cat_steps" VALUES(1,8,1777896080.0,4,0,'[{"kind":"answered","at":"2026-05-04T12:01:20Z","section":"verbal","item":"pilot","choice":"B","correct":false}]');
INSERT INTO "cat_steps" VALUES(1,9,1777896080.0,4,0,'[{"kind":"shown","at":"2026-05-04T12:01:20Z","section":"math","item":"m3","deadline":"2026-05-04T12:31:20Z"}]');
INSERT INTO "cat_steps" VALUES(1,10,1777896100.0,5,0,'[{"kind":"omitted","at":"2026-05-04T12:01:40Z","section":"math","item":"m3","correct":false,"theta":-0.5972381895408034,"se":1.0077782915905118}]');
INSERT INTO "cat_steps" VALUES(1,11,1777896100.0,5,0,'[{"kind":"shown","at":"2026-05-04T12:01:40Z","section":"math","item":"m2","deadline":"2026-05-04T12:31:20Z"}]');
INSERT INTO "cat_steps" VALUES(1,12,1777896120.0,6,0,'[{"kind":"answered","at":"2026-05-04T12:02:00Z","section":"math","item":"m2","choice":"C","correct":true,"theta":-0.19603357650339603,"se":0.9511384451761842}]');
INSERT INTO "cat_steps" VALUES(1,13,1777896120.0,6,0,'[{"kind":"shown","at":"2026-05-04T12:02:00Z","section":"math","item":"m0","deadline":"2026-05-04T12:31:20Z"}]');
INSERT INTO "cat_steps" VALUES(1,14,1777896140.0,7,1,'[{"kind":"answered","at":"2026-05-04T12:02:20Z","section":"math","item":"m0","choice":"B","correct":false,"theta":-0.7194777680560946,"se":0.9540234263986349},{"kind":"closed","at":"2026-05-04T12:02:20Z","section":"math","reason":"max_items"},{"kind":"finished","at":"2026-05-04T12:02:20Z","result":{"sections":{"verbal":{"theta":-0.005353418178856373,"se":0.8754957374185324,"interval":[-1.4454157572522826,1.4347089208945698],"percentile":49.78643053449656,"percentile_interval":[7.417057001272342,92.43149694798288],"reference_group":"","items":3,"correct":2,"path":[-0.5972381895408034,-0.19603357650339603,-0.005353418178856373],"stop_reason":"max_items","finished":true,"at_bound":false},"math":{"theta":-0.7194777680560946,"se":0.9540234263986349,"interval":[-2.2887066611645595,0.8497511250523702],"percentile":23.592329776319694,"percentile_interval":[1.1048200869456393,80.22682660858639],"reference_group":"","items":3,"correct":1,"path":[-0.5972381895408034,-0.19603357650339603,-0.7194777680560946],"stop_reason":"max_items","finished":true,"at_bound":false}},"composite":{"theta":-0.4234972922131419,"se":0.752150964923203,"interval":[-1.6606755348821214,0.8136809504558375],"percentile":32.76522373306937,"percentile_interval":[4.001554444006167,80.44695576390775],"reference_group":"","category":"IIIB","cut_chances":{"31.0":0.5584772024303675,"50.0":0.29678521770983934}},"finished":true,"predicted":false}}]');
INSERT INTO "cat_steps" VALUES(2,0,1777896000.0,0,0,'[{"kind":"shown","at":"2026-05-04T12:00:00Z","section":"verbal","item":"v3","deadline":"2026-05-04T12:15:00Z"}]');
INSERT INTO "cat_steps" VALUES(2,1,1777896020.0,1,0,'[{"kind":"answered","at":"2026-05-04T12:00:20Z","section":"verbal","item":"v3","choice":"B","correct":false,"theta":-0.5972381895408034,"se":1.0077782915905118}]');
INSERT INTO "cat_steps" VALUES(2,2,1777896020.0,1,0,'[{"kind":"shown","at":"2026-05-04T12:00:20Z","section":"verbal","item":"v2","deadline":"2026-05-04T12:15:00Z"}]');
INSERT INTO "cat_steps" VALUES(2,3,1777896040.0,2,0,'[{"kind":"answered","at":"2026-05-04T12:00:40Z","section":"verbal","item":"v2","choice":"C","correct":true,"theta":-0.19603357650339603,"se":0.9511384451761842}]');
INSERT INTO "cat_steps" VALUES(2,4,1777896040.0,2,0,'[{"kind":"shown","at":"2026-05-04T12:00:40Z","section":"verbal","item":"v0","deadline":"2026-05-04T12:15:00Z"}]');
INSERT INTO "cat_steps" VALUES(2,5,1777896060.0,3,0,'[{"kind":"answered","at":"2026-05-04T12:01:00Z","section":"verbal","item":"v0","choice":"A","correct":true,"theta":-0.005353418178856373,"se":0.8754957374185324},{"kind":"closed","at":"2026-05-04T12:01:00Z","section":"verbal","reason":"max_items"}]');
INSERT INTO "cat_steps" VALUES(2,7,1777896060.0,3,0,'[{"kind":"shown","at":"2026-05-04T12:01:00Z","section":"verbal","item":"pilot","deadline":"2026-05-04T12:15:00Z"}]');
INSERT INTO "cat_steps" VALUES(2,8,1777896080.0,4,0,'[{"kind":"answered","at":"2026-05-04T12:01:20Z","section":"verbal","item":"pilot","choice":"B","correct":false}]');
INSERT INTO "cat_steps" VALUES(2,9,1777896080.0,4,0,'[{"kind":"shown","at":"2026-05-04T12:01:20Z","section":"math","item":"m3","deadline":"2026-05-04T12:31:20Z"}]');
INSERT INTO "cat_steps" VALUES(2,10,1777896100.0,5,0,'[{"kind":"omitted","at":"2026-05-04T12:01:40Z","section":"math","item":"m3","correct":false,"theta":-0.5972381895408034,"se":1.0077782915905118}]');
INSERT INTO "cat_steps" VALUES(2,11,1777896100.0,5,0,'[{"kind":"shown","at":"2026-05-04T12:01:40Z","section":"math","item":"m2","deadline":"2026-05-04T12:31:20Z"}]');
INSERT INTO "cat_steps" VALUES(2,12,1777896120.0,6,0,'[{"kind":"answered","at":"2026-05-04T12:02:00Z","section":"math","item":"m2","choice":"C","correct":true,"theta":-0.19603357650339603,"se":0.9511384451761842}]');
INSERT INTO "cat_steps" VALUES(2,13,1777896120.0,6,0,'[{"kind":"shown","at":"2026-05-04T12:02:00Z","section":"math","item":"m0","deadline":"2026-05-04T12:31:20Z"}]');
INSERT INTO "cat_steps" VALUES(2,14,1777896140.0,7,1,'[{"kind":"answered","at":"2026-05-04T12:02:20Z","section":"math","item":"m0","choice":"B","correct":false,"theta":-0.7194777680560946,"se":0.9540234263986349},{"kind":"closed","at":"2026-05-04T12:02:20Z","section":"math","reason":"max_items"},{"kind":"finished","at":"2026-05-04T12:02:20Z","result":{"sections":{"verbal":{"theta":-0.005353418178856373,"se":0.8754957374185324,"interval":[-1.4454157572522826,1.4347089208945698],"percentile":49.78643053449656,"percentile_interval":[7.417057001272342,92.43149694798288],"reference_group":"","items":3,"correct":2,"path":[-0.5972381895408034,-0.19603357650339603,-0.005353418178856373],"stop_reason":"max_items","finished":true,"at_bound":false},"math":{"theta":-0.7194777680560946,"se":0.9540234263986349,"interval":[-2.2887066611645595,0.8497511250523702],"percentile":23.592329776319694,"percentile_interval":[1.1048200869456393,80.22682660858639],"reference_group":"","items":3,"correct":1,"path":[-0.5972381895408034,-0.19603357650339603,-0.7194777680560946],"stop_reason":"max_items","finished":true,"at_bound":false}},"composite":{"theta":-0.4234972922131419,"se":0.752150964923203,"interval":[-1.6606755348821214,0.8136809504558375],"percentile":32.76522373306937,"percentile_interval":[4.001554444006167,80.44695576390775],"reference_group":"","category":"IIIB","cut_chances":{"31.0":0.5584772024303675,"50.0":0.29678521770983934}},"finished":true,"predicted":false}}]');
INSERT INTO "cat_steps" VALUES(3,0,1777896000.0,0,0,'[{"kind":"shown","at":"2026-05-04T12:00:00Z","section":"verbal","item":"v3","deadline":"2026-05-04T12:15:00Z"}]');
INSERT INTO "cat_steps" VALUES(3,1,1777896020.0,1,0,'[{"kind":"answered","at":"2026-05-04T12:00:20Z","section":"verbal","item":"v3","choice":"B","correct":false,"theta":-0.5972381895408034,"se":1.0077782915905118}]');
INSERT INTO "cat_steps" VALUES(3,2,1777896020.0,1,0,'[{"kind":"shown","at":"2026-05-04T12:00:20Z","section":"verbal","item":"v2","deadline":"2026-05-04T12:15:00Z"}]');
INSERT INTO "cat_steps" VALUES(3,3,1777896040.0,2,0,'[{"kind":"answered","at":"2026-05-04T12:00:40Z","section":"verbal","item":"v2","choice":"C","correct":true,"theta":-0.19603357650339603,"se":0.9511384451761842}]');
INSERT INTO "cat_steps" VALUES(3,4,1777896040.0,2,0,'[{"kind":"shown","at":"2026-05-04T12:00:40Z","section":"verbal","item":"v0","deadline":"2026-05-04T12:15:00Z"}]');
INSERT INTO "cat_steps" VALUES(3,5,1777896040.0,2,0,'[{"kind":"marked","at":"2026-05-04T12:00:40Z","section":"verbal","item":"v0","choice":"A"}]');
INSERT INTO "cat_steps" VALUES(3,6,1777896045.0,2,0,'[{"kind":"paused","at":"2026-05-04T12:00:45Z"}]');
INSERT INTO "cat_steps" VALUES(2,17,1777982400.0,7,1,'[{"kind":"rescored","at":"2026-05-05T12:00:00Z","result":{"sections":{"verbal":{"theta":1.0698783611878753,"se":0.9769457848742604,"interval":[-0.5370544563975039,2.6768111787732547],"percentile":85.7662967839323,"percentile_interval":[29.561499939605973,99.6283674514776],"reference_group":"","items":3,"correct":3,"path":[0.5938940364867449,0.9475062852725387,1.0698783611878753],"stop_reason":"max_items","finished":true,"at_bound":false},"math":{"theta":-0.7194777680560946,"se":0.9540234263986349,"interval":[-2.2887066611645595,0.8497511250523702],"percentile":23.592329776319694,"percentile_interval":[1.1048200869456393,80.22682660858639],"reference_group":"","items":3,"correct":1,"path":[-0.5972381895408034,-0.19603357650339603,-0.7194777680560946],"stop_reason":"max_items","finished":true,"at_bound":false}},"composite":{"theta":0.18150619603693485,"se":0.7553337700664997,"interval":[-1.060907295215876,1.4239196872897457],"percentile":57.586424956704384,"percentile_interval":[13.172062191173078,93.3314865443513],"reference_group":"","category":"IIIA","cut_chances":{"31.0":0.8226855685934424,"50.0":0.624144222587347}},"finished":true,"predicted":false},"bank":"84ecb40664724e4d23e6ffb4a2f9e729","corrections":{"v3":true}}]');
CREATE TABLE cat_tokens (
	digest TEXT NOT NULL, 
	scope TEXT NOT NULL, 
	session TEXT, 
	expires DOUBLE, 
	PRIMARY KEY (digest)
);
INSERT INTO "cat_tokens" VALUES('d6a56a70aad139fd9700905c897a6b58a80de15453e98718dbd2d4546f62149e','credential',NULL,NULL);
INSERT INTO "cat_tokens" VALUES('01bd71c9c77b85845a647a1b179a3b2f2a6317ea8dcd1d04aab3ed9b6cd1c3ff','candidate','fz6sxbrq4dpz',NULL);
CREATE INDEX ix_cat_tokens_expires ON cat_tokens (expires);
CREATE INDEX ix_cat_sessions_candidate ON cat_sessions (candidate);
COMMIT;
