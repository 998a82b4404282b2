-- One row for each writer and kind, under each version's own target. `node` overwrites `tensor`,
-- its operand number `slot`, and so damages `victim`, which `reader` is the first to need. A
-- missing analysis, and a gap that holds hazards, each have a row of the kind 'not-checked', so
-- that the version never looks clean.
CREATE VIEW hazards AS
SELECT model, version, latest, target, kind, position, node, op, tensor, victim, reader, certain,
       slot, reader_position
FROM named_hazard
WHERE own_target
UNION ALL
SELECT model, version, latest, target, 'not-checked', NULL, NULL, NULL, NULL, NULL, NULL, 0,
       NULL, NULL
FROM unchecked
WHERE own_target AND hazards IS NOT 0;

-- The same, under every target that a version has been checked with. `analysis` tells apart
-- several definitions of one name, and is higher for a later one.
CREATE VIEW hazards_by_target AS
SELECT model, version, latest, target, kind, position, node, op, tensor, victim, reader, certain,
       slot, reader_position, analysis_id AS analysis
FROM named_hazard
UNION ALL
SELECT model, version, latest, target, 'not-checked', NULL, NULL, NULL, NULL, NULL, NULL, 0,
       NULL, NULL, analysis
FROM unchecked
WHERE hazards IS NOT 0;
