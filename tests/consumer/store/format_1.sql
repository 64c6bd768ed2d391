-- A store file of format 1. Never change this: later versions must go on opening it.
PRAGMA journal_mode = WAL;
PRAGMA application_id = 0x64676175;
PRAGMA user_version = 1;
CREATE TABLE records (
    namespace TEXT, model TEXT, key TEXT, record BLOB NOT NULL,
    PRIMARY KEY (namespace, model, key)
);
INSERT INTO records VALUES ('driftgauge', 'fraud', 'offsets', CAST('12345678payload' AS BLOB));
