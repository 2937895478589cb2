# Groups of rows, joins and prefixes. cases_test.go describes the fields.

- name: rows move between groups, and a group empties
  schema: |
    CREATE TABLE laps (id INT PRIMARY KEY, race INT, driver VARCHAR(9), seconds DECIMAL(5, 2), KEY (race));
    INSERT INTO laps VALUES (1, 1, 'kim', 71.5), (2, 2, 'lou', 69), (3, 3, 'max', 80)
  rules: |
    - {name: drivers, table: laps, key: "drivers:{race}", rebuild: always, type: set, member: driver}
    - {name: ranking, table: laps, key: "ranking:{race}", rebuild: always, type: zset, member: driver, score: seconds}
    - {name: times, table: laps, key: "times:{race}", rebuild: always, type: hash, member: driver, value: seconds}
    - {name: podium, table: laps, key: "podium:{race}", rebuild: always, type: list, member: driver, order_by: seconds DESC}
  change: INSERT INTO laps VALUES (4, 1, 'ned', 75.25), (5, 1, NULL, 60); UPDATE laps SET race = 1 WHERE id = 2
  gone: [drivers:2, ranking:2, times:2, podium:2]
  kept: [drivers:3, ranking:3, times:3, podium:3]
  holds:
    drivers:1: set{kim lou ned}
    ranking:1: zset{kim=71.5 lou=69 ned=75.25}
    times:1: hash{kim=71.50 lou=69.00 ned=75.25}
    podium:1: list[ned kim lou]

- name: a member stays while another row has it
  schema: |
    CREATE TABLE visits (id INT PRIMARY KEY, page INT, visitor INT, KEY (page));
    INSERT INTO visits VALUES (1, 1, 7), (2, 1, 7), (3, 1, 8)
  rules: |
    - {name: visitors, table: visits, key: "visitors:{page}", rebuild: always, type: set, member: visitor}
  change: DELETE FROM visits WHERE id IN (1, 3)
  holds: {"visitors:1": "set{7}"}

- name: a joined table reaches the keys built from it, and no others
  schema: |
    CREATE TABLE authors (id INT PRIMARY KEY, name VARCHAR(20));
    CREATE TABLE books (id INT PRIMARY KEY, author INT, KEY (author));
    CREATE TABLE copies (book INT PRIMARY KEY, n INT);
    INSERT INTO authors VALUES (1, 'Anon'), (2, 'Various'), (3, 'Unknown');
    INSERT INTO books VALUES (21, 1), (22, 1), (23, 2), (24, 2), (25, 3);
    INSERT INTO copies VALUES (21, 1), (22, 2), (23, 3), (24, 4), (25, 5)
  rules: |
    - name: book
      table: books
      key: "book:{id}"
      rebuild: always
      query: SELECT b.id, a.name, c.n FROM books b JOIN authors a ON a.id = b.author JOIN copies c ON c.book = b.id
      depends_on:
        - {table: authors, keys: "SELECT id FROM books WHERE author = {id}"}
        - {table: copies, map: {id: book}}
    - name: cover
      table: books
      key: "cover:{id}"
      depends_on:
        - {table: authors, keys: "SELECT id FROM books WHERE author = {id}"}
  change: |
    UPDATE authors SET name = 'Anonymous' WHERE id = 1;
    UPDATE copies SET n = 0 WHERE book = 23;
    DELETE FROM authors WHERE id = 3
  gone: [cover:21, cover:22, cover:25, book:25]
  kept: [cover:23, cover:24, book:24]
  holds:
    book:21: '{"id":21,"name":"Anonymous","n":1}'
    book:22: '{"id":22,"name":"Anonymous","n":2}'
    book:23: '{"id":23,"name":"Various","n":0}'

- name: an aggregate
  schema: |
    CREATE TABLE votes (id INT PRIMARY KEY, poll INT, KEY (poll));
    INSERT INTO votes VALUES (1, 1), (2, 2), (3, 3)
  rules: |
    - {name: tally, table: votes, key: "tally:{poll}", rebuild: always, type: string, value: n, query: "SELECT poll, COUNT(*) AS n FROM votes GROUP BY poll"}
  change: UPDATE votes SET poll = 1 WHERE id = 2
  gone: [tally:2]
  kept: [tally:3]
  holds: {"tally:1": "2"}

- name: a key for one row that turns out to have two is deleted
  schema: |
    CREATE TABLE seats (id INT PRIMARY KEY, room INT, KEY (room));
    INSERT INTO seats VALUES (1, 1)
  rules: |
    - {name: seat, table: seats, key: "seat:{room}", rebuild: cached, query: "SELECT room, id FROM seats"}
  change: INSERT INTO seats VALUES (2, 1)
  gone: [seat:1]

- name: a trailing star stands for every page
  schema: CREATE TABLE comments (id INT PRIMARY KEY, thread INT)
  rules: |
    - {name: thread, table: comments, key: "thread:{thread}:*"}
  change: INSERT INTO comments VALUES (1, 4)
  gone: ["thread:4:", thread:4:newest:1, thread:4:top:20]
  kept: [thread:4, thread:44:newest:1, thread:5:newest:1]

- name: a star may stand before the id, and more than once
  schema: CREATE TABLE badges (id INT PRIMARY KEY)
  rules: |
    - {name: badge, table: badges, key: ["badge:*:{id}", "badge-image:*:{id}:*.png"]}
  change: INSERT INTO badges VALUES (4)
  gone: [badge:pt-BR:4, badge:a:5:4, badge-image:en:4:big.png, badge-image:en:5:4:6:big.png]
  kept: [badge:4, badge:en:44, badge:4:5, badge-image:en:4:big.gif, badge-image:4:big.png]

- name: pattern characters in a row are only text
  schema: CREATE TABLE searches (id INT PRIMARY KEY, term VARCHAR(9))
  rules: |
    - {name: search, table: searches, key: "search:{term}:*"}
  change: INSERT INTO searches VALUES (1, '*'), (2, '[ab]'), (3, '?'), (4, '\\c')
  gone: ["search:*:1", "search:[ab]:1", "search:?:1", 'search:\c:1']
  kept: [search:a:1, search:c:1, search:any:1]

- name: constant keys go on any change
  schema: CREATE TABLE banners (id INT PRIMARY KEY)
  rules: |
    - {name: banner, table: banners, key: [front-page, "sitemap:*"]}
  change: INSERT INTO banners VALUES (1)
  gone: [front-page, sitemap:1, sitemap:news:2]
  kept: [front-page:old, sitemap]
