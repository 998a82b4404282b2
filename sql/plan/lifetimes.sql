-- When each planned tensor holds its bytes, worked out from the graph alone: analysis ?1 of
-- version ?2. Steps are positions of nodes; -1 is before the run and ?3 after it. ?4 says that the
-- plan is explicit, and so covers bodies, and ?5 that its runtime owns the inputs.

-- A view is born with the tensor that it shows, and a loop's carried value when the loop begins.
CREATE TEMP TABLE life (
    id       INTEGER PRIMARY KEY,  -- as in `planned`
    born     INTEGER NOT NULL,
    block_id INTEGER NOT NULL      -- where that happens
) STRICT;

INSERT INTO life
SELECT p.id,
       iif(p.given, -1, coalesce(t.producer, (SELECT first FROM body WHERE id = t.block_id))),
       t.block_id
FROM planned AS p
CROSS JOIN tensor AS t ON t.version_id = ?2 AND t.id = p.shows;

-- One row for each step at which a tensor's bytes must be intact.
CREATE TEMP TABLE need (
    id       INTEGER NOT NULL,
    step     INTEGER NOT NULL,
    reader   INTEGER NOT NULL,  -- another step if it reads them in a loop's next round
    block_id INTEGER NOT NULL,
    PRIMARY KEY (id, step)
) STRICT, WITHOUT ROWID;

-- Unless the plan covers bodies, a read in one is a read by the node that owns it.
INSERT OR IGNORE INTO need
SELECT p.id, coalesce(s.via, o.position), coalesce(s.via, o.position), iif(?4, n.block_id, 0)
FROM operand AS o
CROSS JOIN planned AS p ON p.tensor_id = o.tensor_id
CROSS JOIN node AS n ON n.version_id = ?2 AND n.position = o.position
LEFT JOIN nesting AS s ON NOT ?4 AND (s.analysis_id, s.block_id, s.outer_id) = (?1, n.block_id, 0)
WHERE o.version_id = ?2
  AND NOT EXISTS (SELECT 1 FROM unread AS u WHERE u.position = o.position AND u.slot = o.slot);

-- A branch that the plan covers reads none of its outputs: its owner's results are views of them.
INSERT OR IGNORE INTO need
SELECT p.id, coalesce(s.via, b.last, ?3), coalesce(s.via, b.first, ?3), iif(?4, o.block_id, 0)
FROM block_output AS o
CROSS JOIN planned AS p ON p.tensor_id = o.tensor_id
LEFT JOIN nesting AS s ON NOT ?4 AND (s.analysis_id, s.block_id, s.outer_id) = (?1, o.block_id, 0)
LEFT JOIN body AS b ON b.id = o.block_id
WHERE o.version_id = ?2 AND b.condition_id IS NULL;

-- What a loop reads from before it is needed again in the next round.
INSERT OR IGNORE INTO need
SELECT n.id, b.last, n.reader, b.id
FROM need AS n
CROSS JOIN life AS l ON l.id = n.id
CROSS JOIN nesting AS s ON s.analysis_id = ?1 AND s.block_id = n.block_id
CROSS JOIN body AS b ON b.id = s.outer_id
WHERE ?4 AND b.condition_id IS NULL AND l.born < b.first;

-- Weights outlive the run. So do inputs, unless the runtime owns them or hands them to a node that
-- may write over its operands. An explicit plan says itself what is kept.
INSERT OR IGNORE INTO need
SELECT p.id, ?3, ?3, 0
FROM planned AS p
CROSS JOIN tensor AS t ON t.version_id = ?2 AND t.id = p.tensor_id
WHERE p.kept
   OR NOT ?4
      AND (t.role = 'constant'
           OR t.role = 'input' AND NOT ?5 AND NOT (SELECT owns_inputs FROM analysis WHERE id = ?1)
              AND t.id NOT IN (SELECT o.tensor_id
                               FROM planned AS q
                               CROSS JOIN tensor AS r ON r.version_id = ?2 AND r.id = q.tensor_id
                               CROSS JOIN operand AS o
                                       ON o.version_id = ?2 AND o.position = r.producer
                               WHERE q.over_operands AND o.tensor_id IS NOT NULL));

-- A result is written even if nothing reads it. A loop writes its own all the while it runs.
INSERT OR IGNORE INTO need
SELECT id, born, born, l.block_id FROM life AS l JOIN planned USING (id) WHERE shows = tensor_id;

INSERT OR IGNORE INTO need
SELECT p.id, n.last_position, n.position, n.block_id
FROM planned AS p
CROSS JOIN tensor AS t ON t.version_id = ?2 AND t.id = p.tensor_id
CROSS JOIN node AS n ON n.version_id = ?2 AND n.position = t.producer
WHERE ?4 AND p.shows = p.tensor_id AND n.last_position > n.position;

-- Each tensor is a rectangle of steps by bytes.
CREATE TEMP TABLE span (
    id    INTEGER PRIMARY KEY,
    first INTEGER NOT NULL,
    last  INTEGER NOT NULL
) STRICT;

INSERT INTO span
SELECT l.id, l.born, max(coalesce(o.until, n.step))
FROM life AS l
CROSS JOIN need AS n ON n.id = l.id
LEFT JOIN overtaken AS o ON o.position = n.step
GROUP BY l.id;

-- An R*Tree finds those that meet without comparing all pairs. It rounds outwards, so what it finds
-- is compared again exactly.
CREATE VIRTUAL TABLE temp.live USING rtree (id, first, last, low, high, first_arena, last_arena);

INSERT INTO live
SELECT id, first, last, offset, high - 1, arena, arena
FROM span
CROSS JOIN planned USING (id)
WHERE size > 0;
