SELECT position, op FROM nodes WHERE op = 'Conv';
