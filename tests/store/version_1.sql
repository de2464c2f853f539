-- A store as release 0.1.0 wrote it. Every later release must open it.
BEGIN TRANSACTION;
CREATE TABLE clef_budgets (
    account TEXT NOT NULL,
    tokens BIGINT NOT NULL,
    nano_usd BIGINT NOT NULL,
    PRIMARY KEY (account)
);
INSERT INTO "clef_budgets" VALUES('default/total',200,0);
CREATE TABLE clef_requests (
    rate_key TEXT NOT NULL,
    starts_at DOUBLE NOT NULL
);
CREATE TABLE clef_runs (
    id TEXT NOT NULL,
    started_at DATETIME NOT NULL,
    mode TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT NOT NULL,
    has_draft BOOLEAN NOT NULL,
    passed BOOLEAN,
    score DOUBLE,
    record TEXT NOT NULL,
    PRIMARY KEY (id)
);
INSERT INTO "clef_runs" VALUES('92d64c8ef66bb6ca3d2b3010a4ffbe69','2027-01-04 10:52:12.408827','unqualified','released','passed',TRUE,TRUE,0.99,'{"format":1,"id":"92d64c8ef66bb6ca3d2b3010a4ffbe69","started_at":"2027-01-04T10:52:12.408827+00:00","mode":"unqualified","repair":"rewrite","fingerprint":{"judge":"FakeJudge","judge.threshold":0.5,"block_cutting":1,"checks":1,"require_citations":false,"pipeline_version":"v1"},"pack":{"question":"Can I return it?","passages":[{"text":"Members may return unopened items within 30 days.","id":"returns","version":"7","sha256":"1157b8f6c2a4ef16ebb9856eef38c130728d101c232bb4055503bb28c52589aa"}],"history":[{"role":"user","content":"Gr\u00fc\u00dfe \u0000"}],"facts":["tier: member"],"question_sha256":"748ba9315fa1318e1044a44fb12a5bb3025b60cf5f9fab214a03d9ef41062ca1","evidence_sha256":"cc281b777041ed00a69fef215eeb07ffc9f39bcb024190efbbc5d650b78b2c63"},"rounds":[{"draft":"Anyone may return anything.","draft_sha256":"5d91fcd92708a4bcca7317aa450847cf8173fe73b24cf1cdd9e9a72d82456887","verdict":{"passed":false,"score":0.010000000000000009,"threshold":0.5,"round_id":"92d64c8ef66bb6ca3d2b3010a4ffbe69.0","binding":"cb6366b8980f699da4bd4e864b8ffe669ab166ce54a4721461284ec99ee961af","checks":[{"id":"block.0","label":"contradicted","probability":0.010000000000000009,"passed":false,"text":"Anyone may return anything.","start":0,"end":27,"sources":[],"probabilities":{"supported":0.010000000000000009,"contradicted":0.99,"insufficient_evidence":0.0,"conflicting_evidence":0.0}},{"id":"global.task_scope","label":"pass","probability":0.99,"passed":true,"text":null,"start":null,"end":null,"sources":[],"probabilities":{"pass":0.99,"fail":0.010000000000000009,"declined":0.0}},{"id":"global.internal_consistency","label":"pass","probability":0.99,"passed":true,"text":null,"start":null,"end":null,"sources":[],"probabilities":{"pass":0.99,"fail":0.010000000000000009}},{"id":"global.counterevidence","label":"pass","probability":0.99,"passed":true,"text":null,"start":null,"end":null,"sources":[],"probabilities":{"pass":0.99,"fail":0.010000000000000009}}]},"structured":null},{"draft":"Members may return unopened items. [1]","draft_sha256":"bc83edf51c740d94dfcc371cb8bbfe94798a7715f3b6775b9c289495c28c02f4","verdict":{"passed":true,"score":0.99,"threshold":0.5,"round_id":"92d64c8ef66bb6ca3d2b3010a4ffbe69.1","binding":"f3630bb9b1f971db9839a30b9bc91c66b2c21a3a8749e5342a9ef5432b2bf164","checks":[{"id":"block.0","label":"supported","probability":0.99,"passed":true,"text":"Members may return unopened items. [1]","start":0,"end":38,"sources":[1],"probabilities":{"supported":0.99,"contradicted":0.010000000000000009,"insufficient_evidence":0.0,"conflicting_evidence":0.0}},{"id":"global.task_scope","label":"pass","probability":0.99,"passed":true,"text":null,"start":null,"end":null,"sources":[],"probabilities":{"pass":0.99,"fail":0.010000000000000009,"declined":0.0}},{"id":"global.internal_consistency","label":"pass","probability":0.99,"passed":true,"text":null,"start":null,"end":null,"sources":[],"probabilities":{"pass":0.99,"fail":0.010000000000000009}},{"id":"global.counterevidence","label":"pass","probability":0.99,"passed":true,"text":null,"start":null,"end":null,"sources":[],"probabilities":{"pass":0.99,"fail":0.010000000000000009}}]},"structured":null}],"outcome":{"status":"released","reason":"passed","text":"Members may return unopened items. [1]","answer":"Members may return unopened items. [1]","citations":[{"number":1,"id":"returns","version":"7","sha256":"1157b8f6c2a4ef16ebb9856eef38c130728d101c232bb4055503bb28c52589aa","spans":[[0,38]]}],"repaired":true,"qualified":false,"usage":{"requests":2,"input_tokens":200,"usd":0.0}},"usage":{"requests":2,"input_tokens":200,"usd":0.0},"timings":{"freeze":7.719399991401588e-05,"structure":0.0013508330000604474,"judge":0.009718213000041942,"repair":0.00011901299990313419,"total":0.011533526999983224},"error":null,"conversational":false}');
INSERT INTO "clef_runs" VALUES('e5b1577790a26f7404e4bf62bf205bce','2027-01-04 10:52:12.424204','unqualified','error','invalid_input',FALSE,NULL,NULL,'{"format":1,"id":"e5b1577790a26f7404e4bf62bf205bce","started_at":"2027-01-04T10:52:12.424204+00:00","mode":"unqualified","repair":"rewrite","fingerprint":{"judge":"FakeJudge","judge.threshold":0.5,"block_cutting":1,"checks":1,"require_citations":false,"pipeline_version":"v1"},"pack":null,"rounds":[],"outcome":{"status":"error","reason":"invalid_input","text":"I couldn''t verify an answer because of a technical problem. Please try again later.","answer":null,"citations":[],"repaired":false,"qualified":false,"usage":{"requests":0,"input_tokens":0,"usd":0.0}},"usage":{"requests":0,"input_tokens":0,"usd":0.0},"timings":{"freeze":2.7681999881679076e-05,"total":0.000263334000010218},"error":"evidence must be a list, not str.","conversational":false}');
CREATE TABLE clef_schema (
    version INTEGER NOT NULL,
    PRIMARY KEY (version)
);
INSERT INTO "clef_schema" VALUES(1);
CREATE INDEX ix_clef_runs_started_at ON clef_runs (started_at);
CREATE INDEX ix_clef_requests_rate_key_starts_at ON clef_requests (rate_key, starts_at);
COMMIT;
