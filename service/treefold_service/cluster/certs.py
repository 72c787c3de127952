"""Certificates for mutual TLS between the service, the scheduler and the workers.

Any peer of a Dask cluster can run code on every other, so the roles share one identity. Peers are trusted
because the cluster's own authority signed them, whatever their host names. The files are named as in a
Kubernetes TLS secret.
"""

import fcntl
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from treefold_engine.errors import invalid

AUTHORITY, CERTIFICATE, KEY = FILES = ("ca.crt", "tls.crt", "tls.key")
LIFETIME = timedelta(days=3650)


def write_certificates(directory: str | os.PathLike[str]) -> None:
    """Write a new set into `directory`, unless it holds one. Several processes may try at once."""
    folder = Path(directory)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not any((folder / name).exists() for name in FILES):
                for name, content in zip(FILES, _generate(), strict=True):
                    (folder / name).touch(mode=0o600 if name == KEY else 0o644)
                    (folder / name).write_bytes(content)
            require_certificates(folder)
        finally:
            os.close(lock)
    except OSError as error:
        raise invalid(f"Cannot write certificates to {folder}: {error.strerror}.") from None


def require_certificates(folder: Path) -> None:
    if lacking := [name for name in FILES if not os.access(folder / name, os.R_OK)]:
        raise invalid(
            f"Cannot read {', '.join(lacking)} in {folder}. Make a set in an empty folder with "
            "`treefold certs DIR`, and give the same set to the service, the scheduler and the workers."
        )


def _generate() -> tuple[bytes, bytes, bytes]:
    """The authority's key is thrown away, so that nobody can add to the set."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    now = datetime.now(UTC)

    def name(text: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

    def certify(subject: str, holder: ec.EllipticCurvePrivateKey) -> bytes:
        issuer = authority_key.public_key()
        return (
            x509.CertificateBuilder()
            .subject_name(name(subject))
            .issuer_name(name("Treefold authority"))
            .public_key(holder.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + LIFETIME)
            .add_extension(x509.BasicConstraints(ca=holder is authority_key, path_length=None), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(holder.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer), critical=False)
            .sign(authority_key, hashes.SHA256())
            .public_bytes(serialization.Encoding.PEM)
        )

    secret = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return certify("Treefold authority", authority_key), certify("Treefold cluster", key), secret
