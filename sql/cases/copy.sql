-- Gives recording ?1 the arrays and the samples of recording ?2.
INSERT INTO recorded_array
SELECT ?1, part, position, item, name, kind, dtype, shape, content_id
FROM recorded_array WHERE recording_id = ?2;
INSERT INTO recording_setting
SELECT ?1, key, subject, value FROM recording_setting WHERE recording_id = ?2 AND key = 'sample';
