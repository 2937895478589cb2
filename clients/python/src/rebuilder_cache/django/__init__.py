"""The Django cache backend, and the loader endpoint as a view."""

from .backend import RedisCache
from .views import Loader

__all__ = ["Loader", "RedisCache"]
