-- The faults of the memory plan in the model's file: lifetime-overlap, and does-not-fit for a size
-- that is too small. sql/plan/ finds them with an R*Tree, which a view cannot build, so they are
-- stored. A plan writes no operand, so they have no result and no slot.
CREATE VIEW plan_hazard AS
SELECT analysis_id, kind, position, NULL AS result, NULL AS slot, tensor_id,
       tensor_id AS root_id, victim_id, reader_position, certain
FROM plan_fault;
