-- One row for each writer and kind, under each version's own target. `node` overwrites `tensor`,
-- its operand number `slot`, and so damages `victim`, which `reader` is the first to need.
CREATE VIEW hazards AS
SELECT model, version, latest, target, kind, position, node, op, tensor, victim, reader, certain,
       slot, reader_position
FROM named_hazard
WHERE own_target;

-- The same, under every target that a version has been checked with.
CREATE VIEW hazards_by_target AS
SELECT model, version, latest, target, kind, position, node, op, tensor, victim, reader, certain,
       slot, reader_position
FROM named_hazard;
