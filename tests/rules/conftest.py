import pytest

from tests.support.small_shop import small_shop


@pytest.fixture(scope="package")
def model():
    return small_shop()
