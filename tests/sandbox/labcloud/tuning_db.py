"""Cuts the cost of the database layer, where most of the services' CPU goes. The rows read stay the same.

These patches reach into SQLAlchemy, PyMySQL and oslo.db: run the sandbox's checks when those are upgraded.
"""

from functools import lru_cache
from typing import Any

import sqlalchemy
from oslo_db.sqlalchemy import engines
from pymysql import connections
from sqlalchemy import orm
from sqlalchemy.orm import loading


def build_row_readers_on_demand() -> None:
    """The ORM prepares a reader for every joined table on every query, though most of them bring no row."""
    build = loading._instance_processor

    def on_demand(entity: Any, mapper: Any, context: Any, result: Any, path: Any, adapter: Any, **options: Any) -> Any:
        getters = path.get(context.compile_state.attributes, ("getters", mapper), None)
        primary_key = getters and getters["primary_key_getter"]
        if not primary_key or options.get("refresh_state") or options.get("_polymorphic_from"):
            return build(entity, mapper, context, result, path, adapter, **options)
        reader = None

        def read(row: Any) -> Any:
            nonlocal reader
            if reader is None:
                if all(part is None for part in primary_key(row)):
                    return None
                reader = build(entity, mapper, context, result, path, adapter, **options)
            return reader(row)

        return read

    loading._instance_processor = on_demand


def avoid_subquery_loading() -> None:
    """A subquery load builds its statement anew each time; a select-in load reads the same rows from a cached one."""

    def cheaper(declare: Any) -> Any:
        def declared(*args: Any, **options: Any) -> Any:
            return declare(*args, **options | ({"lazy": "selectin"} if options.get("lazy") == "subquery" else {}))

        return declared

    orm.relationship, orm.backref = cheaper(orm.relationship), cheaper(orm.backref)


def remember_column_descriptions() -> None:
    """Each answer describes its columns again, often hundreds of them, and PyMySQL parses them in Python."""

    @lru_cache(maxsize=50_000)
    def described(data: bytes, encoding: str) -> Any:
        field = parse(data, encoding)
        description = field.description()
        field.description = lambda: description
        return field

    parse, connections.FieldDescriptorPacket = connections.FieldDescriptorPacket, described


def trust_connections() -> None:
    """The database is local and never goes away, and there are no green threads to yield to."""
    create = sqlalchemy.create_engine

    def create_engine(url: Any, **options: Any) -> Any:
        return create(url, **options | {"pool_pre_ping": False, "query_cache_size": 5000})

    sqlalchemy.create_engine = create_engine
    engines._thread_yield = lambda *args: None


def apply(service: str) -> None:
    build_row_readers_on_demand()
    remember_column_descriptions()
    trust_connections()
    if service == "neutron":
        avoid_subquery_loading()
