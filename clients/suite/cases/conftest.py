import pytest
from bank import Bank
from harness import Application
from shop import Shop


def pytest_addoption(parser):
    parser.addoption("--application", help="PACKAGE/APPLICATION")


@pytest.fixture(scope="session")
def running_bank():
    with Bank() as bank:
        yield bank


@pytest.fixture(scope="session")
def application(request, running_bank):
    application = Application(request.config.getoption("application"), running_bank.url)
    application.serve()
    yield application
    application.server.kill()


@pytest.fixture
def bank(running_bank):
    running_bank.reset()
    yield running_bank
    running_bank.release()


@pytest.fixture
def shop(application):
    with Shop(application) as shop:
        yield shop
