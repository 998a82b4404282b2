-- The recordings that count. Removing a case adds a recording without arrays, which travels like
-- any other and hides itself and all earlier ones of that name.
CREATE VIEW case_removal AS
SELECT model_id, name, recorded_at
FROM recording JOIN recording_setting ON recording_id = id AND key = 'removed';

CREATE VIEW live_recording AS
SELECT * FROM recording AS r
WHERE NOT EXISTS (SELECT 1 FROM case_removal AS x
                  WHERE (x.model_id, x.name) = (r.model_id, r.name)
                    AND x.recorded_at >= r.recorded_at);
