"""Brings a store's schema up to date, in one transaction. The only module that imports Alembic."""

from alembic import command
from alembic.config import Config
from sqlalchemy import StaticPool, create_engine
from sqlalchemy.exc import DBAPIError

from graphx.adapters.files.packaged import packaged_folder
from graphx.adapters.store import sqlite


def migrate(connection: sqlite.Connection) -> None:
    sqlite.prepare_file(connection)
    config = Config()
    config.set_main_option("script_location", str(packaged_folder("migrations")).replace("%", "%%"))
    engine = create_engine("sqlite://", creator=lambda: connection, poolclass=StaticPool)
    try:
        with engine.begin() as wrapped:
            sqlite.begin(connection, writing=True)
            config.attributes["connection"] = wrapped
            command.upgrade(config, "head")
    except DBAPIError as error:
        raise error.orig or error from None
