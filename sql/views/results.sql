-- One row for each time that a version was verified against a case.
CREATE VIEW results AS
SELECT m.name AS model, v.number AS version, r.name AS case_name, x.runner, x.passed, x.max_error,
       x.verified_at, r.digest AS case_digest, x.override, x.verdict, x.noise_ratio,
       x.wrong_sample, x.culprit, x.doubtful
FROM result AS x
JOIN version AS v ON v.id = x.version_id
JOIN model AS m ON m.id = v.model_id
JOIN recording AS r ON r.id = x.recording_id;
