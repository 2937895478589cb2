name: shop
mysql:
  url: ${MYSQL_URL}
redis:
  url: ${REDIS_URL}
rules:
  - name: product
    table: products
    key: ":1:product:{id}"   # Django puts KEY_PREFIX and VERSION before "product:7"
    rebuild: hot
    bloom: true
    loader: {url: "${LOADER_URL}", token: "${LOADER_TOKEN}"}
    notify: cache-evictions
