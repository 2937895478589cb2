from django.urls import path

from . import views
from .loaders import loader

urlpatterns = [
    path("products/<int:pk>", views.product),
    path("local/products/<int:pk>", views.product, {"alias": "local"}),
    path("cache/load", loader.as_view()),
]
