# Every field but those that name files. A ${VARIABLE} in a comment is only a comment.
name: boutique
mysql:
  url: mysql://rebuilder:${MYSQL_PASSWORD:-pä55}@db1:3307,db2,[::1]/shop
  replicas:
    - mysql://replica1
    - url: mysql://reader@replica2:3308/copy
      password: "0123"
  ignore_statements: [heartbeat, "percona.*"]
redis:
  url: redis://cache:${REDIS_PASSWORD:-open}@s1,s2:5000/2
  sentinel: {master: main, username: watcher, password: 007}
  pool_size: 8
kafka:
  brokers: [k1:9093, k2]
  columns: all
  partitions: 12
  replication_factor: 3
  sasl:
    mechanism: SCRAM-SHA-512
    username: rebuilder
    password: true
listen: :9000
limits:
  queries: 2
  background_rate: 0 # no limit
  index_bytes: 2GB
bigkeys: {string_bytes: 1.5KB, members: 100, strategy: unlink, max_bytes: 2 MiB, max_members: 1_000}
verify: {rate: 0}
log: {level: debug, format: json}

x-slow: &slow
  rebuild: cached
  ttl: 1d12h

rules:
  - name: user
    table: users
    key: ["users::{id}", "prix:€:$${{{id}}}:*"]
    recheck: 0s
    on_cascade: ignore

  - name: page
    table: products
    key: shop:page:{id}
    rebuild: hot
    hot_within: 5m
    columns: [id, brand]
    ttl: none
    jitter: 0%
    bloom: {capacity: 1000000, rate: 0.1%}
    query: |
      SELECT p.id, b.name AS brand
      FROM products p JOIN brands b ON b.id = p.brand_id
    depends_on:
      - table: brands
        keys: SELECT id FROM products WHERE brand_id = {id}
      - table: stock
        map: {id: product_id}

  - <<: *slow
    name: stars
    table: reviews
    key: shop:stars:{product_id}
    where: deleted_at IS NULL AND state <> 'spam'
    type: hash
    member: id
    value: stars
    split: 16
    jitter: 25%
    bloom: true

  - name: top
    ttl: 7d
    <<: [*slow]
    table: reviews
    key: shop:top:{product_id}
    type: zset
    member: id
    score: stars
    bloom: false

  - name: card
    table: users
    key: "cards::{id|pad:8}"
    key_encoding: java
    rebuild: hot
    loader: {url: "https://shop/cache/load", token: "${LOADER_TOKEN:-t0ken}", timeout: 2s}
    notify: cache-evictions
