from tests.databases import db, postgres, store  # noqa: F401
