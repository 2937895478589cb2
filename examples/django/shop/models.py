from django.db import models


class Product(models.Model):
    id: "models.BigIntegerField[int, int]" = models.BigIntegerField(primary_key=True)
    name: "models.CharField[str, str]" = models.CharField(max_length=100)

    class Meta:
        db_table = "products"
        managed = False  # schema.sql creates it
