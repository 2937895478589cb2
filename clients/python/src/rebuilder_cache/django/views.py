"""The loader endpoint as a Django view."""

from collections.abc import Callable, Mapping, Sequence

from django.core.cache import DEFAULT_CACHE_ALIAS, caches
from django.core.exceptions import ImproperlyConfigured, ObjectDoesNotExist
from django.db import connections, transaction
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from ..endpoint import LoaderEndpoint, RequestedKey, one_by_one
from .backend import RedisCache
from .transactions import drop_snapshots


class Loader:
    """Registers functions as LoaderEndpoint does, and serialises their objects as the named cache does."""

    def __init__(self, token: str, *, cache: str = DEFAULT_CACHE_ALIAS) -> None:
        backend = caches[cache]
        if not isinstance(backend, RedisCache):
            raise ImproperlyConfigured(f"cache {cache!r} needs the BACKEND rebuilder_cache.django.RedisCache")
        self._codec = backend.codec
        self._endpoint = LoaderEndpoint(token)

    def register(self, rule: str, load: Callable[[RequestedKey], object]) -> None:
        self.register_batch(rule, one_by_one(load, ObjectDoesNotExist))

    def register_batch(
        self, rule: str, load: Callable[[Sequence[RequestedKey]], Mapping[str, object]]
    ) -> None:
        def afresh(keys: Sequence[RequestedKey]) -> Mapping[str, object]:
            drop_snapshots()
            return load(keys)

        self._endpoint.register_batch(rule, afresh, self._codec)

    def as_view(self) -> Callable[[HttpRequest], HttpResponse]:
        def view(request: HttpRequest) -> HttpResponse:
            reply = self._endpoint.handle(
                request.method or "",
                request.headers.get("Authorization", ""),
                request.headers.get("Content-Length", ""),
                request.read,
            )
            return HttpResponse(reply.body, status=reply.status, headers=reply.headers)

        vars(view)["login_required"] = False  # as login_not_required does, which Django 4.2 lacks
        for alias in connections:
            view = transaction.non_atomic_requests(using=alias)(view)
        return csrf_exempt(view)
