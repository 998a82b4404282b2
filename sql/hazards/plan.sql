-- The faults of the memory plan in the model's file: lifetime-overlap, and does-not-fit for a size
-- that is too small. sql/plan/ finds them with an R*Tree, which a view cannot build, so they are
-- stored. A plan writes no operand, so they have no slot.
CREATE VIEW plan_hazard AS
SELECT analysis_id, kind, position, NULL AS slot, tensor_id, victim_id, reader_position, certain
FROM plan_fault;
