"""A throwaway certificate authority."""

import datetime
import ipaddress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


def subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"lab {name}")])


def issue(folder: Path) -> None:
    """Write NAME.pem and NAME.key for `ca`, and for a `server` and a `client` that it signs."""
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("ca", "server", "client")}
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    for name, key in keys.items():
        is_ca = name == "ca"
        usage = x509.KeyUsage(True, False, False, False, False, is_ca, is_ca, False, False)
        builder = (
            x509.CertificateBuilder(
                subject("ca"), subject(name), key.public_key(), x509.random_serial_number(), now - day, now + day
            )
            .add_extension(x509.BasicConstraints(ca=is_ca, path_length=None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(keys["ca"].public_key()), critical=False)
        )
        if name == "server":
            addresses = [x509.IPAddress(ipaddress.ip_address(each)) for each in ("127.0.0.1", "192.0.2.1")]
            builder = builder.add_extension(x509.SubjectAlternativeName(addresses), critical=False)
        (folder / f"{name}.pem").write_bytes(builder.sign(keys["ca"], hashes.SHA256()).public_bytes(PEM))
        private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (folder / f"{name}.key").write_bytes(private)
