CREATE TABLE cat_banks (
	fingerprint TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (fingerprint)
);
CREATE TABLE cat_schema (
	version INTEGER NOT NULL
);
CREATE TABLE cat_tokens (
	digest TEXT NOT NULL, 
	scope TEXT NOT NULL, 
	session TEXT, 
	expires DOUBLE PRECISION, 
	PRIMARY KEY (digest)
);
CREATE INDEX ix_cat_tokens_expires ON cat_tokens (expires);
CREATE TABLE cat_plans (
	id TEXT NOT NULL, 
	fingerprint TEXT NOT NULL, 
	bank TEXT NOT NULL, 
	design TEXT NOT NULL, 
	settings TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(fingerprint) REFERENCES cat_banks (fingerprint)
);
CREATE TABLE cat_sections (
	id TEXT NOT NULL, 
	plan TEXT NOT NULL, 
	configuration TEXT NOT NULL, 
	ended BOOLEAN NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(plan) REFERENCES cat_plans (id)
);
CREATE TABLE cat_sessions (
	serial BIGSERIAL NOT NULL, 
	id TEXT NOT NULL, 
	request TEXT, 
	plan TEXT NOT NULL, 
	candidate TEXT NOT NULL, 
	start TEXT NOT NULL, 
	started DOUBLE PRECISION NOT NULL, 
	PRIMARY KEY (serial), 
	UNIQUE (id), 
	UNIQUE (request), 
	FOREIGN KEY(plan) REFERENCES cat_plans (id)
);
CREATE INDEX ix_cat_sessions_candidate ON cat_sessions (candidate);
CREATE TABLE cat_section_sessions (
	section TEXT NOT NULL, 
	session TEXT NOT NULL, 
	PRIMARY KEY (section, session), 
	FOREIGN KEY(section) REFERENCES cat_sections (id), 
	FOREIGN KEY(session) REFERENCES cat_sessions (id)
);
CREATE TABLE cat_steps (
	session BIGINT NOT NULL, 
	position INTEGER NOT NULL, 
	at DOUBLE PRECISION NOT NULL, 
	answered INTEGER NOT NULL, 
	ended BOOLEAN NOT NULL, 
	events TEXT NOT NULL, 
	PRIMARY KEY (session, position), 
	FOREIGN KEY(session) REFERENCES cat_sessions (serial)
);
