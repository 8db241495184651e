"""Makes the key with which the site signs SAML requests and decrypts assertions."""

from datetime import timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from bookables import clock

BITS = 3072
# Providers trust the key because it is in the site's metadata, so an expiry only causes an outage.
LIFETIME = timedelta(days=20 * 365)


def generate() -> dict[str, str]:
    """Returns the settings `secret` and `certificate`: a new key, and its certificate."""
    key, now = rsa.generate_private_key(65537, BITS), clock.real_now()
    name = x509.Name.from_rfc4514_string("CN=Bookables")
    valid = now - timedelta(days=1), now + LIFETIME
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), *valid
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    return {
        "secret": key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain).decode(),
        "certificate": builder.sign(key, hashes.SHA256()).public_bytes(pem).decode(),
    }
