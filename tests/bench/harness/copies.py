"""Copies of a pool's first machine, made in the services' databases: in seconds, where the API would take an hour.

Nova and Neutron then list them as any other. Nothing is behind them, and nothing but `remove` deletes them.
"""

import re
import uuid
from contextlib import contextmanager
from ipaddress import IPv4Network

import pymysql
from labcloud.layout import DB_SOCKET

# Each table comes after those that it refers to, with the column that names the server or its port.
OF_A_SERVER = {
    "nova.instances": "uuid",
    **{f"nova.instance_{each}": "instance_uuid" for each in ("extra", "info_caches", "metadata", "system_metadata")},
    "nova.block_device_mapping": "instance_uuid",
    "nova.tags": "resource_id",
    "nova_api.instance_mappings": "instance_uuid",
}
OF_A_PORT = {
    "neutron.ports": "id",
    **{f"neutron.{each}": "port_id" for each in ("ipallocations", "allowedaddresspairs", "ml2_port_bindings")},
    **{f"neutron.{each}bindings": "port_id" for each in ("securitygroupport", "portsecurity")},
}
COPY = "c0c0c0c0"  # the start of each copy's id


@contextmanager
def database():
    with pymysql.connect(unix_socket=str(DB_SOCKET), user="root", cursorclass=pymysql.cursors.DictCursor) as db:
        yield db.cursor()
        db.commit()


def select(cursor, table, column, value):
    cursor.execute(f"SELECT * FROM {table} WHERE {column} = %s", [value])
    return cursor.fetchall()


def insert(cursor, table, row, texts):
    """`texts` are replaced. Returns the row's number."""
    old = re.compile("|".join(rf"{re.escape(each)}(?!\d)" for each in texts))
    values = {
        key: old.sub(lambda found: texts[found[0]], value) if isinstance(value, str) else value
        for key, value in row.items()
        if not (key == "id" and isinstance(value, int))
    }
    if table == "nova.block_device_mapping":
        values["uuid"] = str(uuid.uuid4())
    columns = ", ".join(f"`{each}`" for each in values)
    cursor.execute(f"INSERT INTO {table} ({columns}) VALUES ({', '.join(['%s'] * len(values))})", [*values.values()])
    return cursor.lastrowid


def add(project, name, indexes):
    """`name` ends in the index 0."""
    with database() as cursor:
        servers = select(cursor, "nova.instances", "display_name", name)
        (server,) = (each for each in servers if each["project_id"] == project.id and not each["deleted"])
        (port,) = select(cursor, "neutron.ports", "device_id", server["uuid"])
        (attributes,) = select(cursor, "neutron.standardattributes", "id", port["standard_attr_id"])
        (address,) = select(cursor, "neutron.ipallocations", "port_id", port["id"])
        (subnet,) = select(cursor, "neutron.subnets", "id", address["subnet_id"])
        rows = {table: select(cursor, table, column, server["uuid"]) for table, column in OF_A_SERVER.items()}
        rows |= {table: select(cursor, table, column, port["id"]) for table, column in OF_A_PORT.items()}
        taken = {each["ip_address"] for each in select(cursor, "neutron.ipallocations", "subnet_id", subnet["id"])}
        free = (str(each) for each in IPv4Network(subnet["cidr"]).hosts() if str(each) not in taken)
        for index in indexes:
            texts = {each: COPY + str(uuid.uuid4())[len(COPY) :] for each in (server["uuid"], port["id"])}
            texts |= {name: f"{name[:-1]}{index}", " i=0": f" i={index}", address["ip_address"]: next(free)}
            texts[port["mac_address"]] = f"fa:16:3f:00:{index >> 8:02x}:{index & 255:02x}"
            number = insert(cursor, "neutron.standardattributes", attributes, texts)
            rows["neutron.ports"] = [port | {"standard_attr_id": number}]
            for table, row in ((table, row) for table, own in rows.items() for row in own):
                insert(cursor, table, row, texts)


def remove():
    """Of every project."""
    with database() as cursor:
        numbers = f"SELECT standard_attr_id FROM neutron.ports WHERE id LIKE '{COPY}%'"
        cursor.execute(f"DELETE FROM neutron.standardattributes WHERE id IN ({numbers})")
        for table, column in reversed(OF_A_SERVER.items()):
            cursor.execute(f"DELETE FROM {table} WHERE {column} LIKE '{COPY}%'")
