-- output-aliased: an output shares memory with an input, a weight or an earlier output, so the
-- caller cannot write to one, or refill it, without changing the other.
CREATE VIEW hazard_output_aliased AS
SELECT s.analysis_id, 'output-aliased' AS kind,
       s.position, s.result, NULL AS slot, s.tensor_id, s.root_id,
       s.other_id AS victim_id, NULL AS reader_position, s.certain
FROM shared_output AS s;
