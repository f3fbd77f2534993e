import pytest
import serving


@pytest.fixture
def port():
    with serving.serving() as port:
        yield port


@pytest.fixture
def db(port):
    with serving.python_tds(port) as connection:
        yield connection
