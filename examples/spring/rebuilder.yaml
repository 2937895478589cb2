name: shop
mysql:
  url: ${MYSQL_URL}
redis:
  url: ${REDIS_URL}
rules:
  - name: product
    table: products
    key: "products::{id}"
    rebuild: hot
    bloom: true
    loader: {url: "${LOADER_URL}", token: "${LOADER_TOKEN}"}
    notify: cache-evictions
