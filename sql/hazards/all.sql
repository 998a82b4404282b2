-- All kinds together. tests/verify/hazards/test_kinds.c fails if one is left out.

CREATE VIEW analysed_version AS
SELECT a.id AS analysis_id, v.id AS version_id, m.name AS model, v.number AS version, v.latest,
       t.name AS target, a.target_id = v.target_id AS own_target
FROM model AS m
JOIN version AS v ON v.model_id = m.id
JOIN analysis AS a ON a.version_id = v.id
JOIN target AS t ON t.id = a.target_id;

-- Each kind is joined to the versions by itself. SQLite pushes a condition such as `model = 'm'`
-- into the arms of a UNION ALL, but does not always push a join, and would then work out the
-- hazards of every model to answer for one.
CREATE VIEW hazard AS
SELECT * FROM analysed_version CROSS JOIN hazard_stale_read USING (analysis_id)
UNION ALL
SELECT * FROM analysed_version CROSS JOIN hazard_race USING (analysis_id)
UNION ALL
SELECT * FROM analysed_version CROSS JOIN hazard_output_overwritten USING (analysis_id)
UNION ALL
SELECT * FROM analysed_version CROSS JOIN hazard_input_overwritten USING (analysis_id)
UNION ALL
SELECT * FROM analysed_version CROSS JOIN hazard_constant_overwritten USING (analysis_id)
UNION ALL
SELECT * FROM analysed_version CROSS JOIN hazard_operand_overlap USING (analysis_id)
UNION ALL
SELECT * FROM analysed_version CROSS JOIN hazard_self_overlap USING (analysis_id)
UNION ALL
SELECT * FROM analysed_version CROSS JOIN hazard_does_not_fit USING (analysis_id)
UNION ALL
SELECT * FROM analysed_version CROSS JOIN hazard_placement_conflict USING (analysis_id)
UNION ALL
SELECT * FROM analysed_version CROSS JOIN hazard_output_aliased USING (analysis_id)
UNION ALL
SELECT * FROM analysed_version CROSS JOIN hazard_fused_away USING (analysis_id)
UNION ALL
SELECT * FROM analysed_version CROSS JOIN hazard_shared_constant USING (analysis_id)
UNION ALL
SELECT * FROM analysed_version CROSS JOIN plan_hazard USING (analysis_id);

-- The same with names for ids.
CREATE VIEW named_hazard AS
SELECT h.analysis_id, h.own_target, h.model, h.version, h.latest, h.target, h.kind, h.position,
       (SELECT name FROM node WHERE (version_id, position) = (h.version_id, h.position)) AS node,
       (SELECT op FROM node WHERE (version_id, position) = (h.version_id, h.position)) AS op,
       (SELECT name FROM tensor WHERE (version_id, id) = (h.version_id, h.tensor_id)) AS tensor,
       (SELECT name FROM tensor WHERE (version_id, id) = (h.version_id, h.victim_id)) AS victim,
       (SELECT name FROM node
        WHERE (version_id, position) = (h.version_id, h.reader_position)) AS reader,
       h.certain, h.slot, h.reader_position
FROM hazard AS h;
