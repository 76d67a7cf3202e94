from typing import Any


def as_dataset(builder: Any, stock: Any, **options: Any) -> Any:
    return stock(**options)
