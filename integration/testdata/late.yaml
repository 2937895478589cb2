# Changes made while rebuilder is stopped, so that today's columns are not those of the events.
# cases_test.go describes the fields.

- name: nothing but rows
  schema: CREATE TABLE pins (id INT PRIMARY KEY); INSERT INTO pins VALUES (1), (2)
  rules: |
    - {name: pin, table: pins, key: "pin:{id}"}
  change: DELETE FROM pins WHERE id = 1
  gone: [pin:1]
  kept: [pin:2]

- name: two columns of one type change places
  schema: CREATE TABLE bikes (id INT PRIMARY KEY, dock INT); INSERT INTO bikes VALUES (1, 50), (2, 60)
  rules: |
    - {name: bike, table: bikes, key: "bike:{id}"}
  change: |
    UPDATE bikes SET dock = 51 WHERE id = 1;
    ALTER TABLE bikes MODIFY id INT AFTER dock;
    UPDATE bikes SET dock = 61 WHERE id = 2
  gone: [bike:1, bike:2]
  sweeps: [bike]

- name: one column is dropped and another added
  schema: CREATE TABLE boats (berth INT, id INT PRIMARY KEY, crew INT); INSERT INTO boats VALUES (70, 1, 5), (80, 2, 6)
  rules: |
    - {name: boat, table: boats, key: "boat:{id}", rebuild: always, columns: [crew]}
  change: |
    UPDATE boats SET crew = 15 WHERE id = 1;
    ALTER TABLE boats DROP berth, ADD sails INT;
    UPDATE boats SET crew = 16 WHERE id = 2
  holds: {"boat:1": '{"crew":15}', "boat:2": '{"crew":16}'}
  sweeps: [boat]

- name: an ENUM's labels are renumbered
  schema: CREATE TABLE jobs (id INT PRIMARY KEY, queue ENUM('slow', 'fast')); INSERT INTO jobs VALUES (1, 'slow')
  rules: |
    - {name: queue, table: jobs, key: "queue:{queue}"}
  change: DELETE FROM jobs; ALTER TABLE jobs MODIFY queue ENUM('urgent', 'fast', 'slow')
  gone: [queue:slow]
  sweeps: [queue]

- name: a table is dropped and made again
  schema: CREATE TABLE trams (id INT PRIMARY KEY, line INT); INSERT INTO trams VALUES (1, 9), (2, 9)
  rules: |
    - {name: tram, table: trams, key: "tram:{id}", rebuild: always}
  change: |
    UPDATE trams SET line = 8;
    DROP TABLE trams;
    CREATE TABLE trams (depot CHAR(1), id INT PRIMARY KEY);
    INSERT INTO trams VALUES ('n', 2)
  gone: [tram:1]
  holds: {"tram:2": '{"depot":"n","id":2}'}
  sweeps: [tram]

- name: a column is modified whose earlier definition was never seen
  schema: CREATE TABLE ports (id INT PRIMARY KEY, name VARCHAR(20)); INSERT INTO ports VALUES (1, 'Rotterdam')
  rules: |
    - {name: port, table: ports, key: "port:{id}"}
  change: SET sql_mode = ''; ALTER TABLE ports MODIFY name VARCHAR(3); ALTER TABLE ports MODIFY name VARCHAR(20)
  gone: [port:1]
  sweeps: [port]

- name: a column is put in front, so that older rows fit the first columns
  schema: CREATE TABLE vans (id INT PRIMARY KEY, bay INT); INSERT INTO vans VALUES (1, 50)
  rules: |
    - {name: van, table: vans, key: "van:{id}", columns: [bay]}
  change: UPDATE vans SET bay = 51; ALTER TABLE vans ADD fleet INT FIRST
  gone: [van:1]
  sweeps: [van]
