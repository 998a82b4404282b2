-- A version as packed rows (repo/remote/packed_rows.h). After the list of its contents, each SELECT
-- packs rows of version ?1 and the next INSERT unpacks one. There ?1 is the new version, ?2 its model,
-- ?3 its number and ?4 its family, and the row starts at ?5. These columns are the remote's format.

SELECT digest, size FROM content WHERE id IN (
    SELECT content_id FROM tensor WHERE version_id = ?1
    UNION SELECT content_id FROM attribute WHERE version_id = ?1
    UNION SELECT content_id FROM piece
          WHERE source_id = (SELECT source_id FROM version WHERE id = ?1))
ORDER BY digest;

SELECT t.name, t.definition FROM version AS v JOIN target AS t ON t.id = v.target_id WHERE v.id = ?1;
INSERT OR IGNORE INTO target (name, definition) VALUES (?5, ?6);

SELECT s.digest FROM version AS v JOIN source AS s ON s.id = v.source_id WHERE v.id = ?1;
INSERT OR IGNORE INTO source (digest) VALUES (?5);

SELECT v.digest, v.made_by, v.format, v.bindings, v.created_at, s.digest, t.name, t.definition,
       v.parent_model, v.parent_number, v.parent_digest
FROM version AS v JOIN target AS t ON t.id = v.target_id LEFT JOIN source AS s ON s.id = v.source_id
WHERE v.id = ?1;
INSERT INTO version (model_id, number, family, digest, made_by, format, bindings, created_at,
                     source_id, target_id, parent_model, parent_number, parent_digest)
VALUES (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, (SELECT id FROM source WHERE digest = ?10),
        (SELECT id FROM target WHERE name = ?11 AND definition = ?12), ?13,
        -- The parent may have another number here, or only be reserved one so far.
        coalesce((SELECT number
                  FROM (SELECT name, number, digest FROM version JOIN model ON model.id = model_id
                        UNION ALL SELECT name, number, digest FROM removed_version)
                  WHERE name = ?13 AND digest = ?15 AND (number <> ?3 OR ?6 = 'extract')
                  ORDER BY number = ?14 DESC, number < ?3 DESC, number DESC LIMIT 1), ?14), ?15)
RETURNING id;

SELECT ordinal, path FROM source_file
WHERE source_id = (SELECT source_id FROM version WHERE id = ?1) ORDER BY ordinal;
INSERT OR IGNORE INTO source_file (source_id, ordinal, path)
SELECT source_id, ?5, ?6 FROM version WHERE id = ?1;

SELECT p.file, p.ordinal, c.digest, p.skip FROM piece AS p JOIN content AS c ON c.id = p.content_id
WHERE p.source_id = (SELECT source_id FROM version WHERE id = ?1) ORDER BY p.file, p.ordinal;
INSERT OR IGNORE INTO piece (source_id, file, ordinal, content_id, skip)
SELECT source_id, ?5, ?6, (SELECT id FROM content WHERE digest = ?7), ?8 FROM version WHERE id = ?1;

SELECT id, name, owner, span_offset, span_size FROM block WHERE version_id = ?1 ORDER BY id;
INSERT INTO block (version_id, id, name, owner, span_offset, span_size)
VALUES (?1, ?5, ?6, ?7, ?8, ?9);

SELECT position, last_position, block_id, name, op, domain, opset, input_count, output_count, added,
       span_offset, span_size
FROM node WHERE version_id = ?1 ORDER BY position;
INSERT INTO node (version_id, position, last_position, block_id, name, op, domain, opset,
                  input_count, output_count, added, span_offset, span_size)
VALUES (?1, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16);

SELECT t.id, block_id, name, role, producer, slot, dtype, shape, bytes, declared, c.digest,
       replaceable, origin, span_offset, span_size
FROM tensor AS t LEFT JOIN content AS c ON c.id = t.content_id WHERE version_id = ?1 ORDER BY t.id;
INSERT INTO tensor (version_id, id, block_id, name, role, producer, slot, dtype, shape, bytes,
                    declared, content_id, replaceable, origin, span_offset, span_size)
VALUES (?1, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, (SELECT id FROM content WHERE digest = ?15),
        ?16, ?17, ?18, ?19);

SELECT position, slot, tensor_id FROM operand WHERE version_id = ?1 ORDER BY position, slot;
INSERT INTO operand (version_id, position, slot, tensor_id) VALUES (?1, ?5, ?6, ?7);

SELECT block_id, slot, tensor_id FROM block_output WHERE version_id = ?1 ORDER BY block_id, slot;
INSERT INTO block_output (version_id, block_id, slot, tensor_id) VALUES (?1, ?5, ?6, ?7);

SELECT position, ordinal, name, type, value, exact, c.digest, block_id
FROM attribute AS a LEFT JOIN content AS c ON c.id = a.content_id
WHERE version_id = ?1 ORDER BY position, ordinal;
INSERT INTO attribute (version_id, position, ordinal, name, type, value, exact, content_id, block_id)
VALUES (?1, ?5, ?6, ?7, ?8, ?9, ?10, (SELECT id FROM content WHERE digest = ?11), ?12);
