from collections.abc import Iterator

import pytest
from mocks import Model
from service import new_scope

from quarantine_client import Scope


@pytest.fixture
def model() -> Iterator[Model]:
    model = Model()
    yield model
    model.stop()


@pytest.fixture
def scope() -> Scope:
    return new_scope()
