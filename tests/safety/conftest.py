import pytest
import served


@pytest.fixture(scope="session")
def served_folder(tmp_path_factory):
    return served.save(tmp_path_factory.mktemp("served"))
