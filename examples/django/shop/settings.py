import os
from urllib.parse import unquote, urlsplit

ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
INSTALLED_APPS = ["shop"]
ROOT_URLCONF = "shop.urls"

_mysql = urlsplit(os.environ["MYSQL_URL"])
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.mysql",
        "HOST": _mysql.hostname,
        "PORT": _mysql.port,
        "USER": unquote(_mysql.username or ""),
        "PASSWORD": unquote(_mysql.password or ""),
        "NAME": unquote(_mysql.path.removeprefix("/")),
    }
}

_redis = {
    "BACKEND": "rebuilder_cache.django.RedisCache",
    "LOCATION": os.environ["REDIS_URL"],
    "TIMEOUT": 3600,
    "REBUILDER": {
        "name": os.environ.get("REBUILDER_NAME", "shop"),
        "rules": {"product": {"pattern": r":1:product:\d+", "model": "shop.Product", "bloom": True}},
    },
}
CACHES = {
    "default": _redis,
    "local": {**_redis, "LOCAL": {"channel": "cache-evictions"}},
}

LOADER_TOKEN = os.environ["LOADER_TOKEN"]

# Without DEBUG, Django would only mail its errors.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["stderr"], "level": "INFO"},
    "loggers": {"django.request": {"level": "ERROR"}},
}
