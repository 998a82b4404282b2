-- When each planned tensor holds its bytes, worked out from the graph alone: analysis ?1 of
-- version ?2. Steps are positions in the main block; -1 is before the run and ?3 after it.

-- One row for each step at which a tensor's bytes must be intact.
CREATE TEMP TABLE need (
    tensor_id INTEGER NOT NULL,
    step      INTEGER NOT NULL,
    PRIMARY KEY (tensor_id, step)
) STRICT, WITHOUT ROWID;

-- A read in a body is a read by the node that owns the body.
INSERT OR IGNORE INTO need
SELECT o.tensor_id,
       coalesce((SELECT via FROM nesting
                 WHERE analysis_id = ?1 AND block_id = n.block_id AND outer_id = 0), o.position)
FROM operand AS o
CROSS JOIN node AS n ON n.version_id = ?2 AND n.position = o.position
WHERE o.version_id = ?2
  AND NOT EXISTS (SELECT 1 FROM unread AS u WHERE u.position = o.position AND u.slot = o.slot);

INSERT OR IGNORE INTO need
SELECT o.tensor_id,
       coalesce((SELECT via FROM nesting
                 WHERE analysis_id = ?1 AND block_id = o.block_id AND outer_id = 0), ?3)
FROM block_output AS o
WHERE o.version_id = ?2;

-- Weights outlive the run. So do inputs, unless the runtime owns them or hands them to a node that
-- may write over its operands.
INSERT OR IGNORE INTO need
SELECT t.id, ?3
FROM tensor AS t
WHERE t.version_id = ?2
  AND (t.role = 'constant'
       OR t.role = 'input' AND NOT (SELECT owns_inputs FROM analysis WHERE id = ?1)
          AND t.id NOT IN (SELECT o.tensor_id
                           FROM planned AS p
                           CROSS JOIN tensor AS r ON r.version_id = ?2 AND r.id = p.tensor_id
                           CROSS JOIN operand AS o ON o.version_id = ?2 AND o.position = r.producer
                           WHERE p.over_operands AND o.tensor_id IS NOT NULL));

INSERT OR IGNORE INTO need SELECT tensor_id, ?3 FROM planned WHERE folded;

-- A view is born with the tensor that it shows.
CREATE TEMP TABLE life (
    tensor_id INTEGER PRIMARY KEY,
    born      INTEGER NOT NULL
) STRICT;

INSERT INTO life
SELECT p.tensor_id,
       CASE WHEN t.role = 'result'
                 AND NOT EXISTS (SELECT 1 FROM planned WHERE tensor_id = p.shows AND folded)
            THEN t.producer ELSE -1 END
FROM planned AS p
CROSS JOIN tensor AS t ON t.version_id = ?2 AND t.id = p.shows;

-- A result is written even if nothing reads it.
INSERT OR IGNORE INTO need
SELECT tensor_id, born FROM life JOIN planned USING (tensor_id) WHERE shows = tensor_id;

-- Each tensor is a rectangle of steps by bytes. An R*Tree finds those that meet without comparing
-- all pairs. It rounds outwards, so what it finds is compared again exactly.
CREATE VIRTUAL TABLE temp.live USING rtree (tensor_id, first, last, low, high);

INSERT INTO live
SELECT p.tensor_id, l.born, max(coalesce(o.until, n.step)), p.offset, p.high - 1
FROM planned AS p
CROSS JOIN life AS l ON l.tensor_id = p.tensor_id
CROSS JOIN need AS n ON n.tensor_id = p.tensor_id
LEFT JOIN overtaken AS o ON o.position = n.step
WHERE p.size > 0
GROUP BY p.tensor_id;
