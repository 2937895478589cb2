from collections.abc import Sequence

from django.conf import settings

from rebuilder_cache import RequestedKey
from rebuilder_cache.django import Loader

from .models import Product


def load_products(keys: Sequence[RequestedKey]) -> dict[str, Product | None]:
    ids = {each.key: int(each.columns["id"]) for each in keys}
    products = Product.objects.in_bulk(ids.values())
    return {key: products.get(pk) for key, pk in ids.items()}


loader = Loader(settings.LOADER_TOKEN)
loader.register_batch("product", load_products)
