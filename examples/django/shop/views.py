from typing import cast

from django.core.cache import caches
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from rebuilder_cache import Overloaded

from .models import Product


@require_safe
def product(request: HttpRequest, pk: int, alias: str = "default") -> JsonResponse:
    try:
        found = cast(Product, caches[alias].get_or_set(f"product:{pk}", lambda: Product.objects.get(pk=pk)))
    except Product.DoesNotExist:
        return JsonResponse({"error": "no such product"}, status=404)
    except Overloaded:  # Redis is down, and MySQL has all the reads that it is allowed.
        return JsonResponse({"error": "try again"}, status=503)
    return JsonResponse({"id": found.id, "name": found.name})
