import pytest

from model.errors import ClipserveError
from service.settings import Settings
from service.store_location import locate_store


def locate_database(url):
    pytest.importorskip("psycopg")
    return locate_store(Settings(database_url=url))


def test_a_symlink_is_the_same_store_and_a_replaced_directory_is_not(tmp_path):
    (state_dir := tmp_path / "state").mkdir()
    (tmp_path / "link").symlink_to(state_dir)
    location = locate_store(Settings(state_dir=state_dir))
    assert locate_store(Settings(state_dir=tmp_path / "link")) == location
    state_dir.rename(tmp_path / "old")
    state_dir.mkdir()
    assert locate_store(Settings(state_dir=state_dir)) != location


def test_a_database_location_includes_libpq_variables_but_no_password(monkeypatch):
    monkeypatch.setenv("PGDATABASE", "first")
    location = locate_database("postgresql://user:secret@db.invalid")
    assert "secret" not in repr(location)
    assert locate_database("host=db.invalid user=user dbname=first") == location
    monkeypatch.setenv("PGDATABASE", "second")
    assert locate_database("postgresql://user:secret@db.invalid") != location


@pytest.mark.parametrize("password", ["x@secret", "x/secret", "%secret"])
def test_an_unescaped_password_is_rejected_and_not_quoted(password):
    with pytest.raises(ClipserveError, match="percent-encoded") as error_info:
        locate_database(f"postgresql://user:{password}@db.invalid/name")
    assert "secret" not in str(error_info.value)
